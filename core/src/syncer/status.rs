//! How a manager explains itself.

use alloc::vec::Vec;
use core::fmt;

use super::Claim;
use crate::Failure;

/// How the ports of one Service stand. Each wanted port is in exactly one of the counts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The ports that have their record and a running worker.
    pub successes: usize,
    /// The ports whose name is taken, or whose record or start has failed and not yet succeeded.
    pub errors: usize,
    /// The ports that are on their way, with no failure so far.
    pub pending: usize,
    /// The cause of each error, and each failure of an unwanted group, which is in no count.
    pub troubles: Vec<Trouble>,
}

/// The latest failure of a step that is being retried. It displays as one printable line.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Trouble {
    /// Whose step it is.
    pub claim: Claim,
    /// The step.
    pub step: Step,
    /// Why it failed.
    pub failure: Failure,
}

impl fmt::Display for Trouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let action = match self.step {
            Step::EnsureRecord => "record",
            Step::Start => "sync",
            Step::Stop => "stop syncing",
            Step::Collect => "delete",
            Step::ReleaseRecord => "delete the record of",
        };
        write!(f, "cannot {action} group {}: {}", self.claim, self.failure)
    }
}

/// One of the [requests](super::Output) in the life of a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Step {
    /// Taking its name, by creating or repairing its record.
    EnsureRecord,
    /// Starting its worker.
    Start,
    /// Stopping its worker.
    Stop,
    /// Deleting it.
    Collect,
    /// Deleting its record.
    ReleaseRecord,
}

/// Where the worker of a claim stands. It displays as a word in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum State {
    /// There is none.
    Stopped,
    /// Its start has not been confirmed.
    Starting,
    /// It runs.
    Running,
    /// Its stop has not been confirmed, so no other may start on its group.
    Stopping,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Stopped => "stopped",
            Self::Starting => "starting",
            Self::Running => "running",
            Self::Stopping => "stopping",
        })
    }
}
