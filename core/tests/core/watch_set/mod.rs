//! Kinds coming and going, with starts, stops and purges that fail.

mod changes;
mod status;

use std::time::Duration;

use keelwatch_core::watch_set::{Config, Input, Kinds, Output, Progress, State, WatchId, WatchSet};
use keelwatch_core::{Errors, Failure, FailureKind, Gvk, Instant, Machine, Ticket};

use crate::support::{failure, texts};

pub(crate) fn kind(name: &str) -> Gvk {
    Gvk::new("", "v1", name)
}

/// Each letter is a kind.
pub(crate) fn kinds(letters: &str) -> Kinds {
    letters.chars().map(|letter| kind(&letter.to_string())).collect()
}

fn failing(letters: &str) -> Result<(), Errors<Gvk>> {
    Errors::each(kinds(letters).into_iter().map(|kind| (kind, failure(FailureKind::Conflict))))
}

fn general() -> Result<(), Errors<Gvk>> {
    Err(failure(FailureKind::Server).into())
}

struct Rig {
    set: WatchSet,
    now: Instant,
    replaces: Vec<Ticket>,
    purges: Vec<Ticket>,
    /// Every watch that was asked to start.
    watches: Vec<WatchId>,
    troubles: Vec<String>,
}

impl Rig {
    fn unstarted() -> Self {
        let (now, replaces, purges, watches, troubles) = Default::default();
        Self { set: WatchSet::new(Config::default(), 1), now, replaces, purges, watches, troubles }
    }

    /// With these sources, whose watches have started and synced.
    fn running(sources: &[(&str, &str)]) -> Self {
        let mut rig = Self::unstarted();
        sources.iter().for_each(|(name, letters)| rig.want(name, letters));
        rig.set.start(rig.now);
        rig.asks();
        rig.replaced(Ok(()));
        rig.watches
            .clone()
            .iter()
            .for_each(|watch| rig.report(watch.kind().kind(), Progress::Synced));
        rig
    }

    fn want(&mut self, source: &str, letters: &str) {
        self.set.set_source(self.now, source, kinds(letters));
    }

    /// The requests, such as `-K +L` for a replace and `purge K`.
    fn asks(&mut self) -> Vec<String> {
        let mut asked = Vec::new();
        while let Some(output) = self.set.poll_output() {
            match output {
                Output::Replace { ticket, stop, start, .. } => {
                    let signed =
                        stop.iter().map(|it| ('-', it)).chain(start.iter().map(|it| ('+', it)));
                    let words: Vec<_> =
                        signed.map(|(sign, it)| format!("{sign}{}", it.kind().kind())).collect();
                    asked.push(words.join(" "));
                    self.replaces.push(ticket);
                    self.watches.extend(start);
                }
                Output::Purge { ticket, kind, .. } => {
                    asked.push(format!("purge {}", kind.kind()));
                    self.purges.push(ticket);
                }
                Output::Cancel(_) => asked.push("cancel".into()),
                Output::Trouble(remark) => self.troubles.push(remark.to_string()),
                _ => {}
            }
        }
        asked
    }

    fn replaced(&mut self, result: Result<(), Errors<Gvk>>) {
        self.set.handle(self.now, Input::Replaced(self.replaces.pop().unwrap(), result));
    }

    fn purged(&mut self, result: Result<(), Failure>) {
        for ticket in self.purges.drain(..) {
            self.set.handle(self.now, Input::Purged(ticket, result.clone()));
        }
    }

    fn watch(&self, letter: &str) -> WatchId {
        self.watches.iter().rfind(|watch| watch.kind().kind() == letter).unwrap().clone()
    }

    fn report(&mut self, letter: &str, progress: Progress) {
        self.set.handle(self.now, Input::Progress(self.watch(letter), progress));
    }

    /// Goes to the deadline, and says how far that was.
    fn wait(&mut self) -> Duration {
        let (before, deadline) = (self.now, self.set.deadline().unwrap());
        self.now = deadline;
        self.set.handle_timeout(deadline);
        deadline.since(before)
    }

    fn errors(&self) -> Vec<String> {
        let sources = self.set.status().sources;
        let errors = sources.iter().flat_map(|source| {
            source
                .errors
                .iter()
                .map(|(kind, why)| format!("{} {}: {why}", source.name, kind.kind()))
        });
        errors.collect()
    }

    #[track_caller]
    fn assert_quiet(&mut self) {
        assert_eq!((self.asks(), self.set.deadline()), (vec![], None));
        assert_eq!(self.set.running(), self.set.wanted());
        assert!(self.set.dangling().is_empty() && self.set.pending_purge().is_empty());
    }
}
