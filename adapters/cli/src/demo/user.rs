//! The person, or the other controller, who edits the simulated cluster.

use kube::Client;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, Patch};
use serde_json::{Value, json};

/// Each holds an object with at least its `apiVersion`, `kind`, namespace and name.
pub(crate) enum Edit {
    /// With its status, if it has one.
    Create(Value),
    Merge(Value),
    Delete(Value),
}

/// An object of `kind` at `NAME` or `NAMESPACE/NAME`, with the fields of `rest`.
pub(super) fn object(api_version: &str, kind: &str, place: &str, mut rest: Value) -> Value {
    let (namespace, name) = place.split_once('/').unzip();
    (rest["apiVersion"], rest["kind"]) = (api_version.into(), kind.into());
    rest["metadata"]["name"] = name.unwrap_or(place).into();
    rest["metadata"]["namespace"] = namespace.into();
    rest
}

/// The string at a JSON pointer, or an empty one.
pub(super) fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

/// The items of the list at a JSON pointer, or none.
pub(super) fn items<'a>(object: &'a Value, pointer: &str) -> &'a [Value] {
    object.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

pub(super) struct User(pub(super) Client);

impl User {
    pub(super) async fn make(&self, edits: Vec<Edit>) -> kube::Result<()> {
        for edit in &edits {
            let (Edit::Create(object) | Edit::Merge(object) | Edit::Delete(object)) = edit;
            let (api, name) = (self.api_of(object), text(object, "/metadata/name"));
            match edit {
                Edit::Create(_) => create(&api, object).await?,
                Edit::Merge(_) => {
                    api.patch(name, &Default::default(), &Patch::Merge(object)).await?;
                }
                Edit::Delete(_) => drop(api.delete(name, &Default::default()).await?),
            }
        }
        Ok(())
    }

    fn api_of(&self, object: &Value) -> Api<DynamicObject> {
        let api_version = text(object, "/apiVersion");
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let kind = GroupVersionKind::gvk(group, version, text(object, "/kind"));
        let (client, resource) = (self.0.clone(), ApiResource::from_gvk(&kind));
        match text(object, "/metadata/namespace") {
            "" => Api::all_with(client, &resource),
            namespace => Api::namespaced_with(client, namespace, &resource),
        }
    }
}

async fn create(api: &Api<DynamicObject>, object: &Value) -> kube::Result<()> {
    let typed = serde_json::from_value(object.clone()).map_err(kube::Error::SerdeError)?;
    api.create(&Default::default(), &typed).await?;
    if let Some(status) = object.get("status") {
        let patch = Patch::Merge(json!({ "status": status }));
        api.patch_status(text(object, "/metadata/name"), &Default::default(), &patch).await?;
    }
    Ok(())
}
