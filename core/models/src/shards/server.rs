//! The Leases, and the history of their changes.

use std::collections::BTreeMap;

use keelwatch_core::lease::{self, Record};
use keelwatch_core::shards::{Input, Name, Output};
use keelwatch_core::{Failure, FailureKind};

#[derive(Debug, Default)]
pub(super) struct Server {
    /// Each with its version.
    pub(super) leases: BTreeMap<Name, (String, Record)>,
    pub(super) events: Vec<Input>,
}

impl Server {
    pub(super) fn answer(&mut self, request: Output) -> lease::Input {
        let conflict =
            |ticket| lease::Input::Failed(ticket, Failure::new(FailureKind::Conflict, "changed"));
        let version_of = |name| self.leases.get(&name).map(|(version, _)| version.as_str());
        let (ticket, name) = match request {
            Output::Read(ticket, name) => (ticket, name),
            Output::Write(ticket, name, write) if write.replaces() == version_of(name) => {
                let version = self.events.len().to_string();
                let record =
                    Record::new(&version, write.holder(), write.duration(), write.transitions());
                self.leases.insert(name, (version, record.clone()));
                self.events.push(Input::Seen(name, record));
                (ticket, name)
            }
            Output::Delete(ticket, name, version)
                if version
                    .as_deref()
                    .zip(version_of(name))
                    .is_none_or(|(wanted, is)| wanted == is) =>
            {
                self.events.extend(self.leases.remove(&name).map(|_| Input::Gone(name)));
                (ticket, name)
            }
            Output::Write(ticket, ..) | Output::Delete(ticket, ..) => return conflict(ticket),
            _ => unreachable!("only requests are kept"),
        };
        match self.leases.get(&name) {
            Some((_, record)) => lease::Input::Stored(ticket, record.clone()),
            None => lease::Input::Absent(ticket),
        }
    }

    pub(super) fn list(&self) -> Vec<Input> {
        let leases =
            self.leases.iter().map(|(name, (_, record))| Input::Seen(*name, record.clone()));
        leases.chain([Input::Synced]).collect()
    }
}
