//! What a Service wants for each of its ports.

use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use alloc::vec::Vec;

use super::GroupName;

/// What is wanted for one port of a Service.
///
/// All of it but the [gate](Self::is_gated) is the identity of the port's worker, which is replaced
/// when any of that changes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Port {
    group: GroupName,
    name: Arc<str>,
    target: Arc<str>,
    mode: Mode,
    gated: bool,
}

impl Port {
    /// An unnamed, ungated [L7](Mode::L7) port that fills `group`.
    pub fn new(group: GroupName) -> Self {
        Self { group, name: "".into(), target: "".into(), mode: Mode::L7, gated: false }
    }

    /// Sets the port's name in the Service, which is also its name in the EndpointSlices.
    pub fn with_name(self, name: impl Into<Arc<str>>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Sets the `targetPort`, a number or a name.
    pub fn with_target(self, target: impl Into<Arc<str>>) -> Self {
        Self { target: target.into(), ..self }
    }

    /// Sets what its group's members are.
    pub fn with_mode(self, mode: Mode) -> Self {
        Self { mode, ..self }
    }

    /// Sets whether Pods wait for their health in its group before they count as ready.
    pub fn with_gated(self, gated: bool) -> Self {
        Self { gated, ..self }
    }

    /// The group that it fills.
    pub fn group(&self) -> &GroupName {
        &self.group
    }

    /// Its name in the Service, which may be empty.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its `targetPort`.
    pub fn target(&self) -> &str {
        &self.target
    }

    /// What its group's members are.
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// Whether Pods wait for their health in its group.
    pub fn is_gated(&self) -> bool {
        self.gated
    }

    pub(super) fn has_identity_of(&self, other: &Self) -> bool {
        (&self.group, &self.name, &self.target, self.mode)
            == (&other.group, &other.name, &other.target, other.mode)
    }
}

/// What the members of a group are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mode {
    /// The Service's Pods.
    L7,
    /// The nodes that its Pods run on.
    L4Local(Reach),
    /// Any nodes, which pass traffic on to its Pods.
    L4Cluster(Reach),
}

/// Whom an L4 load balancer serves, which decides how many nodes it gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reach {
    /// Clients in the same network.
    Internal,
    /// Clients anywhere.
    External,
}

/// The ports of one Service that want a group, by number. Number 0 is the Service as a whole.
///
/// ```
/// use keelwatch_core::syncer::{Port, PortMap};
///
/// let (web, tls) = (Port::new("web".parse()?), Port::new("tls".parse()?));
/// let old = PortMap::from_iter([(80, web.clone()), (443, tls.clone())]);
/// let new = PortMap::from_iter([(80, web.with_gated(true)), (443, tls.with_target("8443"))]);
///
/// let diff = old.diff(&new);
/// assert_eq!((diff.kept, diff.removed, diff.added), (vec![80], vec![443], vec![443]));
/// # Ok::<(), keelwatch_core::syncer::InvalidName>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PortMap(BTreeMap<u16, Port>);

impl PortMap {
    /// A map without ports.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a port, or replaces the one of this number.
    pub fn insert(&mut self, number: u16, port: Port) {
        self.0.insert(number, port);
    }

    /// The port of this number.
    pub fn get(&self, number: u16) -> Option<&Port> {
        self.0.get(&number)
    }

    /// The ports, in order of number.
    pub fn iter(&self) -> impl Iterator<Item = (u16, &Port)> {
        self.0.iter().map(|(number, port)| (*number, port))
    }

    /// Whether it has no ports.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// What becomes of each port's worker when this map is replaced by `new`.
    pub fn diff(&self, new: &Self) -> Diff {
        let is_in = |map: &Self, number: u16, port: &Port| {
            map.get(number).is_some_and(|other| other.has_identity_of(port))
        };
        let mut diff = Diff::default();
        for (number, port) in self.iter() {
            if is_in(new, number, port) { &mut diff.kept } else { &mut diff.removed }.push(number);
        }
        let added = new.iter().filter(|(number, port)| !is_in(self, *number, port));
        diff.added.extend(added.map(|(number, _)| number));
        diff
    }
}

impl FromIterator<(u16, Port)> for PortMap {
    fn from_iter<I: IntoIterator<Item = (u16, Port)>>(ports: I) -> Self {
        Self(BTreeMap::from_iter(ports))
    }
}

/// The difference between two [`PortMap`]s, as numbers in order. A port whose identity has changed
/// is both removed and added.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diff {
    /// The ports that need a new worker.
    pub added: Vec<u16>,
    /// The ports whose worker must stop.
    pub removed: Vec<u16>,
    /// The ports whose worker goes on. Their gates may have changed.
    pub kept: Vec<u16>,
}
