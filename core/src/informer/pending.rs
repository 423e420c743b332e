//! The changes that one subscriber has yet to take, merged per key.

use alloc::collections::BTreeMap;

use super::Change;
use crate::collections::{Hasher, Map, trim};
use crate::machine::{BrokenInvariant, Counter, ensure};
use crate::{Key, Object};

/// How many changes beyond one per living object are kept apart for a subscriber that wants every
/// state.
const UNMERGED_LIMIT: usize = 1024;

/// Once merged, a key has at most three changes here: the last update and the deletion of the
/// object that the subscriber knows, and the addition of its successor.
#[derive(Debug)]
pub(super) struct Pending<O> {
    queue: BTreeMap<u64, Change<O>>,
    /// Where in the queue each living object's change is, to merge the next one into it.
    open: Map<Key, u64>,
    positions: Counter,
    every_state: bool,
    has_gap: bool,
}

impl<O: Object> Pending<O> {
    pub(super) fn new(hasher: Hasher, every_state: bool) -> Self {
        Self {
            queue: BTreeMap::new(),
            open: Map::with_hasher(hasher),
            positions: Counter::default(),
            every_state,
            has_gap: false,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.queue.len()
    }

    pub(super) fn push(&mut self, change: Change<O>) {
        let Some(key) = change.object().map(Object::key) else { return self.append(change) };
        let waiting = self.open.get(key).copied();
        let is_resync = |change: &Change<O>| matches!(change, Change::Resynced(_));
        let hides_a_state =
            waiting.is_some_and(|at| !is_resync(&self.queue[&at]) && !is_resync(&change));
        if self.every_state && hides_a_state {
            if self.queue.len() - self.open.len() < UNMERGED_LIMIT {
                self.open.swap_remove(key);
                return self.append(change);
            }
            self.note_gap();
        }
        let Some((position, earlier)) = waiting.and_then(|at| self.queue.remove_entry(&at)) else {
            return self.append(change);
        };
        let merged = match (earlier, change) {
            (earlier, Change::Deleted { object, stale }) => {
                self.open.swap_remove(object.key());
                match earlier {
                    Change::Added(_) => return,
                    // Kept, as it is the only record of the state that the subscriber knows.
                    Change::Modified { .. } => drop(self.queue.insert(position, earlier)),
                    _ => {}
                }
                return self.append(Change::Deleted { object, stale });
            }
            (Change::Added(_), Change::Modified { new, .. }) => Change::Added(new),
            (Change::Modified { old, .. }, Change::Modified { new, .. }) => {
                Change::Modified { old, new }
            }
            (earlier, Change::Resynced(_)) => earlier,
            (_, later) => later,
        };
        self.queue.insert(position, merged);
    }

    /// One that is still pending covers this one too, as it has yet to be acted on.
    pub(super) fn note_gap(&mut self) {
        if self.every_state && !core::mem::replace(&mut self.has_gap, true) {
            self.append(Change::Gap);
        }
    }

    fn append(&mut self, change: Change<O>) {
        let position = self.positions.next();
        if let Some(key) = living_key(&change) {
            self.open.insert(key.clone(), position);
        }
        self.queue.insert(position, change);
    }

    pub(super) fn pop(&mut self) -> Option<Change<O>> {
        let (position, change) = self.queue.pop_first()?;
        self.has_gap &= !matches!(change, Change::Gap);
        if let Some((slot, _, open_at)) =
            living_key(&change).and_then(|key| self.open.get_full(key))
            && *open_at == position
        {
            self.open.swap_remove_index(slot);
            trim(&mut self.open);
        }
        Some(change)
    }

    pub(super) fn check_invariants(&self) -> Result<(), BrokenInvariant> {
        let points_home = |(key, at)| self.queue.get(at).and_then(living_key) == Some(key);
        ensure(self.open.iter().all(points_home), "an open change is in the queue")?;
        let mut per_key = BTreeMap::<&Key, usize>::new();
        for object in self.queue.values().filter_map(Change::object) {
            *per_key.entry(object.key()).or_default() += 1;
        }
        let unmerged: usize = per_key.values().map(|count| count.saturating_sub(3)).sum();
        let allowed = if self.every_state { UNMERGED_LIMIT } else { 0 };
        ensure(unmerged <= allowed, "pending changes are merged per key")
    }
}

fn living_key<O: Object>(change: &Change<O>) -> Option<&Key> {
    match change {
        Change::Deleted { .. } => None,
        change => change.object().map(Object::key),
    }
}
