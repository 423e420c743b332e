use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use keelwatch_testbed::{Admin, Fault, Proxy, eventually};

use super::*;

/// One resource that the server caches and one that it does not, as they resume differently.
const COLLECTIONS: [(&str, &str); 2] = [
    ("Secret", "/api/v1/namespaces/churn/secrets"),
    ("ConfigMap", "/api/v1/namespaces/churn/configmaps"),
];

type Folded = BTreeMap<(String, String), Value>;

fn key(object: &Value) -> (String, String) {
    (object["kind"].to_string(), object["metadata"]["name"].to_string())
}

/// Creates, changes and deletes objects, and counts the writes that were acknowledged.
async fn churn(admin: Admin, writes: Arc<AtomicUsize>, stop: Arc<AtomicBool>) {
    for step in (0..100_000usize).take_while(|_| !stop.load(Relaxed)) {
        let (collection, name) = (COLLECTIONS[step % 2].1, format!("o{}", step * 7 % 23));
        let body = json!({ "metadata": { "name": name, "labels": { "step": step.to_string() } } });
        let (method, path, body) = match step % 5 {
            0 | 1 => ("POST", collection.to_owned(), body),
            2 | 3 => ("PATCH", format!("{collection}/{name}"), body),
            _ => ("DELETE", format!("{collection}/{name}"), Value::Null),
        };
        let written = admin.request(method.parse().unwrap(), &path, &body).await;
        writes.fetch_add(usize::from(written.is_ok()), Relaxed);
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

/// Folds the output up to both `end` markers, checking each line against what came before.
async fn fold(mut run: Running) -> Folded {
    let (mut folded, mut markers) = (Folded::new(), 0);
    let version =
        |object: &Value| object["metadata"]["resourceVersion"].as_str()?.parse::<u64>().ok();
    while markers < COLLECTIONS.len() {
        let line = run.json().await;
        let object = &line["object"];
        let held = match line["type"].as_str().unwrap() {
            "SYNCED" => continue,
            "DELETED" => folded.remove(&key(object)),
            _ => folded.insert(key(object), object.clone()),
        };
        assert_eq!(held.is_none(), line["type"] == "ADDED", "{line}");
        assert!(held.as_ref().and_then(version) <= version(object), "went backwards: {line}");
        markers += usize::from(object["metadata"]["name"] == "zz-end");
    }
    folded
}

#[tokio::test(flavor = "multi_thread")]
async fn five_kills_of_the_api_server_during_churn_lose_nothing() {
    let mut plane = ControlPlane::start(&[]).await;
    plane.admin().namespace("churn").await;
    let mut run = Running::start(watch_with(
        &plane.kubeconfig(&User::admin()),
        "secrets,cm -n churn -o json",
    ));
    run.lines(2).await;
    let folding = tokio::spawn(fold(run));
    let (writes, stop) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicBool::new(false)));
    let churning = tokio::spawn(churn(plane.admin(), writes.clone(), stop.clone()));

    for kills in 0..=5 {
        let enough = writes.load(Relaxed) + 100;
        eventually("more writes", async || writes.load(Relaxed) >= enough).await;
        if kills < 5 {
            plane.kill_api_server();
            plane.start_api_server().await;
        }
    }
    stop.store(true, Relaxed);
    churning.await.unwrap();

    let mut listed = Folded::new();
    for (kind, collection) in COLLECTIONS {
        plane.admin().create_named(collection, "zz-end").await;
        for mut object in plane.admin().get(collection).await["items"].as_array().unwrap().clone() {
            (object["apiVersion"], object["kind"]) = ("v1".into(), kind.into());
            listed.insert(key(&object), object);
        }
    }
    assert!(listed.len() > 10);
    assert_eq!(folding.await.unwrap(), listed);
}

#[tokio::test]
async fn a_deletion_missed_in_an_outage_is_printed_as_stale() {
    let plane = ControlPlane::shared().await;
    let (admin, proxy) = (plane.admin(), Proxy::start(plane, &User::admin()).await);
    let maps = admin.namespace("stale").await;
    admin.create_named(&maps, "a").await;
    let mut run = Running::start(watch_with(proxy.kubeconfig(), "cm -n stale -o json"));
    assert_eq!(run.lines(2).await, ["ADDED v1 ConfigMap a", "SYNCED v1 ConfigMap 1"]);

    let gate = proxy.disconnect().await;
    run.reports("warning: configmaps in stale: connection failed").await;
    admin.delete(&format!("{maps}/a")).await;
    proxy.heal();
    proxy.once("watch=true", Fault::Answer(410, String::new()));
    gate.open();
    assert_eq!(run.lines(1).await, ["DELETED v1 ConfigMap a stale"]);
    run.reports("recovered after").await;
}
