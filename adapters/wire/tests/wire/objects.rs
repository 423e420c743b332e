use std::collections::BTreeMap;

use keelwatch_core::Object as _;
use keelwatch_wire::Transform;
use serde::Deserialize;

use super::*;

fn transformed(transform: Transform, json: impl ToString) -> Result<Object, Unreadable> {
    ingest(&mut Ingester::new(&pods(), &Config::default(), Some(transform)), json)
}

#[test]
fn metadata_is_read_without_decoding() {
    let json = json!({ "metadata": {
        "name": "a", "uid": "u", "resourceVersion": "5", "generation": 2,
        "labels": { "z": "1", "app": "say \"hi\"" },
        "ownerReferences": [{ "apiVersion": "v1", "kind": "K", "name": "o", "uid": "x", "controller": true }],
        "finalizers": ["f"], "deletionTimestamp": "2026-01-01T00:00:00Z",
    } });
    let object = ingest(&mut ingester(&Config::default()), json).unwrap();
    let meta = object.metadata();
    assert_eq!((meta.namespace(), meta.name(), meta.uid(), meta.version()), (None, "a", "u", "5"));
    assert_eq!((meta.generation(), meta.label("z"), meta.label("y")), (Some(2), Some("1"), None));
    assert!(meta.labels().eq([("app", "say \"hi\""), ("z", "1")]) && meta.finalizers().eq(["f"]));
    assert!(matches!(meta.owners(), [owner] if owner.name() == "o" && owner.is_controller()));
    assert_eq!(meta.deletion_timestamp(), Some("2026-01-01T00:00:00Z"));
}

#[test]
fn the_bytes_come_back_as_sent_with_the_type_filled_in() {
    let rest = r#""metadata":{"name":"a"},"z":123456789012345678901234567890,"a":1.10}"#;
    let object = ingest(&mut ingester(&Config::default()), format!("{{{rest}")).unwrap();
    assert_eq!(object.json(), format!(r#"{{"kind":"Pod","apiVersion":"v1",{rest}"#));
}

#[test]
fn an_equal_object_reuses_the_stored_handle_however_it_is_laid_out() {
    let mut ingester = ingester(&Config::default());
    let stored = ingest(&mut ingester, pod("a", json!(1))).unwrap();
    for (json, reused) in [
        (pod("a", json!(1)).to_string(), true),
        (format!("{:#}", pod("a", json!(1))), true),
        (pod("a", json!(2)).to_string(), false),
    ] {
        let object =
            ingester.ingest(Raw::json(json.as_bytes()), 0, |_| Some(stored.clone())).unwrap();
        assert_eq!((object.ptr_eq(&stored), object.same_contents(&stored)), (reused, reused));
    }
}

#[test]
fn a_misfit_names_the_object_and_the_field_but_never_a_secrets_value() {
    #[derive(Debug, Deserialize)]
    struct Numbers {
        #[serde(rename = "data")]
        _data: BTreeMap<String, u32>,
    }
    let json = json!({ "metadata": { "name": "db" }, "data": { "password": "hunter2" } });
    for (plural, quoted) in [("configmaps", true), ("secrets", false)] {
        let mut ingester =
            Ingester::new(&ResourceType::new("", "v1", "K", plural), &Config::default(), None);
        let object = ingest(&mut ingester, &json).unwrap();
        let error = object.decode::<Numbers>().unwrap_err().to_string();
        assert!(
            error.starts_with("cannot read db: ") && error.contains("at data.password"),
            "{error}"
        );
        assert_eq!(error.contains("hunter2"), quoted);
        assert!(!format!("{object:?} {:?}", object.metadata()).contains("hunter2"));
    }
}

#[test]
fn dropping_managed_fields_leaves_everything_else() {
    for metadata in [
        r#"{"managedFields":[{"a":1}],"name":"a"}"#,
        r#"{"name":"a","managedFields":[{"a":1}]}"#,
        "{ \"name\":\"a\" ,\n \"managedFields\" : [ ] }",
        r#"{"name":"a"}"#,
    ] {
        let json = format!(r#"{{"managedFields":1,"metadata":{metadata}}}"#);
        let object = transformed(Transform::drop_managed_fields(), json).unwrap();
        assert_eq!(
            object.decode::<Value>().unwrap(),
            json!({ "apiVersion": "v1", "kind": "Pod", "managedFields": 1, "metadata": { "name": "a" } })
        );
    }
}

#[test]
fn a_transform_may_change_anything_but_identity() {
    let json = pod("a", json!({}));
    let relabel = Transform::new(|pod| pod["metadata"]["labels"] = json!({ "kind": pod["kind"] }));
    assert_eq!(transformed(relabel, &json).unwrap().metadata().label("kind"), Some("Pod"));

    for (transform, reason) in [
        (Transform::new(|pod| pod["metadata"]["name"] = "b".into()), "changed its name"),
        (Transform::new(|pod| *pod = Value::Null), "after the transform"),
        (Transform::new(|_| panic!("a bug in the transform")), "panicked"),
    ] {
        let error = transformed(transform, &json).unwrap_err().to_string();
        assert!(error.starts_with("cannot read ns/a") && error.contains(reason), "{error}");
    }
}

#[test]
fn metadata_counts_towards_the_weight_however_well_it_packs() {
    let json = json!({ "metadata": { "name": "a", "finalizers": ["f".repeat(500_000)] } });
    assert!(ingest(&mut ingester(&Config::default()), json).unwrap().weight() > 500_000);
}
