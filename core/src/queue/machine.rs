use alloc::collections::{BTreeMap, BTreeSet, VecDeque};
use alloc::vec::Vec;
use core::hash::Hash;
use core::time::Duration;

use super::lanes::{Lanes, Place};
use super::retries::Bucket;
use super::{Config, Input, Outcome, Output, Priority, Status};
use crate::collections::{Hasher, Map, trim};
use crate::machine::{Counter, ensure};
use crate::random::Random;
use crate::time::earliest;
use crate::{BrokenInvariant, Instant, Machine, Ticket};

/// A work queue. The [module](super) has an example.
///
/// The next key is chosen when an output is polled, so add all that is known before polling.
#[derive(Debug)]
pub struct Queue<K> {
    config: Config,
    random: Random,
    numbers: Counter,
    now: Instant,
    entries: Map<K, Entry>,
    lanes: Lanes<K>,
    timers: BTreeMap<(Instant, u64), K>,
    runs: BTreeMap<Ticket, Run<K>>,
    /// The runs that can still time out, oldest first.
    timed: BTreeSet<Ticket>,
    aborts: VecDeque<Ticket>,
    bucket: Bucket,
    counts: Status,
    paused: bool,
    stopped: bool,
}

/// All that is known of one key. A key of which nothing is known has no entry.
#[derive(Debug, Default, PartialEq)]
struct Entry {
    due: Option<(Priority, Instant)>,
    place: Option<Place>,
    timer: Option<Timer>,
    running: bool,
    holds: u32,
    failing: Option<Streak>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Streak {
    began: Instant,
    failures: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Timer {
    slot: (Instant, u64),
    priority: Priority,
    has_token: bool,
}

#[derive(Debug)]
struct Run<K> {
    key: K,
    priority: Priority,
    began: Instant,
}

impl Entry {
    fn wanted_lane(&self) -> Option<Priority> {
        self.due.filter(|_| !self.running && self.holds == 0).map(|(priority, _)| priority)
    }
}

impl<K: Clone + Eq + Hash> Queue<K> {
    /// An empty queue. The `seed` decides its jitter.
    pub fn new(config: Config, seed: u64) -> Self {
        let (numbers, now, timers, runs, timed, aborts, bucket, counts) = Default::default();
        Self {
            config,
            random: Random::new(seed),
            numbers,
            now,
            entries: Map::with_hasher(Hasher::with_seed(seed)),
            lanes: Lanes::new(),
            timers,
            runs,
            timed,
            aborts,
            bucket,
            counts,
            paused: false,
            stopped: false,
        }
    }

    /// Asks for a run of `key` that begins after this call. It replaces a later retry or requeue.
    pub fn add(&mut self, now: Instant, key: K, priority: Priority) {
        self.now = self.now.max(now);
        let already_due = self.entries.get(&key).is_some_and(|entry| entry.due.is_some());
        if already_due || self.config.debounce.is_zero() {
            self.make_due(&key, priority);
        } else {
            self.schedule(&key, self.config.debounce, priority, false);
        }
    }

    /// Keeps `key` from starting until it has been [released](Self::release) as often as held.
    /// It takes up no place among the running keys meanwhile.
    pub fn hold(&mut self, key: &K) {
        self.update(key, |entry| entry.holds = entry.holds.saturating_add(1));
    }

    /// Undoes one [`hold`](Self::hold).
    pub fn release(&mut self, key: &K) {
        self.update(key, |entry| entry.holds = entry.holds.saturating_sub(1));
    }

    /// While paused, keys are remembered but none is started.
    pub fn set_paused(&mut self, now: Instant, paused: bool) {
        self.now = self.now.max(now);
        self.paused = paused;
    }

    /// Drops what is waiting and ignores later adds. Runs under way are left to finish.
    pub fn stop(&mut self) {
        self.stopped = true;
        self.timers.clear();
        for key in self.entries.keys().cloned().collect::<Vec<_>>() {
            self.update(&key, |entry| (entry.due, entry.timer) = (None, None));
        }
    }

    /// Whether it has been stopped, and its last run has finished.
    pub fn is_drained(&self) -> bool {
        self.stopped && self.runs.is_empty()
    }

    /// The keys that are running and when each began, oldest first.
    pub fn running(&self) -> impl Iterator<Item = (&K, Instant)> {
        self.runs.values().map(|run| (&run.key, run.began))
    }

    /// A report, in constant time.
    pub fn status(&self) -> Status {
        let (queued, running, scheduled) = (self.lanes.len(), self.runs.len(), self.timers.len());
        Status { queued, running, scheduled, ..self.counts }
    }

    /// Whether `key` is due, or will be by a timer.
    pub(crate) fn is_waiting(&self, key: &K) -> bool {
        self.entries.get(key).is_some_and(|entry| entry.due.is_some() || entry.timer.is_some())
    }

    /// Drops what is waiting for `key`, and its failures. A run under way is left to finish.
    pub(crate) fn forget(&mut self, key: &K) {
        self.cancel_timer(key);
        self.update(key, |entry| (entry.due, entry.failing) = (None, None));
    }

    /// Changes one entry, then derives its place in the lanes from what it has become.
    fn update<T>(&mut self, key: &K, change: impl FnOnce(&mut Entry) -> T) -> T {
        let slot = self.entries.get_index_of(key);
        let slot =
            slot.unwrap_or_else(|| self.entries.insert_full(key.clone(), Entry::default()).0);
        let (entry, counts) = (&mut self.entries[slot], &mut self.counts);
        counts.held -= usize::from(entry.holds > 0);
        counts.failing -= usize::from(entry.failing.is_some());
        let result = change(entry);
        counts.held += usize::from(entry.holds > 0);
        counts.failing += usize::from(entry.failing.is_some());

        if entry.place.map(|place| place.priority) != entry.wanted_lane() {
            entry.place.into_iter().for_each(|place| self.lanes.remove(place));
            entry.place = entry.wanted_lane().map(|lane| self.lanes.push(key.clone(), lane));
        }
        if *entry == Entry::default() {
            self.entries.swap_remove_index(slot);
            trim(&mut self.entries);
        }
        result
    }

    fn make_due(&mut self, key: &K, priority: Priority) {
        if self.stopped {
            return;
        }
        let (now, overtaken) = (self.now, self.cancel_timer(key));
        let priority = overtaken.map_or(priority, |timer| timer.priority.max(priority));
        let is_new = self.update(key, |entry| {
            let (earlier, since) = entry.due.unwrap_or((priority, now));
            entry.due.replace((earlier.max(priority), since)).is_none()
        });
        self.counts.adds += u64::from(is_new);
    }

    /// A key has one timer, the earliest.
    fn schedule(&mut self, key: &K, delay: Duration, priority: Priority, has_token: bool) {
        if self.stopped {
            return;
        }
        let mut timer =
            Timer { slot: (self.now + delay, self.numbers.next()), priority, has_token };
        if let Some(other) = self.cancel_timer(key) {
            timer.slot = timer.slot.min(other.slot);
            timer.priority = timer.priority.max(other.priority);
        }
        self.timers.insert(timer.slot, key.clone());
        self.update(key, |entry| entry.timer = Some(timer));
    }

    fn cancel_timer(&mut self, key: &K) -> Option<Timer> {
        let timer = self.entries.get_mut(key)?.timer.take()?;
        self.timers.remove(&timer.slot);
        if timer.has_token && self.now < timer.slot.0 {
            self.bucket.give_back(&self.config);
        }
        Some(timer)
    }

    fn finished(&mut self, Run { key, priority, .. }: Run<K>, outcome: Outcome) {
        let failed = matches!(outcome, Outcome::Failed | Outcome::FailedWithDelay(_));
        let now = self.now;
        let (earlier, due) = self.update(&key, |entry| {
            let earlier = entry.failing.unwrap_or(Streak { began: now, failures: 0 });
            let failures = earlier.failures.saturating_add(1);
            entry.failing = failed.then_some(Streak { failures, ..earlier });
            entry.running = false;
            (earlier, entry.due.is_some())
        });
        // The run that is already due will decide what comes after it.
        if due {
            return;
        }
        match outcome {
            Outcome::Done | Outcome::FailedWithDelay(None) => return,
            Outcome::Again(delay) => self.schedule(&key, delay, Priority::Background, false),
            Outcome::FailedWithDelay(Some(delay)) => self.schedule(&key, delay, priority, false),
            Outcome::Failed => {
                let backoff = self.config.backoff.limited_by(now.since(earlier.began));
                let own = backoff.delay(earlier.failures, &mut self.random);
                let shared = self.bucket.take(self.now, &self.config);
                self.schedule(&key, own.max(shared), priority, true);
            }
        }
        self.counts.retries += u64::from(failed);
    }

    fn next_timeout(&self) -> Option<(Ticket, Instant)> {
        let ticket = self.timed.first()?;
        Some((*ticket, self.runs[ticket].began + self.config.timeout?))
    }
}

impl<K> crate::machine::Sealed for Queue<K> {}

impl<K: Clone + Eq + Hash> Machine for Queue<K> {
    type Input = Input;
    type Output = Output<K>;

    fn handle(&mut self, now: Instant, Input::Finished(ticket, outcome): Input) {
        self.now = self.now.max(now);
        self.timed.remove(&ticket);
        if let Some(run) = self.runs.remove(&ticket) {
            self.finished(run, outcome);
        }
    }

    fn handle_timeout(&mut self, now: Instant) {
        self.now = self.now.max(now);
        while let Some((&(at, _), key)) = self.timers.first_key_value()
            && at <= now
        {
            self.make_due(&key.clone(), Priority::Background);
        }
        while let Some((ticket, _)) = self.next_timeout().filter(|(_, at)| *at <= now) {
            self.timed.remove(&ticket);
            self.aborts.push_back(ticket);
        }
    }

    fn poll_output(&mut self) -> Option<Output<K>> {
        if let Some(ticket) = self.aborts.pop_front() {
            return Some(Output::Abort(ticket));
        }
        if self.paused || self.runs.len() >= self.config.concurrency {
            return None;
        }
        let key = self.lanes.pop()?;
        let due = self.update(&key, |entry| {
            (entry.running, entry.place) = (true, None);
            entry.due.take()
        });
        let (priority, since) = due.expect("only due keys are in a lane");
        let ticket = self.numbers.ticket();
        self.runs.insert(ticket, Run { key: key.clone(), priority, began: self.now });
        self.timed.extend(self.config.timeout.map(|_| ticket));
        Some(Output::Run { ticket, key, waited: self.now.since(since) })
    }

    fn deadline(&self) -> Option<Instant> {
        let timer = self.timers.first_key_value().map(|((at, _), _)| *at);
        earliest([timer, self.next_timeout().map(|(_, at)| at)])
    }

    fn check_invariants(&self) -> Result<(), BrokenInvariant> {
        for (key, entry) in &self.entries {
            ensure(*entry != Entry::default(), "an idle key has no entry")?;
            let lane = entry.place.map(|place| place.priority);
            ensure(lane == entry.wanted_lane(), "a key that may run is in its lane")?;
            let placed = entry.place.is_none_or(|place| self.lanes.get(place) == Some(key));
            let timed = entry.timer.is_none_or(|timer| self.timers.get(&timer.slot) == Some(key));
            ensure(placed && timed, "a key is where its entry says")?;
            ensure(entry.due.is_none() || entry.timer.is_none(), "a due key has no timer")?;
        }
        let count =
            |counts: fn(&Entry) -> bool| self.entries.values().filter(|it| counts(it)).count();
        let counted = Status {
            queued: count(|entry| entry.place.is_some()),
            running: count(|entry| entry.running),
            scheduled: count(|entry| entry.timer.is_some()),
            held: count(|entry| entry.holds > 0),
            failing: count(|entry| entry.failing.is_some()),
            ..self.counts
        };
        ensure(counted == self.status(), "the counts match the entries")
    }
}
