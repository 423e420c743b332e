use serde_json::{Value, json};

use super::pair::*;

fn spec(spec: Value) -> Value {
    widget("a", json!({ "spec": spec }))
}

#[tokio::test]
async fn managers_conflict_share_and_take_over() {
    let mut pair = Pair::new("conflicts").await;
    let one = format!("{}/a", pair.config_maps());
    let data = |data: Value| config_map("a", json!({ "data": data }));
    let first = pair.expect(201, apply(&one, "x", data(json!({ "a": "1", "b": "1" })))).await;
    assert_eq!(
        pair.expect(200, apply(&one, "x", data(json!({ "a": "1", "b": "1" })))).await,
        first
    );
    let refused = pair.expect(409, apply(&one, "y", data(json!({ "a": "2" })))).await;
    assert_eq!(refused["conflicts"], json!([[".data.a", "conflict with \"x\""]]));
    pair.expect(200, apply(&one, "y", data(json!({ "a": "1" })))).await;
    let shared = pair.expect(200, apply(&one, "x", data(json!({ "c": "1" })))).await;
    assert_eq!(shared["data"], json!({ "a": "1", "c": "1" }));
    pair.expect(200, apply(&one, "y", data(json!({ "c": "2" }))).query("force=true")).await;
    pair.expect(200, merge(&one, json!({ "data": { "c": "3" } })).query("fieldManager=y")).await;
    pair.expect(409, apply(&one, "y", data(json!({ "c": "2" })))).await;
}

#[tokio::test]
async fn lists_merge_as_the_schema_says() {
    let mut pair = Pair::new("list-types").await;
    let one = format!("{}/a", pair.widgets());
    let part = |name: &str| json!({ "tags": [name], "ports": [{ "name": name, "port": 1 }], "env": { name: "" } });
    pair.expect(201, apply(&one, "x", spec(part("x")))).await;
    let both = pair.expect(200, apply(&one, "y", spec(part("y")))).await;
    assert_eq!(both["spec"]["tags"], json!(["x", "y"]));
    pair.expect(409, apply(&one, "z", spec(json!({ "ports": [{ "name": "x", "port": 2 }] }))))
        .await;
    let whole = |name: &str| spec(json!({ "args": [name], "selector": { name: "" } }));
    let left = pair.expect(200, apply(&one, "x", whole("x"))).await;
    assert_eq!(left["spec"]["ports"], json!([{ "name": "y", "port": 1, "protocol": "TCP" }]));
    let refused = pair.expect(409, apply(&one, "y", whole("y"))).await;
    assert_eq!(refused["conflicts"].as_array().unwrap().len(), 2);
    pair.expect(200, apply(&one, "x", widget("a", json!({})))).await;
    assert!(pair.expect(200, apply(&one, "y", widget("a", json!({})))).await["spec"].is_null());
}

#[tokio::test]
async fn nulls_and_empty_values_are_applied() {
    let mut pair = Pair::new("nulls").await;
    let one = format!("{}/a", pair.widgets());
    pair.expect(201, apply(&one, "x", spec(json!({ "size": 1, "note": "n", "env": { "a": "" } }))))
        .await;
    for (code, fields) in [
        (200, json!({ "size": 1, "note": null, "env": { "a": "" } })),
        (422, json!({ "size": null })),
        (200, json!({ "size": 1, "tags": [], "args": [], "limits": {}, "env": { "a": "" } })),
        (422, json!({ "size": 1, "env": {} })),
        (200, json!({ "size": 1, "mode": "fast", "extra": { "a": { "b": [1] } } })),
        (200, json!({ "size": 1 })),
    ] {
        pair.expect(code, apply(&one, "x", spec(fields))).await;
    }
}

#[tokio::test]
async fn status_has_its_own_managers() {
    let mut pair = Pair::new("apply-status").await;
    let (one, status) = (format!("{}/a", pair.widgets()), format!("{}/a/status", pair.widgets()));
    let both = |size: u8, phase: &str| {
        widget("a", json!({ "spec": { "size": size }, "status": { "phase": phase } }))
    };
    pair.expect(404, apply(&status, "x", both(1, "A"))).await;
    assert!(pair.expect(201, apply(&one, "x", both(1, "A"))).await["status"].is_null());
    let after = pair.expect(200, apply(&status, "x", both(2, "B"))).await;
    assert_eq!((&after["spec"]["size"], &after["status"]["phase"]), (&json!(1), &json!("B")));
    pair.expect(409, apply(&status, "y", both(2, "C"))).await;
    assert_eq!(pair.expect(200, apply(&one, "x", both(3, "D"))).await["status"]["phase"], "B");
}

#[tokio::test]
async fn ownership_can_be_reset() {
    let mut pair = Pair::new("reset").await;
    let one = format!("{}/a", pair.widgets());
    pair.expect(201, apply(&one, "x", spec(json!({ "size": 1 })))).await;
    pair.expect(200, merge(&one, json!({ "metadata": { "managedFields": [{}] } }))).await;
    let untracked = pair.expect(200, merge(&one, json!({ "spec": { "size": 2 } }))).await;
    assert!(untracked["metadata"]["managedFields"].is_null());
    let refused = pair.expect(409, apply(&one, "x", spec(json!({ "size": 1 })))).await;
    assert!(refused["conflicts"].to_string().contains("before-first-apply"));
    pair.expect(200, apply(&one, "x", spec(json!({ "size": 2 })))).await;
}

#[tokio::test]
async fn bad_applies_are_refused() {
    let mut pair = Pair::new("bad-apply").await;
    let one = format!("{}/a", pair.widgets());
    let metadata = |fields: Value| widget("a", json!({ "metadata": fields }));
    pair.expect(422, apply(&one, "", spec(json!({})))).await;
    for (code, object) in [
        (400, json!({ "spec": {} })),
        (400, widget("b", json!({}))),
        (400, metadata(json!({ "managedFields": [{ "manager": "x" }] }))),
        (409, metadata(json!({ "uid": "gone" }))),
        (500, spec(json!({ "unknown": 1 }))),
        (500, spec(json!({ "size": "large" }))),
        (500, spec(json!({ "tags": ["a", "a"] }))),
        (500, spec(json!({ "ports": [{ "port": 1 }] }))),
        (422, spec(json!({ "size": -1 }))),
        (201, spec(json!({ "size": 1 }))),
        (200, spec(json!({ "size": 2 }))),
        (409, metadata(json!({ "resourceVersion": "~rv0~" }))),
    ] {
        pair.expect(code, apply(&one, "x", object)).await;
    }
}

/// The cause of a well-known hot loop, so the simulator must not hide it.
#[tokio::test]
async fn only_empty_metadata_on_a_custom_resource_makes_a_repeated_apply_write() {
    let mut pair = Pair::new("repeats").await;
    let (widgets, config_maps) = (pair.widgets(), pair.config_maps());
    let empty = json!({ "metadata": { "labels": {}, "finalizers": [] } });
    let ignored = json!({ "status": { "phase": "A" }, "spec": { "mode": null } });
    let cases = [
        (format!("{widgets}/a"), widget("a", empty.clone()), true),
        (format!("{widgets}/b"), widget("b", ignored), false),
        (format!("{config_maps}/c"), config_map("c", empty), false),
    ];
    let mut created = Vec::new();
    for (path, object, _) in &cases {
        created.push(pair.expect(201, apply(path, "x", object.clone())).await);
    }
    // What changes is the manager's time, which is in seconds.
    tokio::time::sleep(std::time::Duration::from_millis(1100)).await;
    for ((path, object, writes), first) in cases.into_iter().zip(created) {
        let second = pair.expect(200, apply(&path, "x", object)).await;
        let third = pair.expect(200, merge(&path, json!({}))).await;
        assert_eq!([first != second, second != third], [writes; 2]);
    }
}

#[tokio::test]
async fn an_apply_needs_a_name_only_to_create() {
    let mut pair = Pair::new("nameless").await;
    for (all, mut object) in [
        (pair.widgets(), spec(json!({ "size": 1 }))),
        (pair.config_maps(), config_map("a", json!({ "data": { "a": "1" } }))),
    ] {
        let (one, named) = (format!("{all}/a"), object.clone());
        object.as_object_mut().unwrap().remove("metadata");
        pair.expect(400, apply(&one, "x", object.clone())).await;
        pair.expect(201, apply(&one, "x", named)).await;
        pair.expect(200, apply(&one, "x", object)).await;
    }
}
