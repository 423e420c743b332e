//! One source: what it asks for, where it has copies, and how its finalizer stands.

use alloc::collections::BTreeSet;

use super::warnings::Warned;
use super::{Demand, Source, SourceRequest, Target};
use crate::attempts::Attempts;
use crate::{Key, Reference};

#[derive(Debug)]
pub(super) struct Entry<C> {
    /// There is none while only copies name it.
    pub(super) source: Option<Source<C>>,
    /// It is known not to exist, as opposed to missing from a view that may be behind.
    pub(super) is_gone: bool,
    /// Where it has a copy that is not terminating, or may have.
    pub(super) held: BTreeSet<Target>,
    pub(super) guard: Guard,
    /// We have tried to remove the finalizer since we last added it, so the view is not believed.
    was_released: bool,
    /// What the view has shown during the request under way, which may be later than its answer.
    shown_in_flight: Option<Guard>,
    pub(super) attempts: Attempts,
    pub(super) warned: Warned,
}

/// Whether the source has the finalizer.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Guard {
    #[default]
    Off,
    On,
    Unsure,
}

impl<C> Default for Entry<C> {
    fn default() -> Self {
        let (source, is_gone, held, guard, was_released, shown_in_flight, attempts, warned) =
            Default::default();
        Self { source, is_gone, held, guard, was_released, shown_in_flight, attempts, warned }
    }
}

impl<C> Entry<C> {
    pub(super) fn demand(&self) -> Option<&Demand<C>> {
        self.source.as_ref().map(|source| &source.demand)
    }

    pub(super) fn targets(&self) -> impl Iterator<Item = &Target> {
        self.demand()
            .into_iter()
            .flat_map(|it| match it {
                Demand::Copies(_, targets) => Some(targets),
                _ => None,
            })
            .flatten()
    }

    pub(super) fn wanted_in(&self, target: &Target) -> Option<&C> {
        match self.demand()? {
            Demand::Copies(content, targets) => targets.contains(target).then_some(content),
            _ => None,
        }
    }

    /// What it wants wherever it wants a copy.
    pub(super) fn content(&self) -> Option<&C> {
        match self.demand()? {
            Demand::Copies(content, _) => Some(content),
            _ => None,
        }
    }

    /// Whether a copy that it does not ask for is known to be unwanted.
    pub(super) fn is_understood(&self) -> bool {
        self.demand().map_or(self.is_gone, |it| matches!(it, Demand::Copies(..) | Demand::Nothing))
    }

    pub(super) fn is_idle(&self) -> bool {
        self.source.is_none() && self.held.is_empty() && !self.attempts.in_flight
    }

    /// Returns what it replaces.
    pub(super) fn see(&mut self, new: Option<Source<C>>) -> Option<Source<C>> {
        let reference = |it: &Option<Source<C>>| it.as_ref().map(|it| it.reference.clone());
        if reference(&self.source) != reference(&new) {
            (self.was_released, self.warned) = Default::default();
            self.attempts.reset();
        }
        let shown = match new.as_ref().is_some_and(|it| it.has_finalizer) {
            true if self.was_released => Guard::Unsure,
            true => Guard::On,
            false => Guard::Off,
        };
        (self.shown_in_flight, self.guard, self.is_gone) = (Some(shown), shown, new.is_none());
        core::mem::replace(&mut self.source, new)
    }

    /// `all_synced` says that no cluster could have a copy without our knowing.
    pub(super) fn next_request(&self, key: &Key, all_synced: bool) -> Option<SourceRequest> {
        let Some(Source { reference, demand, .. }) = &self.source else {
            return (!self.is_gone && !self.held.is_empty())
                .then(|| SourceRequest::ConfirmGone(key.clone()));
        };
        match demand {
            Demand::Copies(..) if self.guard != Guard::On => {
                Some(SourceRequest::AddFinalizer(reference.clone()))
            }
            Demand::Nothing if self.guard != Guard::Off && self.held.is_empty() && all_synced => {
                Some(SourceRequest::RemoveFinalizer(reference.clone()))
            }
            _ => None,
        }
    }

    pub(super) fn begin(&mut self, request: &SourceRequest) {
        (self.attempts.in_flight, self.shown_in_flight) = (true, None);
        if matches!(request, SourceRequest::RemoveFinalizer(_)) {
            (self.guard, self.was_released) = (Guard::Unsure, true);
        }
    }

    pub(super) fn succeed(&mut self, request: &SourceRequest) {
        self.attempts = Attempts::default();
        let is_current =
            |it: &Reference| self.source.as_ref().is_some_and(|source| source.reference == *it);
        match request {
            SourceRequest::AddFinalizer(it)
                if is_current(it) && self.shown_in_flight != Some(Guard::Off) =>
            {
                (self.guard, self.was_released) = (Guard::On, false);
            }
            SourceRequest::RemoveFinalizer(it)
                if is_current(it) && self.shown_in_flight.is_none() =>
            {
                self.guard = Guard::Off
            }
            SourceRequest::ConfirmGone(_) => self.is_gone = self.source.is_none(),
            _ => {}
        }
    }
}
