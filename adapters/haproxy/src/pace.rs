//! How often HAProxy can bear a reload.
//!
//! Each reload restarts every health check, so in quick succession none would finish. One that fails
//! can pause the listeners for seconds.

use std::time::{Duration, Instant};

use keelwatch_tokio::endpoints::Failure;
use parking_lot::Mutex;

const FIRST_PAUSE: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_secs(30 * 60);

/// A master's process ID and its count of reloads, which change when anyone reloads or restarts it.
pub(crate) type Generation = (u32, u64);

#[derive(Debug)]
pub(crate) struct Pace {
    interval: Duration,
    last: Mutex<Option<Reload>>,
}

#[derive(Debug)]
struct Reload {
    ended: Instant,
    setback: Option<Setback>,
}

#[derive(Debug)]
struct Setback {
    failure: Failure,
    generation: Generation,
    pause: Duration,
}

impl Pace {
    pub(crate) fn new(interval: Duration) -> Self {
        Self { interval, last: Mutex::default() }
    }

    /// How long the next reload must wait.
    pub(crate) fn wait(&self) -> Duration {
        let since = self.last.lock().as_ref().map(|last| last.ended.elapsed());
        since.map_or(Duration::ZERO, |since| self.interval.saturating_sub(since))
    }

    /// Fails if the last reload did no good, and nothing suggests that another would.
    pub(crate) fn allow(&self, generation: Generation) -> Result<(), Failure> {
        match &*self.last.lock() {
            Some(Reload { ended, setback: Some(it) })
                if it.generation == generation && ended.elapsed() < it.pause =>
            {
                Err(it.failure.clone())
            }
            _ => Ok(()),
        }
    }

    /// Notes a reload, with its failure and the generation after it if it did no good.
    pub(crate) fn note(&self, setback: Option<(Failure, Generation)>) {
        let mut last = self.last.lock();
        let earlier = last.take().and_then(|last| last.setback);
        let pause = earlier.map_or(FIRST_PAUSE, |it| LONGEST_PAUSE.min(it.pause * 2));
        let setback = setback.map(|(failure, generation)| Setback { failure, generation, pause });
        *last = Some(Reload { ended: Instant::now(), setback });
    }
}
