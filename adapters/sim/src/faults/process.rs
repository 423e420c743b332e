//! What faults have done to one process under test, and to its connection.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::class::target;
use super::watch::{Ending, Lag, Valve};
use crate::harness::later;

/// How long a process stays down once it has returned or been shut down, as its container would.
pub(crate) const RESTART_DELAY: Duration = Duration::from_secs(5);

pub(crate) struct Process {
    /// The incarnation whose requests get through, or when the next is to start.
    pub(crate) life: Result<u32, Instant>,
    pub(crate) paused_until: Option<Instant>,
    /// Closed to ask for a shutdown. There is one only if this incarnation listens.
    shutdown: Option<Arc<Semaphore>>,
    kill_at: Option<Instant>,
    partitioned_until: Instant,
    pub(super) no_watches_until: Instant,
    pub(super) lag: Option<Lag>,
    pub(super) forbidden_until: Instant,
    pub(super) past: Option<Past>,
    pub(super) holds_lease: bool,
    /// How many writes it has sent since the workload's latest.
    pub(super) writes: u32,
    watches: Vec<Weak<Valve>>,
    /// The paths of failed requests and broken watches that it has not got through to since.
    setbacks: BTreeSet<String>,
    recovered: Option<Instant>,
}

/// A server that stands still at an old revision.
pub(super) struct Past {
    pub(super) revision: u64,
    pub(super) until: Instant,
    /// The paths whose cursors have yet to be refused.
    pub(super) cut: BTreeSet<String>,
}

impl Process {
    pub(super) fn new() -> Self {
        let now = Instant::now();
        Self {
            life: Err(now),
            paused_until: None,
            shutdown: None,
            kill_at: None,
            partitioned_until: now,
            no_watches_until: now,
            lag: None,
            forbidden_until: now,
            past: None,
            holds_lease: false,
            writes: 0,
            watches: Vec::new(),
            setbacks: BTreeSet::new(),
            recovered: None,
        }
    }

    pub(super) fn stop_faults(&mut self) {
        let now = Instant::now();
        if self.kill_at.is_some() {
            self.fence(Duration::ZERO);
        }
        self.life = self.life.map_err(|_| now);
        (self.lag, self.paused_until, self.past) = (None, None, None);
        (self.partitioned_until, self.no_watches_until, self.forbidden_until) = (now, now, now);
        for valve in self.open_watches(None) {
            valve.set(|watch| watch.released = true);
        }
    }

    /// Ends a pause or a grace period whose time is up.
    pub(super) fn advance(&mut self, now: Instant) {
        self.paused_until.take_if(|until| *until <= now);
        self.past.take_if(|past| past.until <= now);
        if self.kill_at.is_some_and(|at| at <= now) {
            self.fence(RESTART_DELAY);
        }
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        [self.life.err(), self.paused_until, self.kill_at].into_iter().flatten().min()
    }

    /// Cuts the running incarnation off for good, and asks for another after `down`.
    pub(crate) fn fence(&mut self, down: Duration) {
        if self.life.is_ok() {
            self.life = Err(later(Instant::now(), down));
            (self.paused_until, self.shutdown, self.kill_at) = (None, None, None);
            self.end_watches(None, Ending::Silence);
            self.setbacks.clear();
            self.holds_lease = false;
        }
    }

    /// What will be closed when the running incarnation is asked to shut down.
    pub(crate) fn listen_for_shutdown(&mut self) -> Arc<Semaphore> {
        self.shutdown.get_or_insert_with(|| Arc::new(Semaphore::new(0))).clone()
    }

    pub(super) fn can_shut_down(&self) -> bool {
        self.shutdown.is_some() && self.kill_at.is_none()
    }

    pub(super) fn shut_down(&mut self, grace: Duration) {
        self.kill_at = Some(later(Instant::now(), grace));
        self.listen_for_shutdown().close();
    }

    pub(super) fn pause(&mut self, until: Instant) {
        self.paused_until = self.paused_until.max(Some(until));
        self.stall_watches(None, until);
    }

    /// Unlike a pause, this outlasts a crash.
    pub(super) fn partition(&mut self, until: Instant) {
        self.partitioned_until = self.partitioned_until.max(until);
        self.stall_watches(None, until);
    }

    /// Until when a request or its reply cannot pass.
    pub(super) fn held_until(&self, opens_watch: bool) -> Instant {
        let others = [self.paused_until, opens_watch.then_some(self.no_watches_until)];
        others.into_iter().flatten().fold(self.partitioned_until, Instant::max)
    }

    pub(super) fn note_answer(&mut self, path: &str, has_failed: bool) {
        if has_failed {
            self.setbacks.insert(path.into());
        } else if self.setbacks.remove(path) {
            self.recovered = Some(Instant::now());
        }
    }

    /// Whether it has yet to retry something that failed, or did so less than `period` ago.
    pub(crate) fn may_be_backing_off(&self, period: Duration) -> bool {
        !self.setbacks.is_empty() || self.recovered.is_some_and(|at| at.elapsed() < period)
    }

    pub(crate) fn is_watching(&mut self) -> bool {
        !self.open_watches(None).is_empty()
    }

    pub(super) fn travel(&mut self, revision: u64, until: Instant) {
        let cut = self.open_watches(None).iter().map(|valve| valve.path.clone()).collect();
        self.past = Some(Past { revision, until, cut });
        self.end_watches(None, Ending::Clean);
    }

    /// How many revisions behind `newest` a read may be: one for every 100 ms of lag.
    pub(super) fn revisions_behind(&self, newest: u64) -> u64 {
        if let Some(past) = &self.past {
            return newest - past.revision;
        }
        let lag = self.lag.filter(|lag| Instant::now() < lag.until);
        lag.map_or(0, |lag| lag.by.as_millis().div_ceil(100) as u64)
    }

    pub(super) fn open_watch(&mut self, path: &str) -> Arc<Valve> {
        let valve = Arc::new(Valve::new(path));
        let past = self.past.as_ref().map(|past| (past.revision, past.until));
        valve.set(|watch| (watch.lag, watch.past) = (self.lag, past));
        self.watches.push(Arc::downgrade(&valve));
        valve
    }

    pub(super) fn stall_watches(&mut self, only: Option<u32>, until: Instant) {
        for valve in self.open_watches(only) {
            valve.set(|watch| watch.stalled_until = watch.stalled_until.max(Some(until)));
        }
    }

    pub(super) fn stall_watches_like(&mut self, path: &str, until: Instant) {
        let is_like = |other: &str| target(other).first() == target(path).first();
        for valve in self.open_watches(None).iter().filter(|valve| is_like(&valve.path)) {
            valve.set(|watch| watch.stalled_until = watch.stalled_until.max(Some(until)));
        }
    }

    pub(super) fn end_watches(&mut self, only: Option<u32>, ending: Ending) {
        for valve in self.open_watches(only) {
            valve.set(|watch| watch.ending = Some(ending));
            self.setbacks.insert(valve.path.clone());
        }
    }

    pub(super) fn open_watches(&mut self, only: Option<u32>) -> Vec<Arc<Valve>> {
        self.watches.retain(|valve| valve.upgrade().is_some_and(|valve| valve.is_open()));
        let mut open: Vec<_> = self.watches.iter().filter_map(Weak::upgrade).collect();
        match only {
            Some(index) if !open.is_empty() => vec![open.swap_remove(index as usize % open.len())],
            _ => open,
        }
    }
}
