use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use keelwatch_core::informer::{Effect, Write};
use keelwatch_wire::Retention;
use serde::de::DeserializeOwned;

use crate::cached::Reader;
use crate::writes::Writes;
use crate::{
    AsKey, Index, InformerStatus, Metadata, NotReady, Object, Objects, ReadError, Stopped,
    Subscribe, Subscription, SyncError,
};

/// A shared cache of one kind, read as `K`.
///
/// Reads are synchronous and never make a request. None passes off the unknown as absent: before
/// the first sync they are errors, and so is an object that does not fit `K`.
///
/// Clones are cheap. The watch stops when the last handle to it is dropped, counting indexes and
/// subscriptions.
///
/// # The cost of reading
///
/// Objects are stored packed, and the first read of one decodes it. Those that are read again within
/// three minutes stay decoded for as long as that goes on, within [one budget](crate::set_decoded_budget)
/// for the process.
#[must_use = "an informer stops when its last handle is dropped"]
pub struct Informer<K> {
    pub(crate) shared: keelwatch_tokio::Informer,
    pub(crate) reader: Reader<K>,
}

impl<K: DeserializeOwned + Send + Sync + 'static> Informer<K> {
    pub(crate) fn new(shared: keelwatch_tokio::Informer) -> Self {
        Self { shared, reader: Reader::new(Retention::Bounded) }
    }

    /// The object of this name. `Ok(None)` means that none exists that matches the selectors.
    ///
    /// ```no_run
    /// # use k8s_openapi::api::core::v1::Pod;
    /// # use kube::runtime::reflector::ObjectRef;
    /// # fn example(pods: keelwatch_kube::Informer<Pod>) -> Result<(), keelwatch_kube::ReadError> {
    /// let by_pair = pods.get(("shop", "cart"))?;
    /// let by_reference = pods.get(&ObjectRef::new("cart").within("shop"))?;
    /// # Ok(()) }
    /// ```
    pub fn get(&self, key: impl AsKey<K>) -> Result<Option<Arc<K>>, ReadError> {
        let (namespace, name) = key.as_key();
        if let Some(decoded) = self.shared.recall(namespace, name, self.reader.retention) {
            return Ok(Some(decoded));
        }
        let found = self.find_stored(namespace, name)?;
        Ok(found.map(|object| self.reader.cached(object).read()).transpose()?)
    }

    /// Every object, in no particular order.
    pub fn state(&self) -> Result<Objects<K>, NotReady> {
        Ok(self.reader.objects(self.shared.snapshot()?))
    }

    /// Any one object that matches. If none does but one could not be read, that is the error.
    pub fn find(&self, mut matches: impl FnMut(&K) -> bool) -> Result<Option<Arc<K>>, ReadError> {
        let mut otherwise = Ok(None);
        for object in self.state()? {
            match object {
                Ok(object) if matches(&object) => return Ok(Some(object)),
                Ok(_) => {}
                Err(unreadable) => otherwise = Err(unreadable.into()),
            }
        }
        otherwise
    }

    /// Adds an index that files each object under any number of values. The `label` is only for
    /// logs, so users of a shared informer cannot collide.
    ///
    /// Every new state of every object is decoded as `V` for it, so a type with just the needed
    /// fields is much cheaper than `K`.
    ///
    /// ```no_run
    /// # use k8s_openapi::api::core::v1::Pod;
    /// #[derive(serde::Deserialize)]
    /// struct Placement {
    ///     spec: Spec,
    /// }
    ///
    /// #[derive(serde::Deserialize)]
    /// #[serde(rename_all = "camelCase")]
    /// struct Spec {
    ///     node_name: Option<String>,
    /// }
    ///
    /// # async fn example(pods: keelwatch_kube::Informer<Pod>) -> Result<(), Box<dyn std::error::Error>> {
    /// let by_node = pods.index("node", |pod: &Placement| pod.spec.node_name.clone())?;
    /// by_node.ready().await?;
    /// let neighbours: Vec<_> = by_node.get("node-1")?.collect::<Result<_, _>>()?;
    /// # Ok(()) }
    /// ```
    pub fn index<V, I>(
        &self,
        label: &str,
        values: impl Fn(&V) -> I + Send + Sync + 'static,
    ) -> Result<Index<K>, Stopped>
    where
        V: DeserializeOwned,
        I: IntoIterator<Item: Into<Arc<str>>>,
    {
        let shared =
            self.shared.index(label, move |object: &Object| Ok(values(&object.decode()?)))?;
        Ok(Index { shared, reader: self.reader })
    }

    /// Adds an index on labels, owners or other [`Metadata`], which needs no decoding.
    pub fn index_metadata<I>(
        &self,
        label: &str,
        values: impl Fn(&Metadata) -> I + Send + Sync + 'static,
    ) -> Result<Index<K>, Stopped>
    where
        I: IntoIterator<Item: Into<Arc<str>>>,
    {
        let shared =
            self.shared.index(label, move |object: &Object| Ok(values(object.metadata())))?;
        Ok(Index { shared, reader: self.reader })
    }

    /// The contents as additions, then [`Synced`](crate::Change::Synced), then every change.
    pub fn subscribe(&self) -> Result<Subscription<K>, Stopped> {
        self.subscribe_with(Subscribe::default())
    }

    /// The same, with options such as a resync period of its own.
    pub fn subscribe_with(&self, options: Subscribe) -> Result<Subscription<K>, Stopped> {
        Ok(Subscription { shared: self.shared.subscribe(options)?, reader: self.reader })
    }

    /// The same cache, read as another type: usually one with only a few of the fields.
    pub fn view<V: DeserializeOwned + Send + Sync + 'static>(&self) -> Informer<V> {
        Informer::new(self.shared.clone())
    }

    /// Makes every object that this handle reads stay decoded until it changes, however rarely it
    /// is read and whatever the budget. That also goes for indexes and subscriptions made from it
    /// afterwards.
    pub fn keep_decoded(self) -> Self {
        Self { reader: Reader::new(Retention::Forever), ..self }
    }
}

impl<K> Informer<K> {
    /// Reports a write that a reconciler has made with a client of its own, given the object that the
    /// server returned. [`Informers::client`](crate::Informers::client) does this for every write.
    ///
    /// The object being reconciled is then not reconciled again until this cache includes the write.
    /// Call it in the reconciler's own task; elsewhere it does nothing.
    ///
    /// ```no_run
    /// # use k8s_openapi::api::core::v1::Pod;
    /// # async fn example(pods: keelwatch_kube::Informer<Pod>, api: kube::Api<Pod>, pod: Pod) -> kube::Result<()> {
    /// pods.wrote(&api.create(&Default::default(), &pod).await?);
    /// # Ok(()) }
    /// ```
    pub fn wrote(&self, object: &K)
    where
        K: kube::Resource,
    {
        let (Some(writes), metadata) = (Writes::of_this_run(), object.meta()) else { return };
        let write =
            Write::new(Effect::Stored(metadata.resource_version.clone().unwrap_or_default()));
        let write = write.within(metadata.namespace.as_deref()).named(metadata.name.as_deref());
        writes.note(self.shared.await_write(&write));
    }

    pub(crate) fn find_stored(
        &self,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<Object>, ReadError> {
        match self.shared.get(namespace, name)? {
            // A reference to a cluster-scoped owner carries the namespace of its dependent.
            None if namespace.is_some() => match self.shared.get(None, name) {
                Err(ReadError::OutOfScope) => Ok(None),
                found => found,
            },
            found => Ok(found),
        }
    }

    /// Whether a whole list has been stored, in every namespace. This never reverts.
    pub fn is_synced(&self) -> bool {
        self.shared.is_synced()
    }

    /// Waits until it has synced. It keeps trying after an error.
    pub async fn wait_for_sync(&self, timeout: Duration) -> Result<(), SyncError> {
        self.shared.wait_for_sync(timeout).await
    }

    /// A report for each of its watches: one per namespace, or one for all.
    pub fn status(&self) -> Vec<InformerStatus> {
        self.shared.status()
    }

    /// Calls `check` now and after every failure, recovery, list or stop, until it finds something.
    pub async fn wait_for<T>(&self, check: impl FnMut(&[InformerStatus]) -> Option<T>) -> T {
        self.shared.wait_for(check).await
    }

    /// Cuts a backoff short, because its cause is known to be gone.
    pub fn retry_now(&self) {
        self.shared.retry_now();
    }
}

impl<K> Clone for Informer<K> {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone(), reader: self.reader }
    }
}

impl<K> fmt::Debug for Informer<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} as {:?}", self.shared, self.reader)
    }
}
