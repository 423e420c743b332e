//! A load balancer that carries no traffic.

use std::collections::BTreeMap;

use async_trait::async_trait;
use keelwatch_core::endpoints::{
    Endpoint, Group, Health, Limits, Listing, Membership, Outcome, Zone,
};
use keelwatch_core::syncer::GroupName;
use keelwatch_core::{Errors, Failure, FailureKind};
use parking_lot::Mutex;

use super::GroupBackend;

type Zones = BTreeMap<Zone, BTreeMap<Endpoint, Membership>>;

/// A [`GroupBackend`] that keeps its groups in memory, for tests and dry runs.
///
/// The health of a new member is unknown until it is [set](Self::set_membership), and a member has
/// no connections to drain.
#[derive(Debug, Default)]
pub struct MemoryBackend {
    groups: Mutex<BTreeMap<GroupName, (Group, Zones)>>,
}

impl MemoryBackend {
    /// One without groups.
    pub fn new() -> Self {
        Self::default()
    }

    /// All that it holds.
    pub fn groups(&self) -> BTreeMap<Group, Listing> {
        let groups = self.groups.lock();
        groups.values().map(|(group, zones)| (group.clone(), listing(zones))).collect()
    }

    /// Replaces whatever has the name of `group`. An empty `listing` removes it.
    pub fn set_group(&self, group: &Group, listing: Listing) {
        let mut zones = Zones::from_iter(listing.zones().map(|it| (it.clone(), BTreeMap::new())));
        for (zone, endpoint, membership) in listing.members() {
            zones.entry(zone.clone()).or_default().insert(endpoint.clone(), membership);
        }
        let mut groups = self.groups.lock();
        groups.remove(group.name());
        if !zones.is_empty() {
            groups.insert(group.name().clone(), (group.clone(), zones));
        }
    }

    /// Changes how `endpoint` stands in `group`, as a health check would, if it is a member.
    pub fn set_membership(&self, group: &GroupName, endpoint: &Endpoint, membership: Membership) {
        let mut groups = self.groups.lock();
        let zones = groups.get_mut(group).into_iter().flat_map(|(_, zones)| zones.values_mut());
        zones.filter_map(|members| members.get_mut(endpoint)).for_each(|it| *it = membership);
    }

    fn with_zones<T>(
        &self,
        group: &Group,
        change: impl FnOnce(&mut Zones) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let mut groups = self.groups.lock();
        let (owner, zones) =
            groups.entry(group.name().clone()).or_insert_with(|| (group.clone(), Zones::new()));
        if owner != group {
            return Err(Failure::new(FailureKind::Foreign, "the group has another owner"));
        }
        let result = change(zones);
        if zones.is_empty() {
            groups.remove(group.name());
        }
        result
    }

    /// `change` gives the new membership of an endpoint, from its present one.
    fn change_each(
        &self,
        (group, zone): (&Group, &Zone),
        endpoints: &[Endpoint],
        change: fn(Option<Membership>) -> Option<Membership>,
    ) -> Result<Vec<Outcome>, Failure> {
        self.with_zones(group, |zones| {
            match zones.get_mut(zone) {
                Some(members) => endpoints.iter().for_each(|endpoint| {
                    let membership = change(members.remove(endpoint));
                    members.extend(membership.map(|it| (endpoint.clone(), it)));
                }),
                None if change(None).is_none() => {}
                None => return Err(Failure::new(FailureKind::NotFound, "there is no such group")),
            }
            Ok(vec![Outcome::Done; endpoints.len()])
        })
    }
}

fn listing(zones: &Zones) -> Listing {
    let mut listing = Listing::new();
    for (zone, members) in zones {
        listing.add_zone(zone.clone());
        members.iter().for_each(|(at, it)| listing.add(zone.clone(), at.clone(), *it));
    }
    listing
}

#[async_trait]
impl GroupBackend for MemoryBackend {
    fn limits(&self) -> Limits {
        Limits::default().with_draining(true)
    }

    async fn inspect(&self, group: &Group) -> Result<Listing, Failure> {
        self.with_zones(group, |zones| Ok(listing(zones)))
    }

    async fn create(&self, group: &Group, zone: &Zone) -> Result<(), Failure> {
        self.with_zones(group, |zones| {
            zones.entry(zone.clone()).or_default();
            Ok(())
        })
    }

    async fn attach(
        &self,
        group: &Group,
        zone: &Zone,
        endpoints: &[Endpoint],
    ) -> Result<Vec<Outcome>, Failure> {
        self.change_each((group, zone), endpoints, |earlier| match earlier {
            Some(Membership::Attached(_)) => earlier,
            _ => Some(Membership::Attached(Health::Unknown)),
        })
    }

    async fn drain(
        &self,
        group: &Group,
        zone: &Zone,
        endpoints: &[Endpoint],
    ) -> Result<Vec<Outcome>, Failure> {
        self.change_each((group, zone), endpoints, |earlier| earlier.and(Some(Membership::Drained)))
    }

    async fn detach(
        &self,
        group: &Group,
        zone: &Zone,
        endpoints: &[Endpoint],
    ) -> Result<Vec<Outcome>, Failure> {
        self.change_each((group, zone), endpoints, |_| None)
    }

    async fn delete(&self, group: &Group) -> Result<(), Errors<Zone>> {
        let mut groups = self.groups.lock();
        if groups.get(group.name()).is_some_and(|(owner, _)| owner == group) {
            groups.remove(group.name());
        }
        Ok(())
    }
}
