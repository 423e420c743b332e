use keelwatch_core::{ResourceType, Unreadable};
use keelwatch_fuzz::json::unambiguous;
use keelwatch_wire::{Config, Ingester, Object, Raw, Transform};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::metadata;

pub(crate) fn check(json: &[u8]) {
    let object = ingest(json, &Config::default(), None);
    if let Ok(object) = &object {
        serde_json::from_str::<&RawValue>(&object.json()).expect("what is stored is JSON");
        let lean = ingest(json, &Config::default(), Some(Transform::drop_managed_fields()));
        assert_eq!(lean.expect("the transform broke it").metadata(), object.metadata());
    }
    let Some(mut value) = unambiguous(json) else { return };
    let Some(expected) = metadata::expected(&value) else {
        let name = &value["metadata"]["name"];
        return assert!(object.iter().all(|it| name == it.metadata().name()), "a name is made up");
    };
    let object = object.expect("its metadata is valid");
    assert_eq!(metadata::parsed(&object), expected);

    let skimmed = ingest(json, &Config::default().max_object_bytes(0), None).unwrap_err();
    // Skimming takes a namespace that is not a string for one that it cannot know.
    if value["metadata"].get("namespace") != Some(&Value::Null) {
        assert_eq!(skimmed.key(), Some(object.metadata().key()));
    }
    assert_eq!(skimmed.version().unwrap_or_default(), object.metadata().version());

    for (member, default) in [("kind", "Pod"), ("apiVersion", "v1")] {
        value.as_object_mut().unwrap().entry(member).or_insert(default.into());
    }
    assert_eq!(object.decode().as_ref(), Ok(&value));

    let lean = ingest(json, &Config::default(), Some(Transform::drop_managed_fields())).unwrap();
    value["metadata"].as_object_mut().unwrap().retain(|k, v| k != "managedFields" || v.is_null());
    assert_eq!(lean.decode(), Ok(value));
}

pub(crate) fn ingest(
    json: &[u8],
    config: &Config,
    transform: Option<Transform>,
) -> Result<Object, Unreadable> {
    let mut ingester =
        Ingester::new(&ResourceType::new("", "v1", "Pod", "pods"), config, transform);
    ingester.ingest(Raw::json(json), 0, |_| None)
}
