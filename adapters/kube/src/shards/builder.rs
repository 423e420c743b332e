use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use keelwatch_core::shards::{self, Config};
use keelwatch_tokio::internal::{WallClock, random_seed};
use kube::Client;
use serde_json::Value;

use super::{KeyFunction, Shards};
use crate::leader::default_identity;
use crate::leader::record::LeaseObject;
use crate::{Key, LeaseConfig};

/// The settings for spreading controllers over replicas.
///
/// It needs `get`, `list`, `watch`, `create`, `update` and `delete` on `leases` in
/// `coordination.k8s.io`.
///
/// ```no_run
/// # use k8s_openapi::api::core::v1::{Pod, Service};
/// use keelwatch_kube::{Controller, Sharding};
///
/// # fn example(client: kube::Client, informers: keelwatch_kube::Informers) {
/// let shards = Sharding::new(client, "operators", "shop-operator").start();
/// let pods = Controller::new(informers.typed::<Pod>()).sharded(&shards);
/// let services = Controller::new(informers.typed::<Service>()).sharded(&shards);
/// # }
/// ```
#[must_use = "call `start` to take part"]
pub struct Sharding {
    lease: LeaseObject,
    identity: Option<String>,
    config: Config,
    key: Option<KeyFunction>,
    seed: u64,
}

impl Sharding {
    /// The set of shards `name`, of at most 63 characters, whose Leases are in `namespace`.
    ///
    /// If it replaces a [`LeaderElection`](crate::LeaderElection), give it that one's name. The two
    /// then keep each other out.
    pub fn new(client: Client, namespace: impl Into<String>, name: impl Into<String>) -> Self {
        let (namespace, name, wall_clock) = (namespace.into(), name.into(), WallClock::default());
        let (latest, verbs) = (Value::Null, "get, list, watch, create, update and delete");
        Self {
            lease: LeaseObject { client, namespace, name, wall_clock, latest, verbs },
            identity: None,
            config: Config::default(),
            key: None,
            seed: random_seed(),
        }
    }

    /// Sets the number of buckets, from 1 to 1,024. The default is 16, which suits up to about eight
    /// replicas. Each costs a write of a Lease every two seconds.
    pub fn buckets(self, count: u32) -> Self {
        Self { config: self.config.buckets(count), ..self }
    }

    /// Puts objects for which `key` gives the same text on one replica. By default, the text is the
    /// namespace and name.
    ///
    /// Replicas compare `name` to see that they agree, so change it whenever `key` changes.
    ///
    /// ```no_run
    /// # fn example(sharding: keelwatch_kube::Sharding) {
    /// let shards = sharding.key("namespace", |key| key.namespace().unwrap_or_default().into()).start();
    /// # }
    /// ```
    pub fn key(self, name: &str, key: impl Fn(&Key) -> String + Send + Sync + 'static) -> Self {
        Self { config: self.config.key(name), key: Some(Arc::new(key)), ..self }
    }

    /// Sets this replica's name, which no other running process may have. The default is
    /// `HOSTNAME` followed by a random number.
    pub fn identity(self, identity: impl Into<String>) -> Self {
        Self { identity: Some(identity.into()).filter(|name| !name.is_empty()), ..self }
    }

    /// Sets the timings of the Leases.
    pub fn config(self, timings: LeaseConfig) -> Self {
        Self { config: self.config.lease(timings), ..self }
    }

    /// Sets the source of the times written in the Leases. No decision depends on them.
    pub fn wall_clock(mut self, now: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        self.lease.wall_clock = WallClock::new(now);
        self
    }

    /// Fixes its jitter and the number in its default identity, so that runs repeat. Replicas with
    /// the same seed need identities of their own.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Begins to watch the Leases. The replica takes a share once all controllers that have been
    /// given it are ready. So give it to them before asking it about any key, which counts as a use too.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn start(self) -> Shards {
        let identity = self.identity.unwrap_or_else(|| default_identity(self.seed));
        let machine = shards::Shards::new(identity, self.config.clone(), self.seed);
        Shards::start(machine, (self.config, self.key), self.lease, self.seed)
    }
}

impl fmt::Debug for Sharding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Sharding").field(&self.lease.name).field(&self.config).finish()
    }
}
