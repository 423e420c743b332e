//! The API server. A request is answered in one synchronous step, so nothing here depends on how
//! tasks are scheduled. One that needs a webhook waits between tries: see [`exchange`].

mod access;
mod admission;
mod builtins;
mod client;
mod collector;
mod crd;
mod delete;
mod discovery;
mod exchange;
mod fields;
mod hooks;
mod inspect;
mod json;
mod kinds;
mod manifests;
mod metadata;
mod patch;
mod read;
mod refusal;
mod request;
mod resource;
mod route;
mod rules;
mod schema;
mod selector;
mod store;
mod strategic;
mod strategy;
mod subresources;
mod transaction;
mod view;
mod watch;
mod webhooks;
mod write;

/// The public items.
pub(crate) mod api {
    pub use super::Cluster;
    pub use super::hooks::{Admission, Operation};
    pub use super::manifests::ManifestError;
    pub use super::refusal::Refusal;
    pub use super::webhooks::WebhookService;
}

use std::any::TypeId;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use jiff::Timestamp;
use parking_lot::{Mutex, RwLock};
use serde_json::Value;
use tokio::sync::Notify;
use tokio::time::Instant;

use self::access::Access;
pub(crate) use self::access::Account;
use self::hooks::Hooks;
use self::inspect::Decoded;
pub(crate) use self::json::{finalizers, is_deleting, items, meta, owners, text};
pub(crate) use self::kinds::quantity::amount;
pub(crate) use self::manifests::{Accounts, Document};
pub(crate) use self::refusal::NO_ROUTE;
use self::resource::Registry;
use self::store::Store;
use self::transaction::Transaction;
use self::webhooks::Webhooks;

/// 2030-01-01T00:00:00Z.
pub(crate) const EPOCH: Timestamp = Timestamp::constant(1_893_456_000, 0);

/// A Kubernetes API server in this process, on tokio's clock. Clones share one cluster.
///
/// Equal seeds and equal requests at equal times give equal replies, byte for byte.
///
/// ```
/// use k8s_openapi::api::core::v1::ConfigMap;
/// use keelwatch_sim::Cluster;
/// use kube::Api;
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() -> kube::Result<()> {
/// let cluster = Cluster::new(7);
/// let mut settings = ConfigMap::default();
/// settings.metadata.name = Some("settings".into());
/// Api::default_namespaced(cluster.client()).create(&Default::default(), &settings).await?;
///
/// assert!(cluster.get::<ConfigMap>(Some("default"), "settings").is_some());
/// # Ok(()) }
/// ```
#[doc = include_str!("model.md")]
#[derive(Clone)]
pub struct Cluster(Arc<Shared>);

struct Shared {
    started: Instant,
    state: RwLock<State>,
    random: Mutex<fastrand::Rng>,
    hooks: Mutex<Hooks>,
    access: Mutex<Access>,
    webhooks: Mutex<Webhooks>,
    skipped_rules: Mutex<BTreeSet<String>>,
    complaint: OnceLock<(&'static str, String)>,
    /// The last list of each type. Checks list after every write, and most objects are the same.
    #[cfg_attr(not(feature = "kube"), expect(dead_code))]
    decoded: Mutex<BTreeMap<TypeId, Decoded>>,
    /// Told of every write and restart.
    activity: Notify,
    workloads: crate::workloads::Slot,
}

#[derive(Default)]
struct State {
    store: Store,
    registry: Registry,
    restarts: u64,
    /// The last revision that the server's own CRD controllers have seen.
    defined: u64,
    /// The last revision that the collector has seen.
    collected: u64,
    collector_paused: bool,
    /// By a fault, which must not undo a test's own pause.
    collector_lags: bool,
}

/// The body of a response.
pub(crate) enum Payload {
    Whole(Bytes),
    Watch(BoxStream<'static, Line>),
}

/// One whole event of a watch.
pub(crate) struct Line {
    /// How far it brings its reader, unless it is an error.
    pub(crate) revision: Option<u64>,
    pub(crate) bytes: Bytes,
}

/// On the response to a watch that is accepted only to end in an error: that error's `Status`.
#[derive(Clone)]
pub(crate) struct Stillborn(pub(crate) Value);

/// On a response: which part of the store it shows, and as of when.
#[derive(Clone, Debug)]
pub(crate) struct Shown {
    pub(crate) collection: Arc<str>,
    pub(crate) extent: Extent,
    pub(crate) revision: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Extent {
    /// The object with this key.
    One(Arc<str>),
    /// A page that is not its list's last. No cache has taken it in yet.
    Page,
    /// The end of a list, or a watch.
    Whole,
}

impl Shown {
    fn on(self, mut response: http::Response<Payload>) -> http::Response<Payload> {
        response.extensions_mut().insert(self);
        response
    }
}

/// One stored change. Events of both groups appear under the core group.
#[derive(Clone, Debug)]
pub(crate) struct Write {
    pub(crate) revision: u64,
    pub(crate) at: Instant,
    /// Whether the server's own controllers made it, such as the collector.
    pub(crate) is_reaction: bool,
    /// With `key`, what the store calls the object.
    pub(crate) collection: Arc<str>,
    pub(crate) key: Arc<str>,
    pub(crate) group: String,
    pub(crate) plural: String,
    pub(crate) kind: String,
    pub(crate) namespace: Option<String>,
    pub(crate) name: String,
    pub(crate) old: Option<Arc<Value>>,
    pub(crate) new: Option<Arc<Value>>,
}

impl Cluster {
    /// A cluster that holds only the `default` namespace. UIDs and generated names come from
    /// `seed`. Call it inside the tokio runtime whose clock it is to follow.
    pub fn new(seed: u64) -> Self {
        let cluster = Self(Arc::new(Shared {
            started: Instant::now(),
            state: RwLock::default(),
            random: Mutex::new(fastrand::Rng::with_seed(seed)),
            hooks: Mutex::default(),
            access: Mutex::default(),
            webhooks: Mutex::default(),
            skipped_rules: Mutex::default(),
            complaint: OnceLock::new(),
            decoded: Mutex::default(),
            activity: Notify::new(),
            workloads: Default::default(),
        }));
        let request = http::Request::post("/api/v1/namespaces?fieldManager=kube-apiserver")
            .body(Bytes::from_static(br#"{"metadata":{"name":"default"}}"#));
        route::route(&cluster, &request.expect("a constant request"), 0).expect("a valid request");
        cluster
    }

    /// The cluster's wall clock: the start of 2030, plus the time that has passed on tokio's clock.
    pub fn now(&self) -> SystemTime {
        self.timestamp().into()
    }

    pub(crate) fn timestamp(&self) -> Timestamp {
        EPOCH.checked_add(self.0.started.elapsed()).unwrap_or(Timestamp::MAX)
    }

    /// The `resourceVersion` of the latest write. Each stored change adds one.
    pub fn revision(&self) -> u64 {
        self.0.state.read().store.revision()
    }

    /// Forgets history, as compaction does: new watches and later pages that start before the
    /// current revision get 410. Open watches go on.
    pub fn expire_history(&self) {
        self.0.state.write().store.expire();
    }

    /// Ends every open watch and forgets history. The objects stay.
    pub fn restart(&self) {
        let mut state = self.0.state.write();
        state.store.expire();
        state.restarts += 1;
        drop(state);
        self.0.activity.notify_waiters();
    }

    /// Stops collecting the dependents of deleted owners and the contents of deleted namespaces,
    /// as if kube-controller-manager were down.
    pub fn pause_collector(&self) {
        self.0.state.write().collector_paused = true;
    }

    /// Undoes [`pause_collector`](Self::pause_collector), and catches up at once.
    pub fn resume_collector(&self) {
        self.0.state.write().collector_paused = false;
        Transaction::begin(self).finish();
    }

    pub(crate) fn set_collector_lags(&self, lags: bool) {
        self.0.state.write().collector_lags = lags;
        Transaction::begin(self).finish();
    }

    /// The revision that was the newest at that time.
    pub(crate) fn revision_at(&self, time: Instant) -> u64 {
        self.0.state.read().store.changes_after(0).partition_point(|change| change.at <= time)
            as u64
    }

    /// Answers one request. Where a real server may answer from the past, the answer is up to
    /// `lag` revisions old. It waits only for webhooks, and holds no lock while it does.
    ///
    /// The request's [`Account`] extension, if it has one, says who makes it.
    pub(crate) async fn serve(
        &self,
        request: http::Request<Bytes>,
        lag: u64,
    ) -> http::Response<Payload> {
        exchange::serve(self, request, lag).await.unwrap_or_else(|refusal| refusal.response())
    }

    /// Notes a fault of the operator or of its manifests, which fails a run whatever the client
    /// makes of its reply.
    fn complain(&self, check: &'static str, message: String) {
        self.0.complaint.get_or_init(|| (check, message));
    }

    /// The name of the check that failed first, and its message.
    pub(crate) fn complaint(&self) -> Option<&(&'static str, String)> {
        self.0.complaint.get()
    }

    pub(crate) fn workloads_slot(&self) -> &crate::workloads::Slot {
        &self.0.workloads
    }

    /// The writes after `revision`, expired or not.
    pub(crate) fn writes_since(&self, revision: u64) -> Vec<Write> {
        let state = self.0.state.read();
        let writes = state.store.changes_after(revision).iter().map(|change| {
            let (namespace, name) = change.place.split();
            let resource = &change.place.resource;
            Write {
                revision: change.revision,
                at: change.at,
                is_reaction: change.is_reaction,
                collection: resource.collection.clone(),
                key: change.place.key.clone(),
                group: resource.stored_group().into(),
                plural: resource.plural.clone(),
                kind: resource.kind.clone(),
                namespace: namespace.map(Into::into),
                name: name.into(),
                old: change.old.as_ref().map(|stored| stored.value.clone()),
                new: change.new.as_ref().map(|stored| stored.value.clone()),
            }
        });
        writes.collect()
    }

    /// Resolves once the revision is greater than `after_revision`.
    pub(crate) async fn changed(&self, after_revision: u64) {
        loop {
            let activity = self.0.activity.notified();
            if self.revision() > after_revision {
                return;
            }
            activity.await;
        }
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cluster").field("revision", &self.revision()).finish_non_exhaustive()
    }
}
