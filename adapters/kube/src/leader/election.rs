use std::fmt;
use std::time::SystemTime;

use keelwatch_core::lease::Lease;
use keelwatch_tokio::internal::{WallClock, random_seed};
use kube::Client;
use serde_json::Value;

use super::Leadership;
use super::record::LeaseObject;
use crate::LeaseConfig;

/// The settings for contending for a Lease, which client-go's candidates can share.
///
/// It needs `get`, `create` and `update` on `leases` in `coordination.k8s.io`.
///
/// ```no_run
/// # use k8s_openapi::api::core::v1::{Pod, Service};
/// use keelwatch_kube::{Controller, LeaderElection};
///
/// # fn example(client: kube::Client, informers: keelwatch_kube::Informers) {
/// let leadership = LeaderElection::new(client, "operators", "shop-operator").start();
/// let pods = Controller::new(informers.typed::<Pod>()).leader(&leadership);
/// let services = Controller::new(informers.typed::<Service>()).leader(&leadership);
/// # }
/// ```
#[must_use = "call `start` to contend"]
pub struct LeaderElection {
    object: LeaseObject,
    identity: Option<String>,
    config: LeaseConfig,
    seed: u64,
}

impl LeaderElection {
    /// An election on the Lease `name` in `namespace`, which is created if need be.
    pub fn new(client: Client, namespace: impl Into<String>, name: impl Into<String>) -> Self {
        let (namespace, name, wall_clock) = (namespace.into(), name.into(), WallClock::default());
        let (latest, verbs) = (Value::Null, "get, create and update");
        Self {
            object: LeaseObject { client, namespace, name, wall_clock, latest, verbs },
            identity: None,
            config: LeaseConfig::default(),
            seed: random_seed(),
        }
    }

    /// Sets this candidate's name, which no other running process may have. The default is
    /// `HOSTNAME` followed by a random number.
    pub fn identity(self, identity: impl Into<String>) -> Self {
        Self { identity: Some(identity.into()).filter(|name| !name.is_empty()), ..self }
    }

    /// Sets the timings.
    pub fn config(self, config: LeaseConfig) -> Self {
        Self { config, ..self }
    }

    /// Sets the source of the times written in the Lease. No decision depends on them.
    pub fn wall_clock(mut self, now: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        self.object.wall_clock = WallClock::new(now);
        self
    }

    /// Fixes its jitter and the number in its default identity, so that runs repeat. Candidates
    /// with the same seed need identities of their own.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Contends until the lease is released, or the last handle is dropped.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn start(self) -> Leadership {
        let identity = self.identity.unwrap_or_else(|| default_identity(self.seed));
        Leadership::start(Lease::new(identity, self.config, self.seed), self.object)
    }
}

pub(crate) fn default_identity(seed: u64) -> String {
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "keelwatch".into());
    format!("{host}_{seed:016x}")
}

impl fmt::Debug for LeaderElection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LeaderElection").field(&self.object.name).finish()
    }
}
