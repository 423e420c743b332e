//! A list that is not complete yet, and so is visible to nobody.

use alloc::boxed::Box;
use alloc::vec::Vec;

use super::Item;
use crate::collections::{Hasher, Map};
use crate::{Key, Object, Unreadable};

#[derive(Debug)]
pub(super) struct Staging<O> {
    pub(super) keyed: Map<Key, Staged<O>>,
    pub(super) nameless: Vec<Unreadable>,
    weight: usize,
}

#[derive(Debug)]
pub(super) enum Staged<O> {
    /// The stored object is still right, so it is not held twice.
    Unchanged,
    Changed(Item<O>),
    Unreadable(Box<Unreadable>),
}

impl<O: Object> Staged<O> {
    fn weight(&self) -> usize {
        match self {
            Self::Unchanged => 0,
            Self::Changed(item) => item.object.weight(),
            Self::Unreadable(unreadable) => {
                let key = unreadable
                    .key()
                    .map(|key| key.name().len() + key.namespace().map_or(0, str::len));
                key.unwrap_or(0) + unreadable.reason().len()
            }
        }
    }
}

impl<O: Object> Staging<O> {
    pub(super) fn new(hasher: Hasher) -> Self {
        Self { keyed: Map::with_hasher(hasher), nameless: Vec::new(), weight: 0 }
    }

    pub(super) fn len(&self) -> usize {
        self.keyed.len() + self.nameless.len()
    }

    pub(super) fn weight(&self) -> usize {
        self.weight
    }

    pub(super) fn has(&self, key: &Key) -> bool {
        self.keyed.contains_key(key)
    }

    pub(super) fn item(&self, key: &Key) -> Option<&Item<O>> {
        match self.keyed.get(key)? {
            Staged::Changed(item) => Some(item),
            _ => None,
        }
    }

    pub(super) fn item_mut(&mut self, key: &Key) -> Option<&mut Item<O>> {
        match self.keyed.get_mut(key)? {
            Staged::Changed(item) => Some(item),
            _ => None,
        }
    }

    pub(super) fn insert(&mut self, key: Key, staged: Staged<O>) {
        self.weight = self.weight.saturating_add(staged.weight());
        let replaced = self.keyed.insert(key, staged);
        self.forget(replaced);
    }

    pub(super) fn remove(&mut self, key: &Key) {
        let removed = self.keyed.swap_remove(key);
        self.forget(removed);
    }

    fn forget(&mut self, staged: Option<Staged<O>>) {
        self.weight = self.weight.saturating_sub(staged.as_ref().map_or(0, Staged::weight));
    }
}
