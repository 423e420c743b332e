//! Who is listening, and what each has yet to hear.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::time::Duration;
use core::{iter, mem};

use super::config::MIN_PERIOD;
use super::pending::Pending;
use super::protocol::Outbox;
use super::store::Store;
use super::{Change, Output};
use crate::collections::{Hasher, Map, trim};
use crate::machine::{BrokenInvariant, Counter};
use crate::object::unchanged;
use crate::time::earliest;
use crate::{Instant, Key, Object};

/// Identifies a subscriber of one informer. Never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SubscriberId(u64);

/// What a subscriber asks for.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Subscribe {
    resync: Option<Duration>,
    every_state: bool,
}

impl Subscribe {
    /// Replaces the [configured period](super::Config::resync). Zero means never.
    pub fn resync(self, period: Duration) -> Self {
        Self { resync: Some(period), ..self }
    }

    /// Merges changes only once it is about a thousand behind, and then says so with
    /// [`Change::Gap`], as it does after each relist.
    ///
    /// This is for a subscriber that also reads the store or writes to the server. It may have
    /// acted on a state, or created an object, that merging would never mention again.
    pub fn every_state(self) -> Self {
        Self { every_state: true, ..self }
    }
}

/// What a subscriber takes along when it moves to another informer.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Handover<O> {
    /// The changes that it had yet to poll. Deliver these first.
    pub undelivered: Vec<Change<O>>,
    /// What it holds after those changes, for
    /// [`Informer::subscribe_holding`](super::Informer::subscribe_holding).
    pub held: Vec<O>,
}

#[derive(Debug)]
pub(super) struct Subscribers<O> {
    all: BTreeMap<SubscriberId, Subscriber<O>>,
    ids: Counter,
    hasher: Hasher,
}

#[derive(Debug)]
struct Subscriber<O> {
    pending: Pending<O>,
    /// What it held when it joined, until there is a whole list to compare that with.
    joined_with: Option<Vec<O>>,
    /// Those of them that could not be compared, because the store cannot read its own.
    inherited: Map<Key, O>,
    resync: Duration,
    resync_at: Option<Instant>,
    /// Set from a wake until it has polled everything, so that a slow one is woken only once.
    awake: bool,
}

impl<O: Object> Subscribers<O> {
    pub(super) fn new(hasher: Hasher) -> Self {
        Self { all: BTreeMap::new(), ids: Counter::default(), hasher }
    }

    pub(super) fn len(&self) -> usize {
        self.all.len()
    }

    pub(super) fn longest_backlog(&self) -> usize {
        self.all.values().map(|subscriber| subscriber.pending.len()).max().unwrap_or(0)
    }

    /// Adds a subscriber that hears nothing until it is [welcomed](Self::welcome).
    pub(super) fn add(
        &mut self,
        options: Subscribe,
        default_resync: Duration,
        held: Vec<O>,
    ) -> SubscriberId {
        let id = SubscriberId(self.ids.next());
        let subscriber = Subscriber {
            pending: Pending::new(self.hasher.clone(), options.every_state),
            joined_with: Some(held),
            inherited: Map::with_hasher(self.hasher.clone()),
            resync: options.resync.unwrap_or(default_resync),
            resync_at: None,
            awake: false,
        };
        self.all.insert(id, subscriber);
        id
    }

    pub(super) fn remove(&mut self, id: SubscriberId) {
        self.all.remove(&id);
    }

    pub(super) fn hand_over(&mut self, id: SubscriberId, store: &Store<O>) -> Option<Handover<O>> {
        let mut subscriber = self.all.remove(&id)?;
        let undelivered = iter::from_fn(|| subscriber.pending.pop()).collect();
        let held = subscriber.joined_with.unwrap_or_else(|| {
            let told =
                store.objects().filter(|held| !subscriber.inherited.contains_key(held.key()));
            told.chain(subscriber.inherited.values()).cloned().collect()
        });
        Some(Handover { undelivered, held })
    }

    /// Brings every newcomer up to date with a synced store.
    pub(super) fn welcome(&mut self, now: Instant, store: &Store<O>, out: &mut Outbox<O>) {
        for (&id, subscriber) in &mut self.all {
            let Some(held) = subscriber.joined_with.take() else { continue };
            subscriber.inherited.extend(held.into_iter().map(|old| (old.key().clone(), old)));
            let unknown =
                store.objects().filter(|new| !subscriber.inherited.contains_key(new.key()));
            let unknown: Vec<O> = unknown.cloned().collect();
            subscriber.settle_inherited(store);
            unknown.into_iter().for_each(|new| subscriber.pending.push(Change::Added(new)));
            subscriber.pending.push(Change::Synced);
            subscriber.schedule_resync(now);
            subscriber.wake(id, out);
        }
    }

    pub(super) fn publish(&mut self, change: Change<O>, out: &mut Outbox<O>) {
        for (&id, subscriber) in &mut self.all {
            if subscriber.joined_with.is_none() {
                subscriber.tell(change.clone());
                subscriber.wake(id, out);
            }
        }
    }

    pub(super) fn note_gap(&mut self, out: &mut Outbox<O>) {
        for (&id, subscriber) in self.all.iter_mut().filter(|(_, it)| it.joined_with.is_none()) {
            subscriber.pending.note_gap();
            subscriber.wake(id, out);
        }
    }

    /// Must follow whenever an object may have stopped being unreadable.
    pub(super) fn settle_inherited(&mut self, store: &Store<O>, out: &mut Outbox<O>) {
        for (&id, subscriber) in &mut self.all {
            subscriber.settle_inherited(store);
            subscriber.wake(id, out);
        }
    }

    pub(super) fn poll(&mut self, id: SubscriberId) -> Option<Change<O>> {
        let subscriber = self.all.get_mut(&id)?;
        let change = subscriber.pending.pop();
        subscriber.awake = subscriber.pending.len() > 0;
        change
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        earliest(self.all.values().map(|subscriber| subscriber.resync_at))
    }

    pub(super) fn resync_due(&mut self, now: Instant, store: &Store<O>, out: &mut Outbox<O>) {
        for (&id, subscriber) in &mut self.all {
            if subscriber.resync_at.is_some_and(|due| due <= now) {
                for object in store.objects() {
                    subscriber.tell(Change::Resynced(object.clone()));
                }
                subscriber.schedule_resync(now);
                subscriber.wake(id, out);
            }
        }
    }

    pub(super) fn cancel_resyncs(&mut self) {
        self.all.values_mut().for_each(|subscriber| subscriber.resync_at = None);
    }

    pub(super) fn check_invariants(&self) -> Result<(), BrokenInvariant> {
        self.all.values().try_for_each(|subscriber| subscriber.pending.check_invariants())
    }
}

impl<O: Object> Subscriber<O> {
    /// The store's last good state of an unreadable object may be older than the inherited one,
    /// so the subscriber hears nothing of it until the store knows better.
    fn tell(&mut self, change: Change<O>) {
        if change.object().is_none_or(|object| !self.inherited.contains_key(object.key())) {
            self.pending.push(change);
        }
    }

    /// Reports how the inherited objects differ from the store, deletions first.
    fn settle_inherited(&mut self, store: &Store<O>) {
        let mut rest = Vec::new();
        for (key, old) in self.inherited.extract_if(.., |key, _| !store.is_unreadable(key)) {
            match store.object(&key).cloned() {
                Some(new) if unchanged(&old, &new) => {}
                Some(new) if new.uid() == old.uid() => rest.push(Change::Modified { old, new }),
                successor => {
                    self.pending.push(Change::tombstone(old));
                    rest.extend(successor.map(Change::Added));
                }
            }
        }
        rest.into_iter().for_each(|change| self.pending.push(change));
        trim(&mut self.inherited);
    }

    fn schedule_resync(&mut self, now: Instant) {
        self.resync_at = (!self.resync.is_zero()).then(|| now + self.resync.max(MIN_PERIOD));
    }

    fn wake(&mut self, id: SubscriberId, out: &mut Outbox<O>) {
        if self.pending.len() > 0 && !mem::replace(&mut self.awake, true) {
            out.push(Output::Wake(id));
        }
    }
}
