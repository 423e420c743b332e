use core::ops::Add;
use core::time::Duration;

/// How often a lasting problem is recorded again. The API server drops an Event after an hour.
pub(crate) const EVENT_REMINDER: Duration = Duration::from_secs(30 * 60);

/// A point on a monotonic clock, measured from an origin of the caller's choice.
///
/// Arithmetic saturates, so no duration can make a machine panic.
///
/// ```
/// use keelwatch_core::Instant;
/// use std::time::Duration;
///
/// let started = std::time::Instant::now();
/// let now = Instant::ORIGIN + started.elapsed();
/// assert_eq!(Instant::ORIGIN.since(now), Duration::ZERO);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Instant(Duration);

impl Instant {
    /// The earliest instant.
    pub const ORIGIN: Self = Self(Duration::ZERO);

    /// The time from `earlier` to `self`, or zero if `earlier` is later.
    pub const fn since(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration))
    }
}

/// The earliest of the deadlines that are set.
pub(crate) fn earliest(deadlines: impl IntoIterator<Item = Option<Instant>>) -> Option<Instant> {
    deadlines.into_iter().flatten().min()
}
