//! The changes that one subscriber has yet to take, merged per key.

use alloc::collections::BTreeMap;

use super::Change;
use crate::collections::{Hasher, Map, trim};
use crate::machine::{BrokenInvariant, Counter, ensure};
use crate::{Key, Object};

/// A key has at most three changes here: the last update and the deletion of the object that
/// the subscriber knows, and the addition of its successor.
#[derive(Debug)]
pub(super) struct Pending<O> {
    queue: BTreeMap<u64, Change<O>>,
    /// Where in the queue each living object's change is, to merge the next one into it.
    open: Map<Key, u64>,
    positions: Counter,
}

impl<O: Object> Pending<O> {
    pub(super) fn new(hasher: Hasher) -> Self {
        Self {
            queue: BTreeMap::new(),
            open: Map::with_hasher(hasher),
            positions: Counter::default(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.queue.len()
    }

    pub(super) fn push(&mut self, change: Change<O>) {
        let waiting = change.object().and_then(|object| self.open.get(object.key())).copied();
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

    fn append(&mut self, change: Change<O>) {
        let position = self.positions.next();
        if let Some(key) = living_key(&change) {
            self.open.insert(key.clone(), position);
        }
        self.queue.insert(position, change);
    }

    pub(super) fn pop(&mut self) -> Option<Change<O>> {
        let (position, change) = self.queue.pop_first()?;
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
        ensure(per_key.values().all(|&count| count <= 3), "pending changes are merged per key")
    }
}

fn living_key<O: Object>(change: &Change<O>) -> Option<&Key> {
    match change {
        Change::Deleted { .. } => None,
        change => change.object().map(Object::key),
    }
}
