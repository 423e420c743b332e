//! Filling a real API server with the workloads, and reading back what it made of them.

use base64::prelude::{BASE64_STANDARD, Engine};
use fastrand::Rng;
use futures_util::{StreamExt, stream};
use http_body_util::BodyExt;
use keelwatch_bench::{PROTOBUF, gadget_kind, protobuf};
use keelwatch_testbed::{Admin, ControlPlane, eventually};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::pods::{self, NewPod};

const GADGETS_PER_KIND: usize = 5;
const WRITERS: usize = 8;

async fn each(count: usize, write: impl AsyncFn(u64)) {
    stream::iter(0..count as u64).for_each_concurrent(WRITERS, |number| write(number)).await;
}

pub(crate) async fn start() -> ControlPlane {
    let plane = ControlPlane::start(&[]).await;
    let admin = plane.admin();
    each(pods::NAMESPACES as usize, async |n| drop(admin.namespace(&pods::namespace(n)).await))
        .await;
    plane
}

/// Returns the path of their list.
pub(crate) async fn create_config_maps(admin: &Admin, count: usize) -> String {
    let path = admin.namespace("settings").await;
    each(count, async |number| {
        let data = json!({ "level": "info", "token": pods::hex(&mut Rng::with_seed(number), 16) });
        let map = json!({ "metadata": { "name": format!("map-{number:04}") }, "data": data });
        admin.create(&format!("{path}?fieldManager=bench"), map).await;
    })
    .await;
    path
}

pub(crate) async fn create_pods(admin: &Admin, count: usize, apps: usize) {
    each(count, async |number| {
        let NewPod { namespace, name, pod, status } = pods::pod(number, apps as u64);
        let path = format!("/api/v1/namespaces/{namespace}/pods");
        admin.create(&format!("{path}?fieldManager=kube-controller-manager"), pod).await;
        admin.patch(&format!("{path}/{name}/status?fieldManager=kubelet"), status).await;
    })
    .await;
}

/// One to three values of random bytes, with as many of each order of size from 32 B to 16 KiB.
pub(crate) async fn create_secrets(admin: &Admin, count: usize) {
    each(count, async |number| {
        let mut random = Rng::with_seed(number);
        let data = Map::from_iter((0..random.u8(1..4)).map(|position| {
            let mut bytes = vec![0; (5.0 + 9.0 * random.f64()).exp2() as usize];
            random.fill(&mut bytes);
            (format!("key-{position}"), BASE64_STANDARD.encode(bytes).into())
        }));
        let path =
            format!("/api/v1/namespaces/{}/secrets?fieldManager=bench", pods::namespace(number));
        let metadata = json!({ "name": format!("secret-{}", pods::hex(&mut random, 12)) });
        admin.create(&path, json!({ "metadata": metadata, "data": data })).await;
    })
    .await;
}

pub(crate) async fn create_gadgets(admin: &Admin, kinds: usize) {
    each(kinds, async |number| {
        let (kind, path) = (gadget_kind(number as usize), gadgets_path(number as usize));
        let schema = json!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true });
        let definition = json!({
            "metadata": { "name": format!("{}.{}", kind.plural, kind.group) },
            "spec": {
                "group": kind.group, "scope": "Cluster",
                "names": { "plural": kind.plural, "kind": kind.kind },
                "versions": [{ "name": "v1", "served": true, "storage": true, "schema": { "openAPIV3Schema": schema } }],
            },
        });
        admin.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition).await;
        eventually("a CRD to be served", async || admin.status_of(&path).await == Some(200)).await;
        for replicas in 0..GADGETS_PER_KIND {
            let gadget = json!({
                "apiVersion": kind.api_version, "kind": kind.kind,
                "metadata": { "name": format!("gadget-{replicas}"), "labels": { "tier": "web" } },
                "spec": { "image": format!("registry.example/g{number}:v1"), "replicas": replicas, "zones": ["a", "b"] },
            });
            admin.create(&format!("{path}?fieldManager=bench"), gadget).await;
        }
    })
    .await;
}

pub(crate) fn gadgets_path(number: usize) -> String {
    let kind = gadget_kind(number);
    format!("/apis/{}/{}", kind.api_version, kind.plural)
}

/// The items of a list, byte for byte.
pub(crate) async fn record(admin: &Admin, path: &str) -> Vec<String> {
    #[derive(Deserialize)]
    struct Page {
        metadata: Value,
        items: Vec<Box<RawValue>>,
    }
    let (mut items, mut token) = (Vec::new(), Some(String::new()));
    while let Some(page) = token {
        let request = http::Request::get(format!("{path}?limit=500&continue={page}"));
        let page: Page = admin.client().request(request.body(Vec::new()).unwrap()).await.unwrap();
        items.extend(page.items.iter().map(|item| item.get().to_owned()));
        token = page.metadata["continue"].as_str().filter(|it| !it.is_empty()).map(Into::into);
    }
    items
}

/// The messages of the items of a list.
pub(crate) async fn record_protobuf(admin: &Admin, path: &str) -> Vec<Vec<u8>> {
    let request = http::Request::get(path).header("accept", PROTOBUF);
    let response = admin.client().send(request.body(Vec::new().into()).unwrap()).await.unwrap();
    let body = response.into_body().collect().await.unwrap().to_bytes();
    protobuf::all(protobuf::at(&body[4..], &[2]), 2).map(Into::into).collect()
}
