//! The three calculators: which endpoints a port's groups should have.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::net::IpAddr;

use super::cluster::Cluster;
use super::subset::{Budget, Subset};
use super::{
    Endpoint, Family, Node, Pod, Reference, Service, Slice, SliceEndpoint, Zone, parse_address,
};
use crate::Printable;
use crate::syncer::{Mode, Port, Reach};

pub(super) type Place = (Zone, Endpoint);

#[derive(Debug, Default)]
pub(super) struct Goal {
    /// Groups are wanted in these even while they would be empty.
    pub(super) zones: BTreeSet<Zone>,
    /// Each with its Pod, unless it is a node.
    pub(super) endpoints: BTreeMap<Place, Option<Occupant>>,
    /// Members at these addresses may still be wanted, though too little is known to attach them.
    pub(super) spared: BTreeSet<IpAddr>,
    /// How to choose among the endpoints, if not all are wanted.
    pub(super) subset: Option<Subset>,
    /// Why each of these addresses was left out.
    pub(super) invalid: BTreeMap<String, String>,
    /// Some objects cannot be read, so more endpoints may be wanted than these.
    pub(super) is_partial: bool,
}

#[derive(Debug)]
pub(super) struct Occupant {
    pub(super) pod: Reference,
    /// Whether its gate waits for the endpoint's health.
    pub(super) waits: bool,
}

pub(super) struct Calculator<'a> {
    pub(super) cluster: &'a Cluster,
    pub(super) service: &'a Service,
    pub(super) checks_pod_ranges: bool,
    /// Whether a Pod or a node that is missing may exist, and merely be unreadable.
    pub(super) may_lack_objects: bool,
}

/// An endpoint of a slice that has passed every check.
struct Valid<'a> {
    address: IpAddr,
    pod: &'a Pod,
    node: &'a Node,
}

impl Valid<'_> {
    /// Being left out for this reason is normal, but a Pod whose gate may never open must be told.
    fn strand(&self, goal: &mut Goal, why: &str) {
        if self.pod.gate_is_closed {
            let why =
                format!("its Pod {}, which waits for its gate, {why}", self.pod.reference.key);
            goal.invalid.insert(format!("endpoint {}", self.address), why);
        }
    }
}

impl<'a> Calculator<'a> {
    pub(super) fn goal(&self, port: &Port) -> Goal {
        let mut goal = Goal { zones: self.cluster.zones().cloned().collect(), ..Goal::default() };
        match port.mode() {
            Mode::L7 => self.pods(port, &mut goal),
            Mode::L4Local(reach) => {
                let hosts = self.hosts(&mut goal);
                let budget = Budget::AtMost(if reach == Reach::Internal { 250 } else { 3000 });
                self.nodes(hosts.into_values(), budget, &mut goal);
            }
            Mode::L4Cluster(reach) => {
                let budget = match reach {
                    Reach::Internal => Budget::Even,
                    Reach::External => Budget::PerPod(self.hosts(&mut goal).len()),
                };
                self.nodes(self.cluster.nodes.values(), budget, &mut goal);
            }
        }
        goal
    }

    fn pods(&self, port: &Port, goal: &mut Goal) {
        let mut winners = BTreeMap::new();
        for slice in self.cluster.slices_of(&self.service.reference.key) {
            let Some(number) =
                slice.ports.iter().find(|it| it.name == port.name()).map(|it| &it.number)
            else {
                self.without_port(slice, port, goal);
                continue;
            };
            let Some(number) = number.filter(|number| *number != 0) else {
                let why = format!("its port \"{}\" has no number", Printable::new(port.name()));
                goal.invalid.insert(format!("EndpointSlice {}", slice.key), why);
                continue;
            };
            for valid in self.valid(&slice.endpoints, goal) {
                let rank = |it: &Valid<'a>| &it.pod.reference.key;
                let loser = match winners.get(&(valid.address, number)) {
                    Some(winner) if rank(winner) == rank(&valid) => None,
                    Some(winner) if rank(winner) < rank(&valid) => Some(valid),
                    _ => winners.insert((valid.address, number), valid),
                };
                loser.inspect(|it| it.strand(goal, "shares its address with another"));
            }
        }
        for ((address, number), Valid { pod, node, .. }) in winners {
            let endpoint = Endpoint::new(address, Some(number), node.name.clone());
            let occupant = Occupant {
                pod: pod.reference.clone(),
                waits: pod.gate_is_closed && port.is_gated(),
            };
            goal.endpoints.insert((node.zone.clone(), endpoint), Some(occupant));
        }
    }

    fn without_port(&self, slice: &Slice, port: &Port, goal: &mut Goal) {
        // A Service changes before its slices, and a port that is renamed must not empty its group.
        let is_known = |name: &String| self.service.ports.iter().any(|it| it.name == *name);
        let is_behind = !slice.ports.iter().all(|it| is_known(&it.name));
        for valid in self.valid(&slice.endpoints, goal) {
            goal.spared.extend(is_behind.then_some(valid.address));
            valid.strand(goal, &format!("has no port for \"{}\"", Printable::new(port.name())));
        }
    }

    /// The node of each of the Service's Pods.
    fn hosts(&self, goal: &mut Goal) -> BTreeMap<&'a str, &'a Node> {
        let slices = self.cluster.slices_of(&self.service.reference.key);
        let valid = slices.flat_map(|slice| self.valid(&slice.endpoints, goal));
        valid.map(|it| (it.pod.reference.key.name(), it.node)).collect()
    }

    fn nodes(&self, nodes: impl Iterator<Item = &'a Node>, budget: Budget, goal: &mut Goal) {
        for node in nodes.filter(|node| !node.excluded) {
            match node.addresses.iter().find(|address| self.uses(**address)) {
                Some(address) => {
                    let endpoint = Endpoint::new(*address, None, node.name.clone());
                    goal.endpoints.insert((node.zone.clone(), endpoint), None);
                }
                None => {
                    let why = "it has no internal address of the Service's family".into();
                    goal.invalid.insert(format!("node {}", Printable::new(&node.name)), why);
                }
            }
        }
        goal.is_partial = self.may_lack_objects;
        goal.subset = Some(Subset { budget, service: self.service.reference.key.clone() });
    }

    fn valid(&self, endpoints: &[SliceEndpoint], goal: &mut Goal) -> Vec<Valid<'a>> {
        let checked = endpoints.iter().filter(|it| !it.terminating).filter_map(|endpoint| {
            self.check(endpoint).unwrap_or_else(|why| {
                if self.may_lack_objects && self.lacks_object(endpoint) {
                    goal.spared.extend(parse_address(&endpoint.address));
                }
                goal.invalid.insert(format!("endpoint {}", Printable::new(&endpoint.address)), why);
                None
            })
        });
        checked.collect()
    }

    /// `None` is an endpoint that is left out with nothing wrong.
    fn check(&self, endpoint: &SliceEndpoint) -> Result<Option<Valid<'a>>, String> {
        let address = parse_address(&endpoint.address).ok_or("it is not an IP address")?;
        if !self.uses(address) {
            return Ok(None);
        }
        let key = endpoint.pod.as_ref().ok_or("it refers to no Pod")?;
        let refuse = |why: &str| Err(format!("its Pod {key} {why}"));
        if key.namespace() != self.service.reference.key.namespace() {
            return refuse("is in another namespace");
        }
        let Some(pod) = self.cluster.pods.get(key) else { return refuse("does not exist") };
        match self.cluster.nodes.get(&pod.node) {
            _ if pod.terminating => Ok(None),
            _ if pod.finished => refuse("has finished"),
            _ if !pod.addresses.iter().any(|it| it.to_canonical() == address) => {
                refuse("does not have that address")
            }
            _ if !self.service.selects(pod) => refuse("does not match the Service's selector"),
            None => refuse(&format!(
                "is on node \"{}\", which does not exist",
                Printable::new(&pod.node)
            )),
            Some(node)
                if self.checks_pod_ranges && !pod.host_network && !may_host(node, address) =>
            {
                refuse("has an address outside its node's ranges")
            }
            Some(node) => Ok(Some(Valid { address, pod, node })),
        }
    }

    fn lacks_object(&self, endpoint: &SliceEndpoint) -> bool {
        let pod = endpoint.pod.as_ref().map(|key| self.cluster.pods.get(key));
        pod.is_some_and(|pod| pod.is_none_or(|pod| !self.cluster.nodes.contains_key(&pod.node)))
    }

    fn uses(&self, address: IpAddr) -> bool {
        self.service.family.is_none_or(|family| family == Family::of(address))
    }
}

fn may_host(node: &Node, address: IpAddr) -> bool {
    node.pod_ranges.iter().any(|&(base, length)| {
        let shared_bits = match (base, address) {
            (IpAddr::V4(base), IpAddr::V4(it)) => (base.to_bits() ^ it.to_bits()).leading_zeros(),
            (IpAddr::V6(base), IpAddr::V6(it)) => (base.to_bits() ^ it.to_bits()).leading_zeros(),
            _ => return false,
        };
        shared_bits >= length.into()
    })
}
