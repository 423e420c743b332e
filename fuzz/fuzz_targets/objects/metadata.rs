//! An object's metadata, read in two ways into one form.

use keelwatch_fuzz::json::optional_text;
use keelwatch_wire::Object;
use serde_json::{Map, Value, json};

pub(crate) fn parsed(object: &Object) -> Value {
    let it = object.metadata();
    assert!(it.labels().all(|(name, value)| it.label(name) == Some(value)));
    let owners = it.owners().iter().map(|owner| {
        json!([
            [owner.api_version(), owner.kind(), owner.name(), owner.uid()],
            owner.is_controller()
        ])
    });
    json!({
        "identity": [it.namespace().unwrap_or_default(), it.name(), it.uid(), it.version()],
        "generation": it.generation(),
        "labels": Value::from_iter(it.labels()),
        "owners": Value::from_iter(owners),
        "finalizers": Value::from_iter(it.finalizers()),
        "deletion": it.deletion_timestamp(),
    })
}

/// `None` if it has no name, or a field has the wrong type.
pub(crate) fn expected(object: &Value) -> Option<Value> {
    let it = &object["metadata"];
    let text = |field: &str| optional_text(&it[field]).map(Option::unwrap_or_default);
    let name = text("name").filter(|name| !name.is_empty())?;
    let labels = or_empty(&it["labels"], |it| it.as_object().cloned())?;
    let finalizers = or_empty(&it["finalizers"], |it| it.as_array().cloned())?;
    let owners = or_empty(&it["ownerReferences"], |it| it.as_array().cloned())?;
    let owners = owners.iter().map(|it| owner(it.as_object()?)).collect::<Option<Value>>()?;
    labels.values().chain(&finalizers).all(Value::is_string).then_some(json!({
        "identity": [text("namespace")?, name, text("uid")?, text("resourceVersion")?],
        "generation": or_empty(&it["generation"], |it| it.as_i64().map(Some))?,
        "labels": labels,
        "owners": owners,
        "finalizers": finalizers,
        "deletion": optional_text(&it["deletionTimestamp"])?,
    }))
}

fn owner(it: &Map<String, Value>) -> Option<Value> {
    let text = |field| it.get(field).map_or(Some(""), Value::as_str);
    let is_controller = or_empty(it.get("controller").unwrap_or_default(), Value::as_bool)?;
    Some(json!([[text("apiVersion")?, text("kind")?, text("name")?, text("uid")?], is_controller]))
}

fn or_empty<T: Default>(value: &Value, read: impl Fn(&Value) -> Option<T>) -> Option<T> {
    if value.is_null() { Some(T::default()) } else { read(value) }
}
