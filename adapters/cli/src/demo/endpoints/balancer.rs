//! A load balancer whose calls take time and sometimes fail, before or after they take effect.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use keelwatch_sim::Env;
use keelwatch_tokio::endpoints::{
    Endpoint, Errors, Failure, FailureKind, Group, GroupBackend, Listing, MemoryBackend, Outcome,
    Zone, async_trait,
};

use crate::demo::journal::Journal;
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

pub(super) struct Unreliable<B> {
    pub(super) backend: B,
    /// Where `backend` keeps its groups.
    pub(super) groups: Arc<MemoryBackend>,
    pub(super) journal: Journal,
    pub(super) env: Env,
}

impl<B> Unreliable<B> {
    async fn call<T, E: From<Failure>>(
        &self,
        call: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        self.journal.travel().await;
        self.hazard()?;
        let before = routes(&self.groups);
        let result = call.await;
        self.note(&before, &routes(&self.groups));
        self.hazard()?;
        result
    }

    fn hazard(&self) -> Result<(), Failure> {
        if self.env.random_below(10) == 0 && self.journal.admit_fault("balancer error") {
            return Err(Failure::new(FailureKind::Server, "the load balancer is unwell"));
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
impl<B: GroupBackend> GroupBackend for Unreliable<B> {
    async fn inspect(&self, group: &Group) -> Result<Listing, Failure> {
        self.call(self.backend.inspect(group)).await
    }

    async fn create(&self, group: &Group, zone: &Zone) -> Result<(), Failure> {
        self.call(self.backend.create(group, zone)).await
    }

    async fn attach(
        &self,
        group: &Group,
        zone: &Zone,
        endpoints: &[Endpoint],
    ) -> Result<Vec<Outcome>, Failure> {
        self.call(self.backend.attach(group, zone, endpoints)).await
    }

    async fn detach(
        &self,
        group: &Group,
        zone: &Zone,
        endpoints: &[Endpoint],
    ) -> Result<Vec<Outcome>, Failure> {
        self.call(self.backend.detach(group, zone, endpoints)).await
    }

    async fn delete(&self, group: &Group) -> Result<(), Errors<Zone>> {
        self.call(self.backend.delete(group)).await
    }
}
