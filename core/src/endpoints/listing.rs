use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use super::{Endpoint, Membership, Zone};

/// The zones in which a group exists, and its members there. It is empty if there is no group.
///
/// ```
/// use keelwatch_core::endpoints::{Endpoint, Listing, Membership, Zone};
///
/// let (mut listing, pod) = (Listing::new(), Endpoint::new("10.0.0.1".parse()?, Some(80), "node-1"));
/// listing.add_zone("a".parse()?);
/// listing.add("b".parse()?, pod, Membership::Draining);
/// assert!(listing.zones().map(Zone::as_str).eq(["a", "b"]));
/// assert_eq!(listing.members().count(), 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Listing(BTreeMap<Zone, Vec<(Endpoint, Membership)>>);

impl Listing {
    /// The listing of a group that does not exist.
    pub fn new() -> Self {
        Self::default()
    }

    /// Says that the group exists in `zone`, even if it has no members there.
    pub fn add_zone(&mut self, zone: Zone) {
        self.0.entry(zone).or_default();
    }

    /// Adds a member, and its zone.
    pub fn add(&mut self, zone: Zone, endpoint: Endpoint, membership: Membership) {
        self.0.entry(zone).or_default().push((endpoint, membership));
    }

    /// Whether the group exists in no zone.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the group exists in `zone`.
    pub fn has_zone(&self, zone: &Zone) -> bool {
        self.0.contains_key(zone)
    }

    /// The zones, in order.
    pub fn zones(&self) -> impl Iterator<Item = &Zone> {
        self.0.keys()
    }

    /// The members, by zone and then as they were added.
    pub fn members(&self) -> impl Iterator<Item = (&Zone, &Endpoint, Membership)> {
        self.0.iter().flat_map(|(zone, members)| {
            members.iter().map(move |(endpoint, membership)| (zone, endpoint, *membership))
        })
    }
}
