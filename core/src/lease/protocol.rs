//! What passes between a candidate and the world.

use alloc::string::String;
use core::time::Duration;

use crate::{Failure, Ticket};

/// What a Lease says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub(crate) version: String,
    pub(crate) holder: Option<String>,
    pub(crate) duration: Duration,
    pub(super) transitions: u32,
}

impl Record {
    /// A Lease at this `resourceVersion`. An empty holder is none.
    pub fn new(version: &str, holder: Option<&str>, duration: Duration, transitions: u32) -> Self {
        let holder = holder.filter(|holder| !holder.is_empty()).map(Into::into);
        Self { version: version.into(), holder, duration, transitions }
    }
}

/// What a Lease is to say. Its `renewTime` must be set to the current wall time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Write {
    pub(super) replaces: Option<String>,
    pub(super) holder: Option<String>,
    pub(super) duration: Duration,
    pub(super) transitions: u32,
    pub(super) changes_hands: bool,
}

impl Write {
    /// As client-go does, it leaves a second for candidates that wait out even a Lease without a holder.
    pub(crate) fn freeing(record: &Record) -> Self {
        Self {
            replaces: Some(record.version.clone()),
            holder: None,
            duration: Duration::from_secs(1),
            transitions: record.transitions,
            changes_hands: true,
        }
    }

    /// The version that the Lease must still have, or `None` to create it.
    pub fn replaces(&self) -> Option<&str> {
        self.replaces.as_deref()
    }

    /// The `holderIdentity`, or `None` to release it.
    pub fn holder(&self) -> Option<&str> {
        self.holder.as_deref()
    }

    /// The `leaseDurationSeconds`.
    pub fn duration(&self) -> Duration {
        self.duration
    }

    /// The `leaseTransitions`.
    pub fn transitions(&self) -> u32 {
        self.transitions
    }

    /// Whether `acquireTime` is to be set too.
    pub fn changes_hands(&self) -> bool {
        self.changes_hands
    }
}

/// The answer to a read or write.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Input {
    /// The Lease as it was read, or as it was written.
    Stored(Ticket, Record),
    /// A read found no Lease.
    Absent(Ticket),
    /// The request failed.
    Failed(Ticket, Failure),
}

/// Something that a [`Lease`](super::Lease) wants done or known.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Output {
    /// Read the Lease from the server, not from a cache.
    Read(Ticket),
    /// Create or replace the Lease.
    Write(Ticket, Write),
    /// Drop this request.
    Cancel(Ticket),
    /// Work may begin.
    Acquired,
    /// Work must stop at once. The candidate goes on contending, unless it is releasing.
    Lost,
    /// Requests have begun to fail, or now fail for another reason.
    Failing(Failure),
    /// The release has succeeded, was not needed or has been given up. Nothing more follows.
    Finished,
}
