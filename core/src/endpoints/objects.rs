//! As much of each Kubernetes object as the decisions need.
//!
//! Each begins from `new` or `default`, and its other fields are then assigned.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::net::{IpAddr, Ipv4Addr};

use super::Zone;
use crate::syncer::Mode;
use crate::{Key, Reference};

/// A Service.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Service {
    /// Which one it is.
    pub reference: Reference,
    /// Its ports.
    pub ports: Vec<ServicePort>,
    /// The labels that its Pods have. If it is empty, its slices may name any Pod of its namespace.
    pub selector: BTreeMap<String, String>,
    /// The family of its first address, if it has one. Only endpoints of that family are used.
    pub family: Option<Family>,
    /// Its request annotation, or why that cannot be understood.
    pub ask: Option<Result<Ask, String>>,
    /// How to choose the nodes of its L4 group, if it wants one.
    pub l4: Option<Mode>,
    /// Its status annotation. One that cannot be understood is given as the default.
    pub advert: Option<Advert>,
}

impl Service {
    /// One that has no ports and asks for nothing.
    pub fn new(reference: Reference) -> Self {
        let (ports, selector, family, ask, l4, advert) = Default::default();
        Self { reference, ports, selector, family, ask, l4, advert }
    }

    pub(super) fn selects(&self, pod: &Pod) -> bool {
        self.selector.iter().all(|(name, value)| pod.labels.get(name) == Some(value))
    }
}

/// A port of a Service.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ServicePort {
    /// Its `port`.
    pub number: u16,
    /// Its name, which may be empty.
    pub name: String,
    /// Its `targetPort`, a number or a name.
    pub target: String,
    /// Whether its protocol is TCP, which wins where several share a number.
    pub is_tcp: bool,
}

/// A version of IP.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs)]
pub enum Family {
    V4,
    V6,
}

impl Family {
    pub(super) fn of(address: IpAddr) -> Self {
        if address.to_canonical().is_ipv4() { Self::V4 } else { Self::V6 }
    }
}

/// An address as Kubernetes reads it: leading zeros are decimal, and IPv4 within IPv6 is IPv4.
///
/// ```
/// use keelwatch_core::endpoints::parse_address;
///
/// assert_eq!(parse_address("010.0.0.1"), parse_address("::ffff:10.0.0.1"));
/// assert_eq!(parse_address("example.com"), None);
/// ```
pub fn parse_address(text: &str) -> Option<IpAddr> {
    let padded = || {
        let parts =
            text.split('.').map(|part| part.parse().ok().filter(|_| !part.starts_with('+')));
        let octets: [u8; 4] = parts.collect::<Option<Vec<_>>>()?.try_into().ok()?;
        Some(Ipv4Addr::from(octets).into())
    };
    text.parse::<IpAddr>().ok().or_else(padded).map(|address| address.to_canonical())
}

/// The groups that a Service asks for, as it wrote them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ask {
    /// Whether each port that an Ingress refers to gets a group.
    pub ingress: bool,
    /// The ports that get one in any case, each with a name for it if it is not to be generated.
    pub ports: BTreeMap<u16, Option<String>>,
    /// Zones to make groups in, beyond those that have nodes. `*` adds none.
    pub zones: Vec<String>,
}

/// The groups that exist for a Service, as its status annotation gives them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Advert {
    /// The name of each port's group.
    pub groups: BTreeMap<u16, String>,
    /// The zones that they are in.
    pub zones: BTreeSet<String>,
}

/// An Ingress.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ingress {
    /// Its namespace and name.
    pub key: Key,
    /// The name and port of each Service that it sends traffic to.
    pub backends: Vec<(String, PortName)>,
}

impl Ingress {
    /// One without backends.
    pub fn new(key: Key) -> Self {
        Self { key, backends: Vec::new() }
    }
}

/// How an Ingress names a Service's port.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(missing_docs)]
pub enum PortName {
    Number(u16),
    Name(String),
}

/// An EndpointSlice.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Slice {
    /// Its namespace and name.
    pub key: Key,
    /// The name of its Service.
    pub service: String,
    /// The name of each port, with its number if it has one.
    pub ports: Vec<(String, Option<u16>)>,
    /// Its endpoints, ready or not.
    pub endpoints: Vec<SliceEndpoint>,
}

impl Slice {
    /// An empty slice of `service`.
    pub fn new(key: Key, service: impl Into<String>) -> Self {
        Self { key, service: service.into(), ports: Vec::new(), endpoints: Vec::new() }
    }
}

/// An endpoint of a slice.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SliceEndpoint {
    /// Its first address, as it was written.
    pub address: String,
    /// The Pod that it refers to.
    pub pod: Option<Key>,
    /// Whether it is terminating.
    pub terminating: bool,
}

/// A Pod.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pod {
    /// Which one it is.
    pub reference: Reference,
    /// Its labels.
    pub labels: BTreeMap<String, String>,
    /// Its addresses.
    pub addresses: Vec<IpAddr>,
    /// The name of its node, which is empty until it has one.
    pub node: Arc<str>,
    /// Whether it uses its node's addresses.
    pub host_network: bool,
    /// Whether it is being deleted.
    pub terminating: bool,
    /// Whether it has succeeded or failed.
    pub finished: bool,
    /// Whether it declares the readiness gate, and that is not yet true.
    pub gate_is_closed: bool,
}

impl Pod {
    /// One that has no labels, node or address.
    pub fn new(reference: Reference) -> Self {
        let (labels, addresses, node) = Default::default();
        let (host_network, terminating, finished, gate_is_closed) = Default::default();
        Self {
            reference,
            labels,
            addresses,
            node,
            host_network,
            terminating,
            finished,
            gate_is_closed,
        }
    }
}

/// A Node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Node {
    /// Its name.
    pub name: Arc<str>,
    /// Its zone.
    pub zone: Zone,
    /// Its internal addresses.
    pub addresses: Vec<IpAddr>,
    /// The ranges that its Pods get addresses from, each with the length of its prefix.
    pub pod_ranges: Vec<(IpAddr, u8)>,
    /// Whether it must take no L4 traffic: it is part of the control plane, opts out, or is leaving.
    pub excluded: bool,
}
