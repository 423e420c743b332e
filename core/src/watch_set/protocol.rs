//! What passes between a watch set and the world.

use alloc::collections::BTreeSet;
use alloc::vec::Vec;

use super::Remark;
use crate::{Errors, Failure, Gvk, Ticket};

/// A set of kinds. References to two have a union `|`, an intersection `&` and a difference `-`.
pub type Kinds = BTreeSet<Gvk>;

/// One attempt to watch a kind. It equals no earlier or later one of the same machine.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WatchId {
    pub(super) number: u64,
    pub(super) kind: Gvk,
}

impl WatchId {
    /// What it watches, in all namespaces.
    pub fn kind(&self) -> &Gvk {
        &self.kind
    }
}

/// How a watch is getting on.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Progress {
    /// Its first list has been stored.
    Synced,
    /// It is failing, and retrying by itself. Its objects may still exist.
    Failing(Failure),
    /// The server does not serve its kind in a way that can be watched, so it has no objects.
    /// Readiness does not wait for it. If the kind comes, the watch lists it.
    Unserved(Failure),
    /// It is no longer failing or unserved.
    Recovered,
    /// It has given up. It will be stopped, and another started.
    Ended(Failure),
}

/// Something that happened to a [`WatchSet`](super::WatchSet).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Input {
    /// The answer to [`Output::Replace`].
    ///
    /// An error for a kind means that its watch did not start, or may not have stopped. After a
    /// general error nothing is known, so even the watches that were to start are dangling.
    Replaced(Ticket, Result<(), Errors<Gvk>>),
    /// The answer to [`Output::Purge`].
    Purged(Ticket, Result<(), Failure>),
    /// News from a watch. It is ignored unless the watch is [current](super::WatchSet::accepts).
    Progress(WatchId, Progress),
}

/// Something that a [`WatchSet`](super::WatchSet) wants done or known.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Output {
    /// The [wanted](super::WatchSet::wanted) set has changed. This comes before the starts that it
    /// causes, so that a filter with its own copy of the set drops no first event.
    Publish,
    /// Stop some watches and start others, without waiting for their lists.
    ///
    /// No kind is named twice, here or in another replace that is under way. Stopping a watch that
    /// is not running must succeed.
    #[non_exhaustive]
    Replace {
        /// To put on [`Input::Replaced`].
        ticket: Ticket,
        /// The watches to stop.
        stop: Vec<WatchId>,
        /// The watches to start. The first list of each replaces all that you hold of its kind.
        start: Vec<WatchId>,
    },
    /// Remove all objects of a kind from your store. It gets no new watch before the answer.
    #[non_exhaustive]
    Purge {
        /// To put on [`Input::Purged`].
        ticket: Ticket,
        /// The kind.
        kind: Gvk,
    },
    /// This request took too long. Whatever it has not done yet, it must no longer do.
    Cancel(Ticket),
    /// Something has gone wrong for a new reason, which is worth a line in a log.
    Trouble(Remark),
}
