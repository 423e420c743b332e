//! The cached objects, and the changes that each new fact amounts to.

mod backfill;
mod list;

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use super::index::Index;
use super::protocol::Outbox;
use super::staging::Staging;
use super::subscribers::Subscribers;
use super::{Change, IndexId, Item, Notice};
use crate::collections::{Hasher, Map, trim};
use crate::machine::Counter;
use crate::object::unchanged;
use crate::{Key, Object, Unreadable};

#[derive(Debug)]
pub(super) struct Store<O> {
    pub(super) items: Map<Key, Item<O>>,
    /// Keys whose latest state could not be read. `items` keeps their last good one, if any.
    pub(super) unreadable: Map<Key, Unreadable>,
    /// The items of the last list that had no readable name.
    pub(super) nameless: Vec<Unreadable>,
    pub(super) indexes: BTreeMap<IndexId, Index<O>>,
    pub(super) staging: Staging<O>,
    index_ids: Counter,
    weight: usize,
}

/// Everyone who hears of a change to the store.
pub(super) struct Audience<'a, O> {
    pub(super) subscribers: &'a mut Subscribers<O>,
    pub(super) out: &'a mut Outbox<O>,
}

impl<O: Object> Audience<'_, O> {
    fn publish(&mut self, change: Change<O>) {
        self.subscribers.publish(change, self.out);
    }
}

impl<O: Object> Store<O> {
    pub(super) fn new(hasher: Hasher) -> Self {
        Self {
            items: Map::with_hasher(hasher.clone()),
            unreadable: Map::with_hasher(hasher.clone()),
            nameless: Vec::new(),
            indexes: BTreeMap::new(),
            staging: Staging::new(hasher),
            index_ids: Counter::default(),
            weight: 0,
        }
    }

    pub(super) fn object(&self, key: &Key) -> Option<&O> {
        self.items.get(key).map(|item| &item.object)
    }

    pub(super) fn objects(&self) -> impl Iterator<Item = &O> {
        self.items.values().map(|item| &item.object)
    }

    pub(super) fn is_unreadable(&self, key: &Key) -> bool {
        self.unreadable.contains_key(key)
    }

    pub(super) fn weight(&self) -> usize {
        self.weight.saturating_add(self.staging.weight())
    }

    fn holds(&self, object: &O) -> bool {
        self.object(object.key()).is_some_and(|stored| unchanged(stored, object))
    }

    pub(super) fn put(&mut self, item: Item<O>, audience: &mut Audience<'_, O>) {
        self.unreadable.swap_remove(item.object.key());
        if !self.holds(&item.object) {
            self.replace(item, audience);
        }
    }

    fn replace(&mut self, mut item: Item<O>, audience: &mut Audience<'_, O>) {
        let new = item.object.clone();
        let key = new.key();
        if let Some(old) = self.items.get(key) {
            unlink(&mut self.indexes, old);
            self.weight = self.weight.saturating_sub(old.object.weight());
        }
        item.values.retain(|(id, _)| self.indexes.contains_key(id));
        for (&id, index) in &mut self.indexes {
            link(id, index, &mut item, audience.out);
        }
        self.weight = self.weight.saturating_add(new.weight());
        let old = self.items.insert(key.clone(), item).map(|old| old.object);
        self.review_backlogs(key);

        match old {
            Some(old) if old.uid() == new.uid() => audience.publish(Change::Modified { old, new }),
            Some(old) => {
                audience.publish(Change::tombstone(old));
                audience.publish(Change::Added(new));
            }
            None => audience.publish(Change::Added(new)),
        }
    }

    /// Removes `key`. Without the server's word on its `last` state, the deletion is a tombstone.
    pub(super) fn delete(&mut self, key: &Key, last: Option<O>, audience: &mut Audience<'_, O>) {
        self.unreadable.swap_remove(key);
        let Some(old) = self.items.swap_remove(key) else { return };
        trim(&mut self.items);
        unlink(&mut self.indexes, &old);
        self.weight = self.weight.saturating_sub(old.object.weight());
        self.review_backlogs(key);
        audience.publish(match last.filter(|last| last.uid() == old.object.uid()) {
            Some(object) => Change::Deleted { object, stale: false },
            None => Change::tombstone(old.object),
        });
    }

    pub(super) fn mark_unreadable(&mut self, unreadable: Unreadable, out: &mut Outbox<O>) {
        let earlier = unreadable
            .key()
            .and_then(|key| self.unreadable.insert(key.clone(), unreadable.clone()));
        if earlier.as_ref() != Some(&unreadable) {
            out.notice(Notice::Unreadable(unreadable));
        }
    }
}

fn link<O: Object>(id: IndexId, index: &mut Index<O>, item: &mut Item<O>, out: &mut Outbox<O>) {
    let object = item.object.clone();
    let Some(values) = item.get_mut(id) else { return };
    if let Err(error) = values {
        out.notice(Notice::Unindexed { index: id, object: (**error).clone() });
    }
    index.link(&object, values);
}

fn unlink<O: Object>(indexes: &mut BTreeMap<IndexId, Index<O>>, item: &Item<O>) {
    for (id, values) in &item.values {
        if let Some(index) = indexes.get_mut(id) {
            index.unlink(item.object.key(), values);
        }
    }
}
