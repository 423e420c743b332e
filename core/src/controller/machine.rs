use alloc::collections::{BTreeMap, BTreeSet, VecDeque};
use alloc::string::String;
use core::time::Duration;

use super::buckets::Buckets;
use super::caches::Caches;
use super::deletions::Deletions;
use super::{Abortion, CacheId, CacheState, CatchUp, Ending, Input, Output, Role, Trigger};
use crate::collections::{Hasher, Map};
use crate::informer::Change;
use crate::machine::ensure;
use crate::queue::{Config, Priority, Queue};
use crate::time::earliest;
use crate::{BrokenInvariant, Instant, Key, Machine, Object, Ticket};

/// A forgotten `start` or a missing permission would otherwise look like a hang.
const REMINDER: Duration = Duration::from_secs(30);

/// Runs a reconciler's queue from start-up to shutdown. The [module](super) has an example.
///
/// The next run is chosen when an output is polled, so give it all that is known before polling.
#[derive(Debug)]
pub struct Controller<O> {
    pub(super) now: Instant,
    pub(super) queue: Queue<Key>,
    pub(super) caches: Caches,
    has_started: bool,
    /// When to say that it is still waiting for caches.
    reminder: Option<Instant>,
    is_elected: bool,
    /// The term by the election, and the one that it works in.
    term: Option<u64>,
    pub(super) spell: Option<Spell>,
    pub(super) buckets: Option<Buckets<O>>,
    phase: Phase,

    /// Why each key that is due or scheduled is so.
    pub(super) triggers: Map<Key, Trigger>,
    /// Why every object is due, until the keys have been asked for and then until they come.
    all_due: Option<Trigger>,
    all_asked: Option<Trigger>,
    pub(super) deletions: Option<Deletions<O>>,
    /// Each with its key, and whether it reports a deletion.
    pub(super) runs: BTreeMap<Ticket, (Key, bool)>,
    /// By run and position, the writes that hold a key back.
    pub(super) unseen: BTreeMap<(Ticket, usize), (Key, String)>,
    pub(super) outputs: VecDeque<Output<O>>,
}

#[derive(Debug)]
pub(super) struct Spell {
    pub(super) term: u64,
    /// The caches that may lack the last leader's writes.
    behind: BTreeSet<CacheId>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    Running,
    Stopping,
    Stopped,
}

impl<O: Object> Controller<O> {
    /// One that has no caches yet, and no election. The `seed` decides its jitter.
    pub fn new(config: Config, seed: u64) -> Self {
        let (now, caches, spell, all_due, all_asked) = Default::default();
        let (deletions, runs, unseen, outputs) = Default::default();
        let mut queue = Queue::new(config, seed);
        queue.set_paused(now, true);
        Self {
            now,
            queue,
            caches,
            has_started: false,
            reminder: Some(now + REMINDER),
            is_elected: false,
            term: Some(0),
            spell,
            buckets: None,
            phase: Phase::Running,
            triggers: Map::with_hasher(Hasher::with_seed(seed)),
            all_due,
            all_asked,
            deletions,
            runs,
            unseen,
            outputs,
        }
    }

    /// Makes it work only during the [terms](Input::Term) that it is told of.
    #[must_use]
    pub fn with_election(self) -> Self {
        Self { is_elected: true, term: None, ..self }
    }

    /// Makes it work only on the objects of the buckets that are [opened](Input::Opened). It must
    /// then hear of the primary kind by [`Input::PrimaryIn`].
    #[must_use]
    pub fn with_buckets(self) -> Self {
        Self { buckets: Some(Buckets::new(self.triggers.hasher().clone())), ..self }
    }

    /// Gives each object that is deleted while it works [a run of its own](super::Subject::Deleted).
    #[must_use]
    pub fn with_deletions(self) -> Self {
        Self { deletions: Some(Deletions::new()), ..self }
    }

    /// Adds a cache to wait for, before any input. One that `is_optional` may be absent.
    pub fn add_cache(&mut self, role: Role, is_optional: bool) -> CacheId {
        self.caches.add(role, is_optional)
    }

    /// The caches that keep it from starting.
    pub fn awaited_caches(&self) -> impl Iterator<Item = CacheId> {
        self.caches.in_the_way().filter(|_| !self.has_started)
    }

    /// The caches that it does without, as the server forbids them.
    pub fn refused_caches(&self) -> impl Iterator<Item = CacheId> {
        self.caches.refused()
    }

    /// Each object that is held back, with a write of its last run that a cache has yet to show.
    pub fn unseen_writes(&self) -> impl Iterator<Item = (&Key, &str)> {
        self.unseen.values().map(|(key, write)| (key, &**write))
    }

    /// Whether it starts runs.
    pub fn is_working(&self) -> bool {
        self.phase == Phase::Running
            && self.spell.as_ref().is_some_and(|spell| spell.behind.is_empty())
    }

    /// The caches that it waits for as a new leader or holder, until they are as new as its term.
    pub fn lagging_caches(&self) -> impl Iterator<Item = CacheId> {
        let for_spell = self.spell.iter().flat_map(|spell| spell.behind.iter().copied());
        let all = for_spell.chain(self.buckets.iter().flat_map(Buckets::lagging_caches));
        BTreeSet::from_iter(all.filter(|_| self.phase == Phase::Running)).into_iter()
    }

    /// Whether it is shutting down, or has.
    pub fn is_stopping(&self) -> bool {
        self.phase != Phase::Running
    }

    /// Its queue.
    pub fn queue(&self) -> &Queue<Key> {
        &self.queue
    }

    /// Each spell begins by reconciling everything, so nothing need be remembered between them.
    pub(super) fn add(&mut self, key: Key, trigger: &Trigger, priority: Priority) {
        let is_ours = self.buckets.as_ref().is_none_or(|buckets| buckets.place_of(&key).is_some());
        if is_ours && self.spell.is_some() && self.phase == Phase::Running {
            let known = self.triggers.entry(key.clone()).or_insert_with(|| trigger.clone());
            if matches!(known, Trigger::Retry | Trigger::Requeue) {
                known.clone_from(trigger);
            }
            self.queue.add(self.now, key, priority);
        }
    }

    fn add_all(&mut self, trigger: Trigger) {
        if self.spell.is_some() && self.phase == Phase::Running {
            self.all_due.get_or_insert(trigger);
        }
    }

    /// For a wait that is about to begin. The time of an earlier one that has ended does not count.
    pub(super) fn remind_later(&mut self) {
        if self.lagging_caches().next().is_none() && self.has_started {
            self.reminder = None;
        }
        self.reminder.get_or_insert(self.now + REMINDER);
    }

    pub(super) fn hear_primary(&mut self, change: Change<O>) {
        let is_ours = change.object().is_some_and(|object| self.answers_for(object.key()));
        let (primary, is_working) = (self.caches.primary(), self.spell.is_some() && is_ours);
        self.deletions.iter_mut().for_each(|deletions| deletions.hear(&change, is_working));
        let is_live = primary.is_some_and(|primary| self.caches.is_delivered(primary));
        let (object, trigger, is_live) = match change {
            Change::Added(object) | Change::Modified { new: object, .. } => {
                (object, Trigger::Changed, is_live)
            }
            // It runs even with nobody to tell, so that its timer and failures are forgotten.
            Change::Deleted { object, .. } => (object, Trigger::Deleted, is_live),
            Change::Resynced(object) => (object, Trigger::Resync, false),
            Change::Synced => {
                return primary.into_iter().for_each(|cache| self.hear_cache(cache, None));
            }
            Change::Gap => return,
        };
        let priority = if is_live { Priority::Live } else { Priority::Background };
        self.add(object.key().clone(), &trigger, priority);
    }

    fn hear_cache(&mut self, cache: CacheId, state: Option<CacheState>) {
        if self.caches.update(cache, state) {
            self.add_all(Trigger::LateCache);
        }
        if !self.has_started && !self.is_stopping() && self.caches.in_the_way().next().is_none() {
            (self.has_started, self.reminder) = (true, None);
            self.outputs.extend(self.caches.refused().map(Output::StartedWithout));
            self.follow_term();
        }
    }

    fn follow_term(&mut self) {
        let term = self.term.filter(|_| self.has_started);
        if self.phase == Phase::Stopped || term == self.spell.as_ref().map(|spell| spell.term) {
            return;
        }
        if self.spell.take().is_some() {
            (self.all_due, self.reminder) = (None, None);
            self.outputs.push_back(Output::Resting);
            self.abort_all();
        }
        if let Some(term) = term.filter(|_| self.phase == Phase::Running) {
            let catch_ups = || self.caches.catch_ups(term).filter(|_| self.is_elected);
            self.spell = Some(Spell { term, behind: catch_ups().map(|own| own.cache).collect() });
            self.outputs.extend(catch_ups().map(Output::CatchUp));
            self.reminder = Some(self.now + REMINDER);
            self.add_all(Trigger::Start);
        }
        self.begin_work_if_caught_up();
    }

    fn begin_work_if_caught_up(&mut self) {
        if self.is_working() {
            self.reminder = None;
            self.outputs.push_back(Output::Working);
        }
        self.queue.set_paused(self.now, !self.is_working());
    }

    fn abort_all(&mut self) {
        self.outputs.extend(self.runs.keys().map(|run| Output::Abort(*run, Abortion::Interrupted)));
    }

    fn stop(&mut self, ending: Ending) {
        if self.phase == Phase::Running {
            (self.phase, self.all_due) = (Phase::Stopping, None);
            self.queue.stop();
            self.triggers.clear();
            self.outputs.push_back(Output::Stopping(ending));
        }
    }
}

impl<O> crate::machine::Sealed for Controller<O> {}

impl<O: Object> Machine for Controller<O> {
    type Input = Input<O>;
    type Output = Output<O>;

    fn handle(&mut self, now: Instant, input: Input<O>) {
        self.now = self.now.max(now);
        match input {
            Input::Primary(change) => self.hear_primary(change),
            Input::PrimaryIn(bucket, change) => self.hear_in_bucket(bucket, change),
            Input::Opened(bucket, term) => self.open(bucket, term),
            Input::Closed(bucket) => self.close(bucket),
            Input::Concerned(keys, trigger, priority) => {
                keys.into_iter().for_each(|key| self.add(key, &trigger, priority));
            }
            Input::AllConcerned(trigger) => self.add_all(trigger),
            Input::Keys(mut keys) => {
                let trigger = self.all_asked.take().unwrap_or(Trigger::Requested);
                keys.extend(self.deletions.iter().flat_map(Deletions::keys).cloned());
                keys.into_iter().for_each(|key| self.add(key, &trigger, Priority::Background));
            }
            Input::Cache(cache, state) => self.hear_cache(cache, Some(state)),
            Input::Delivered(cache) => self.hear_cache(cache, None),
            Input::Term(term) if self.is_elected => {
                self.term = term;
                self.follow_term();
            }
            Input::Term(_) => {}
            Input::CaughtUp(CatchUp { cache, term, .. }) => {
                let spell = self.spell.as_mut().filter(|spell| spell.term == term);
                if spell.is_some_and(|spell| spell.behind.remove(&cache)) {
                    self.begin_work_if_caught_up();
                }
                self.catch_up_in_bucket(cache, term);
            }
            Input::Finished { ticket, outcome, unseen } => self.finish(ticket, outcome, unseen),
            Input::Shown(run, position) => {
                let shown = self.unseen.remove(&(run, position));
                shown.into_iter().for_each(|(key, _)| self.queue.release(&key));
            }
            Input::Stop(ending) => self.stop(ending),
            Input::Abort => {
                self.stop(Ending::Asked);
                self.abort_all();
            }
        }
    }

    fn handle_timeout(&mut self, now: Instant) {
        self.now = self.now.max(now);
        self.queue.handle_timeout(now);
        if self.phase == Phase::Running && self.reminder.is_some_and(|at| at <= now) {
            let is_waiting = !self.has_started || self.lagging_caches().next().is_some();
            self.reminder = is_waiting.then(|| now + REMINDER);
            self.outputs.extend(is_waiting.then_some(Output::StillWaiting));
        }
    }

    fn poll_output(&mut self) -> Option<Output<O>> {
        if let Some(output) = self.outputs.pop_front() {
            return Some(output);
        }
        if let Some(trigger) = self.all_due.take() {
            self.all_asked.get_or_insert(trigger);
            return Some(Output::ListKeys);
        }
        self.poll_queue().or_else(|| {
            (self.phase == Phase::Stopping && self.queue.is_drained()).then(|| {
                self.phase = Phase::Stopped;
                Output::Stopped
            })
        })
    }

    fn deadline(&self) -> Option<Instant> {
        earliest([self.queue.deadline(), self.reminder.filter(|_| self.phase == Phase::Running)])
    }

    fn check_invariants(&self) -> Result<(), BrokenInvariant> {
        self.queue.check_invariants()?;
        let running = self.queue.running().map(|(key, _)| key);
        ensure(running.eq(self.runs.values().map(|(key, _)| key)), "each run is the queue's")?;
        ensure(self.spell.is_none() || self.has_started, "it works only once started")?;
        ensure(self.buckets.iter().all(Buckets::is_consistent), "each key is in one bucket")?;
        let has_reason = self.triggers.keys().all(|key| self.queue.is_waiting(key));
        ensure(has_reason, "only a key that waits has a trigger")
    }
}
