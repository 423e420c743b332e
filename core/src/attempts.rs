//! The history of one request that is repeated until it succeeds.

use crate::random::Random;
use crate::{Backoff, Failure, Instant};

#[derive(Debug, Default)]
pub(crate) struct Attempts {
    pub(crate) in_flight: bool,
    pub(crate) retry_at: Option<Instant>,
    pub(crate) failure: Option<Failure>,
    failures: u32,
}

impl Attempts {
    pub(crate) fn may_begin(&self) -> bool {
        !self.in_flight && self.retry_at.is_none()
    }

    /// Schedules the next attempt, and says whether the cause is a new one.
    pub(crate) fn fail(
        &mut self,
        now: Instant,
        failure: Failure,
        backoff: &Backoff,
        random: &mut Random,
    ) -> bool {
        let delay = backoff.delay(self.failures, random);
        self.retry_at = Some(now + failure.stretch(delay));
        self.failures = self.failures.saturating_add(1);
        let kind = failure.kind();
        self.failure.replace(failure).is_none_or(|earlier| earlier.kind() != kind)
    }

    /// Lets the next attempt begin, if its time has come.
    pub(crate) fn wake(&mut self, now: Instant) {
        self.retry_at = self.retry_at.filter(|at| now < *at);
    }

    /// Forgets the failures, but not an attempt that is under way.
    pub(crate) fn reset(&mut self) {
        *self = Self { in_flight: self.in_flight, ..Self::default() };
    }
}
