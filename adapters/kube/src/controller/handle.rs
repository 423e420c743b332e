use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, Weak};

use futures_util::stream::{self, AbortHandle, StreamExt};
use keelwatch_core::controller::CacheId;
use keelwatch_tokio::Informer;
use keelwatch_tokio::internal::Driven;
use kube::runtime::reflector::{Lookup, ObjectRef};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc::UnboundedSender;

use super::cache::Cache;
use super::driver::Machine;
use super::route::{Event, Events, Route, key_of};
use super::{QueueStatus, Watch};
use crate::{InformerStatus, Key, ResourceType, Stopped};

/// Changes and inspects a controller from outside, before or while it runs.
pub struct Handle<K> {
    pub(super) shared: Arc<Shared>,
    reconciles: PhantomData<fn() -> K>,
}

pub(super) struct Shared {
    pub(super) primary: ResourceType,
    pub(super) additions: UnboundedSender<Events>,
    /// Those that it was built with, until it runs.
    pub(super) caches: Mutex<Vec<Cache>>,
    pub(super) added: AddedRoutes,
    pub(super) live: Mutex<Weak<Live>>,
}

/// Those that came through a handle. Each lives as long as its stream of events.
pub(super) type AddedRoutes = Arc<Mutex<Vec<Weak<Route>>>>;

/// A controller that runs.
pub(super) struct Live {
    pub(super) machine: Driven<Machine>,
    pub(super) caches: BTreeMap<CacheId, Cache>,
    /// To the machine, these together are one more cache.
    pub(super) added: AddedRoutes,
}

impl Live {
    pub(super) fn informers(&self, cache: CacheId) -> Vec<Informer> {
        if let Some(cache) = self.caches.get(&cache) {
            return vec![cache.informer.clone()];
        }
        let routes = Vec::from_iter(self.added.lock().iter().filter_map(Weak::upgrade));
        routes.iter().map(|route| route.informer.clone()).collect()
    }

    /// The watches of the caches that `chosen` names.
    pub(super) fn watches(&self, chosen: fn(&Machine) -> Vec<CacheId>) -> Vec<InformerStatus> {
        let chosen = self.machine.read(|machine, _| chosen(machine));
        let informers = chosen.into_iter().flat_map(|cache| self.informers(cache));
        informers.flat_map(|informer| informer.status()).collect()
    }

    /// Those of them that are not ready.
    pub(super) fn unready(&self, chosen: fn(&Machine) -> Vec<CacheId>) -> Vec<InformerStatus> {
        self.watches(chosen).into_iter().filter(|watch| !watch.is_ready()).collect()
    }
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
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Status {
    /// The caches that it is waiting for.
    pub waiting_for: Vec<InformerStatus>,
    /// The caches that it does without, as the server forbids them.
    pub refused: Vec<InformerStatus>,
    /// The caches that it waits for as a new leader or holder, until they have its predecessor's writes.
    pub catching_up: Vec<InformerStatus>,
    /// The objects that are held back, each with a write of its last run that a cache has yet to show.
    pub unseen_writes: Vec<(Key, String)>,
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
        self.add_route(Route::owned_by(children.into(), self.shared.primary.clone()))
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
        self.add_route(Route::mapped(others.into(), mapper))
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
        let unstarted = self.shared.caches.lock().clone();
        let Some(live) = self.shared.live.lock().upgrade() else {
            let waiting_for = unstarted.iter().flat_map(Cache::unready).collect();
            return Status {
                waiting_for,
                stopping: self.shared.additions.is_closed(),
                ..Status::default()
            };
        };
        let waiting_for = live.unready(|machine| machine.awaited_caches().collect());
        let refused = live.unready(|machine| machine.refused_caches().collect());
        let catching_up = live.watches(|machine| machine.lagging_caches().collect());
        live.machine.read(|machine, _| Status {
            waiting_for,
            refused,
            catching_up,
            unseen_writes: machine
                .unseen_writes()
                .map(|(key, write)| (key.clone(), write.into()))
                .collect(),
            working: machine.is_working(),
            stopping: machine.is_stopping(),
            queue: machine.queue().status(),
            running: machine.queue().running().map(|(key, _)| key.clone()).collect(),
        })
    }

    fn add_route(&self, route: Arc<Route>) -> Result<Added, Stopped> {
        let mut added = self.shared.added.lock();
        added.retain(|earlier| earlier.strong_count() > 0);
        added.push(Arc::downgrade(&route));
        drop(added);
        self.add(route.events(None)?)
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
