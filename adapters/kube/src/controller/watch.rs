use std::fmt;
use std::sync::Arc;

use keelwatch_wire::Retention;
use kube::runtime::Predicate;
use serde::de::DeserializeOwned;

use crate::{Informer, Object};

pub(super) type Filter = Arc<dyn Fn(&Object, &Object) -> bool + Send + Sync>;

/// An informer as a controller uses it. Any [`Informer`] converts into one without options.
///
/// ```no_run
/// # use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
/// use keelwatch_kube::{Controller, Watch, predicates};
///
/// # fn example(informers: keelwatch_kube::Informers) {
/// let deployments = Watch::new(informers.typed::<Deployment>()).predicate(predicates::generation);
/// let replica_sets = Watch::new(informers.typed::<ReplicaSet>()).optional();
/// let controller = Controller::new(deployments).owns(replica_sets);
/// # }
/// ```
#[must_use]
pub struct Watch<K> {
    pub(super) informer: Informer<K>,
    pub(super) filter: Option<Filter>,
    pub(super) optional: bool,
}

impl<K> Watch<K> {
    /// Every change counts, and the controller does not start until `informer` has synced.
    pub fn new(informer: Informer<K>) -> Self {
        Self { informer, filter: None, optional: false }
    }

    /// Lets the controller start if the server does not serve the kind, as when its CRD is
    /// absent. Its changes count from whenever it appears. Until then, reading it is an error.
    pub fn optional(self) -> Self {
        Self { optional: true, ..self }
    }
}

impl<K: DeserializeOwned + Send + Sync + 'static> Watch<K> {
    /// Ignores updates that leave one of kube's [`predicates`](crate::predicates) unchanged.
    pub fn predicate(self, predicate: impl Predicate<K> + Send + Sync + 'static) -> Self {
        self.filter(move |old, new| {
            let new = predicate.hash_property(new);
            new.is_none() || new != predicate.hash_property(old)
        })
    }

    /// Ignores updates unless `matters(old, new)`, and any filter given before.
    ///
    /// Additions, deletions, resyncs and changes to finalizers, owners or the deletion time always
    /// count. So does an update that cannot be decoded.
    pub fn filter(mut self, matters: impl Fn(&K, &K) -> bool + Send + Sync + 'static) -> Self {
        let earlier = self.filter.take();
        let filter = move |old: &Object, new: &Object| {
            let read = |object: &Object| object.read::<K>(Retention::Bounded).ok();
            earlier.as_ref().is_none_or(|earlier| earlier(old, new))
                && read(old).zip(read(new)).is_none_or(|(old, new)| matters(&old, &new))
        };
        Self { filter: Some(Arc::new(filter)), ..self }
    }
}

impl<K> From<Informer<K>> for Watch<K> {
    fn from(informer: Informer<K>) -> Self {
        Self::new(informer)
    }
}

impl<K> From<&Informer<K>> for Watch<K> {
    fn from(informer: &Informer<K>) -> Self {
        Self::new(informer.clone())
    }
}

impl<K> fmt::Debug for Watch<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Watch").field(&self.informer).finish()
    }
}
