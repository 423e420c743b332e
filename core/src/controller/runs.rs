//! Turning the queue's turns into runs, and their endings into what comes next.

use alloc::string::String;
use alloc::vec::Vec;

use super::{Abortion, Controller, Output, Run, Subject, Trigger};
use crate::collections::trim;
use crate::queue::{self, Outcome, Priority};
use crate::{Machine, Object, Ticket};

impl<O: Object> Controller<O> {
    pub(super) fn poll_queue(&mut self) -> Option<Output<O>> {
        loop {
            let (ticket, key, waited) = match self.queue.poll_output()? {
                queue::Output::Abort(ticket) => {
                    return Some(Output::Abort(ticket, Abortion::TimedOut));
                }
                queue::Output::Run { ticket, key, waited } => (ticket, key, waited),
            };
            let trigger = self.triggers.swap_remove(&key).unwrap_or(Trigger::Requested);
            trim(&mut self.triggers);
            let subject = match &self.deletions {
                Some(deletions) => deletions.subject(&key),
                None => Some(Subject::Stored(None)),
            };
            let place = match &self.buckets {
                Some(buckets) => buckets.place_of(&key).map(|(bucket, term)| (Some(bucket), term)),
                None => Some((None, self.spell.as_ref().map_or(0, |spell| spell.term))),
            };
            let Some((subject, (bucket, term))) = subject.zip(place) else {
                self.queue.handle(self.now, queue::Input::Finished(ticket, Outcome::Done));
                continue;
            };
            self.runs.insert(ticket, (key.clone(), matches!(subject, Subject::Deleted(_))));
            return Some(Output::Run(Run { ticket, key, subject, trigger, term, bucket, waited }));
        }
    }

    pub(super) fn finish(&mut self, ticket: Ticket, outcome: Outcome, unseen: Vec<String>) {
        let Some((key, is_deletion)) = self.runs.remove(&ticket) else { return };
        for (position, write) in unseen.into_iter().enumerate() {
            self.queue.hold(&key);
            self.unseen.insert((ticket, position), (key.clone(), write));
        }
        let next = match outcome {
            Outcome::Done | Outcome::FailedWithDelay(None) => None,
            Outcome::Again(_) => Some(Trigger::Requeue),
            Outcome::Failed | Outcome::FailedWithDelay(Some(_)) => Some(Trigger::Retry),
        };
        // No change will come for a deleted object, so awaiting one means giving up on it.
        let is_reported = is_deletion && next.is_none();
        let outcome = if is_reported { Outcome::Done } else { outcome };
        self.queue.handle(self.now, queue::Input::Finished(ticket, outcome));
        if let Some(next) = next.filter(|_| self.queue.is_waiting(&key)) {
            self.triggers.entry(key.clone()).or_insert(next);
        }
        if is_reported {
            self.deletions.iter_mut().for_each(|deletions| deletions.reported(&key));
            // The turn may have been meant for a successor too.
            self.add(key.clone(), &Trigger::Changed, Priority::Live);
            self.forget_if_gone(&key);
        }
        if !self.answers_for(&key) {
            self.let_go(&key);
        }
    }
}
