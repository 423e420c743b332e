//! What passes between a queue and the world.

use core::time::Duration;

use crate::Ticket;

/// How urgent a key is. One that is added with both counts as live.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Priority {
    /// Start-up, resync and periodic work. It gets one turn in sixteen while live work waits, so
    /// that one busy key cannot starve it.
    Background,
    /// Something has just changed.
    Live,
}

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// Run it again only if it is added. Its failures are forgotten.
    Done,
    /// Run it again after this long at the latest. Its failures are forgotten.
    Again(Duration),
    /// Run it again after its backoff.
    Failed,
    /// It failed, and the caller says when to try again: after this long, or only if it is added.
    FailedWithDelay(Option<Duration>),
}

/// Something that happened to a [`Queue`](super::Queue).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Input {
    /// A run ended. One that was aborted must be reported too.
    Finished(Ticket, Outcome),
}

/// Something that a [`Queue`](super::Queue) wants done.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Output<K> {
    /// Work on this key.
    #[non_exhaustive]
    Run {
        /// To put on [`Input::Finished`].
        ticket: Ticket,
        /// The key.
        key: K,
        /// How long it had been due.
        waited: Duration,
    },
    /// This run has passed its timeout. Its key stays taken until it is reported finished.
    Abort(Ticket),
}

/// A report on a queue.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// Keys that wait for a turn.
    pub queued: usize,
    /// Keys that are running.
    pub running: usize,
    /// Keys that wait for a debounce, a retry or a requeue.
    pub scheduled: usize,
    /// Keys that are [held](super::Queue::hold).
    pub held: usize,
    /// Keys whose last run failed.
    pub failing: usize,
    /// How often a key has become due.
    pub adds: u64,
    /// How often a key has been scheduled after a failure.
    pub retries: u64,
}
