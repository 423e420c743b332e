//! Stored objects, together with how to read them.

use std::any::type_name;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use keelwatch_tokio::Snapshot;
use keelwatch_wire::Retention;
use serde::de::DeserializeOwned;

use crate::{Metadata, Object, Unreadable};

/// The type that a handle decodes objects into, and for how long it keeps them so.
pub(crate) struct Reader<K> {
    pub(crate) retention: Retention,
    reads_as: PhantomData<fn() -> K>,
}

impl<K> Reader<K> {
    pub(crate) fn new(retention: Retention) -> Self {
        Self { retention, reads_as: PhantomData }
    }

    pub(crate) fn cached(self, object: Object) -> Cached<K> {
        Cached { object, reader: self }
    }

    pub(crate) fn objects(self, snapshot: Snapshot) -> Objects<K> {
        Objects { snapshot, reader: self }
    }
}

impl<K> Clone for Reader<K> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K> Copy for Reader<K> {}

impl<K> fmt::Debug for Reader<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(type_name::<K>())
    }
}

/// One state of an object, which is decoded only if it is [read](Self::read).
pub struct Cached<K> {
    object: Object,
    reader: Reader<K>,
}

impl<K> Cached<K> {
    /// Its name, labels, owners and so on, without decoding.
    pub fn metadata(&self) -> &Metadata {
        self.object.metadata()
    }

    /// The stored object, for its JSON or to decode it as something else.
    pub fn object(&self) -> &Object {
        &self.object
    }

    /// The decoded object.
    pub fn read(&self) -> Result<Arc<K>, Unreadable>
    where
        K: DeserializeOwned + Send + Sync + 'static,
    {
        self.object.read(self.reader.retention)
    }
}

impl<K> Clone for Cached<K> {
    fn clone(&self) -> Self {
        self.reader.cached(self.object.clone())
    }
}

impl<K> fmt::Debug for Cached<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.object.fmt(f)
    }
}

/// Objects as they were at one moment, decoded one by one as the iterator advances.
///
/// An object that is unreadable or does not fit `K` is an `Err` in its place. Collect into a
/// `Result` to insist on a complete view, or `flatten` to go on without it.
#[must_use = "iterators are lazy"]
pub struct Objects<K> {
    snapshot: Snapshot,
    reader: Reader<K>,
}

impl<K> Objects<K> {
    /// The same objects undecoded, to filter by metadata first.
    pub fn cached(self) -> impl ExactSizeIterator<Item = Result<Cached<K>, Unreadable>> {
        self.snapshot.map(move |found| found.map(|object| self.reader.cached(object)))
    }
}

impl<K: DeserializeOwned + Send + Sync + 'static> Iterator for Objects<K> {
    type Item = Result<Arc<K>, Unreadable>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.snapshot.next()?.and_then(|object| object.read(self.reader.retention)))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.snapshot.size_hint()
    }
}

impl<K: DeserializeOwned + Send + Sync + 'static> ExactSizeIterator for Objects<K> {}

impl<K> fmt::Debug for Objects<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.snapshot.clone()).finish()
    }
}
