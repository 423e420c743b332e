use std::fmt;
use std::sync::Arc;

use futures_util::stream::{self, Stream, StreamExt};
use futures_util::{FutureExt, TryFuture, TryFutureExt};
use keelwatch_core::controller::{Ending, Input, Trigger};
use kube::Resource;
use kube::runtime::reflector::ObjectRef;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::cache::Cache;
use super::coordination::Coordination;
use super::handle::Shared;
use super::route::{Event, Events, Route, key_of};
use super::work::Callbacks;
use super::{Action, Config, Handle, Running, Watch, signals};
use crate::{Informer, Leadership, Shards};

/// Reconciles the objects of one kind whenever they, or objects related to them, change.
///
/// It starts once its caches have synced, and then reconciles every object once. An object is
/// never reconciled twice at the same time, and always from the latest state in the cache. The
/// [module](super) has an example.
#[must_use = "a controller does nothing until it is run"]
pub struct Controller<K: Resource> {
    pub(super) primary: Informer<K>,
    pub(super) kind: K::DynamicType,
    pub(super) name: String,
    pub(super) config: Config,
    pub(super) coordination: Coordination,
    pub(super) handle: Handle<K>,
    pub(super) additions: UnboundedReceiver<Events>,
}

impl<K> Controller<K>
where
    K: Resource<DynamicType: Clone> + DeserializeOwned + Send + Sync + 'static,
{
    /// A controller of the objects in `primary`. It does not start the informers.
    pub fn new(primary: impl Into<Watch<K>>) -> Self
    where
        K::DynamicType: Default,
    {
        Self::new_with(primary, K::DynamicType::default())
    }

    /// The same, for a type such as `DynamicObject` that does not know its own kind.
    pub fn new_with(primary: impl Into<Watch<K>>, kind: K::DynamicType) -> Self {
        let watch = primary.into();
        let (primary, (sender, additions)) = (watch.informer.clone(), unbounded_channel());
        let resource = primary.shared.resource().clone();
        let name = resource.kind().to_lowercase();
        let caches = Mutex::new(vec![Cache::new(watch, |watch| Some(Route::primary(watch)))]);
        let shared = Shared {
            primary: resource,
            additions: sender,
            caches,
            added: Arc::default(),
            live: Mutex::default(),
        };
        let (config, handle) = (Config::default(), Handle::new(Arc::new(shared)));
        Self { primary, kind, name, config, coordination: Coordination::Alone, handle, additions }
    }

    /// Sets the name in its logs and metrics. The default is its kind in lower case.
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Sets its concurrency, debounce, timeout and backoff.
    pub fn with_config(self, config: Config) -> Self {
        Self { config, ..self }
    }

    /// The cache of the objects that it reconciles.
    pub fn store(&self) -> Informer<K> {
        self.primary.clone()
    }

    /// A way to add watches and read its status while it runs.
    pub fn handle(&self) -> Handle<K> {
        self.handle.clone()
    }

    /// Reconciles an object when one of `children` that names it as an owner is added, changed or
    /// deleted, or stops naming it. No child is decoded for this.
    ///
    /// If the server forbids the kind, the controller starts without it, and reconciles every object
    /// once it syncs. The same goes for [`watches`](Self::watches).
    pub fn owns<C>(self, children: impl Into<Watch<C>>) -> Self {
        let owner = self.handle.shared.primary.clone();
        self.with(Cache::new(children.into(), |watch| Some(Route::owned_by(watch, owner))))
    }

    /// Reconciles the objects that `mapper` names when one of `others` is added, changed or
    /// deleted. For a change, it is asked about both the old state and the new.
    ///
    /// If the object does not fit `O`, or `mapper` panics, every object is reconciled.
    pub fn watches<O, I>(
        self,
        others: impl Into<Watch<O>>,
        mapper: impl Fn(O) -> I + Send + Sync + 'static,
    ) -> Self
    where
        O: DeserializeOwned,
        I: IntoIterator<Item = ObjectRef<K>>,
    {
        self.with(Cache::new(others.into(), |watch| Some(Route::mapped(watch, mapper))))
    }

    /// Waits for a cache and its indexes before starting, without reacting to its changes.
    pub fn reads<O>(self, cache: impl Into<Watch<O>>) -> Self {
        self.with(Cache::new(cache.into(), |_| None))
    }

    /// Reconciles each object that `trigger` names, if it exists.
    pub fn reconcile_on(self, trigger: impl Stream<Item = ObjectRef<K>> + Send + 'static) -> Self {
        self.on(trigger.map(|object| Event::Wanted(key_of(object))).boxed())
    }

    /// Reconciles every object each time that `trigger` yields, behind live changes.
    pub fn reconcile_all_on(self, trigger: impl Stream<Item = ()> + Send + 'static) -> Self {
        self.on(trigger.map(|()| Event::Input(Input::AllConcerned(Trigger::Requested))).boxed())
    }

    /// Starts nothing more once `trigger` resolves, and ends when what is running has finished.
    pub fn graceful_shutdown_on(self, trigger: impl Future<Output = ()> + Send + 'static) -> Self {
        self.on(stream::once(trigger.map(|()| Event::Input(Input::Stop(Ending::Asked)))).boxed())
    }

    /// Shuts down gracefully on SIGTERM or SIGINT, and cancels what is running on a second one.
    /// This replaces the process's default handling of both, for good.
    pub fn shutdown_on_signal(self) -> Self {
        self.on(signals::shutdowns())
    }

    /// Works only while `leadership` is held, keeping its caches warm otherwise. Reconcilers are
    /// cancelled if it is lost. The last controller of a lease to end releases it.
    pub fn leader(self, leadership: &Leadership) -> Self {
        Self { coordination: Coordination::leader(leadership), ..self }
    }

    /// Works only on the objects whose buckets this replica holds, in place of a [`leader`](Self::leader).
    ///
    /// The replica takes buckets once its controllers' caches have synced, and hands them over when
    /// the last of them shuts down. Reconcilers are cancelled only if a Lease cannot be renewed.
    pub fn sharded(self, shards: &Shards) -> Self {
        Self { coordination: Coordination::sharded(shards), ..self }
    }

    /// Calls `reconciler` for each object that is due, each call in a task of its own.
    ///
    /// Await the result to run until shutdown, or use it as a stream of outcomes.
    pub fn run<Ctx, F>(
        self,
        mut reconciler: impl FnMut(Arc<K>, Arc<Ctx>) -> F + Send + 'static,
        context: Arc<Ctx>,
    ) -> Running<K, Ctx, F::Error>
    where
        F: TryFuture<Ok = Action> + Send + 'static,
    {
        let reconcile = Box::new(move |object, context| {
            TryFutureExt::into_future(reconciler(object, context)).boxed()
        });
        Running::new(self, Callbacks { reconcile, on_delete: None, error_policy: None, context })
    }

    fn with(self, cache: Cache) -> Self {
        self.handle.shared.caches.lock().push(cache);
        self
    }

    fn on(self, events: Events) -> Self {
        self.handle.add(events).expect("the controller holds the receiver");
        self
    }
}

impl<K: Resource> fmt::Debug for Controller<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Controller").field(&self.name).finish()
    }
}
