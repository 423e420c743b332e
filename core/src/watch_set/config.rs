use core::time::Duration;

use crate::Backoff;

/// How a [`WatchSet`](super::WatchSet) paces its requests.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Config {
    pub(super) backoff: Backoff,
    pub(super) timeout: Duration,
}

impl Default for Config {
    fn default() -> Self {
        Self { backoff: Backoff::default(), timeout: Duration::from_secs(60) }
    }
}

impl Config {
    /// The delays between the attempts for one kind. The default runs from 0.8 s to 30 s.
    pub fn backoff(mut self, backoff: Backoff) -> Self {
        self.backoff = backoff;
        self
    }

    /// A request that takes longer than this is cancelled. The default is a minute.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.timeout = limit;
        self
    }
}
