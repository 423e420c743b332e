//! What each event means for the queue.

use std::mem;
use std::sync::atomic::Ordering::Relaxed;

use keelwatch_core::queue::Priority;
use kube::Resource;

use super::Driver;
use crate::controller::Error;
use crate::controller::route::{Event, Route};
use crate::{Change, Key, Object};

impl<K: Resource, Ctx, E: 'static> Driver<K, Ctx, E> {
    pub(super) fn take_in(&mut self, event: Event) {
        if let Event::Changed(route, change) = &event
            && route.is_primary()
            && self.callbacks.on_delete.is_some()
        {
            self.note_reported(change);
        }
        match event {
            Event::Changed(route, Change::Synced) => {
                route.caught_up.store(true, Relaxed);
                // An optional primary could not be scanned while some namespace had yet to sync.
                self.all_wanted |= route.is_primary();
            }
            Event::CachesReady => self.caches_ready = true,
            Event::Reached(key) => self.shared.state.lock().queue.release(&key),
            Event::Shutdown => self.stop(None),
            Event::ForcedShutdown => self.tasks.abort_all(),
            Event::InformersStopped => self.stop(Some(Error::InformersStopped)),
            // Each spell of work begins by reconciling everything, so nothing need be remembered.
            _ if self.term.is_none() => {}
            Event::Changed(route, change) => self.changed(&route, change),
            Event::Wanted(key) => self.add_if_it_exists(&key, Priority::Live),
            Event::AllWanted => self.all_wanted = true,
        }
    }

    fn note_reported(&mut self, change: &Change<Object>) {
        match change {
            Change::Added(new) => {
                self.reported.insert(new.metadata().key().clone(), new.metadata().uid().into());
            }
            Change::Deleted { object, .. } => _ = self.reported.remove(object.metadata().key()),
            _ => {}
        }
    }

    pub(super) fn has_started(&self) -> bool {
        self.starting_routes.is_empty()
    }

    /// Begins or ends a spell of work, if the caches or the lease call for it.
    pub(super) fn follow_leadership(&mut self) {
        if self.leader.as_ref().is_some_and(|leader| leader.leadership().is_released()) {
            self.stop(Some(Error::LeaseReleased));
        }
        // An optional kind that is absent has no contents to wait for.
        let taken_in = |route: &Route| route.caught_up.load(Relaxed) || !route.informer.is_synced();
        if !self.has_started()
            && self.caches_ready
            && self.starting_routes.iter().all(|it| taken_in(it))
        {
            self.starting_routes.clear();
            self.shared.state.lock().needs.clear();
        }
        let term = self.leader.as_ref().map_or(Some(0), |leader| leader.leadership().term());
        let term = term.filter(|_| self.has_started());
        if mem::replace(&mut self.term, term) == term {
            return;
        }
        let mut state = self.shared.state.lock();
        state.working = term.is_some() && !state.stopping;
        state.queue.set_paused(self.clock.now(), term.is_none());
        let working = state.working;
        drop(state);
        if working {
            tracing::info!(controller = %self.name, "working");
            self.all_wanted = true;
        }
    }

    fn changed(&mut self, route: &Route, change: Change<Object>) {
        let is_live = route.caught_up.load(Relaxed) && !matches!(change, Change::Resynced(_));
        let priority = if is_live { Priority::Live } else { Priority::Background };
        match (route.concerned(&change), change) {
            (None, _) => self.all_wanted = true,
            // It runs even with nobody to tell, so that its timer and failures are forgotten.
            (_, Change::Deleted { object, .. }) if route.is_primary() => {
                let key = object.metadata().key().clone();
                if self.callbacks.on_delete.is_some() {
                    self.deleted.entry(key.clone()).or_default().push_back(object);
                }
                self.add([key], priority);
            }
            (Some(keys), _) if route.is_primary() => self.add(keys, priority),
            (Some(keys), _) => keys.iter().for_each(|key| self.add_if_it_exists(key, priority)),
        }
    }

    /// One that does not exist yet will be reconciled when it arrives. Going by the stored key
    /// gives a cluster-scoped owner one place in the queue, whatever its children's namespaces.
    fn add_if_it_exists(&self, key: &Key, priority: Priority) {
        let stored = self.primary.find_stored(key.namespace(), key.name()).ok().flatten();
        self.add(stored.map(|object| object.metadata().key().clone()), priority);
    }

    pub(super) fn add_all_if_wanted(&mut self) {
        if !mem::take(&mut self.all_wanted) || self.term.is_none() {
            return;
        }
        let stored = self.primary.shared.snapshot().into_iter().flatten().flatten();
        let keys = stored.map(|object| object.metadata().key().clone());
        self.add(keys.chain(self.deleted.keys().cloned()), Priority::Background);
    }

    pub(super) fn add(&self, keys: impl IntoIterator<Item = Key>, priority: Priority) {
        let (mut state, now) = (self.shared.state.lock(), self.clock.now());
        keys.into_iter().for_each(|key| state.queue.add(now, key, priority));
    }

    fn stop(&mut self, cause: Option<Error<E>>) {
        let mut state = self.shared.state.lock();
        if mem::replace(&mut state.stopping, true) {
            return;
        }
        state.working = false;
        state.queue.stop();
        drop(state);
        tracing::info!(controller = %self.name, "shutting down");
        self.outcomes.extend(cause.map(Err));
    }
}
