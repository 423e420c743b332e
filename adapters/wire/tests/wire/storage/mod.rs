//! Values in etcd in, objects out.

mod damage;
mod formats;
mod hooks;
mod layout;
mod opaque;
mod selectors;

use keelwatch_core::factory::Identity;
use keelwatch_core::storage_watch::{Decoded, Entry, Range};
use keelwatch_core::{FailureKind, ResourceType};
use keelwatch_wire::Object;
use keelwatch_wire::storage::{Codec, Layout, Selection};
use serde_json::{Value, json};

use crate::messages::*;

const RBAC: &str = "rbac.authorization.k8s.io/v1";
const KEY: &str = "/registry/things/ns/a";
const REVISION: u64 = 7;
const PASSWORD: &str = "hunter2";

fn protobuf_role() -> Vec<u8> {
    let rule = nested(2, &[field(1, "get"), field(2, ""), field(3, "pods")]);
    protobuf(RBAC, "Role", &[metadata(&[map_entry(11, "app", "cart")]), rule])
}

fn json_role() -> Value {
    json!({
        "apiVersion": RBAC, "kind": "Role",
        "metadata": { "name": "a", "namespace": "ns", "labels": { "app": "cart" } },
        "rules": [{ "verbs": ["get"], "apiGroups": [""], "resources": ["pods"] }],
    })
}

fn protobuf_secret() -> Vec<u8> {
    let annotated = metadata(&[map_entry(12, "applied", PASSWORD)]);
    protobuf("v1", "Secret", &[annotated, map_entry(2, "password", PASSWORD)])
}

fn json_secret() -> String {
    let metadata = json!({ "name": "a", "annotations": { "applied": PASSWORD } });
    let data = json!({ "password": PASSWORD });
    json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data }).to_string()
}

fn roles() -> Identity {
    Identity::new(ResourceType::new("rbac.authorization.k8s.io", "v1", "Role", "roles"))
}

fn widgets() -> Identity {
    Identity::new(ResourceType::new("example.io", "v1", "Widget", "widgets"))
}

fn select(identity: &Identity) -> Selection {
    Layout::default().select(identity).unwrap()
}

fn rejection(identity: &Identity) -> String {
    let failure = Layout::default().select(identity).expect_err(&format!("{identity:?}"));
    assert_eq!(failure.kind(), FailureKind::Rejected);
    failure.message().into()
}

fn everything() -> Selection {
    Selection::new(Range::prefix("/").unwrap())
}

/// `None` if the object is unwanted.
fn judge(
    selection: &Selection,
    codec: &Codec,
    key: &str,
    value: impl AsRef<[u8]>,
) -> Result<Option<Object>, String> {
    match selection.decode(codec, &Entry::new(key, value.as_ref(), REVISION)) {
        Decoded::Wanted(object) => Ok(Some(object)),
        Decoded::Bad(reason) => Err(reason),
        _ => Ok(None),
    }
}

fn decode_with(codec: &Codec, value: impl AsRef<[u8]>) -> Result<Object, String> {
    judge(&everything(), codec, KEY, value).map(Option::unwrap)
}

fn decode(value: impl AsRef<[u8]>) -> Result<Object, String> {
    decode_with(&Codec::default(), value)
}

fn json_of(object: &Object) -> Value {
    serde_json::from_str(&object.json()).unwrap()
}

#[test]
fn stored_json_keeps_odd_keys_and_numbers_as_they_are() {
    let spec = r#"{"$serde_json::private::RawValue":"[1]","n":123456789012345678901234567890.10}"#;
    let stored = |version| format!(r#"{{"spec":{spec},"metadata":{{{version}"name":"a"}}}}"#);
    assert_eq!(decode(stored("")).unwrap().json(), stored(r#""resourceVersion":"7","#));

    let managed = metadata(&[nested(17, &[nested(7, &[field(1, spec)])])]);
    assert_says(decode(protobuf(RBAC, "Role", &[managed])).unwrap().json(), spec);
}

#[track_caller]
fn assert_says(message: impl AsRef<str>, words: &str) {
    let message = message.as_ref();
    assert!(message.contains(words), "{message:?} does not say {words:?}");
    assert!(!message.contains(PASSWORD), "{message:?} gives away a secret");
}
