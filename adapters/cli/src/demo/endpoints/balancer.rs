//! A load balancer whose calls take time and sometimes fail, before or after they take effect.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use keelwatch_sim::Env;
use keelwatch_tokio::endpoints::{
    Endpoint, Failure, GroupBackend, Limits, MemoryBackend, async_trait,
};
use parking_lot::Mutex;

use crate::demo::journal::Journal;
use crate::demo::stand_ins::{FlakyBackend, Hazards, injected};
use crate::demo::words::list;

/// The members of each group, by its name and port.
pub(super) type Routes = BTreeMap<(String, u16), BTreeSet<String>>;

pub(super) fn routes(backend: &MemoryBackend) -> Routes {
    let address =
        |member: &Endpoint| format!("{}:{}", member.address(), member.port().unwrap_or_default());
    let groups = backend.groups().into_iter().map(|(group, zones)| {
        let members = zones.members().map(|(_, member, _)| address(member)).collect();
        ((group.name().to_string(), group.port()), members)
    });
    groups.collect()
}

pub(super) fn describe(routes: &Routes) -> String {
    list(routes.iter().map(|((name, port), members)| {
        format!("the group {name}, from port {port} to {}", list(members))
    }))
}

/// `inner` must keep its groups in `groups`.
pub(super) fn unreliable(
    inner: impl GroupBackend,
    groups: Arc<MemoryBackend>,
    journal: Journal,
    env: Env,
) -> impl GroupBackend {
    let hazards = Narrator { seen: routes(&groups).into(), groups, journal, env };
    FlakyBackend { inner, hazards, limits: Limits::default() }
}

struct Narrator {
    groups: Arc<MemoryBackend>,
    /// The routes after the last call.
    seen: Mutex<Routes>,
    journal: Journal,
    env: Env,
}

impl Narrator {
    fn hazard(&self) -> Result<(), Failure> {
        if self.env.random_below(10) == 0 && self.journal.admit_fault("balancer error") {
            return Err(injected());
        }
        Ok(())
    }

    fn note(&self, before: &Routes, after: &Routes) {
        for (name, port) in before.keys().filter(|group| !after.contains_key(group)) {
            let text = format!("deletes the group {name} of port {port}");
            self.journal.note("balancer", "deletion", text);
        }
        if !after.is_empty() {
            self.journal.note("balancer", "groups", format!("has {}", describe(after)));
        }
    }
}

#[async_trait]
impl Hazards for Narrator {
    async fn before(&self) -> Result<(), Failure> {
        self.journal.travel().await;
        self.hazard()
    }

    async fn after(&self) -> Result<(), Failure> {
        let now = routes(&self.groups);
        self.note(&std::mem::replace(&mut *self.seen.lock(), now.clone()), &now);
        self.hazard()
    }

    fn spoil_one(&self) -> bool {
        false
    }
}
