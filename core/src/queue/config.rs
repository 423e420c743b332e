use core::time::Duration;

use crate::Backoff;

/// How a [`Queue`](super::Queue) paces its work.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Config {
    pub(super) concurrency: usize,
    pub(super) debounce: Duration,
    pub(super) timeout: Option<Duration>,
    pub(super) backoff: Backoff,
    pub(super) retry_interval: Duration,
    pub(super) retry_burst: u32,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            concurrency: 32,
            debounce: Duration::ZERO,
            timeout: None,
            backoff: Backoff::new(Duration::from_millis(5), Duration::from_secs(1000)),
            retry_interval: Duration::from_millis(100),
            retry_burst: 100,
        }
    }
}

impl Config {
    /// How many keys may run at once. The default is 32, and zero means no limit.
    pub fn concurrency(mut self, keys: usize) -> Self {
        self.concurrency = if keys == 0 { usize::MAX } else { keys };
        self
    }

    /// How long a key waits after it is added, so that a burst of changes causes one run. Later
    /// changes do not put it off further. The default is no wait.
    pub fn debounce(mut self, wait: Duration) -> Self {
        self.debounce = wait;
        self
    }

    /// A run that takes longer than this is aborted. By default there is no limit.
    pub fn timeout(mut self, limit: impl Into<Option<Duration>>) -> Self {
        self.timeout = limit.into();
        self
    }

    /// The delays between the attempts at one key. The default runs from 5 ms to 1,000 s. A change
    /// causes an attempt too, so a delay is also limited to about twice the time spent failing.
    pub fn backoff(mut self, backoff: Backoff) -> Self {
        self.backoff = backoff;
        self
    }

    /// Limits the retries of all keys together to one per `interval`, after a first `burst`. The
    /// default is one per 100 ms, after 100.
    pub fn retry_rate(mut self, interval: Duration, burst: u32) -> Self {
        (self.retry_interval, self.retry_burst) = (interval, burst);
        self
    }
}
