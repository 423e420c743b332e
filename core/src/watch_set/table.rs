//! The entries of all kinds, with the sets that are derived from them.

use alloc::collections::{BTreeMap, BTreeSet};

use super::Kinds;
use super::entry::Entry;
use crate::machine::ensure;
use crate::{BrokenInvariant, Gvk, Instant};

#[derive(Debug, Default)]
pub(super) struct Table {
    entries: BTreeMap<Gvk, Entry>,
    sets: Sets,
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Sets {
    pub(super) wanted: Kinds,
    pub(super) running: Kinds,
    pub(super) dangling: Kinds,
    pub(super) pending_purge: Kinds,
    pub(super) to_replace: Kinds,
    pub(super) to_purge: Kinds,
    pub(super) retries: BTreeSet<(Instant, Gvk)>,
}

impl Sets {
    fn file(&mut self, kind: &Gvk, entry: &Entry) {
        for (set, belongs) in [
            (&mut self.wanted, entry.is_wanted()),
            (&mut self.running, entry.is_running()),
            (&mut self.dangling, entry.is_dangling()),
            (&mut self.pending_purge, entry.owes_purge),
            (&mut self.to_replace, entry.needs_replace()),
            (&mut self.to_purge, entry.needs_purge()),
        ] {
            _ = if belongs { set.insert(kind.clone()) } else { set.remove(kind) };
        }
        self.retries.extend(entry.retry_at().map(|at| (at, kind.clone())));
    }
}

impl Table {
    pub(super) fn sets(&self) -> &Sets {
        &self.sets
    }

    pub(super) fn entries(&self) -> &BTreeMap<Gvk, Entry> {
        &self.entries
    }

    /// Changes one entry, then derives its place in the sets from what it has become.
    pub(super) fn update<T>(&mut self, kind: &Gvk, change: impl FnOnce(&mut Entry) -> T) -> T {
        let entry = self.entries.entry(kind.clone()).or_default();
        if let Some(at) = entry.retry_at() {
            self.sets.retries.remove(&(at, kind.clone()));
        }
        let result = change(entry);
        if entry.is_idle() {
            self.entries.remove(kind);
            self.sets.file(kind, &Entry::default());
        } else {
            self.sets.file(kind, entry);
        }
        result
    }

    pub(super) fn check_invariants(&self) -> Result<(), BrokenInvariant> {
        let mut derived = Sets::default();
        for (kind, entry) in &self.entries {
            derived.file(kind, entry);
            ensure(!entry.is_idle(), "an idle kind has no entry")?;
            ensure(!(entry.is_wanted() && entry.owes_purge), "a wanted kind owes no purge")?;
            let is_heard = entry.slot.is_some() && !entry.is_dangling();
            ensure(entry.is_wanted() || !is_heard, "only a wanted kind is heard")?;
            ensure(!(is_heard && entry.purge.in_flight), "no watch is heard during a purge")?;
        }
        ensure(derived == self.sets, "the sets match the entries")
    }
}
