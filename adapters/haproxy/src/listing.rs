//! How the members of a group stand in the running HAProxy.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use keelwatch_tokio::endpoints::{Failure, FailureKind, Group, Health, Listing, Membership};

use crate::fragment::Fragment;
use crate::master::Master;
use crate::member::Member;
use crate::session::Session;
use crate::worker::{Backend, Server, Statistics, Worker};

/// Short, since a worker that is exiting may never answer.
const OLD_WORKER_PATIENCE: Duration = Duration::from_secs(1);

impl Session {
    pub(crate) fn list(
        &mut self,
        group: &Group,
        fragment: &Fragment,
        backend: &Backend,
    ) -> Result<Listing, Failure> {
        let statistics = self.worker.statistics(group.name(), backend)?;
        let is_idle = |member| statistics.get(member).is_some_and(|it| !it.is_busy);
        let draining = backend.servers.iter().filter(|(_, server)| server.is_draining);
        let mut drained: BTreeSet<_> = draining.map(|it| it.0).filter(|it| is_idle(*it)).collect();
        if !drained.is_empty() && !self.old_workers.is_empty() {
            match self.busy_in_old_workers(group) {
                Ok(busy) => drained.retain(|member| !busy.contains(member)),
                Err(failure) => {
                    tracing::debug!(%group, %failure, "an old worker did not answer");
                    drained.clear();
                }
            }
        }

        let mut listing: Listing = BTreeMap::new();
        listing.extend(fragment.zones.iter().map(|zone| (zone.clone(), Vec::new())));
        for (member, server) in &backend.servers {
            let membership = if drained.contains(member) {
                Membership::Drained
            } else if server.is_draining {
                Membership::Draining
            } else {
                Membership::Attached(health(server, statistics.get(member)))
            };
            let members = listing.entry(member.zone().clone()).or_default();
            members.push((member.endpoint().clone(), membership));
        }
        Ok(listing)
    }

    /// On a connection of its own, which the master closes if one of them has just exited.
    fn busy_in_old_workers(&self, group: &Group) -> Result<BTreeSet<Member>, Failure> {
        let mut master = Master::connect(&self.settings.master_socket, OLD_WORKER_PATIENCE)?;
        let mut busy = BTreeSet::new();
        for pid in master.processes()?.old_workers {
            let mut worker = Worker { master, pid };
            let backend = match worker.backend(group) {
                Err(failure) if failure.kind() == FailureKind::Conflict => None,
                result => result?,
            };
            let statistics = worker.statistics(group.name(), &backend.unwrap_or_default())?;
            busy.extend(statistics.into_iter().filter(|(_, it)| it.is_busy).map(|it| it.0));
            master = worker.master;
        }
        Ok(busy)
    }
}

fn health(server: &Server, statistics: Option<&Statistics>) -> Health {
    match statistics {
        _ if !server.has_check && server.is_down => Health::Unhealthy,
        _ if !server.has_check => Health::Unchecked,
        _ if !server.is_check_enabled => Health::Unknown,
        // A server can be up before its first check, and is down until it has passed enough.
        Some(Statistics { is_up: true, has_passed: Some(true), .. }) => Health::Healthy,
        Some(Statistics { has_passed: Some(false), .. }) => Health::Unhealthy,
        _ => Health::Unknown,
    }
}
