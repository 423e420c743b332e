//! The Leases of members and buckets, as the watch shows them.

use alloc::collections::BTreeMap;

use super::Name;
use crate::Instant;
use crate::lease::Record;
use crate::timers::Timers;

#[derive(Debug, Default)]
pub(super) struct View {
    pub(super) is_synced: bool,
    leases: BTreeMap<Name, Sighting>,
    /// When each Lease with a holder will have been seen unchanged for its duration.
    expiries: Timers<Name>,
}

#[derive(Debug)]
struct Sighting {
    record: Record,
    has_expired: bool,
    is_deleted: bool,
}

impl View {
    pub(super) fn see(&mut self, now: Instant, name: Name, record: Record) {
        if self.record(name) != Some(&record) {
            self.expiries.set(&name, record.holder.as_ref().map(|_| now + record.duration));
            self.leases.insert(name, Sighting { record, has_expired: false, is_deleted: false });
        }
    }

    /// The holder of a bucket may not know yet, so its Lease has to run out like any other.
    pub(super) fn see_deletion(&mut self, now: Instant, name: Name) {
        let lingers = matches!(name, Name::Bucket(_)) && self.holder(name).is_some();
        match self.leases.get_mut(&name).filter(|_| lingers) {
            Some(sighting) => {
                sighting.is_deleted = true;
                self.expiries.set(&name, Some(now + sighting.record.duration));
            }
            None => {
                self.leases.remove(&name);
                self.expiries.set(&name, None);
            }
        }
    }

    /// A Lease that has run out by `now`.
    pub(super) fn pop_expired(&mut self, now: Instant) -> Option<Name> {
        let name = self.expiries.pop_due(now)?;
        match self.leases.get_mut(&name).filter(|sighting| !sighting.is_deleted) {
            Some(sighting) => sighting.has_expired = true,
            None => _ = self.leases.remove(&name),
        }
        Some(name)
    }

    pub(super) fn record(&self, name: Name) -> Option<&Record> {
        self.leases.get(&name).filter(|seen| !seen.is_deleted).map(|seen| &seen.record)
    }

    /// `None` too if the Lease has run out.
    pub(super) fn holder(&self, name: Name) -> Option<&str> {
        self.leases.get(&name).filter(|seen| !seen.has_expired)?.record.holder.as_deref()
    }

    /// Whether the Lease names a holder, even one whose time is up.
    pub(super) fn is_claimed(&self, name: Name) -> bool {
        self.leases.get(&name).is_some_and(|seen| seen.record.holder.is_some())
    }

    /// In ascending order of hash.
    pub(super) fn members(&self) -> impl Iterator<Item = (u64, &str)> {
        let names = self.leases.range(Name::Member(0)..=Name::Member(u64::MAX));
        names.filter_map(|(&name, _)| match name {
            Name::Member(hash) => Some((hash, self.holder(name)?)),
            _ => None,
        })
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.expiries.next()
    }
}
