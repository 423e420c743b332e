//! Protobuf of a kind that the table lacks.

use keelwatch_core::{Object as _, Unreadable};
use keelwatch_wire::{Config, Raw, Retention, Transform};

use super::*;
use crate::{Ingester, LARGE_STORE, pods};

fn pod_message(spec: &str) -> Vec<u8> {
    let owner =
        [field(1, "Job"), field(3, "j"), field(4, "u1"), field(5, "batch/v1"), number(6, 1)];
    let metadata = metadata(&[
        field(5, "u2"),
        number(7, 3),
        nested(9, &[number(1, 86_400)]),
        map_entry(11, "app", "cart"),
        nested(13, &owner),
        field(14, "example.io/hold"),
        nested(17, &[field(1, "kubectl")]),
    ]);
    [metadata, field(2, spec)].concat()
}

fn pod(spec: &str) -> Object {
    decode(protobuf("v1alpha1", "Pod", &[pod_message(spec)])).unwrap()
}

fn secret() -> Object {
    let annotated = metadata(&[map_entry(12, "applied", PASSWORD)]);
    decode(protobuf("v1alpha1", "Secret", &[annotated, field(2, PASSWORD)])).unwrap()
}

fn ingest(
    mut ingester: Ingester,
    pod: &Object,
    stored: Option<&Object>,
) -> Result<Object, Unreadable> {
    let json = pod.json();
    let raw = Raw::json(json.as_bytes()).with_protobuf(pod.protobuf());
    ingester.ingest(raw, LARGE_STORE, |_| stored.cloned())
}

fn ingester(transform: Option<Transform>) -> Ingester {
    Ingester::new(&pods(), &Config::default(), transform)
}

#[test]
fn its_metadata_and_its_bytes_are_at_hand() {
    let pod = pod("spec");
    let meta = pod.metadata();
    assert_eq!((meta.key().to_string(), meta.uid(), meta.version()), ("ns/a".into(), "u2", "7"));
    assert_eq!((meta.generation(), meta.label("app")), (Some(3), Some("cart")));
    assert_eq!(meta.deletion_timestamp(), Some("1970-01-02T00:00:00Z"));
    assert!(meta.finalizers().eq(["example.io/hold"]));
    let [owner] = meta.owners() else { panic!("{meta:?}") };
    let names = [owner.api_version(), owner.kind(), owner.name(), owner.uid()];
    assert_eq!((names, owner.is_controller()), (["batch/v1", "Job", "j", "u1"], true));

    assert!(meta.is_incomplete());
    assert_eq!(pod.protobuf(), Some(&pod_message("spec")[..]));
    assert!(json_of(&pod).as_object().unwrap().keys().eq(["apiVersion", "kind", "metadata"]));
}

#[test]
fn label_selectors_work_on_it() {
    let value = protobuf("v1alpha1", "Pod", &[pod_message("")]);
    for (selector, is_wanted) in [("app=cart", true), ("app=till", false)] {
        let selection = everything().labels(selector).unwrap();
        assert_eq!(judge(&selection, &Codec::default(), KEY, &value).unwrap().is_some(), is_wanted);
    }
}

#[test]
fn asking_for_a_type_says_why_not_and_what_to_do() {
    let secret = secret();
    let refusal = secret.decode::<Value>().unwrap_err();
    for words in ["ns/a", "as protobuf", "no transcoder", "add one", "through the API server"] {
        assert_says(refusal.to_string(), words);
    }
    assert_eq!(secret.read::<Value>(Retention::Bounded), Err(refusal));
}

#[test]
fn debug_shows_no_body() {
    let secret = secret();
    assert_eq!(format!("{secret:?}"), r#"Object { key: ns/a, uid: "", version: "7", .. }"#);
    let raw = Raw::json(b"{}").with_protobuf(secret.protobuf());
    assert_eq!(format!("{raw:?}"), "Raw(2 bytes of JSON)");
}

#[test]
fn an_informer_keeps_weighs_and_compares_the_bytes() {
    let (small, large) = (pod("s"), pod(&"l".repeat(5000)));
    let stored = ingest(ingester(None), &small, None).unwrap();
    assert_eq!((stored.protobuf(), stored.json()), (small.protobuf(), small.json()));
    assert!(stored.decode::<Value>().is_err() && stored.same_contents(&small));
    assert!(ingest(ingester(None), &small, Some(&stored)).unwrap().ptr_eq(&stored));

    let changed = ingest(ingester(None), &large, Some(&stored)).unwrap();
    assert_eq!(changed.protobuf(), large.protobuf());
    assert!(!changed.same_contents(&stored) && changed.weight() >= stored.weight() + 4999);
}

#[test]
fn an_informer_counts_the_bytes_against_its_limit() {
    let limited = crate::ingester(&Config::default().max_object_bytes(1000));
    let refusal = ingest(limited, &pod(&"l".repeat(1000)), None).unwrap_err();
    assert_says(refusal.to_string(), "ns/a: it is larger than 1000 bytes");
}

#[test]
fn only_the_transform_of_metadata_applies_to_it() {
    let pod = pod("spec");
    let slim = ingest(ingester(Some(Transform::drop_managed_fields())), &pod, None).unwrap();
    assert!(pod.json().contains("managedFields") && !slim.json().contains("managedFields"));
    assert_eq!(slim.protobuf(), pod.protobuf());

    let refusal = ingest(ingester(Some(Transform::new(|_| {}))), &pod, None).unwrap_err();
    assert_says(refusal.to_string(), "ns/a: the transform needs JSON");
}
