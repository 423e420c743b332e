//! What is wanted and what is confirmed for one kind, and what follows from the gap.

use alloc::collections::BTreeSet;
use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;

use super::{KindStatus, State, WatchId};
use crate::attempts::Attempts;
use crate::time::earliest;
use crate::{Failure, Gvk, Instant};

#[derive(Debug, Default)]
pub(super) struct Entry {
    pub(super) wanted_by: BTreeSet<Arc<str>>,
    /// The only watch that may be running.
    pub(super) slot: Option<Slot>,
    /// The starts and stops of its watches.
    pub(super) control: Attempts,
    pub(super) owes_purge: bool,
    pub(super) purge: Attempts,
}

#[derive(Debug)]
pub(super) struct Slot {
    pub(super) watch: WatchId,
    pub(super) confirmed: bool,
    /// Events may have been dropped since, so it can never be used again.
    pub(super) retired: bool,
    pub(super) synced: bool,
    pub(super) unserved: bool,
    pub(super) failure: Option<Failure>,
}

impl Slot {
    pub(super) fn new(watch: WatchId) -> Self {
        let (confirmed, retired, synced, unserved, failure) = Default::default();
        Self { watch, confirmed, retired, synced, unserved, failure }
    }
}

impl Entry {
    pub(super) fn is_wanted(&self) -> bool {
        !self.wanted_by.is_empty()
    }

    pub(super) fn is_running(&self) -> bool {
        self.slot.as_ref().is_some_and(|slot| slot.confirmed && !slot.retired)
    }

    pub(super) fn is_dangling(&self) -> bool {
        self.slot.as_ref().is_some_and(|slot| slot.retired)
    }

    pub(super) fn retire_watch(&mut self) {
        if let Some(slot) = &mut self.slot {
            (slot.retired, slot.failure) = (true, None);
        }
    }

    pub(super) fn needs_replace(&self) -> bool {
        let needs_start = self.slot.is_none() && self.is_wanted() && !self.purge.in_flight;
        self.control.may_begin() && (needs_start || self.is_dangling())
    }

    pub(super) fn needs_purge(&self) -> bool {
        self.owes_purge && self.purge.may_begin()
    }

    pub(super) fn is_idle(&self) -> bool {
        !self.is_wanted() && self.slot.is_none() && !self.owes_purge && !self.purge.in_flight
    }

    pub(super) fn retry_at(&self) -> Option<Instant> {
        earliest([self.control.retry_at, self.purge.retry_at])
    }

    pub(super) fn failure(&self) -> Option<&Failure> {
        let own = self.slot.as_ref().and_then(|slot| slot.failure.as_ref());
        self.control.failure.as_ref().or(own).or(self.purge.failure.as_ref())
    }

    pub(super) fn state(&self) -> State {
        match self.slot {
            None => State::Stopped,
            Some(Slot { retired: true, .. }) => State::Dangling,
            Some(Slot { confirmed: false, .. }) => State::Starting,
            Some(Slot { unserved: true, .. }) => State::Unserved,
            Some(Slot { synced: true, .. }) => State::Synced,
            Some(_) => State::Listing,
        }
    }

    /// `reason`, followed by the sources that it concerns.
    pub(super) fn attribute(&self, reason: impl fmt::Display) -> String {
        const MAX_NAMED: usize = 3;
        let named: Vec<&str> = self.wanted_by.iter().take(MAX_NAMED).map(|name| &**name).collect();
        match self.wanted_by.len() - named.len() {
            _ if named.is_empty() => format!("{reason}"),
            0 => format!("{reason} (wanted by {})", named.join(", ")),
            more => format!("{reason} (wanted by {} and {more} more)", named.join(", ")),
        }
    }

    pub(super) fn status(&self, kind: &Gvk) -> KindStatus {
        KindStatus {
            kind: kind.clone(),
            sources: self.wanted_by.iter().cloned().collect(),
            state: self.state(),
            pending_purge: self.owes_purge,
            failure: self.failure().cloned(),
        }
    }
}
