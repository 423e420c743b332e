use std::fmt;

use crate::cached::Reader;
use crate::{NotReady, Objects, Stopped};

/// Finds an informer's objects by computed values. Made by [`Informer::index`](crate::Informer::index).
///
/// It keeps the informer running, and is removed when its last clone is dropped.
#[must_use = "an index is removed when its last handle is dropped"]
pub struct Index<K> {
    pub(crate) shared: keelwatch_tokio::Index,
    pub(crate) reader: Reader<K>,
}

impl<K> Index<K> {
    /// The objects filed under `value`, with an error for each that might belong there but could
    /// not be read or indexed.
    pub fn get(&self, value: &str) -> Result<Objects<K>, NotReady> {
        Ok(self.reader.objects(self.shared.get(value)?))
    }

    /// Waits until the informer has synced and the index has caught up with it. An index added
    /// before the informer started needs no catching up.
    pub async fn ready(&self) -> Result<(), Stopped> {
        self.shared.ready().await
    }
}

impl<K> Clone for Index<K> {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone(), reader: self.reader }
    }
}

impl<K> fmt::Debug for Index<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} as {:?}", self.shared, self.reader)
    }
}
