//! How soon a child comes back if it is deleted just after a real API server has restarted, with
//! one reconciler on kube-rs's runtime and on keelwatch's.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use k8s_openapi::api::core::v1::Secret;
use keelwatch_kube::{Action, Controller, Informers};
use keelwatch_testbed::{Admin, ControlPlane, User};
use kube::api::{Patch, PatchParams};
use kube::runtime::{controller, watcher};
use kube::{Api, Client, CustomResource, CustomResourceExt, Resource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::{Instant, sleep};

/// Of each runtime. Each has its own client, namespace and jitter.
const OPERATORS: usize = 10;
const RESTARTS: usize = 3;
const REQUEUE: Duration = Duration::from_secs(300);
const RETRY: Duration = Duration::from_secs(1);
/// Longer than either runtime takes to forget the failures of the last restart.
const CALM: Duration = Duration::from_secs(130);
const RUNTIMES: [&str; 2] = ["keelwatch", "kube-rs"];

#[derive(Clone, Debug, CustomResource, Deserialize, Serialize, JsonSchema)]
#[kube(group = "example.io", version = "v1", kind = "App", namespaced)]
struct AppSpec {}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let mut times = [Vec::new(), Vec::new()];
    let mut plane = ControlPlane::start(&[]).await;
    let admin = plane.admin();
    Api::all(admin.client()).create(&Default::default(), &App::crd()).await.unwrap();
    wait_for(&admin, "/apis/example.io/v1/apps").await;
    let namespaces = RUNTIMES
        .map(|runtime| Vec::from_iter((0..OPERATORS).map(|nth| format!("{runtime}-{nth}"))));
    for namespace in namespaces.iter().flatten() {
        admin.namespace(namespace).await;
        let apps = Api::namespaced(admin.client(), namespace);
        apps.create(&Default::default(), &App::new("app", AppSpec {})).await.unwrap();
    }
    for (ours, theirs) in namespaces[0].iter().zip(&namespaces[1]) {
        tokio::spawn(on_keelwatch(plane.client(&User::admin()), ours.clone()));
        tokio::spawn(on_kube_rs(plane.client(&User::admin()), theirs.clone()));
    }

    for _ in 0..RESTARTS {
        sleep(CALM).await;
        plane.kill_api_server();
        plane.start_api_server().await;
        let trials = namespaces.iter().flatten().map(|namespace| delete_child(&admin, namespace));
        for (times, taken) in times.iter_mut().zip(join_all(trials).await.chunks(OPERATORS)) {
            times.extend_from_slice(taken);
        }
    }
    for (runtime, mut times) in RUNTIMES.into_iter().zip(times) {
        times.sort();
        let (least, median, most) = (times[0], times[times.len() / 2], times[times.len() - 1]);
        println!("{runtime}: median {median:.1?}, from {least:.1?} to {most:.1?}\n  {times:.1?}");
    }
}

/// The time until it is back.
async fn delete_child(admin: &Admin, namespace: &str) -> Duration {
    let (child, began) = (format!("/api/v1/namespaces/{namespace}/secrets/app"), Instant::now());
    admin.delete(&child).await;
    wait_for(admin, &child).await;
    began.elapsed()
}

async fn wait_for(admin: &Admin, path: &str) {
    let began = Instant::now();
    while admin.status_of(path).await != Some(200) {
        assert!(began.elapsed() < 3 * REQUEUE, "{path} has not come");
        sleep(Duration::from_millis(100).max(began.elapsed() / 100)).await;
    }
}

async fn write_child(app: &App, client: &Client) -> kube::Result<()> {
    let metadata =
        json!({ "name": app.name_any(), "ownerReferences": [app.controller_owner_ref(&())] });
    let child = Patch::Apply(json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata }));
    let secrets = Api::<Secret>::namespaced(client.clone(), &app.namespace().unwrap());
    secrets.patch(&app.name_any(), &PatchParams::apply("apps"), &child).await.map(drop)
}

async fn on_keelwatch(client: Client, namespace: String) {
    let informers = Informers::new(client);
    informers.start();
    let reconcile = async |app: Arc<App>, client: Arc<Client>| {
        write_child(&app, &client).await.map(|()| Action::requeue(REQUEUE))
    };
    Controller::new(informers.select::<App>().namespace(&namespace).informer())
        .owns(informers.select::<Secret>().namespace(&namespace).informer())
        .run(reconcile, Arc::new(informers.client()))
        .error_policy(|_, _, _| Action::requeue(RETRY))
        .for_each(async |_| {})
        .await;
}

async fn on_kube_rs(client: Client, namespace: String) {
    use controller::{Action, Controller};

    let reconcile = async |app: Arc<App>, client: Arc<Client>| {
        write_child(&app, &client).await.map(|()| Action::requeue(REQUEUE))
    };
    Controller::new(Api::<App>::namespaced(client.clone(), &namespace), watcher::Config::default())
        .owns(Api::<Secret>::namespaced(client.clone(), &namespace), watcher::Config::default())
        .run(reconcile, |_, _, _| Action::requeue(RETRY), Arc::new(client))
        .for_each(async |_| {})
        .await;
}
