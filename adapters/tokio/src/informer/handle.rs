use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::select_all;
use keelwatch_core::informer::{NotReady, ReadError, Subscribe, Write};
use keelwatch_core::{ResourceType, Stopped, Unreadable};
use keelwatch_wire::{Object, Retention};
use tokio::sync::oneshot;

use super::{Cell, Index, Snapshot, Status, Subscription, SyncError, wait_for_sync};
use crate::Factory;
use crate::factory::Share;
use crate::internal::Unseen;

/// A shared cache of one resource. Reads are synchronous, and never make a request.
///
/// Clones are cheap. The work stops when the last of them is dropped, with its indexes and
/// subscriptions.
#[derive(Clone)]
#[must_use = "an informer stops when its last handle is dropped"]
pub struct Informer {
    /// One per namespace, in order, or one for all.
    shares: Arc<[Share]>,
    resource: Arc<ResourceType>,
    factory: Factory,
}

impl Informer {
    pub(crate) fn new(factory: Factory, resource: ResourceType, shares: Arc<[Share]>) -> Self {
        Self { shares, resource: Arc::new(resource), factory }
    }

    /// What it holds objects of.
    pub fn resource(&self) -> &ResourceType {
        &self.resource
    }

    /// A seed for a machine that works with this informer, drawn from its factory's, so that one
    /// seed fixes a whole process.
    #[doc(hidden)]
    pub fn draw_seed(&self) -> u64 {
        self.factory.draw_seed()
    }

    /// Resolves once the cache of `namespace` is at least as new as a write that returned
    /// `version`, or can be assumed never to see it.
    pub fn await_version(
        &self,
        namespace: Option<&str>,
        version: &str,
    ) -> impl Future<Output = ()> + use<> {
        let (sender, reached) = oneshot::channel();
        if let Some(at) = self.position_of(namespace) {
            self.cell(at).update(|state, now| {
                let ticket = state.machine.await_version(now, version);
                state.barriers.insert(ticket, sender);
            });
        }
        reached.map(drop)
    }

    /// What it must wait for, to show `write`.
    #[doc(hidden)]
    pub fn await_write(&self, write: &Write) -> Vec<Unseen> {
        self.cells().filter_map(|cell| cell.await_write(write)).collect()
    }

    /// The object of this name. `Ok(None)` means that none exists that matches the selectors.
    pub fn get(&self, namespace: Option<&str>, name: &str) -> Result<Option<Object>, ReadError> {
        let at = self.position_of(namespace).ok_or(ReadError::OutOfScope)?;
        Ok(self.cell(at).read().machine.get(namespace, name)?.cloned())
    }

    /// The object of this name as a `T`, if it is at hand without decoding. That is faster than
    /// [`get`](Self::get), which has the answer otherwise.
    #[inline]
    #[doc(hidden)]
    pub fn recall<T: Send + Sync + 'static>(
        &self,
        namespace: Option<&str>,
        name: &str,
        retention: Retention,
    ) -> Option<Arc<T>> {
        let state = self.cell(self.position_of(namespace)?).read();
        state.machine.get(namespace, name).ok()??.recall(retention)
    }

    /// Every object, in no particular order.
    pub fn snapshot(&self) -> Result<Snapshot, NotReady> {
        let mut all = Snapshot::empty();
        for cell in self.cells() {
            all.add(cell.read().machine.objects()?);
        }
        Ok(all)
    }

    /// Adds an index that files each object under the values that `values` returns. The `label`
    /// is only for logs.
    pub fn index<I>(
        &self,
        label: &str,
        values: impl Fn(&Object) -> Result<I, Unreadable> + Send + Sync + 'static,
    ) -> Result<Index, Stopped>
    where
        I: IntoIterator<Item: Into<Arc<str>>>,
    {
        let values =
            move |object: &Object| Ok(values(object)?.into_iter().map(Into::into).collect());
        Index::new(self.clone(), label, Arc::new(values))
    }

    /// The contents as additions, then [`Synced`](keelwatch_core::informer::Change::Synced), then every change.
    pub fn subscribe(&self, options: Subscribe) -> Result<Subscription, Stopped> {
        Subscription::new(self.clone(), options, Vec::new())
    }

    /// Whether a whole list has been stored, in every namespace. This never reverts.
    pub fn is_synced(&self) -> bool {
        self.cells().all(|cell| cell.read().machine.is_synced())
    }

    /// Waits until it has synced.
    pub async fn wait_for_sync(&self, timeout: Duration) -> Result<(), SyncError> {
        wait_for_sync(self.cells().cloned().collect(), timeout, || self.status()).await
    }

    /// A report for each of its watches: one per namespace, or one for all.
    pub fn status(&self) -> Vec<Status> {
        self.shares.iter().map(Share::status).collect()
    }

    /// Calls `check` now and after every failure, recovery, list or stop, until it finds something.
    pub async fn wait_for<T>(&self, mut check: impl FnMut(&[Status]) -> Option<T>) -> T {
        loop {
            let news: Vec<_> = self.cells().map(|cell| Box::pin(cell.news.notified())).collect();
            match check(&self.status()) {
                Some(found) => return found,
                None if news.is_empty() => std::future::pending().await,
                None => drop(select_all(news).await),
            }
        }
    }

    /// Cuts a backoff short, because its cause is known to be gone.
    pub fn retry_now(&self) {
        self.cells().for_each(|cell| cell.update(|state, now| state.machine.retry_now(now)));
    }

    pub(super) fn cells(&self) -> impl ExactSizeIterator<Item = &Arc<Cell>> {
        self.shares.iter().map(|share| &share.cell)
    }

    #[inline]
    pub(super) fn cell(&self, position: usize) -> &Cell {
        &self.shares[position].cell
    }

    /// Which watch covers `namespace`.
    #[inline]
    pub(super) fn position_of(&self, namespace: Option<&str>) -> Option<usize> {
        if self.shares.first()?.cell.identity.namespace().is_none() {
            return Some(0);
        }
        self.shares.binary_search_by_key(&namespace, |share| share.cell.identity.namespace()).ok()
    }
}

impl fmt::Debug for Informer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let watches: Vec<_> = self.cells().map(|cell| cell.identity.to_string()).collect();
        f.debug_tuple("Informer").field(&watches).finish()
    }
}
