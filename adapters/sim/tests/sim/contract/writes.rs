use serde_json::{Value, json};

use super::pair::*;

type Make = fn(&str, Value) -> Value;

/// A built-in kind and a custom one.
fn kinds(pair: &Pair) -> [(String, Make); 2] {
    [(pair.config_maps(), config_map), (pair.widgets(), widget)]
}

fn metadata(fields: Value) -> Value {
    json!({ "metadata": fields })
}

#[tokio::test]
async fn versions_guard_updates_and_survive_no_ops() {
    let mut pair = Pair::new("versions").await;
    for (all, make) in kinds(&pair) {
        let (one, labelled) = (format!("{all}/a"), metadata(json!({ "labels": { "x": "1" } })));
        pair.expect(404, get(&one)).await;
        pair.expect(404, merge(&one, json!({}))).await;
        pair.expect(404, put(&one, make("a", json!({})))).await;
        let first = pair.expect(201, post(&all, make("a", labelled.clone()))).await;
        pair.expect(409, post(&all, make("a", json!({})))).await;
        assert_eq!(pair.expect(200, put(&one, first.clone())).await, first);
        assert_eq!(pair.expect(200, merge(&one, labelled)).await, first);

        let second =
            pair.expect(200, merge(&one, metadata(json!({ "labels": { "x": "2" } })))).await;
        let stale = &first["metadata"]["resourceVersion"];
        assert_ne!(second["metadata"]["resourceVersion"], *stale);
        pair.expect(409, put(&one, first.clone())).await;
        pair.expect(409, merge(&one, metadata(json!({ "resourceVersion": stale })))).await;
        pair.expect(409, put(&one, make("a", metadata(json!({ "uid": "other" }))))).await;
        pair.expect(422, merge(&one, metadata(json!({ "uid": "other" })))).await;
        let unconditional = if all == pair.widgets() { 422 } else { 200 };
        pair.expect(unconditional, put(&one, make("a", json!({})))).await;

        pair.expect(409, delete(&one, json!({ "preconditions": { "uid": "other" } }))).await;
        pair.expect(409, delete(&one, json!({ "preconditions": { "resourceVersion": stale } })))
            .await;
        let exact = json!({ "preconditions": { "uid": first["metadata"]["uid"] } });
        assert_eq!(pair.expect(200, delete(&one, exact)).await["status"], "Success");
        pair.expect(404, delete(&one, Value::Null)).await;
    }
}

#[tokio::test]
async fn bad_writes_are_refused() {
    let mut pair = Pair::new("bad").await;
    for (all, make) in kinds(&pair) {
        let owner = |name| json!({ "apiVersion": "v1", "kind": "Pod", "name": name, "uid": name, "controller": true });
        for (code, name, fields) in [
            (422, "", json!({})),
            (422, "Capital", json!({})),
            (422, "a/b", json!({})),
            (422, "a", json!({ "labels": { "bad key": "x" } })),
            (422, "a", json!({ "labels": { "x": "bad/value" } })),
            (422, "a", json!({ "annotations": { "a/b/c": "" } })),
            (422, "a", json!({ "ownerReferences": [owner("x"), owner("y")] })),
            (422, "a", json!({ "ownerReferences": [owner("")] })),
            (400, "a", json!({ "labels": { "x": 1 } })),
            (400, "a", json!({ "namespace": "default" })),
            (500, "a", json!({ "resourceVersion": "1" })),
        ] {
            pair.expect(code, post(&all, make(name, metadata(fields)))).await;
        }
        pair.expect(400, post(&all, json!([]))).await;
        pair.expect(404, post(&all.replace("contract-bad", "nowhere"), make("a", json!({})))).await;
        pair.expect(201, post(&all, make("a", json!({})))).await;
        let one = format!("{all}/a");
        pair.expect(400, put(&one, make("b", json!({})))).await;
        pair.expect(400, merge(&one, metadata(json!({ "name": "b" })))).await;
        pair.expect(422, merge(&one, metadata(json!({ "labels": { "x": 1 } })))).await;
        pair.expect(
            422,
            merge(&one, metadata(json!({ "deletionTimestamp": "2030-01-01T00:00:00Z" }))),
        )
        .await;
        pair.expect(422, merge(&one, json!({})).query("force=true")).await;
        pair.expect(422, merge(&one, json!({})).query("dryRun=Some")).await;
        pair.expect(415, merge(&one, json!({})).media("application/json")).await;
        pair.expect(400, json_patch(&one, json!({}))).await;
        pair.expect(422, delete(&one, json!({ "propagationPolicy": "Sideways" }))).await;
    }
    pair.expect(405, post(&format!("{}/a", pair.config_maps()), json!({}))).await;
    pair.expect(404, get(&format!("{}/a/status", pair.config_maps()))).await;
    pair.expect(404, get("/apis/nothing.keelwatch.test/v1/things")).await;
    pair.expect(400, post(&pair.widgets(), metadata(json!({ "name": "untyped" })))).await;
}

#[tokio::test]
async fn finalizers_hold_an_object() {
    let mut pair = Pair::new("finalizers").await;
    for (all, make) in kinds(&pair) {
        let (one, path) = (format!("{all}/a"), "/metadata/finalizers");
        pair.expect(200, get(&all)).await;
        pair.expect(201, post(&all, make("a", json!({})))).await;
        let add = json!([
            { "op": "test", "path": path, "value": null },
            { "op": "add", "path": path, "value": ["keelwatch.test/hold"] },
        ]);
        pair.expect(200, json_patch(&one, add.clone())).await;
        pair.expect(422, json_patch(&one, add)).await;

        let marked = pair.expect(200, delete(&one, Value::Null)).await;
        assert!(marked["metadata"]["deletionTimestamp"].is_string());
        assert_eq!(pair.expect(200, delete(&one, Value::Null)).await, marked);
        pair.expect(409, post(&all, make("a", json!({})))).await;
        let another =
            json!([{ "op": "add", "path": format!("{path}/-"), "value": "keelwatch.test/x" }]);
        pair.expect(422, json_patch(&one, another)).await;
        pair.expect(
            200,
            json_patch(&one, json!([{ "op": "remove", "path": format!("{path}/0") }])),
        )
        .await;
        pair.expect(404, get(&one)).await;

        pair.expect(201, post(&all, make("end", json!({})))).await;
        let events = pair.watch(get(&all).query("resourceVersion=~list~")).await;
        assert_eq!(
            summary(&events),
            ["ADDED a", "MODIFIED a", "MODIFIED a", "DELETED a", "ADDED end"]
        );
    }
}

#[tokio::test]
async fn propagation_policies_become_finalizers() {
    let mut pair = Pair::new("policies").await;
    for (all, make) in kinds(&pair) {
        let one = format!("{all}/a");
        pair.expect(201, post(&all, make("a", json!({})))).await;
        for (policy, finalizer) in [("Orphan", "orphan"), ("Foreground", "foregroundDeletion")] {
            let held = pair.expect(200, delete(&one, json!({ "propagationPolicy": policy }))).await;
            assert_eq!(held["metadata"]["finalizers"], json!([finalizer]));
        }
        pair.expect(200, delete(&one, Value::Null)).await;
        pair.expect(200, delete(&one, Value::Null).query("propagationPolicy=Background")).await;
        pair.expect(404, get(&one)).await;
    }
}

#[tokio::test]
async fn dry_runs_store_nothing() {
    let mut pair = Pair::new("dry").await;
    for (all, make) in kinds(&pair) {
        let one = format!("{all}/a");
        pair.expect(201, post(&all, make("a", json!({}))).query("dryRun=All")).await;
        pair.expect(201, apply(&one, "x", make("a", json!({}))).query("dryRun=All")).await;
        pair.expect(404, get(&one)).await;
        let stored = pair.expect(201, post(&all, make("a", json!({})))).await;
        pair.expect(409, post(&all, make("a", json!({}))).query("dryRun=All")).await;
        pair.expect(
            200,
            merge(&one, metadata(json!({ "labels": { "x": "1" } }))).query("dryRun=All"),
        )
        .await;
        pair.expect(200, delete(&one, json!({ "dryRun": ["All"] }))).await;
        pair.expect(200, delete(&one, json!({ "dryRun": ["All"], "propagationPolicy": "Orphan" })))
            .await;
        assert_eq!(pair.expect(200, get(&one)).await, stored);
    }
}

#[tokio::test]
async fn names_are_generated() {
    let mut pair = Pair::new("generated").await;
    pair.narrow = |object| {
        object["metadata"]["name"] = object["metadata"]["name"].as_str().unwrap().len().into();
    };
    for (prefix, length) in [("a-".to_owned(), 7), ("a".repeat(70), 63)] {
        let request = post(&pair.config_maps(), metadata(json!({ "generateName": prefix })));
        assert_eq!(pair.expect(201, request).await["metadata"]["name"], length);
    }
}

#[tokio::test]
async fn status_and_generation_are_kept_apart() {
    let mut pair = Pair::new("status").await;
    let (all, one) = (pair.widgets(), format!("{}/a", pair.widgets()));
    let both =
        |size: u8, phase: &str| json!({ "spec": { "size": size }, "status": { "phase": phase } });
    let outline = |it: Value| {
        json!([it["metadata"]["generation"], it["spec"]["size"], it["status"]["phase"]])
    };
    assert_eq!(
        outline(pair.expect(201, post(&all, widget("a", both(1, "A")))).await),
        json!([1, 1, null])
    );
    let status = format!("{one}/status");
    assert_eq!(outline(pair.expect(200, merge(&status, both(2, "B"))).await), json!([1, 1, "B"]));
    assert_eq!(outline(pair.expect(200, merge(&one, both(3, "C"))).await), json!([2, 3, "B"]));
    let labels = metadata(json!({ "labels": { "x": "1" }, "generation": 9 }));
    assert!(pair.expect(200, merge(&status, labels.clone())).await["metadata"]["labels"].is_null());
    let mut latest = pair.expect(200, merge(&one, labels)).await;
    latest["status"]["phase"] = "D".into();
    assert_eq!(outline(pair.expect(200, put(&status, latest)).await), json!([2, 3, "D"]));
    pair.expect(200, get(&status)).await;
}

#[tokio::test]
async fn json_patches_follow_the_servers_dialect() {
    let mut pair = Pair::new("json-patch").await;
    let (all, one) = (pair.widgets(), format!("{}/a", pair.widgets()));
    pair.expect(201, post(&all, widget("a", json!({ "spec": { "args": ["x"] } })))).await;
    for (code, operation) in [
        (200, json!({ "op": "replace", "path": "/spec/size", "value": 1 })),
        (200, json!({ "op": "copy", "from": "/spec/args/0", "path": "/spec/note" })),
        (200, json!({ "op": "move", "from": "/spec/note", "path": "/spec/args/0" })),
        (200, json!({ "op": "test", "path": "/spec/args", "value": ["x", "x"] })),
        (422, json!({ "op": "test", "path": "/spec/size", "value": 2 })),
        (422, json!({ "op": "test", "path": "/spec/env/x", "value": null })),
        (422, json!({ "op": "add", "path": "/spec/env/x", "value": "y" })),
        (422, json!({ "op": "remove", "path": "/spec/note" })),
        (422, json!({ "op": "replace", "path": "/spec/args/5", "value": "y" })),
    ] {
        pair.expect(code, json_patch(&one, json!([operation]))).await;
    }
}

#[tokio::test]
async fn collections_are_deleted_by_selector() {
    let mut pair = Pair::new("collection").await;
    for (all, make) in kinds(&pair) {
        for (name, label) in [("a", "1"), ("b", "2"), ("c", "1")] {
            pair.expect(201, post(&all, make(name, metadata(json!({ "labels": { "x": label } })))))
                .await;
        }
        let deleted =
            pair.expect(200, delete(&all, Value::Null).query("labelSelector=x%3D1")).await;
        assert_eq!(names(&deleted), ["a", "c"]);
        assert_eq!(names(&pair.expect(200, get(&all)).await), ["b"]);
    }
}
