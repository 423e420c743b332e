//! How the members of a group stand in the running HAProxy.

use std::collections::{BTreeMap, BTreeSet};

use keelwatch_tokio::endpoints::{Failure, Group, Health, Listing, Membership};

use crate::fragment::Fragment;
use crate::master::SAFE_REPLY_BYTES;
use crate::member::Member;
use crate::session::Session;
use crate::worker::{Backend, Server, Statistics, Worker};

impl Session {
    pub(crate) fn list(
        &self,
        group: &Group,
        fragment: &Fragment,
        backend: &Backend,
    ) -> Result<Listing, Failure> {
        let statistics = self.worker.statistics(group.name(), backend, None)?;
        let is_idle = |member| statistics.get(member).is_some_and(|it| !it.is_busy);
        let draining = backend.servers.iter().filter(|(_, server)| server.is_draining);
        let mut drained: BTreeSet<_> = draining.map(|it| it.0).filter(|it| is_idle(*it)).collect();
        for &pid in self.master.old_workers() {
            let worker = Worker::Old(self.master.clone(), pid);
            drained = idle_in(&worker, group, backend, drained).unwrap_or_else(|failure| {
                tracing::debug!(%group, %failure, pid, "an old worker did not answer");
                BTreeSet::new()
            });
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
}

/// Those of `members` that are known to have no connection in an old `worker`.
fn idle_in<'a>(
    worker: &Worker,
    group: &Group,
    current: &Backend,
    members: BTreeSet<&'a Member>,
) -> Result<BTreeSet<&'a Member>, Failure> {
    if members.is_empty() || !worker.has_loaded(group)? {
        return Ok(members);
    }
    let mut idle = BTreeSet::new();
    if current.bytes <= SAFE_REPLY_BYTES {
        let backend = worker.any_backend(group.name())?.unwrap_or_default();
        for member in members {
            let server = backend.servers.get(member);
            let rows = server.map(|it| worker.statistics(group.name(), &backend, Some(it)));
            if rows.transpose()?.unwrap_or_default().values().all(|it| !it.is_busy) {
                idle.insert(member);
            }
        }
    }
    Ok(idle)
}

fn health(server: &Server, statistics: Option<&Statistics>) -> Health {
    match statistics {
        _ if !server.has_check && server.is_down => Health::Unhealthy,
        _ if !server.has_check => Health::Unchecked,
        _ if !server.is_check_enabled => Health::Unknown,
        // A server can be up before its first check, and is down until it has passed enough.
        // Both readings must agree, so that one called healthy is not noted as down for a reload.
        Some(Statistics { is_up: true, has_passed: Some(true), .. }) if !server.is_down => {
            Health::Healthy
        }
        Some(Statistics { has_passed: Some(false), .. }) => Health::Unhealthy,
        _ => Health::Unknown,
    }
}
