use core::time::Duration;

/// The timings of an election. The default is client-go's: 15 s, 10 s and 2 s.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Config {
    pub(crate) duration: Duration,
    pub(crate) renew_deadline: Duration,
    pub(crate) retry_period: Duration,
}

impl Default for Config {
    fn default() -> Self {
        let [duration, renew_deadline, retry_period] = [15, 10, 2].map(Duration::from_secs);
        Self { duration, renew_deadline, retry_period }
    }
}

impl Config {
    /// Others wait `duration` before taking over. A leader renews every `retry_period`, and steps
    /// down after `renew_deadline` without success. The gap between those two is the time that
    /// its work has to stop.
    pub fn new(
        duration: Duration,
        renew_deadline: Duration,
        retry_period: Duration,
    ) -> Result<Self, InvalidTimings> {
        let problem = if duration.subsec_nanos() != 0 || i32::try_from(duration.as_secs()).is_err()
        {
            "a Lease's duration must be a whole number of seconds that fits in 31 bits"
        } else if renew_deadline >= duration {
            "the renew deadline must be shorter than the Lease's duration"
        } else if retry_period.is_zero() || retry_period > renew_deadline / 2 {
            "the retry period must be above zero, and at most half the renew deadline"
        } else {
            return Ok(Self { duration, renew_deadline, retry_period });
        };
        Err(InvalidTimings(problem))
    }

    /// Leaves time for another attempt after one that hangs.
    pub(crate) fn request_timeout(&self) -> Duration {
        self.renew_deadline / 3
    }
}

/// Timings under which two candidates could lead at once, or none for long.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidTimings(&'static str);
