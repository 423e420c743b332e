use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use futures_util::stream::{self, AbortHandle, StreamExt};
use keelwatch_core::queue::Queue;
use kube::runtime::reflector::{Lookup, ObjectRef};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc::UnboundedSender;

use super::route::{Event, Events, Need, Route, key_of};
use super::{QueueStatus, Watch};
use crate::{Key, ResourceType, Stopped};

/// Changes and inspects a controller from outside, before or while it runs.
pub struct Handle<K> {
    pub(super) shared: Arc<Shared>,
    reconciles: PhantomData<fn() -> K>,
}

pub(super) struct Shared {
    pub(super) primary: ResourceType,
    pub(super) additions: UnboundedSender<Events>,
    pub(super) state: Mutex<State>,
}

pub(super) struct State {
    pub(super) queue: Queue<Key>,
    /// Emptied once they are met, as starting is not undone.
    pub(super) needs: Vec<Need>,
    pub(super) working: bool,
    pub(super) stopping: bool,
}

/// A watch that was added through a [`Handle`]. Dropping this leaves the watch in place.
#[derive(Debug)]
pub struct Added(AbortHandle);

impl Added {
    /// Takes the watch off the controller. Its informer stops if nobody else uses it.
    pub fn remove(self) {
        self.0.abort();
    }
}

/// A report on a controller.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Status {
    /// The caches that it is waiting for.
    pub waiting_for: Vec<crate::InformerStatus>,
    /// Whether it is starting reconciliations. A standby is not.
    pub working: bool,
    /// Whether it is shutting down, or has.
    pub stopping: bool,
    /// Its queue.
    pub queue: QueueStatus,
    /// The objects being reconciled, oldest first.
    pub running: Vec<Key>,
}

impl<K> Handle<K> {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self { shared, reconciles: PhantomData }
    }

    /// Like [`Controller::owns`](super::Controller::owns), without waiting for the informer.
    pub fn owns<C>(&self, children: impl Into<Watch<C>>) -> Result<Added, Stopped> {
        self.add(Route::owned_by(children.into(), self.shared.primary.clone()).events()?)
    }

    /// Like [`Controller::watches`](super::Controller::watches), without waiting for the informer.
    pub fn watches<O, I>(
        &self,
        others: impl Into<Watch<O>>,
        mapper: impl Fn(O) -> I + Send + Sync + 'static,
    ) -> Result<Added, Stopped>
    where
        K: Lookup,
        O: DeserializeOwned,
        I: IntoIterator<Item = ObjectRef<K>>,
    {
        self.add(Route::mapped(others.into(), mapper).events()?)
    }

    /// Reconciles one object soon, if it exists.
    pub fn reconcile(&self, object: ObjectRef<K>) -> Result<(), Stopped>
    where
        K: Lookup,
    {
        self.add(stream::iter([Event::Wanted(key_of(object))]).boxed()).map(drop)
    }

    /// A report on the controller.
    pub fn status(&self) -> Status {
        let state = self.shared.state.lock();
        let (needs, working, stopping) = (state.needs.clone(), state.working, state.stopping);
        let queue = state.queue.status();
        let running = state.queue.running().map(|(key, _)| key.clone()).collect();
        drop(state);
        // Also true of a controller that was dropped without ever running.
        let stopping = stopping || self.shared.additions.is_closed();
        let waiting_for = needs.iter().flat_map(Need::unmet).collect();
        Status { waiting_for, working, stopping, queue, running }
    }

    pub(super) fn add(&self, events: Events) -> Result<Added, Stopped> {
        let (events, removal) = stream::abortable(events);
        self.shared.additions.send(events.boxed()).map_err(|_| Stopped::default())?;
        Ok(Added(removal))
    }
}

impl<K> Clone for Handle<K> {
    fn clone(&self) -> Self {
        Self::new(self.shared.clone())
    }
}

impl<K> fmt::Debug for Handle<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Handle").field(&self.shared.primary).finish()
    }
}
