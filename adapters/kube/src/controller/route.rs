//! From a change to some object, to the primary objects that it concerns.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use futures_util::stream::{self, BoxStream, StreamExt};
use keelwatch_tokio::Informer;
use kube::runtime::reflector::{Lookup, ObjectRef};
use serde::de::DeserializeOwned;

use super::Watch;
use super::watch::Filter;
use crate::{
    Change, FailureKind, InformerStatus, Key, Object, ResourceType, Stopped, Subscribe, Unreadable,
};

/// Something that a controller must react to.
pub(super) enum Event {
    Changed(Arc<Route>, Change<Object>),
    Wanted(Key),
    AllWanted,
    /// The caches that it waits for are ready.
    CachesReady,
    /// A cache has caught up with a write made while reconciling this key.
    Reached(Key),
    Shutdown,
    ForcedShutdown,
    InformersStopped,
}

pub(super) type Events = BoxStream<'static, Event>;
type Mapper = Box<dyn Fn(&Object) -> Result<Vec<Key>, Unreadable> + Send + Sync>;

pub(super) struct Route {
    pub(super) informer: Informer,
    filter: Option<Filter>,
    /// `None` for the primary kind, whose objects concern themselves.
    mapper: Option<Mapper>,
    /// Whether the controller has taken in the initial contents.
    pub(super) caught_up: AtomicBool,
}

impl Route {
    pub(super) fn primary<K>(watch: Watch<K>) -> Arc<Self> {
        Self::new(watch, None)
    }

    /// The version of an owner reference is whichever its writer used, so it is not compared.
    pub(super) fn owned_by<C>(watch: Watch<C>, owner: ResourceType) -> Arc<Self> {
        let owners = move |child: &Object| {
            let namespace = child.metadata().namespace().unwrap_or_default();
            let ours = child.metadata().owners().iter().filter(|it| {
                let group = it.api_version().split_once('/').map_or("", |(group, _)| group);
                (group, it.kind()) == (owner.group(), owner.kind())
            });
            Ok(ours.map(|it| Key::namespaced(namespace, it.name())).collect())
        };
        Self::new(watch, Some(Box::new(owners)))
    }

    pub(super) fn mapped<K: Lookup, O: DeserializeOwned, I: IntoIterator<Item = ObjectRef<K>>>(
        watch: Watch<O>,
        mapper: impl Fn(O) -> I + Send + Sync + 'static,
    ) -> Arc<Self> {
        let keys =
            move |other: &Object| Ok(mapper(other.decode()?).into_iter().map(key_of).collect());
        Self::new(watch, Some(Box::new(keys)))
    }

    fn new<O>(Watch { informer, filter, .. }: Watch<O>, mapper: Option<Mapper>) -> Arc<Self> {
        Arc::new(Self { informer: informer.shared, filter, mapper, caught_up: false.into() })
    }

    pub(super) fn is_primary(&self) -> bool {
        self.mapper.is_none()
    }

    pub(super) fn events(self: Arc<Self>) -> Result<Events, Stopped> {
        let changes = self.informer.subscribe(Subscribe::default().every_state())?;
        let end = stream::iter(self.is_primary().then_some(Event::InformersStopped));
        Ok(changes.map(move |change| Event::Changed(self.clone(), change)).chain(end).boxed())
    }

    /// `None` if the user's functions could not say, so that any might be concerned.
    pub(super) fn concerned(&self, change: &Change<Object>) -> Option<Vec<Key>> {
        let states = match change {
            // A child may have come and gone unseen, or a filter been given the wrong states.
            Change::Gap if !self.is_primary() || self.filter.is_some() => return None,
            Change::Modified { old, new, .. } if !self.matters(old, new) => [None, None],
            Change::Modified { old, new, .. } if !self.is_primary() => [Some(old), Some(new)],
            change => [change.object(), None],
        };
        let mut keys = Vec::new();
        for object in states.into_iter().flatten() {
            let mapped = catch_unwind(AssertUnwindSafe(|| match &self.mapper {
                Some(mapper) => mapper(object),
                None => Ok(vec![object.metadata().key().clone()]),
            }));
            let why = match mapped {
                Ok(Ok(more)) => {
                    keys.extend(more);
                    continue;
                }
                Ok(Err(unreadable)) => unreadable.to_string(),
                Err(_) => format!("the mapper panicked on {}", object.metadata().key()),
            };
            tracing::warn!(informer = %self.informer.resource(), "{why}; reconciling everything");
            return None;
        }
        Some(keys)
    }

    /// Filtering these out would strand objects: adding a finalizer changes no generation.
    fn matters(&self, old: &Object, new: &Object) -> bool {
        let Some(filter) = &self.filter else { return true };
        let (before, after) = (old.metadata(), new.metadata());
        !before.finalizers().eq(after.finalizers())
            || before.owners() != after.owners()
            || before.deletion_timestamp() != after.deletion_timestamp()
            || catch_unwind(AssertUnwindSafe(|| filter(old, new))).unwrap_or(true)
    }
}

pub(super) fn key_of<K: Lookup>(object: ObjectRef<K>) -> Key {
    Key::namespaced(object.namespace.unwrap_or_default(), object.name)
}

/// A cache that a controller waits for before it starts.
#[derive(Clone)]
pub(super) struct Need {
    informer: Informer,
    optional: bool,
}

impl Need {
    pub(super) fn of<K>(watch: &Watch<K>) -> Self {
        Self { informer: watch.informer.shared.clone(), optional: watch.optional }
    }

    /// The watches that are in the way.
    pub(super) fn unmet(&self) -> impl Iterator<Item = InformerStatus> {
        self.informer.status().into_iter().filter(|status| !self.accepts(status))
    }

    pub(super) async fn met(&self) {
        self.informer
            .wait_for(|all| all.iter().all(|status| self.accepts(status)).then_some(()))
            .await;
    }

    fn accepts(&self, status: &InformerStatus) -> bool {
        let absent = status.failure().is_some_and(|it| it.kind() == FailureKind::NotFound);
        status.is_ready() || self.optional && absent
    }
}
