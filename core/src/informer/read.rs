//! Reading an informer. No read passes off what is unknown as absent.

use super::{IndexId, Informer};
use crate::object::KeyRef;
use crate::{Key, Object, Unreadable};

/// Why an informer has no answer at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum NotReady {
    /// No whole list has been stored yet.
    #[error("the informer has not synced; start it and wait for that first")]
    Unsynced,
    /// The index was added late, and is still catching up.
    #[error("the index is still being built")]
    Indexing,
    /// The informer has no such index.
    #[error("the informer has no such index")]
    UnknownIndex,
}

/// Why one object could not be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// It is not known yet whether the object exists.
    #[error(transparent)]
    NotReady(#[from] NotReady),
    /// The object exists.
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
    /// The informer cannot know, as the key lacks a namespace or has one that is not watched.
    #[error("the key lacks a namespace, or has one that the informer does not watch")]
    OutOfScope,
}

impl<O: Object> Informer<O> {
    /// The object of this name. `Ok(None)` means that the server had none.
    #[inline]
    pub fn get(&self, namespace: Option<&str>, name: &str) -> Result<Option<&O>, ReadError> {
        self.require_synced()?;
        let key = KeyRef(namespace.filter(|namespace| !namespace.is_empty()), name);
        if let Some(unreadable) = self.store.unreadable.get(&key) {
            return Err(unreadable.clone().into());
        }
        let is_namespaced = || self.store.items.keys().next().and_then(Key::namespace).is_some();
        match self.store.items.get(&key) {
            None if key.0.is_none() && is_namespaced() => Err(ReadError::OutOfScope),
            item => Ok(item.map(|item| &item.object)),
        }
    }

    /// Every object, followed by an error for each that is unreadable.
    pub fn objects(&self) -> Result<impl Iterator<Item = Result<&O, &Unreadable>>, NotReady> {
        self.require_synced()?;
        Ok(self.with_unreadable(self.store.objects()))
    }

    /// The objects that have `value` in `index`, followed by an error for each that might have:
    /// those that are unreadable, and those whose values could not be computed.
    pub fn lookup<'a>(
        &'a self,
        index: IndexId,
        value: &str,
    ) -> Result<impl Iterator<Item = Result<&'a O, &'a Unreadable>> + use<'a, O>, NotReady> {
        self.index_ready(index)?;
        let index = &self.store.indexes[&index];
        let objects = index.buckets.get(value).into_iter().flat_map(|bucket| bucket.values());
        let failed = index.failed.iter().filter(|(key, _)| !self.store.is_unreadable(key));
        let matches = self.with_unreadable(objects);
        Ok(matches.chain(failed.map(|(_, error)| Err(error))))
    }

    /// Whether [`lookup`](Self::lookup) would answer.
    pub fn index_ready(&self, index: IndexId) -> Result<(), NotReady> {
        let index = self.store.indexes.get(&index).ok_or(NotReady::UnknownIndex)?;
        self.require_synced()?;
        if index.backlog.is_empty() { Ok(()) } else { Err(NotReady::Indexing) }
    }

    /// Whether it has synced, and every index has caught up.
    pub fn is_ready(&self) -> bool {
        self.is_synced() && self.store.indexes.values().all(|index| index.backlog.is_empty())
    }

    /// How many objects are stored.
    pub fn count(&self) -> usize {
        self.store.items.len()
    }

    /// The last readable state of `key`, even before the first sync or if a later one was
    /// unreadable. An adapter can offer this handle again in place of an equal object.
    pub fn last_known(&self, key: &Key) -> Option<&O> {
        self.store.object(key)
    }

    /// The total [weight](Object::weight) of what is stored, and of a list under way.
    pub fn weight(&self) -> usize {
        self.store.weight()
    }

    fn require_synced(&self) -> Result<(), NotReady> {
        if self.is_synced() { Ok(()) } else { Err(NotReady::Unsynced) }
    }

    fn with_unreadable<'a>(
        &'a self,
        objects: impl Iterator<Item = &'a O>,
    ) -> impl Iterator<Item = Result<&'a O, &'a Unreadable>> {
        let readable = objects.filter(|object| !self.store.is_unreadable(object.key()));
        readable.map(Ok).chain(self.unreadable().map(Err))
    }

    pub(super) fn unreadable(&self) -> impl Iterator<Item = &Unreadable> {
        self.store.unreadable.values().chain(&self.store.nameless)
    }
}
