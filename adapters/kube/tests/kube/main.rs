//! Informers and controllers against a real API server, and against the simulator where a test
//! needs virtual time.

mod bad_responses;
mod bugs;
mod controller;
mod discovery;
mod failures;
mod leader;
mod odd_servers;
mod operator;
mod ops;
mod protobuf;
mod reading;
mod renewing;
mod selecting;
mod tutorial;

use std::time::Duration;

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use keelwatch_kube::{
    Backoff, Change, Failure, FailureKind, Informer, InformerConfig, Informers, Subscription,
};
use keelwatch_testbed::{
    Admin, ControlPlane, Exchange, Fault, PATIENCE, Proxy, User, eventually, patiently,
};
use kube::Client;
use kube::core::{ApiResource, GroupVersionKind};
use serde::de::DeserializeOwned;
use serde_json::json;

fn impatient() -> InformerConfig {
    InformerConfig::default()
        .backoff(Backoff::new(Duration::from_millis(50), Duration::from_millis(400)))
}

fn started(client: Client, config: InformerConfig) -> Informers {
    let informers = Informers::builder(client).informer_config(config).build();
    informers.start();
    informers
}

fn widget_resource(group: &str) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", "Widget"))
}

/// A namespace with ConfigMaps `a`, `b` and `c`, and a proxy in front of its server.
struct Scene {
    namespace: &'static str,
    admin: Admin,
    proxy: Proxy,
    maps: String,
}

impl Scene {
    async fn new(namespace: &'static str) -> Self {
        Self::on(ControlPlane::shared().await, namespace, &User::admin()).await
    }

    async fn on(plane: &ControlPlane, namespace: &'static str, user: &User) -> Self {
        let admin = plane.admin();
        let maps = admin.namespace(namespace).await;
        for name in ["a", "b", "c"] {
            admin.create_named(&maps, name).await;
        }
        Self { namespace, admin, proxy: Proxy::start(plane, user).await, maps }
    }

    fn informer(&self, config: InformerConfig) -> Informer<ConfigMap> {
        started(self.proxy.client(), config).select().namespace(self.namespace).informer()
    }

    /// An informer that has synced, and a subscription that has heard so.
    async fn synced(
        &self,
        config: InformerConfig,
    ) -> (Informer<ConfigMap>, Subscription<ConfigMap>) {
        let informer = self.informer(config);
        let changes = caught_up(&informer).await;
        (informer, changes)
    }

    fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.maps)
    }

    async fn create(&self, name: &str) {
        self.admin.create_named(&self.maps, name).await;
    }

    /// Changes `b`, deletes `c` and creates `d`.
    async fn churn(&self) {
        self.admin.label(&self.path("b"), "changed", "yes").await;
        self.admin.delete(&self.path("c")).await;
        self.create("d").await;
    }

    /// The lists and watches that were answered.
    fn reads(&self) -> Vec<Exchange> {
        self.proxy.log().into_iter().filter(|exchange| exchange.uri != "/version").collect()
    }

    fn answered(&self, status: u16) -> bool {
        self.proxy.log().iter().any(|exchange| exchange.status == status)
    }

    /// How many lists were begun, streamed or paged.
    fn lists(&self) -> usize {
        let is_list = |uri: &str| {
            let first_page = uri.contains("limit=") && !uri.contains("continue=");
            uri.contains("sendInitialEvents") || first_page && !uri.ends_with("limit=1")
        };
        self.proxy.log().iter().filter(|exchange| is_list(&exchange.uri)).count()
    }
}

trait Readable: DeserializeOwned + Send + Sync + 'static {}
impl<K: DeserializeOwned + Send + Sync + 'static> Readable for K {}

async fn caught_up<K: Readable>(informer: &Informer<K>) -> Subscription<K> {
    informer.wait_for_sync(PATIENCE).await.unwrap();
    let mut changes = informer.subscribe().unwrap();
    while next(&mut changes, 1).await != ["synced"] {}
    changes
}

/// The next changes, in a few words each.
async fn next<K>(changes: &mut Subscription<K>, count: usize) -> Vec<String> {
    let describe = |change: Change<keelwatch_kube::Cached<K>>| {
        let verb = match change {
            Change::Added(_) => "added",
            Change::Modified { .. } => "modified",
            Change::Deleted { stale: false, .. } => "deleted",
            Change::Deleted { stale: true, .. } => "tombstone",
            Change::Resynced(_) => "resynced",
            _ => return "synced".into(),
        };
        format!("{verb} {}", change.object().unwrap().metadata().name())
    };
    patiently("changes", changes.map(describe).take(count).collect()).await
}

fn names<K: Readable>(informer: &Informer<K>) -> Vec<String> {
    let objects = informer.state().unwrap().cached().flatten();
    let mut names: Vec<_> = objects.map(|object| object.metadata().name().to_owned()).collect();
    names.sort();
    names
}

async fn failure<K>(informer: &Informer<K>, kind: FailureKind) -> Failure {
    let found = informer.wait_for(|all| all[0].failure().filter(|it| it.kind() == kind).cloned());
    let found = tokio::time::timeout(PATIENCE, found).await;
    found.unwrap_or_else(|_| panic!("no {kind:?}, but {}", informer.status()[0]))
}

async fn live<K>(informer: &Informer<K>) {
    patiently("recovery", informer.wait_for(|all| all[0].is_live().then_some(()))).await;
}
