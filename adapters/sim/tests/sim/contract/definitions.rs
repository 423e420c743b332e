use serde_json::{Value, json};

use super::pair::*;

#[tokio::test]
async fn objects_are_pruned_defaulted_and_validated() {
    let mut pair = Pair::new("schema").await;
    let all = pair.widgets();
    let spec = json!({
        "unknown": 1, "size": null, "mode": null, "note": null, "extra": { "kept": null },
        "ports": [{ "name": "a", "unknown": 1 }], "args": [], "env": {},
    });
    let untidy =
        widget("a", json!({ "spec": spec, "other": 1, "metadata": { "odd": 1, "labels": {} } }));
    pair.expect(400, post(&all, untidy.clone()).query("fieldValidation=Strict")).await;
    let expected = json!({
        "mode": "slow", "note": null, "extra": { "kept": null },
        "ports": [{ "name": "a", "protocol": "TCP" }], "args": [], "env": {},
    });
    assert_eq!(pair.expect(201, post(&all, untidy)).await["spec"], expected);
    let patch = |spec: Value| merge(&format!("{all}/a"), json!({ "spec": spec }));
    pair.expect(422, patch(json!({ "unknown": 1 })).query("fieldValidation=Strict")).await;
    pair.expect(415, patch(json!({})).media("application/strategic-merge-patch+json")).await;
    for spec in [
        json!({ "size": "large" }),
        json!({ "size": 1.5 }),
        json!({ "size": 101 }),
        json!({ "mode": "medium" }),
        json!({ "tags": ["a", "a"] }),
        json!({ "args": [null] }),
        json!({ "ports": [{ "port": 1 }] }),
    ] {
        pair.expect(422, patch(spec)).await;
    }
}

#[tokio::test]
async fn a_definition_is_established_changed_and_deleted() {
    let (mut pair, group) = (Pair::new("lifecycle").await, "lifecycle.keelwatch.test");
    // A real server's controllers write the status in several steps, under their own name.
    pair.narrow = |body| {
        if body["kind"] == "CustomResourceDefinition" {
            let metadata = body["metadata"].as_object_mut().unwrap();
            metadata.retain(|field, _| field != "managedFields" && field != "resourceVersion");
            body["status"].as_object_mut().unwrap().retain(|_, value| !value.is_null());
        }
    };
    let (mut crd, definition) = (widget_crd(group), format!("{CRDS}/widgets.{group}"));
    let [v1, v2] = ["v1", "v2"].map(|it| pair.path(&format!("{group}/{it}"), "widgets"));
    let mut misnamed = crd.clone();
    misnamed["metadata"]["name"] = format!("gadgets.{group}").into();
    pair.expect(422, post(CRDS, misnamed)).await;
    pair.expect(404, get(&v1)).await;
    pair.expect(201, post(CRDS, crd.clone())).await;
    pair.until(&get(&v1), |code, _| code == 200).await;
    let established = pair.expect(200, get(&definition)).await;
    assert_eq!(established["status"]["conditions"][1]["type"], "Established");
    let held = json!({ "metadata": { "finalizers": ["keelwatch.test/hold"] }, "spec": {} });
    pair.expect(201, post(&v1, object(&format!("{group}/v1"), "Widget", "a", held))).await;

    let first = &mut crd["spec"]["versions"][0];
    let size = "/schema/openAPIV3Schema/properties/spec/properties/size";
    first.pointer_mut(size).unwrap()["default"] = 7.into();
    let mut second = first.clone();
    (second["name"], second["storage"]) = ("v2".into(), false.into());
    pair.expect(200, merge(&definition, json!({ "spec": { "versions": [first, second] } }))).await;
    pair.until(&get(&v2), |code, _| code == 200).await;
    let converted = pair.expect(200, get(&format!("{v2}/a"))).await;
    assert_eq!(converted["apiVersion"], format!("{group}/v2"));
    assert_eq!(converted["spec"]["size"], 7);
    pair.expect(200, merge(&format!("{v2}/a"), json!({ "spec": { "size": 8 } }))).await;
    assert_eq!(pair.expect(200, get(&format!("{v1}/a"))).await["spec"]["size"], 8);

    for side in &pair.sides {
        assert_eq!(side.raw(&delete(&definition, Value::Null)).await.0, 200);
    }
    let one = format!("{v1}/a");
    pair.until(&get(&one), |_, it| it["metadata"]["deletionTimestamp"].is_string()).await;
    let late = post(&v1, object(&format!("{group}/v1"), "Widget", "b", json!({})));
    assert!(matches!(pair.send(late).await.0, 403 | 405));
    pair.expect(200, merge(&one, json!({ "metadata": { "finalizers": null } }))).await;
    pair.until(&get(&definition), |code, _| code == 404).await;
    pair.until(&get(&v1), |code, _| code == 404).await;
}
