//! The rate limit that the retries of all keys share.

use core::time::Duration;

use super::Config;
use crate::Instant;

/// A token bucket, kept as the time at which it will be full again.
#[derive(Debug, Default)]
pub(super) struct Bucket {
    full_at: Instant,
}

impl Bucket {
    /// Takes a token, and says how long it is until that token exists.
    pub(super) fn take(&mut self, now: Instant, config: &Config) -> Duration {
        self.full_at = self.full_at.max(now) + config.retry_interval;
        let burst = config.retry_interval.saturating_mul(config.retry_burst);
        self.full_at.since(now).saturating_sub(burst)
    }

    /// Returns the token of a retry that a change overtook. Otherwise one key that changes often
    /// and always fails would put off the retries of all others without limit.
    pub(super) fn give_back(&mut self, config: &Config) {
        let full_in = self.full_at.since(Instant::ORIGIN).saturating_sub(config.retry_interval);
        self.full_at = Instant::ORIGIN + full_in;
    }
}
