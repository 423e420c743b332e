//! What passes between a manager and the world.

use alloc::sync::Arc;

use super::{Claim, Port, Trouble};
use crate::{Failure, Key, Ticket};

/// A stored note that a group may exist, so that it is cleaned up even after a crash.
///
/// A store has at most one per [key](Claim::record_key).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub(super) claim: Claim,
    pub(super) service_uid: Option<Arc<str>>,
}

impl Record {
    /// A record that is in order, and that names the Service with this UID as its owner.
    pub fn new(claim: Claim, service_uid: impl Into<Arc<str>>) -> Self {
        Self { claim, service_uid: Some(service_uid.into()) }
    }

    /// A record that has lost its owner, its finalizer or something else that ensuring restores.
    pub fn damaged(claim: Claim) -> Self {
        Self { claim, service_uid: None }
    }

    /// Its group, and whom that is for.
    pub fn claim(&self) -> &Claim {
        &self.claim
    }

    /// The UID of the Service, unless the record is damaged.
    pub fn service_uid(&self) -> Option<&str> {
        self.service_uid.as_deref()
    }
}

/// One attempt to run a syncer. It equals no earlier or later one of the same manager.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Worker {
    pub(super) number: u64,
    pub(super) claim: Claim,
    pub(super) port: Port,
}

impl Worker {
    /// Its group, Service and port number.
    pub fn claim(&self) -> &Claim {
        &self.claim
    }

    /// Its port as it was at the start. [`Manager::ports`](super::Manager::ports) has today's gate.
    pub fn port(&self) -> &Port {
        &self.port
    }
}

/// Something that happened to a [`Manager`](super::Manager).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Input {
    /// The answer to any request.
    ///
    /// [`Foreign`](crate::FailureKind::Foreign) says that the name is someone else's. A start that
    /// failed must have left nothing running. Any other failed request may have taken effect.
    Done(Ticket, Result<(), Failure>),
    /// A worker has stopped unasked, and has nothing in flight. Another is started after a backoff.
    Ended(Worker, Failure),
}

/// Something that a [`Manager`](super::Manager) wants done or known.
///
/// Each request is answered with [`Input::Done`], and must be safe to repeat.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Output {
    /// Create this record, or repair it. Write nothing if it is in order, and fail as foreign if the
    /// one under its key is for another claim.
    EnsureRecord(Ticket, Record),
    /// Start a worker. Answer once it knows that its group is its own.
    Start(Ticket, Worker),
    /// Stop a worker. Answer once its operations in flight have ended. Stopping one that is not
    /// running must succeed.
    Stop(Ticket, Worker),
    /// Delete the group, if it exists and is this claim's. Its worker has stopped.
    Collect(Ticket, Claim),
    /// Delete the record, if it exists and is this claim's. Its group is gone.
    ReleaseRecord(Ticket, Claim),
    /// This request is no longer awaited. Whatever it has not done yet, it must no longer do.
    Cancel(Ticket),
    /// The [status](super::Manager::status) on this Service may have changed.
    Changed(Key),
    /// A request has failed for a new reason, which is worth a line in a log.
    Trouble(Trouble),
}
