use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use keelwatch_core::informer::{IndexId, Input, Item, NotReady};
use keelwatch_core::{Machine, Stopped, Ticket, Unreadable};
use keelwatch_wire::Object;

use super::{Cell, Informer, Snapshot};

type Values = Arc<dyn Fn(&Object) -> Result<Vec<Arc<str>>, Unreadable> + Send + Sync>;

/// Finds an informer's objects by computed values. It is removed when its last clone is dropped.
#[derive(Clone)]
#[must_use = "an index is removed when its last handle is dropped"]
pub struct Index(Arc<Registration>);

struct Registration {
    informer: Informer,
    indexer: Indexer,
    /// One for each of the informer's cells.
    ids: Vec<IndexId>,
}

#[derive(Clone)]
pub(super) struct Indexer {
    pub(super) label: Arc<str>,
    values: Values,
}

impl Index {
    pub(super) fn new(informer: Informer, label: &str, values: Values) -> Result<Self, Stopped> {
        let indexer = Indexer { label: label.into(), values };
        let mut index = Registration { informer, indexer, ids: Vec::new() };
        for cell in index.informer.cells() {
            index.ids.push(cell.update(|state, now| {
                let id = state.machine.add_index(now)?;
                Arc::make_mut(&mut state.indexers).insert(id, index.indexer.clone());
                Ok(id)
            })?);
        }
        Ok(Self(Arc::new(index)))
    }

    /// The objects filed under `value`, with an error for each that might belong there but could
    /// not be read or indexed.
    pub fn get(&self, value: &str) -> Result<Snapshot, NotReady> {
        let mut found = Snapshot::empty();
        for (cell, id) in self.0.parts() {
            found.add(cell.read().machine.lookup(id, value)?);
        }
        Ok(found)
    }

    /// Waits until the informer has synced and the index has caught up with it. An index added
    /// before the informer started needs no catching up.
    pub async fn ready(&self) -> Result<(), Stopped> {
        for (cell, id) in self.0.parts() {
            if !cell.wait_until(|machine| machine.index_ready(id).is_ok()).await {
                return Err(Stopped::default());
            }
        }
        Ok(())
    }
}

impl Registration {
    fn parts(&self) -> impl Iterator<Item = (&Arc<Cell>, IndexId)> {
        self.informer.cells().zip(self.ids.iter().copied())
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        for (cell, id) in self.parts() {
            cell.update(|state, _| {
                state.machine.remove_index(id);
                Arc::make_mut(&mut state.indexers).remove(&id);
            });
        }
    }
}

impl Indexer {
    pub(super) fn file(&self, index: IndexId, item: Item<Object>) -> Item<Object> {
        match catch_unwind(AssertUnwindSafe(|| (self.values)(item.object()))) {
            Ok(Ok(values)) => item.indexed(index, values),
            Ok(Err(unreadable)) => item.unindexed(index, unreadable.reason()),
            Err(_) => item.unindexed(index, "the index function panicked"),
        }
    }
}

pub(super) fn backfill(cell: &Cell, ticket: Ticket, index: IndexId, objects: Vec<Object>) {
    let Some(indexer) = cell.read().indexers.get(&index).cloned() else { return };
    let items = objects.into_iter().map(|object| indexer.file(index, Item::new(object))).collect();
    cell.update(|state, now| state.machine.handle(now, Input::Indexed { ticket, items }));
}

impl fmt::Debug for Index {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Index").field(&self.0.indexer.label).field(&self.0.informer).finish()
    }
}
