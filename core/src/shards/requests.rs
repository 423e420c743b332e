//! The requests of the candidates, and those that clear away what other replicas have left.

use alloc::string::String;
use core::time::Duration;

use super::machine::Phase;
use super::{Name, Output, Shards};
use crate::lease::{self, Lease, Write};
use crate::{FailureKind, Instant, Machine, Ticket};

/// With its jitter, this lets one replica do a chore before the others have tried.
const CHORE_DELAY: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub(super) struct Request {
    name: Name,
    purpose: Purpose,
}

#[derive(Debug, PartialEq)]
enum Purpose {
    /// With the candidate's own ticket.
    Candidate(Ticket),
    /// With the version that was found abandoned.
    Chore(Option<String>),
}

impl Shards {
    pub(super) fn contend(&mut self, now: Instant, name: Name) {
        let candidate = Lease::new(&*self.identity, self.config.lease.clone(), self.random.next());
        self.enter(now, name, candidate);
    }

    pub(super) fn enter(&mut self, now: Instant, name: Name, candidate: Lease) {
        self.candidates.insert(name, candidate);
        self.drive(now, name, |candidate| candidate.handle_timeout(now));
    }

    /// Drops a candidate without a release. Returns whether there was one.
    pub(super) fn dismiss(&mut self, name: Name) -> bool {
        let was_there = self.candidates.remove(&name).is_some();
        if was_there {
            self.cancel(name);
            self.timers.set(&name, None);
            self.note_failure(name, None);
        }
        was_there
    }

    /// Changes a candidate, and passes on what it then has to say.
    pub(super) fn drive(&mut self, now: Instant, name: Name, change: impl FnOnce(&mut Lease)) {
        self.candidates.get_mut(&name).map(change);
        while let Some(output) = self.candidates.get_mut(&name).and_then(Lease::poll_output) {
            match output {
                lease::Output::Read(its) => {
                    let ticket = self.request(name, Purpose::Candidate(its));
                    self.outputs.push_back(Output::Read(ticket, name));
                }
                lease::Output::Write(its, write) => {
                    let ticket = self.request(name, Purpose::Candidate(its));
                    self.outputs.push_back(Output::Write(ticket, name, write));
                }
                lease::Output::Cancel(_) => self.cancel(name),
                lease::Output::Acquired | lease::Output::Lost => self.is_outdated = true,
                lease::Output::Failing(_) => {}
                lease::Output::Finished => self.is_outdated |= self.dismiss(name),
            }
        }
        if let Some(candidate) = self.candidates.get(&name) {
            let (deadline, failure) = (candidate.deadline(), candidate.failure().cloned());
            self.timers.set(&name, deadline);
            self.note_failure(name, failure);
        }
        match name {
            Name::Set => self.note_refusal(),
            Name::Member(_) => {}
            Name::Bucket(bucket) => self.review_door(now, bucket),
        }
    }

    fn note_refusal(&mut self) {
        let Some(candidate) = self.candidates.get(&Name::Set) else { return };
        let other = candidate.holder().filter(|holder| *holder != candidate.identity());
        if other != self.refused_by.as_deref() {
            self.refused_by = other.map(Into::into);
            self.outputs.push_back(Output::Refused(self.refused_by.clone()));
        }
    }

    pub(super) fn hear_reply(&mut self, now: Instant, mut reply: lease::Input) {
        use lease::Input::{Absent, Failed, Stored};
        let (Stored(ticket, _) | Absent(ticket) | Failed(ticket, _)) = &mut reply;
        let Some(Request { name, purpose }) = self.requests.remove(ticket) else { return };
        let version = match purpose {
            Purpose::Chore(version) => version,
            Purpose::Candidate(its) => {
                *ticket = its;
                return self.drive(now, name, |candidate| candidate.handle(now, reply));
            }
        };
        let seen = self.view.record(name).map(|record| &record.version);
        match reply {
            Failed(_, failure) if version.is_none() => self.note_failure(name, Some(failure)),
            _ if version.is_none() => self.give_up_membership(),
            // The watch has overtaken the reply.
            _ if seen != version.as_ref() => {}
            Stored(_, record) => self.look(now, name, |view| view.see(now, name, record)),
            Absent(_) => self.look(now, name, |view| view.see_deletion(now, name)),
            // Our watch is behind, and asking again would not help.
            Failed(_, failure)
                if matches!(failure.kind(), FailureKind::Conflict | FailureKind::NotFound) =>
            {
                self.chores.set(&name, Some(now + self.config.lease.duration));
            }
            Failed(_, failure) => self.note_failure(name, Some(failure)),
        }
    }

    /// Anyone frees a bucket that has run out, as its assignee may not have watched it for as long.
    pub(super) fn plan_chore(&mut self, now: Instant, name: Name) {
        if self.is_own_to_delete(name) {
            return;
        }
        let is_abandoned = self.view.record(name).is_some()
            && self.view.holder(name).is_none()
            && (self.view.is_claimed(name) || !self.is_bucket(name));
        let due = is_abandoned.then(|| now + self.random.jitter(CHORE_DELAY));
        self.chores.set(&name, due);
        if !is_abandoned && !self.candidates.contains_key(&name) {
            self.cancel(name);
            self.note_failure(name, None);
        }
    }

    /// It is due again unless news calls it off.
    pub(super) fn do_chore(&mut self, now: Instant, name: Name) {
        self.chores.set(&name, Some(now + self.config.lease.request_timeout()));
        if self.candidates.contains_key(&name) {
            return;
        }
        if self.is_own_to_delete(name) {
            if matches!(self.phase, Phase::Leaving(Some(until)) if until <= now) {
                return self.give_up_membership();
            }
            let ticket = self.request(name, Purpose::Chore(None));
            return self.outputs.push_back(Output::Delete(ticket, name, None));
        }
        let is_admitted = self.term_of(now, Name::Set).is_some();
        let Some(record) = self.view.record(name).filter(|_| is_admitted).cloned() else { return };
        let ticket = self.request(name, Purpose::Chore(Some(record.version.clone())));
        self.outputs.push_back(match self.is_bucket(name) {
            true => Output::Write(ticket, name, Write::freeing(&record)),
            false => Output::Delete(ticket, name, Some(record.version)),
        });
    }

    /// If the deletion has failed, the others collect the Lease once it has run out.
    fn give_up_membership(&mut self) {
        self.phase = Phase::Leaving(None);
        self.chores.set(&Name::Member(self.own), None);
    }

    fn is_own_to_delete(&self, name: Name) -> bool {
        name == Name::Member(self.own) && matches!(self.phase, Phase::Leaving(Some(_)))
    }

    /// Replicas with other settings may have left more.
    fn is_bucket(&self, name: Name) -> bool {
        matches!(name, Name::Bucket(bucket) if bucket < self.config.buckets)
    }

    /// A Lease has one request at a time.
    fn request(&mut self, name: Name, purpose: Purpose) -> Ticket {
        self.cancel(name);
        let ticket = self.numbers.ticket();
        self.requests.insert(ticket, Request { name, purpose });
        ticket
    }

    fn cancel(&mut self, name: Name) {
        let cancelled = self.requests.extract_if(.., |_, request| request.name == name);
        self.outputs.extend(cancelled.map(|(ticket, _)| Output::Cancel(ticket)));
    }
}
