//! Running the shards machine against an API server.

mod builder;
mod driver;
mod member;

use std::collections::BTreeMap;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use keelwatch_core::shards::{self, Config, Permit};
use keelwatch_tokio::internal::Driven;
use kube::core::DynamicObject;
use parking_lot::Mutex;
use tokio::task::AbortHandle;

use crate::leader::record::{GROUP, LeaseObject};
use crate::{Backoff, Informer, InformerConfig, Informers, Key, ResourceType, ShardsStatus};
pub use builder::Sharding;
pub(crate) use member::Member;
use member::Users;

/// On the Leases of members and buckets, with the name of their set.
const LABEL: &str = "keelwatch.dev/shards";

type Machine = Driven<shards::Shards>;
type KeyFunction = Arc<dyn Fn(&Key) -> String + Send + Sync>;

/// This replica's part in a [`Sharding`]. Clones are the same replica.
///
/// Dropping the last handle without releasing leaves its Leases to run out, as a crash would.
#[derive(Clone)]
#[must_use = "a replica stops taking part when its last handle is dropped"]
pub struct Shards(Arc<Replica>);

struct Replica {
    name: String,
    config: Config,
    key: Option<KeyFunction>,
    machine: Arc<Machine>,
    leases: Informer<DynamicObject>,
    users: Mutex<Users>,
    task: AbortHandle,
}

impl Shards {
    fn start(
        machine: shards::Shards,
        (config, key): (Config, Option<KeyFunction>),
        lease: LeaseObject,
        seed: u64,
    ) -> Self {
        // The others go on assigning buckets to this replica, which cannot take them while it is deaf.
        let patience = config.longest_silence();
        let prompt =
            InformerConfig::default().silence_timeout(patience).response_timeout(patience * 2);
        let prompt = prompt.backoff(Backoff::new(patience / 16, patience / 4));
        let informers =
            Informers::builder(lease.client.clone()).informer_config(prompt).seed(seed).build();
        let leases = informers.select_resource(&ResourceType::new(GROUP, "v1", "Lease", "leases"));
        let leases: Informer<DynamicObject> =
            leases.namespace(&lease.namespace).labels(format!("{LABEL}={}", lease.name)).informer();
        let changes = leases.subscribe().expect("these informers are never stopped");
        informers.start();

        let (name, machine) = (lease.name.clone(), Arc::new(Driven::new(machine)));
        let task = tokio::spawn(driver::drive(machine.clone(), config.layout(), lease, changes));
        let (users, task) = (Mutex::default(), task.abort_handle());
        Self(Arc::new(Replica { name, config, key, machine, leases, users, task }))
    }

    /// Whether work on `key` may begin here at this moment.
    ///
    /// The answer can change at any time. For more than an instant's work, use
    /// [`while_holding`](Self::while_holding).
    pub fn holds(&self, key: &Key) -> bool {
        self.note_other_work();
        let bucket = self.bucket_of(key);
        self.0.machine.read(|machine, now| machine.term(now, bucket).is_some())
    }

    /// Waits until this replica holds `key`, then runs `work` for as long as it does. `None` means
    /// that the key moved away first or the shards were released, and `work` was dropped.
    pub async fn while_holding<T>(&self, key: &Key, work: impl Future<Output = T>) -> Option<T> {
        self.note_other_work();
        let (bucket, machine) = (self.bucket_of(key), &self.0.machine);
        let term_of = |machine: &shards::Shards, now| machine.term(now, bucket);
        machine
            .wait_until(|machine, now| term_of(machine, now).is_some() || machine.is_leaving())
            .await;
        let term = machine.read(term_of)?;
        let _work = self.begin_work(bucket, term)?;
        tokio::select! {
            biased;
            () = machine.wait_until(|machine, now| term_of(machine, now) != Some(term)) => None,
            done = work => Some(done),
        }
    }

    /// The number of the bucket that `key` is in.
    pub fn bucket_of(&self, key: &Key) -> u32 {
        // A panic would be the same on every replica, and so is this way out of it.
        let custom =
            self.0.key.as_ref().and_then(|text| catch_unwind(AssertUnwindSafe(|| text(key))).ok());
        self.0.config.bucket_of(&custom.unwrap_or_else(|| match key.namespace() {
            Some(namespace) => format!("{namespace}/{}", key.name()),
            None => key.name().into(),
        }))
    }

    /// This replica's name.
    pub fn identity(&self) -> String {
        self.0.machine.read(|machine, _| machine.identity().into())
    }

    /// Who holds what, as far as this replica knows.
    pub fn status(&self) -> ShardsStatus {
        let mut status = self.0.machine.read(|machine, now| machine.status(now));
        let watch = self.0.leases.status().into_iter().find_map(|watch| watch.failure().cloned());
        status.failure = status.failure.or(watch);
        status
    }

    /// Leaves for good, handing over each bucket once its running work has ended. Controllers do
    /// this by themselves when the last of them shuts down.
    pub async fn release(&self) {
        self.0.machine.update(shards::Shards::leave);
        self.0.machine.wait_until(|machine, _| machine.is_finished()).await;
    }

    /// Whether it has left, or is leaving.
    pub fn is_released(&self) -> bool {
        self.0.machine.read(|machine, _| machine.is_leaving())
    }

    /// The terms of the open buckets, unless nothing has changed since `changes`, which it brings up to date.
    pub(crate) fn terms_unless_at(&self, changes: &mut Option<u64>) -> Option<BTreeMap<u32, u64>> {
        self.0.machine.read(|machine, now| {
            let has_changed = changes.replace(machine.changes()) != *changes;
            has_changed.then(|| machine.terms(now).collect())
        })
    }

    /// Also ends on a release, after which no bucket can open.
    pub(crate) async fn changes_differ_from(&self, changes: Option<u64>) {
        let differs = |machine: &shards::Shards, _| {
            Some(machine.changes()) != changes || machine.is_leaving()
        };
        self.0.machine.wait_until(differs).await;
    }

    pub(crate) fn begin_work(&self, bucket: u32, term: u64) -> Option<Work> {
        let permit = self.0.machine.update_and_maybe_wake(|machine, now| {
            let permit = machine.begin_work(now, bucket, term);
            let is_refused = permit.is_none();
            (permit, is_refused)
        });
        Some(Work { permit: Some(permit?), shards: self.clone() })
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Keeps a bucket here until it is dropped.
pub(crate) struct Work {
    shards: Shards,
    permit: Option<Permit>,
}

impl Work {
    /// Ends when the work has to stop at once.
    pub(crate) async fn revoked(&self) {
        let is_revoked = |machine: &shards::Shards, now| {
            !self.permit.iter().all(|permit| machine.permits(now, permit))
        };
        self.shards.0.machine.wait_until(is_revoked).await;
    }
}

impl Drop for Work {
    fn drop(&mut self) {
        if let Some(permit) = self.permit.take() {
            self.shards
                .0
                .machine
                .update_and_maybe_wake(|machine, now| ((), machine.end_work(now, permit)));
        }
    }
}

impl fmt::Debug for Shards {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Shards").field(&self.0.name).field(&self.identity()).finish()
    }
}
