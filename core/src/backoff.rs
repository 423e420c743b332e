use core::time::Duration;

use crate::random::Random;

/// How long to wait between attempts: a delay that doubles up to a cap, plus up to 100% jitter.
///
/// The default runs from 0.8 s to 30 s.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backoff {
    first: Duration,
    cap: Duration,
}

impl Backoff {
    /// Delays that double from `first` to `cap`. Neither is taken to be under a millisecond.
    pub fn new(first: Duration, cap: Duration) -> Self {
        let first = first.max(Duration::from_millis(1));
        Self { first, cap: cap.max(first) }
    }

    /// The same, capped at what doubling would have reached after `failing_for`. Attempts that came
    /// early then add nothing to the delay.
    pub(crate) fn limited_by(self, failing_for: Duration) -> Self {
        Self { cap: self.cap.min(self.first.saturating_add(failing_for)), ..self }
    }

    /// The delay after a failure that follows `earlier_failures` others.
    pub(crate) fn delay(&self, earlier_failures: u32, random: &mut Random) -> Duration {
        let doubled = self.first.saturating_mul(2u32.saturating_pow(earlier_failures));
        random.jitter(doubled.min(self.cap))
    }
}

impl Default for Backoff {
    fn default() -> Self {
        Self::new(Duration::from_millis(800), Duration::from_secs(30))
    }
}
