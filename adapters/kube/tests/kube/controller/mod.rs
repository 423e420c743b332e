//! The controller runtime, in virtual time. Its objects are ConfigMaps, and Secrets relate to them.

mod children;
mod leading;
mod moving;
mod own_writes;
mod running;
mod sharding;
mod tap;
mod triggers;

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use keelwatch_kube::{Action, Controller, Informer, Informers};
use keelwatch_sim::Cluster;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tap::Tap;
use tokio::task::JoinHandle;
use tokio::time::sleep;

const SECOND: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Log(Mutex<Vec<String>>);

impl Log {
    fn push(&self, entry: impl ToString) {
        self.0.lock().push(entry.to_string());
    }

    /// What has been logged since the last call, once things have had a second to settle.
    async fn take(&self) -> Vec<String> {
        sleep(SECOND).await;
        std::mem::take(&mut self.0.lock())
    }
}

struct Stage {
    cluster: Cluster,
    informers: Informers,
    maps: Informer<ConfigMap>,
    /// On the informers' client.
    tap: Arc<Tap>,
    log: Arc<Log>,
}

impl Stage {
    /// With ConfigMaps `a` and `b`, and started informers.
    async fn new() -> Self {
        let stage = Self::on(Cluster::new(1));
        for name in ["a", "b"] {
            stage.set::<ConfigMap>(name, json!({})).await;
        }
        // Or `b` could reach a controller as a live change, and overtake `a`.
        sleep(SECOND).await;
        stage
    }

    fn on(cluster: Cluster) -> Self {
        let (client, tap) = Tap::on(cluster.client());
        let informers = Informers::builder(client).seed(1).build();
        informers.start();
        Self { maps: informers.typed(), informers, cluster, tap, log: Arc::default() }
    }

    fn api<K: Kind>(&self) -> Api<K> {
        Api::default_namespaced(self.cluster.client())
    }

    /// Makes an object's metadata this, creating it if need be.
    async fn set<K: Kind>(&self, name: &str, mut metadata: Value) -> K {
        metadata["name"] = name.into();
        let object = json!({ "apiVersion": K::api_version(&()), "kind": K::kind(&()), "metadata": metadata });
        self.api().patch(name, &PatchParams::apply("test"), &Patch::Apply(object)).await.unwrap()
    }

    async fn label<K: Kind>(&self, name: &str, value: &str) -> K {
        self.set(name, json!({ "labels": { "for": value } })).await
    }

    async fn delete<K: Kind>(&self, name: &str) {
        self.api::<K>().delete(name, &Default::default()).await.unwrap();
    }

    /// Runs `controller` with a reconciler that logs the names it is given.
    fn run(
        &self,
        controller: Controller<ConfigMap>,
    ) -> JoinHandle<Result<(), keelwatch_kube::Stopped>> {
        tokio::spawn(controller.run(log_name, self.log.clone()))
    }

    /// The same, past the first round.
    async fn settle(&self, controller: Controller<ConfigMap>) {
        self.run(controller);
        assert_eq!(self.log.take().await, ["a", "b"]);
    }
}

trait Kind:
    kube::Resource<Scope = kube::core::NamespaceResourceScope, DynamicType = ()>
    + Clone
    + std::fmt::Debug
    + serde::de::DeserializeOwned
{
}
impl Kind for ConfigMap {}
impl Kind for Secret {}

async fn log_name(map: Arc<ConfigMap>, log: Arc<Log>) -> Result<Action, String> {
    log.push(map.name_any());
    Ok(Action::await_change())
}

/// A reconciler that never returns, and notes in `ends` when it is dropped.
async fn endless(
    _: Arc<ConfigMap>,
    ends: Arc<Mutex<Vec<tokio::time::Instant>>>,
) -> Result<Action, String> {
    struct Witness(Arc<Mutex<Vec<tokio::time::Instant>>>);
    impl Drop for Witness {
        fn drop(&mut self) {
            self.0.lock().push(tokio::time::Instant::now());
        }
    }

    let _witness = Witness(ends);
    std::future::pending().await
}
