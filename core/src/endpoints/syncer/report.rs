//! How a syncer stands.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::vec::Vec;

use super::Syncer;
use super::member::Known;
use crate::Instant;
use crate::endpoints::{Counts, Reason, Warning, Zone};

impl Syncer {
    /// Whether it knows that its group is its own.
    pub(in crate::endpoints) fn is_established(&self) -> bool {
        self.inspected_at.is_some() && (self.zones.is_empty() || self.zones().next().is_some())
    }

    /// Whether the name is free, and yet the group cannot be made.
    pub(in crate::endpoints) fn is_stalled(&self) -> bool {
        !self.is_established()
            && self.zones.values().any(|it| it.progress.attempts.failure.is_some())
    }

    pub(in crate::endpoints) fn has_caught_up(&self) -> bool {
        self.caught_up
    }

    pub(in crate::endpoints) fn inspected_at(&self) -> Option<Instant> {
        self.inspected_at
    }

    /// The zones in which its group is known to exist.
    pub(in crate::endpoints) fn zones(&self) -> impl Iterator<Item = &Zone> {
        self.zones.iter().filter(|(_, presence)| presence.exists).map(|(zone, _)| zone)
    }

    pub(in crate::endpoints) fn counts(&self) -> Counts {
        let mut counts = Counts { invalid: self.invalid.len(), ..Counts::default() };
        for member in self.members.values() {
            match (member.wanted, member.known) {
                (true, Known::Attached) => counts.attached += 1,
                (true, _) => counts.attaching += 1,
                (false, Known::Absent) => {}
                (false, _) => counts.leaving += 1,
            }
        }
        counts
    }

    /// What the load balancer is failing at. Endpoints that fail alike are reported together.
    pub(in crate::endpoints) fn failures(&self) -> Vec<Warning> {
        let name = self.group.name();
        let inspection =
            self.inspection.failure.iter().map(|it| (format!("inspect group {name}"), it));
        let zones = self.zones.iter().filter(|(_, it)| it.wanted).filter_map(|(zone, it)| {
            Some((
                format!("create group {name}, zone {zone}"),
                it.progress.attempts.failure.as_ref()?,
            ))
        });
        let mut alike = BTreeMap::new();
        for ((_, endpoint), member) in &self.members {
            if let Some((action, failure)) =
                member.tried.zip(member.progress.attempts.failure.as_ref())
            {
                alike.entry((action, failure.message())).or_insert((endpoint, failure, 0)).2 += 1;
            }
        }
        let members = alike.into_iter().map(|((action, _), (first, failure, count))| {
            let others = if count > 1 { format!(" and {} more", count - 1) } else { "".into() };
            (format!("{action} {first}{others} in group {name}"), failure)
        });
        // Numbered topics keep a long outage to a few Events, whichever endpoints come and go.
        let failed = inspection.chain(zones).chain(members).filter(|_| self.foreign.is_none());
        Vec::from_iter(failed.enumerate().map(|(at, (deed, failure))| {
            Warning::new(
                Reason::SyncFailed,
                format!("{name} {at:06}"),
                format!("cannot {deed}: {failure}"),
            )
        }))
    }

    pub(in crate::endpoints) fn invalid(&self) -> impl Iterator<Item = Warning> {
        self.invalid.iter().map(|(what, why)| {
            Warning::new(Reason::InvalidEndpoint, what, format!("{what} is left out: {why}"))
        })
    }
}
