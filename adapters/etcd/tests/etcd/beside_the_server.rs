//! What an API server writes, seen through it and through its etcd.

#[path = "../../examples/bootstrap/startup.rs"]
mod startup;

use std::sync::Arc;

use futures_util::{AsyncBufReadExt, TryStreamExt};
use http::{Method, Request};
use k8s_openapi::api::core::v1::ConfigMap;
use keelwatch_etcd::{Identity, Layout, ResourceType};
use keelwatch_kube::Informers;
use keelwatch_testbed::{Admin, ControlPlane, PATIENCE, User};
use tokio::sync::mpsc;

use super::*;

const SELECTOR: &str = "tier in (web,db),!skip";

/// Ends by creating `last`, which the selector matches.
async fn write_at_random(admin: &Admin, resource: &ResourceType, collection: &str, seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let new = |name: &str, labels: Value| {
        let metadata = json!({ "name": name, "labels": labels });
        json!({ "apiVersion": resource.api_version(), "kind": resource.kind(), "metadata": metadata })
    };
    for round in 0..400 {
        let name = format!("n{}", random.u8(..6));
        let (path, tier) = (format!("{collection}/{name}"), random.choice(["web", "db", "other"]));
        let patch = |metadata: Value| (Method::PATCH, &*path, json!({ "metadata": metadata }));
        let (method, path, body) = match random.u8(..12) {
            0..3 => (Method::POST, collection, new(&name, json!({ "tier": tier }))),
            3..5 => (Method::DELETE, &*path, Value::Null),
            5..7 => patch(json!({ "labels": { "tier": tier } })),
            7 => patch(json!({ "labels": { "skip": random.bool().then_some("") } })),
            8 => patch(json!({ "finalizers": ["example.io/hold"] })),
            9 => patch(json!({ "finalizers": null })),
            _ => patch(json!({ "annotations": { "round": round.to_string() } })),
        };
        // The object may be absent, present or terminating when it should not be.
        if let Err(error) = admin.request(method, path, &body).await {
            assert!(matches!(&error, kube::Error::Api(it) if it.code < 500), "{error}");
        }
    }
    admin.create(collection, new("last", json!({ "tier": "web" }))).await;
}

async fn through_the_server(admin: &Admin, collection: &str, revision: u64) -> Vec<String> {
    let selector = String::from_iter(form_urlencoded::byte_serialize(SELECTOR.as_bytes()));
    let path = format!("{collection}?watch=1&resourceVersion={revision}&labelSelector={selector}");
    let stream = admin.client().request_stream(Request::get(path).body(Vec::new()).unwrap()).await;
    let (mut lines, mut events) = (Box::pin(stream.unwrap().lines()), Vec::<String>::new());
    while !events.last().is_some_and(|event| event.contains("last@")) {
        let event: Value = serde_json::from_str(&lines.try_next().await.unwrap().unwrap()).unwrap();
        let field = |name: &str| event["object"]["metadata"][name].as_str();
        let key = Vec::from_iter(field("namespace").into_iter().chain(field("name"))).join("/");
        let version = field("resourceVersion").unwrap();
        events.push(format!("{} {key}@{version}", event["type"].as_str().unwrap()));
    }
    events
}

#[tokio::test]
async fn random_writes_look_the_same_as_through_the_uncached_watch_of_the_server() {
    let plane = ControlPlane::start(&["--watch-cache=false"]).await;
    let (admin, etcd, seed) = (plane.admin(), client(plane.etcd().url()), fastrand::u64(..));
    admin.define_widgets("example.io").await;
    for (resource, collection) in [
        (ResourceType::new("", "v1", "ConfigMap", "configmaps"), &*admin.namespace("shop").await),
        (ResourceType::new("example.io", "v1", "Widget", "widgets"), "/apis/example.io/v1/widgets"),
    ] {
        let revision = plane.etcd().revision().await;
        let identity = Identity::new(resource.clone()).with_labels(SELECTOR);
        let selection = Layout::default().select(&identity).unwrap();
        let mut watch = open(&etcd, selection, Config::default().revision(revision)).await;
        let (theirs, ()) = tokio::join!(
            patiently("the server's events", through_the_server(&admin, collection, revision)),
            write_at_random(&admin, &resource, collection, seed),
        );
        assert_eq!(take(&mut watch, theirs.len()).await, theirs, "seed {seed}");
        for verb in ["ADDED", "MODIFIED", "DELETED"] {
            assert!(theirs.iter().any(|event| event.starts_with(verb)), "seed {seed}: no {verb}");
        }
    }
}

#[tokio::test]
async fn the_example_reads_a_role_before_the_server_starts_and_the_rest_after() {
    let mut plane = ControlPlane::start(&[]).await;
    let rules = json!([{ "apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list"] }]);
    let role = json!({ "metadata": { "name": "viewer" }, "rules": rules });
    let admin = plane.admin();
    admin.create("/apis/rbac.authorization.k8s.io/v1/clusterroles", role).await;
    let own_service = "/api/v1/namespaces/default/services/kubernetes";
    eventually("a Service", async || admin.status_of(own_service).await == Some(200)).await;
    plane.stop_api_server().await;

    let (sender, mut lines) = mpsc::unbounded_channel();
    let (server, etcd) = (plane.client(&User::admin()), client(plane.etcd().url()));
    let example = tokio::spawn(startup::run(server, etcd, "viewer", move |line| {
        sender.send(line).unwrap();
    }));
    let mut next_line = async || patiently("a line", lines.recv()).await.unwrap();
    assert_eq!(next_line().await, r#"viewer may ["get", "list"] ["pods"]"#);
    let waiting = next_line().await;
    assert!(
        waiting.starts_with("not synced: services: ") && !waiting.contains("role"),
        "{waiting}"
    );

    plane.start_api_server().await;
    assert_eq!(next_line().await, "the API server has 1 Services");
    example.await.unwrap().unwrap();
}

#[tokio::test]
async fn a_built_in_kind_is_read_as_its_type_and_a_newer_field_marks_it_incomplete() {
    let plane = ControlPlane::shared().await;
    let (admin, etcd) = (plane.admin(), Arc::new(client(plane.etcd().url())));
    let maps = admin.namespace("whole-object").await;
    let map = json!({ "metadata": { "name": "a" }, "data": { "colour": "ultramarine" } });
    let created = admin.create(&maps, map).await;

    let informers = Informers::builder(admin.client()).source_for("", "configmaps", etcd).build();
    let (whole, metadata) = (informers.typed::<ConfigMap>(), informers.metadata::<ConfigMap>());
    informers.start();
    informers.wait_for_sync(PATIENCE).await.unwrap();
    assert_eq!(
        json!(metadata.get(("whole-object", "a")).unwrap().unwrap().metadata),
        created["metadata"]
    );
    assert_eq!(json!(*whole.get(("whole-object", "a")).unwrap().unwrap()), created);

    let fields = b"\x0a\x11\x0a\x01b\x1a\x0cwhole-object\x12\x06\x0a\x01k\x12\x01v\x78\x01";
    let newer = [b"k8s\0\x0a\x0f\x0a\x02v1\x12\x09ConfigMap\x12\x1d", &fields[..]].concat();
    plane.etcd().put("/registry/configmaps/whole-object/b", &newer).await;
    let get = || whole.get(("whole-object", "b")).unwrap();
    eventually("the newer object", async || get().is_some()).await;
    assert_eq!(get().unwrap().data.as_ref().unwrap()["k"], "v");
    let objects = whole.state().unwrap().cached().flatten();
    let incomplete = objects.filter(|map| map.metadata().is_incomplete());
    assert_eq!(Vec::from_iter(incomplete.map(|map| map.metadata().name().to_owned())), ["b"]);
}

#[tokio::test]
async fn json_and_protobuf_of_one_kind_both_decode_with_their_revisions() {
    let plane = ControlPlane::shared().await;
    let (admin, prefix) = (plane.admin(), "/registry/roles/mixed/");
    let roles = "/apis/rbac.authorization.k8s.io/v1/namespaces/mixed/roles";
    admin.namespace("mixed").await;
    let rules = json!([{ "apiGroups": [""], "resources": ["pods"], "verbs": ["get"] }]);
    let first = admin.create(roles, json!({ "metadata": { "name": "a" }, "rules": rules })).await;
    let mut second = first.clone();
    second["metadata"] = json!({ "namespace": "mixed", "name": "b" });
    let revision = plane.etcd().put(&format!("{prefix}b"), second.to_string().as_bytes()).await;
    second["metadata"]["resourceVersion"] = revision.to_string().into();

    let selection = Selection::new(Range::prefix(prefix).unwrap());
    let mut watch = open(&client(plane.etcd().url()), selection, Config::default()).await;
    for expected in [first, second] {
        let Some(Ok(Event::Added(role))) = next(&mut watch).await else { panic!() };
        assert_eq!(role.decode::<Value>().unwrap(), expected);
    }
    plane.etcd().delete(&format!("{prefix}b")).await;
}
