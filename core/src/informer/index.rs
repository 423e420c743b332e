//! Secondary indexes. The machine files values; the world computes them.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;

use crate::collections::{Hasher, Map, Set, trim};
use crate::{Instant, Key, Object, Ticket, Unreadable};

/// Identifies an index of one informer. Never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct IndexId(pub(super) u64);

pub(super) type Values = Result<Box<[Arc<str>]>, Box<Unreadable>>;

/// An object with its index values.
///
/// Values that are left out are asked for later, with [`Output::Index`](super::Output::Index).
#[derive(Clone, Debug)]
pub struct Item<O> {
    pub(super) object: O,
    pub(super) values: Vec<(IndexId, Values)>,
}

impl<O: Object> Item<O> {
    /// An object without index values.
    pub fn new(object: O) -> Self {
        Self { object, values: Vec::new() }
    }

    /// The object.
    pub fn object(&self) -> &O {
        &self.object
    }

    /// Files the object under each of `values` in `index`.
    #[must_use]
    pub fn indexed<V>(mut self, index: IndexId, values: impl IntoIterator<Item = V>) -> Self
    where
        V: Into<Arc<str>>,
    {
        self.set(index, Ok(values.into_iter().map(Into::into).collect()));
        self
    }

    /// Records that the object's values for `index` could not be computed.
    #[must_use]
    pub fn unindexed(mut self, index: IndexId, reason: &str) -> Self {
        let (key, version) = (self.object.key().clone(), self.object.version());
        self.set(index, Err(Box::new(Unreadable::new(Some(key), Some(version), reason))));
        self
    }

    pub(super) fn set(&mut self, index: IndexId, values: Values) {
        self.take(index);
        self.values.reserve_exact(1);
        self.values.push((index, values));
    }

    pub(super) fn take(&mut self, index: IndexId) -> Option<Values> {
        let position = self.values.iter().position(|(id, _)| *id == index)?;
        Some(self.values.swap_remove(position).1)
    }

    pub(super) fn get(&self, index: IndexId) -> Option<&Values> {
        self.values.iter().find(|(id, _)| *id == index).map(|(_, values)| values)
    }

    pub(super) fn get_mut(&mut self, index: IndexId) -> Option<&mut Values> {
        self.values.iter_mut().find(|(id, _)| *id == index).map(|(_, values)| values)
    }
}

#[derive(Debug)]
pub(super) struct Index<O> {
    /// With the objects themselves, as finding each in a large store would miss the CPU's caches.
    pub(super) buckets: Map<Arc<str>, Map<Key, O>>,
    /// Stored objects whose values could not be computed.
    pub(super) failed: Map<Key, Unreadable>,
    /// Keys whose stored or staged object has no values yet.
    pub(super) backlog: Set<Key>,
    pub(super) request: Option<(Ticket, Instant)>,
}

impl<O: Object> Index<O> {
    pub(super) fn new(hasher: &Hasher) -> Self {
        Self {
            buckets: Map::with_hasher(hasher.clone()),
            failed: Map::with_hasher(hasher.clone()),
            backlog: Set::with_hasher(hasher.clone()),
            request: None,
        }
    }

    pub(super) fn link(&mut self, object: &O, values: &mut Values) {
        let key = object.key();
        let values = match values {
            Ok(values) => values,
            Err(error) => return drop(self.failed.insert(key.clone(), (**error).clone())),
        };
        for value in values {
            let hasher = self.backlog.hasher();
            let bucket = self.buckets.entry(value.clone());
            // Objects with the same value share one copy of it.
            *value = bucket.key().clone();
            let bucket = bucket.or_insert_with(|| Map::with_hasher(hasher.clone()));
            bucket.insert(key.clone(), object.clone());
        }
    }

    pub(super) fn unlink(&mut self, key: &Key, values: &Values) {
        let Ok(values) = values else { return drop(self.failed.swap_remove(key)) };
        for value in values {
            let Some(bucket) = self.buckets.get_mut(value) else { continue };
            bucket.swap_remove(key);
            if bucket.is_empty() {
                self.buckets.swap_remove(value);
                trim(&mut self.buckets);
            }
        }
    }
}
