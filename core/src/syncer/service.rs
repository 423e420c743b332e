//! What one Service wants, and whether that lets go of the groups that it no longer wants.

use alloc::collections::BTreeSet;
use alloc::sync::Arc;

use super::{Claim, PortMap};
use crate::Key;

#[derive(Debug, Default)]
pub(super) struct Service {
    pub(super) uid: Arc<str>,
    pub(super) ports: PortMap,
    pub(super) doubted: bool,
    /// The wanted ports that are not served, by [`Lack`].
    lacking: [BTreeSet<u16>; 3],
}

/// Why a wanted port is not served.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Lack {
    Pending,
    NameTaken,
    Failing,
}

/// How a Service holds on to a group that it does not ask for, as its request may be a mistake.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Shelter {
    None,
    /// Until its wanted ports are known to have their names. A worker that runs goes on.
    Brief,
    /// Until someone mends something, so the group needs a worker.
    Lasting,
}

impl Service {
    pub(super) fn new(uid: &str, ports: PortMap) -> Self {
        Self { uid: uid.into(), ports, ..Self::default() }
    }

    pub(super) fn claims<'a>(&'a self, key: &'a Key) -> impl Iterator<Item = Claim> + 'a {
        self.ports
            .iter()
            .map(|(number, port)| Claim::new(key.clone(), number, port.group().clone()))
    }

    pub(super) fn set_lack(&mut self, port: u16, lack: Option<Lack>) {
        self.lacking.iter_mut().for_each(|ports| _ = ports.remove(&port));
        lack.into_iter().for_each(|lack| _ = self.lacking[lack as usize].insert(port));
    }

    /// For a group of `port`, or with none for a group of a port that is not wanted.
    pub(super) fn shelter(&self, port: Option<u16>) -> Shelter {
        let [pending, taken, failing] = &self.lacking;
        if self.doubted || !taken.is_empty() || port.is_some_and(|port| failing.contains(&port)) {
            Shelter::Lasting
        } else if pending.is_empty() {
            Shelter::None
        } else {
            Shelter::Brief
        }
    }
}
