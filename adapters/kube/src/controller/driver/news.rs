//! From ended tasks and the events of informers to the machine's inputs.

use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::{Stream, StreamExt};
use keelwatch_core::controller::{Input, Trigger};
use keelwatch_core::queue::Priority;
use kube::Resource;
use serde::de::DeserializeOwned;

use super::Adapter;
use crate::controller::route::{Event, Route};
use crate::{Change, Key, Object};

/// A flood of events that concern no object must not keep the thread.
const IGNORED_AT_ONCE: usize = 256;

// Nothing in it is pinned.
impl<K: Resource, Ctx, E> Unpin for Adapter<K, Ctx, E> {}

impl<K, Ctx, E> Stream for Adapter<K, Ctx, E>
where
    K: Resource<DynamicType: Clone> + DeserializeOwned + Send + Sync + 'static,
    E: Send + 'static,
{
    type Item = Input<Object>;

    /// It never ends.
    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if let Poll::Ready(Some(joined)) = self.tasks.poll_join_next(cx) {
            return Poll::Ready(Some(self.finish(joined)));
        }
        while let Poll::Ready(Some(events)) = self.additions.poll_recv(cx) {
            self.events.push(events);
        }
        for _ in 0..IGNORED_AT_ONCE {
            let Poll::Ready(Some(event)) = self.events.poll_next_unpin(cx) else {
                return Poll::Pending;
            };
            if let Some(input) = self.translate(event) {
                return Poll::Ready(Some(input));
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}

impl<K: Resource + DeserializeOwned + Send + Sync + 'static, Ctx, E> Adapter<K, Ctx, E> {
    fn translate(&self, event: Event) -> Option<Input<Object>> {
        match event {
            Event::Input(input) => Some(input),
            Event::Wanted(key) => self.concerned(vec![key], Trigger::Requested, Priority::Live),
            Event::Primary(route, Change::Gap) if route.has_filter() => {
                Some(Input::AllConcerned(Trigger::Gap))
            }
            Event::Primary(route, change) => {
                route.matters(&change).then(|| self.coordination.primary(change))
            }
            Event::Related(..) if !self.is_working => None,
            Event::Related(route, change, priority) => self.related(&route, &change, priority),
        }
    }

    fn related(
        &self,
        route: &Route,
        change: &Change<Object>,
        priority: Priority,
    ) -> Option<Input<Object>> {
        let Some(keys) = route.concerned(change) else {
            return Some(Input::AllConcerned(Trigger::Gap));
        };
        let trigger =
            Trigger::Related(route.kind.clone(), change.object()?.metadata().key().clone());
        self.concerned(keys, trigger, priority)
    }

    /// One that does not exist yet will be reconciled when it arrives. Going by the stored key
    /// gives a cluster-scoped owner one place in the queue, whatever its children's namespaces.
    fn concerned(
        &self,
        keys: Vec<Key>,
        trigger: Trigger,
        priority: Priority,
    ) -> Option<Input<Object>> {
        let stored = |key: Key| self.primary.find_stored(key.namespace(), key.name()).ok()?;
        let keys =
            keys.into_iter().filter_map(stored).map(|object| object.metadata().key().clone());
        let keys = Vec::from_iter(keys);
        (!keys.is_empty()).then(|| Input::Concerned(keys, trigger, priority))
    }
}
