use core::time::Duration;

use crate::Backoff;

/// How a [`Fanout`](super::Fanout) paces its requests.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Config {
    pub(super) concurrency: usize,
    pub(super) recheck: Duration,
    pub(super) timeout: Duration,
    pub(super) backoff: Backoff,
}

impl Default for Config {
    fn default() -> Self {
        let (recheck, timeout) = (Duration::from_secs(60), Duration::from_secs(30));
        Self { concurrency: 16, recheck, timeout, backoff: Backoff::default() }
    }
}

impl Config {
    /// How many requests each cluster may have under way, and the sources beside them. One namespace
    /// gets half of that. The default is 16, and zero counts as one.
    pub fn concurrency(self, requests: usize) -> Self {
        Self { concurrency: requests.max(1), ..self }
    }

    /// A copy that its cluster's view has not caught up with after this long, plus jitter, is read.
    /// The default is a minute, and the least is a second.
    pub fn recheck(self, period: Duration) -> Self {
        Self { recheck: period.max(Duration::from_secs(1)), ..self }
    }

    /// A request that takes longer than this is cancelled. The default is 30 s.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// The delays after a copy, a source or a whole cluster fails. The default runs from 0.8 s to 30 s.
    pub fn backoff(self, backoff: Backoff) -> Self {
        Self { backoff, ..self }
    }
}
