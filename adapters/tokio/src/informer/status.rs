use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use keelwatch_core::factory::{Hold, Identity};
use keelwatch_core::informer::{self, Activity, Health};
use keelwatch_core::{Failure, Instant, Unreadable};

use super::Cell;

/// A report on one watch. It displays as one line that names the informer and explains its state.
#[derive(Clone, Debug)]
pub struct Status {
    identity: Identity,
    hold: Option<Hold>,
    machine: informer::Status,
    ready: bool,
    taken_at: Instant,
}

impl Status {
    pub(crate) fn new(cell: &Cell, hold: Option<Hold>) -> Self {
        let state = cell.read();
        let (machine, ready) = (state.machine.status(), state.machine.is_ready());
        Self { identity: cell.identity.clone(), hold, machine, ready, taken_at: cell.clock.now() }
    }

    /// What is watched.
    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// Whether a whole list has ever been stored. This never reverts.
    pub fn is_synced(&self) -> bool {
        self.machine.synced
    }

    /// Whether it has synced, and all its indexes have caught up.
    pub fn is_ready(&self) -> bool {
        self.ready
    }

    /// Whether it is following the server at the moment.
    pub fn is_live(&self) -> bool {
        matches!(self.machine.health, Health::Live { .. })
    }

    /// Whether it has been shut down.
    pub fn is_stopped(&self) -> bool {
        self.machine.health == Health::Stopped
    }

    /// Why it has not been started, if it has not.
    pub fn hold(&self) -> Option<Hold> {
        self.hold.clone()
    }

    /// The latest failure, while requests are failing.
    pub fn failure(&self) -> Option<&Failure> {
        match &self.machine.health {
            Health::Stale { cause, .. } => Some(cause),
            _ => None,
        }
    }

    /// How long requests have been failing.
    pub fn stale_for(&self) -> Option<Duration> {
        match self.machine.health {
            Health::Stale { since, .. } => Some(self.taken_at.since(since)),
            _ => None,
        }
    }

    /// How many objects are stored.
    pub fn objects(&self) -> usize {
        self.machine.objects
    }

    /// The objects that the server has but that could not be read.
    pub fn unreadable(&self) -> &[Unreadable] {
        &self.machine.unreadable
    }

    /// How many changes the slowest subscriber has yet to take.
    pub fn backlog(&self) -> usize {
        self.machine.backlog
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.identity)?;
        match (&self.hold, &self.machine.health, self.machine.activity) {
            (Some(hold), ..) => hold.fmt(f),
            (_, Health::Stopped, _) => f.write_str("stopped"),
            (_, Health::Stale { since, cause, .. }, _) => {
                write!(f, "{cause} (failing for {}s)", self.taken_at.since(*since).as_secs())
            }
            (_, Health::Live { .. }, _) if !self.ready => f.write_str("building an index"),
            (_, Health::Live { .. }, _) => write!(f, "live, {} objects", self.objects()),
            (.., Activity::Listing { received: received @ 1.., .. }) => {
                write!(f, "still listing, {received} objects so far")
            }
            _ => f.write_str("waiting for the server to answer"),
        }
    }
}

/// Informers had not synced when the wait for them ended. It names each with its cause.
#[derive(Clone, Debug, thiserror::Error)]
#[error("not synced: {}", unsynced.iter().map(Status::to_string).collect::<Vec<_>>().join("; "))]
pub struct SyncError {
    unsynced: Vec<Status>,
}

impl SyncError {
    /// The informers that had not synced.
    pub fn unsynced(&self) -> &[Status] {
        &self.unsynced
    }
}

/// Waits for each of `cells` to sync or stop, then judges by `report`.
pub(crate) async fn wait_for_sync(
    cells: Vec<Arc<Cell>>,
    timeout: Duration,
    report: impl FnOnce() -> Vec<Status>,
) -> Result<(), SyncError> {
    let all_synced = async {
        for cell in cells {
            cell.wait_until(informer::Informer::is_synced).await;
        }
    };
    _ = tokio::time::timeout(timeout, all_synced).await;
    let unsynced: Vec<_> = report().into_iter().filter(|status| !status.is_synced()).collect();
    if unsynced.is_empty() { Ok(()) } else { Err(SyncError { unsynced }) }
}
