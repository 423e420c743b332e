//! When to tell a source of its problems.

use alloc::format;
use alloc::string::ToString;
use core::time::Duration;

use super::machine::Pending;
use super::{Fanout, Output, SourceRequest};
use crate::queue::{self, Outcome, Priority, Queue};
use crate::{Backoff, Failure, Instant, Key, Machine, Ticket};

/// What fails once and then works needs no Event, and what fails in many targets needs only one.
const PATIENCE: Duration = Duration::from_secs(2);
/// The API server drops an Event after an hour.
const REMINDER: Duration = Duration::from_secs(30 * 60);

#[derive(Debug)]
pub(super) struct Warnings(pub(super) Queue<Key>);

impl Warnings {
    pub(super) fn new(backoff: Backoff, seed: u64) -> Self {
        Self(Queue::new(
            queue::Config::default().concurrency(4).debounce(PATIENCE).backoff(backoff),
            seed,
        ))
    }

    pub(super) fn due(&mut self, now: Instant, source: &Key) {
        self.0.add(now, source.clone(), Priority::Live);
    }

    pub(super) fn forget(&mut self, source: &Key) {
        self.0.forget(source);
    }
}

impl<C: Clone + PartialEq> Fanout<C> {
    pub(super) fn warn(&mut self, run: Ticket, key: &Key) {
        let (source, problems) =
            (self.sources.get(key).and_then(|it| it.source.as_ref()), self.problems(key));
        let Some(reference) =
            source.map(|it| it.reference.clone()).filter(|_| !problems.is_empty())
        else {
            return self.warnings.0.handle(self.now, queue::Input::Finished(run, Outcome::Done));
        };
        // Failures have been logged as they came.
        let unlogged = problems.iter().filter(|it| !it.reason().ends_with("Failed"));
        self.outputs.extend(unlogged.map(|it| Output::Trouble(key.clone(), it.to_string())));
        let ticket = self.issue(Pending::Warning(run, key.clone()));
        self.outputs.push_back(Output::Source(ticket, SourceRequest::Warn(reference, problems)));
    }

    pub(super) fn warned(&mut self, run: Ticket, key: Key, result: Result<(), Failure>) {
        let outcome = if result.is_ok() { Outcome::Again(REMINDER) } else { Outcome::Failed };
        self.warnings.0.handle(self.now, queue::Input::Finished(run, outcome));
        self.outputs.extend(
            result.err().map(|it| Output::Trouble(key, format!("cannot record an Event: {it}"))),
        );
    }
}
