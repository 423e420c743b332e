//! A member of a group, and the name of its server.

use std::fmt;
use std::net::{IpAddr, SocketAddr};

use keelwatch_tokio::endpoints::{Endpoint, Failure, FailureKind, Zone};

const NO_PORT: &str = "any";

/// An endpoint in a zone. It displays as its server's name, `zone:node:port:address`, which has
/// only characters that are plain in a command and in a configuration file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Member {
    zone: Zone,
    endpoint: Endpoint,
}

impl Member {
    pub(crate) fn new(zone: &Zone, endpoint: &Endpoint) -> Result<Self, Failure> {
        let node = endpoint.node();
        let is_plain = |c: u8| c.is_ascii_alphanumeric() || b"._-".contains(&c);
        let fault = if node.len() > 253 || !node.bytes().all(is_plain) {
            "a node's name may have up to 253 letters, digits, dots, dashes and underscores"
        } else if endpoint.address().is_unspecified() || endpoint.port() == Some(0) {
            "an address or a port of zero would stand for the one that the client chose"
        } else {
            return Ok(Self { zone: zone.clone(), endpoint: endpoint.clone() });
        };
        Err(Failure::new(FailureKind::Rejected, format!("in HAProxy, {fault}: {endpoint}")))
    }

    /// The member that displays as exactly `name`.
    pub(crate) fn named(name: &str) -> Option<Self> {
        let mut parts = name.splitn(4, ':');
        let (zone, node) = (parts.next()?.parse().ok()?, parts.next()?);
        let (port, address) = (parts.next()?.parse().ok(), parts.next()?.parse().ok()?);
        let member = Self::new(&zone, &Endpoint::new(address, port, node)).ok()?;
        (member.to_string() == name).then_some(member)
    }

    pub(crate) fn zone(&self) -> &Zone {
        &self.zone
    }

    pub(crate) fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// Its address as a server's declaration has it.
    pub(crate) fn target(&self) -> String {
        match (self.endpoint.address(), self.endpoint.port()) {
            (address, Some(port)) => SocketAddr::new(address, port).to_string(),
            (IpAddr::V4(address), None) => address.to_string(),
            (IpAddr::V6(address), None) => format!("[{address}]"),
        }
    }
}

impl fmt::Display for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { zone, endpoint } = self;
        let port = endpoint.port().map_or(NO_PORT.into(), |port| port.to_string());
        write!(f, "{zone}:{}:{port}:{}", endpoint.node(), endpoint.address())
    }
}
