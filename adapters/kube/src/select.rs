use std::fmt;
use std::marker::PhantomData;

use keelwatch_tokio::{Factory, Request};
use kube::core::NamespaceScope;
use serde::de::DeserializeOwned;

use crate::{Identity, Informer, Phase, ResourceType, Transform};

/// Says which objects an informer is to hold.
///
/// ```no_run
/// use k8s_openapi::api::core::v1::Pod;
/// use keelwatch_kube::{Informers, Transform};
///
/// # fn example(informers: Informers) {
/// let pods = informers
///     .select::<Pod>()
///     .namespaces(["shop", "billing"])
///     .labels("app=cart")
///     .fields("status.phase=Running")
///     .transform(Transform::drop_managed_fields())
///     .informer();
/// # }
/// ```
#[must_use = "call `informer` to get the informer"]
pub struct Select<K> {
    factory: Factory,
    request: Request,
    reads_as: PhantomData<fn() -> K>,
}

impl<K: kube::Resource> Select<K> {
    pub(crate) fn new(factory: Factory, resource: ResourceType) -> Self {
        let identity = Identity::new(resource).with_metadata_only(K::metadata_api());
        Self { factory, request: Request::new(identity), reads_as: PhantomData }
    }

    /// Only objects in this namespace.
    pub fn namespace(self, namespace: impl Into<String>) -> Self
    where
        K::Scope: NamespaceScope,
    {
        self.namespaces([namespace])
    }

    /// Only objects in these namespaces. Each has a watch of its own, which needs permission only
    /// there and is shared with everyone who wants that namespace.
    pub fn namespaces(self, namespaces: impl IntoIterator<Item: Into<String>>) -> Self
    where
        K::Scope: NamespaceScope,
    {
        self.with(|request| request.namespaces(namespaces))
    }

    /// Only objects that match a label selector, given as text or as a [`kube::core::Selector`].
    /// Each call narrows the selection further.
    pub fn labels(self, selector: impl fmt::Display) -> Self {
        self.with(|request| request.labels(&selector.to_string()))
    }

    /// Only objects that match a field selector. Each call narrows the selection further.
    pub fn fields(self, selector: &str) -> Self {
        self.with(|request| request.fields(selector))
    }

    /// Changes each object before it is stored.
    pub fn transform(self, transform: Transform) -> Self {
        self.with(|request| request.transform(transform))
    }

    /// Sets the phase that it starts with. One that is asked for in both phases is core.
    pub fn phase(self, phase: Phase) -> Self {
        self.with(|request| request.phase(phase))
    }

    /// The informer, shared with all equal selections whatever type they read it as.
    pub fn informer(self) -> Informer<K>
    where
        K: DeserializeOwned + Send + Sync + 'static,
    {
        Informer::new(self.factory.informer(self.request))
    }

    fn with(self, change: impl FnOnce(Request) -> Request) -> Self {
        Self { request: change(self.request), ..self }
    }
}

impl<K> fmt::Debug for Select<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Select").field(&self.request).finish()
    }
}
