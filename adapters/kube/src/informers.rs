use std::fmt;
use std::time::Duration;

use keelwatch_tokio::{Factory, FactoryBuilder};
use kube::core::{ApiResource, DynamicObject, PartialObjectMeta};
use kube::{Client, Resource};
use serde::de::DeserializeOwned;

use crate::api_server::ApiServer;
use crate::source::Source;
use crate::writes::noting_client;
use crate::{Informer, InformerConfig, InformerStatus, ObjectConfig, Phase, Select, SyncError};

/// The informers of one cluster. Asking twice for the same objects gives one watch and one cache.
///
/// Clones are the same set. The [crate](crate) has an example.
#[derive(Clone)]
pub struct Informers {
    factory: Factory,
    plain: Option<Client>,
}

impl Informers {
    /// Informers over `client`, with default settings.
    ///
    /// Any client will do. That of a [`Connector`](crate::Connector) also renews its credentials,
    /// and hides no failure behind retries of its own.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn new(client: Client) -> Self {
        Self::builder(client).build()
    }

    /// Begins informers with other settings.
    pub fn builder(client: Client) -> InformersBuilder {
        InformersBuilder {
            plain: Some(client.clone()),
            ..Self::builder_from(ApiServer::new(client))
        }
    }

    /// Begins informers that read from `source`, and need no API server.
    pub fn builder_from(source: impl Source) -> InformersBuilder {
        InformersBuilder { factory: Factory::builder(source), plain: None }
    }

    /// The client to give your reconcilers. It is the one that these informers were made with, and it
    /// also notes each write. An object is then not reconciled again until every informer that could
    /// show the writes of its last run has done so, even if that run failed or a reply was lost.
    ///
    /// Only requests that a reconciler awaits in its own task count. From a task that it has spawned,
    /// or from anywhere else, this is a plain client.
    ///
    /// Each call makes a new one, so keep it or its clones.
    ///
    /// # How long an object waits
    ///
    /// | The write | The object's next reconcile waits |
    /// |---|---|
    /// | Create, replace, patch, apply, status or delete | Until the informer has that change |
    /// | Delete a collection, or evict | Until the informer has caught up with a list made afterwards |
    /// | Its reply was lost, or was a server error | The same. The list is made a second later, in case the server is still at work |
    /// | No informer watches its kind or namespace | Not at all |
    /// | It is outside an informer's selectors | For about 100 ms, until a list of that one name shows that no event will come |
    /// | It met a conflict, or deleted what was gone already | Until the informer has caught up with a list of that one name |
    /// | A dry run, another refusal, or a write that changes nothing | Not at all |
    ///
    /// Those lists ask for metadata only, and need no permission that the informer lacks. An informer makes only
    /// one at a time that covers more than one name, and at most four a second. A write that the watch shows in time costs no request.
    ///
    /// kube's default client repeats a request that got 429, 503 or 504. This one leaves that to the next run if
    /// the request has a `generateName`, since the first may have made its object.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime, or if the informers were [built from a source](Self::builder_from).
    pub fn client(&self) -> Client {
        let plain =
            self.plain.clone().expect("informers that are built from a source have no client");
        noting_client(plain, self.factory.clone())
    }

    /// All objects of `K`, in all namespaces.
    pub fn typed<K>(&self) -> Informer<K>
    where
        K: Resource<DynamicType: Default> + DeserializeOwned + Send + Sync + 'static,
    {
        self.select().informer()
    }

    /// Only the metadata of all objects of `K`. The server sends nothing more.
    pub fn metadata<K>(&self) -> Informer<PartialObjectMeta<K>>
    where
        K: Resource<DynamicType: Default> + Send + Sync + 'static,
    {
        self.typed()
    }

    /// All objects of a kind that is known only at run time.
    pub fn dynamic(&self, resource: &ApiResource) -> Informer<DynamicObject> {
        self.select_with(resource).informer()
    }

    /// Begins an informer for some objects of `K`.
    pub fn select<K: Resource<DynamicType: Default>>(&self) -> Select<K> {
        self.select_with(&K::DynamicType::default())
    }

    /// The same, for a type such as [`DynamicObject`] that does not know its own kind.
    pub fn select_with<K: Resource>(&self, kind: &K::DynamicType) -> Select<K> {
        let resource = crate::ResourceType::new(
            K::group(kind),
            K::version(kind),
            K::kind(kind),
            K::plural(kind),
        );
        self.select_resource(&resource)
    }

    /// The same, for a resource that [`Discovery`](crate::Discovery) found.
    pub fn select_resource<K: Resource>(&self, resource: &crate::ResourceType) -> Select<K> {
        Select::new(self.factory.clone(), resource.clone())
    }

    /// Starts all informers, and those asked for later as they come. Calling it again does nothing.
    pub fn start(&self) {
        self.factory.start();
    }

    /// Starts only the informers of one phase.
    pub fn start_phase(&self, phase: Phase) {
        self.factory.start_phase(phase);
    }

    /// Waits until every informer that is in use now has synced. The error names each that has
    /// not, with its cause. They keep trying after it.
    pub async fn wait_for_sync(&self, timeout: Duration) -> Result<(), SyncError> {
        self.factory.wait_for_sync(timeout).await
    }

    /// A report on every watch.
    pub fn status(&self) -> Vec<InformerStatus> {
        self.factory.status()
    }

    /// Stops every informer. Their contents stay readable, and subscriptions end once drained.
    pub fn stop(&self) {
        self.factory.stop();
    }
}

/// The settings of a set of [`Informers`].
///
/// ```no_run
/// use keelwatch_kube::{InformerConfig, Informers};
/// use std::time::Duration;
///
/// # fn example(client: kube::Client) {
/// let informers = Informers::builder(client)
///     .informer_config(InformerConfig::default().resync(Duration::from_secs(3600)))
///     .resync_for("", "pods", Duration::ZERO)
///     .gated(true)
///     .build();
/// # }
/// ```
#[must_use]
pub struct InformersBuilder {
    factory: FactoryBuilder,
    plain: Option<Client>,
}

impl InformersBuilder {
    /// Sets how every informer lists, watches, retries and resyncs.
    pub fn informer_config(self, informer: InformerConfig) -> Self {
        Self { factory: self.factory.informer_config(informer), ..self }
    }

    /// Sets the limits on every informer's objects and decoded values.
    pub fn object_config(self, objects: ObjectConfig) -> Self {
        Self { factory: self.factory.object_config(objects), ..self }
    }

    /// Gives one resource its own resync period. Zero means never.
    pub fn resync_for(self, group: &str, plural: &str, period: Duration) -> Self {
        Self { factory: self.factory.resync_for(group, plural, period), ..self }
    }

    /// Reads one resource from `source` instead of the API server. Its users see no difference.
    pub fn source_for(self, group: &str, plural: &str, source: impl Source) -> Self {
        Self { factory: self.factory.source_for(group, plural, source), ..self }
    }

    /// Whether ordinary informers wait until those of [`Phase::Core`] have synced. Off by default.
    pub fn gated(self, gated: bool) -> Self {
        Self { factory: self.factory.gated(gated), ..self }
    }

    /// Fixes all jitter, so that runs repeat. By default the seed is random.
    pub fn seed(self, seed: u64) -> Self {
        Self { factory: self.factory.seed(seed), ..self }
    }

    /// Informers that run on the current tokio runtime.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn build(self) -> Informers {
        Informers { factory: self.factory.build(), plain: self.plain }
    }
}

impl fmt::Debug for Informers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Informers").finish_non_exhaustive()
    }
}

impl fmt::Debug for InformersBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("InformersBuilder").field(&self.factory).finish()
    }
}
