//! Create and replace, and the last steps of every write.

use http::Response;
use serde_json::{Value, json};

use super::builtins::BUILTINS;
use super::json::{self, meta};
use super::refusal::{Refusal, Result, whole};
use super::request::Call;
use super::resource::traits;
use super::store::{Place, Stored};
use super::transaction::Transaction;
use super::webhooks::conversion;
use super::{
    Cluster, Extent, Payload, Shown, access, admission, delete, fields, kinds, metadata, strategy,
    view,
};

pub(super) fn post(
    transaction: &mut Transaction<'_>,
    call: &Call<'_>,
) -> Result<Response<Payload>> {
    let mut object = body(call)?;
    locate(call, &mut object, None)?;
    if !meta(&object, "resourceVersion").is_empty() {
        let message = "resourceVersion should not be set on objects to be created";
        return Err(Refusal::new(500, "", message));
    }
    fields::record_update(call, None, &mut object, &transaction.now());
    create(transaction, call, object)
}

pub(super) fn put(
    transaction: &mut Transaction<'_>,
    call: &Call<'_>,
    name: &str,
) -> Result<Response<Payload>> {
    let (resource, mut object) = (&call.resource, body(call)?);
    locate(call, &mut object, Some(name))?;
    let stored = transaction.get(&call.place(name));
    if stored.is_none() && (call.status || !resource.has(traits::CREATING_PUT)) {
        return Err(Refusal::not_found(resource, name));
    }
    let actual = stored.as_ref().map_or("", |stored| meta(&stored.value, "uid"));
    delete::precondition(resource, name, "UID", meta(&object, "uid"), actual)?;
    let Some(stored) = stored else {
        fields::record_update(call, None, &mut object, &transaction.now());
        return create(transaction, call, object);
    };
    if resource.has(traits::VERSIONED_PUT) && meta(&object, "resourceVersion").is_empty() {
        let why = "Invalid value: 0: must be specified for an update";
        return Err(Refusal::invalid(&resource.kind, name, "metadata.resourceVersion", why));
    }
    let old = view::value(resource, &stored);
    fields::record_update(call, Some(&old), &mut object, &transaction.now());
    update(transaction, call, &stored, object)
}

fn body(call: &Call<'_>) -> Result<Value> {
    let mut object = call.body()?;
    let unknown = strategy::decode(&call.resource, &mut object)?;
    strictness(call, &unknown).map_err(Refusal::bad_request)?;
    Ok(object)
}

pub(super) fn strictness(call: &Call<'_>, unknown: &[String]) -> std::result::Result<(), String> {
    match unknown.first() {
        Some(field) if call.param("fieldValidation") == Some("Strict") => {
            Err(format!("strict decoding error: unknown field {field:?}"))
        }
        _ => Ok(()),
    }
}

/// Makes sure that the object belongs where the URL puts it.
pub(super) fn locate(call: &Call<'_>, object: &mut Value, name: Option<&str>) -> Result<()> {
    let mismatch = |field: &str, expected: &str| {
        let actual = meta(object, field);
        let message = format!("the {field} of the object ({actual}) is not the URL's ({expected})");
        Err(Refusal::bad_request(message))
    };
    match (name, call.namespace) {
        (Some(name), _) if meta(object, "name") != name => return mismatch("name", name),
        (_, Some(space)) if !["", space].contains(&meta(object, "namespace")) => {
            return mismatch("namespace", space);
        }
        _ => json::set(&mut object["metadata"], "namespace", call.namespace.map(Into::into)),
    }
    Ok(())
}

pub(super) fn create(
    transaction: &mut Transaction<'_>,
    call: &Call<'_>,
    mut object: Value,
) -> Result<Response<Payload>> {
    let resource = &call.resource;
    access::authorise_creation(transaction, call)?;
    check_room(transaction, &call.place(meta(&object, "name")))?;
    admission::mutate(transaction, call, None, &mut object)?;
    name_if_nameless(transaction, call, &mut object)?;
    let place = call.place(meta(&object, "name"));
    admission::run_hooks(transaction, call, &place, None, &mut object)?;
    access::check_grant(transaction, call, None, &object)?;
    let metadata = &mut object["metadata"];
    for field in ["resourceVersion", "deletionTimestamp", "deletionGracePeriodSeconds"] {
        json::take(metadata, field);
    }
    metadata["uid"] =
        call.exchange().once("uid", "", || Ok(generate_uid(transaction.cluster).into()))?;
    metadata["creationTimestamp"] = transaction.now().into();
    // Before, for what is derived from the UID, and after, for the generation.
    call.restored().into_iter().for_each(|restored| restored.put_back(&mut object));
    strategy::prepare_create(resource, &mut object);
    call.restored().into_iter().for_each(|restored| restored.put_back(&mut object));
    kinds::prepare(transaction, call, None, &mut object)?;
    admission::validate(transaction, call, None, &object)?;
    if let Some(existing) = transaction.get(&place) {
        let dying =
            if json::is_deleting(&existing.value) { "object is being deleted: " } else { "" };
        let message = format!("{dying}{resource} {:?} already exists", place.name());
        return Err(Refusal::new(409, "AlreadyExists", message).about(resource, place.name()));
    }
    commit(transaction, call, &place, object, 201)
}

fn name_if_nameless(
    transaction: &Transaction<'_>,
    call: &Call<'_>,
    object: &mut Value,
) -> Result<()> {
    let prefix = meta(object, "generateName");
    if !meta(object, "name").is_empty() || prefix.is_empty() {
        return Ok(());
    }
    let name = call.exchange().once("name", "", || {
        let mut names = std::iter::repeat_with(|| generate_name(transaction.cluster, prefix));
        Ok(names.find(|name| transaction.get(&call.place(name)).is_none()).into())
    })?;
    object["metadata"]["name"] = name;
    strategy::decode(&call.resource, object).map(drop)
}

/// Refuses an object whose namespace or CRD is absent or on its way out.
fn check_room(transaction: &Transaction<'_>, place: &Place) -> Result<()> {
    let definition = transaction.state.registry.definitions.get(&*place.resource.collection);
    if definition.is_some_and(|definition| definition.terminating) {
        return Err(Refusal::forbidden("create not allowed while the CRD is terminating"));
    }
    let Some(name) = place.split().0 else { return Ok(()) };
    let home = namespace_place(name);
    let namespace =
        transaction.get(&home).ok_or_else(|| Refusal::not_found(&home.resource, name))?;
    if json::is_deleting(&namespace.value) {
        let message = format!("namespace {name} is being terminated, and takes no new content");
        let cause = json!({ "reason": "NamespaceTerminating", "field": "metadata.namespace", "message": message });
        return Err(Refusal::forbidden(message).with_details(json!({ "causes": [cause] })));
    }
    Ok(())
}

pub(super) fn namespace_place(name: &str) -> Place {
    let namespaces = BUILTINS.iter().find(|resource| resource.kind == "Namespace");
    Place::new(namespaces.expect("it is in the table"), None, name)
}

pub(super) fn update(
    transaction: &mut Transaction<'_>,
    call: &Call<'_>,
    stored: &Stored,
    mut object: Value,
) -> Result<Response<Payload>> {
    let (resource, old) = (&call.resource, view::value(&call.resource, stored));
    let place = call.place(meta(&old, "name"));
    admission::mutate(transaction, call, Some(&old), &mut object)?;
    admission::run_hooks(transaction, call, &place, Some(&old), &mut object)?;
    access::check_grant(transaction, call, Some(&old), &object)?;
    if !["", meta(&old, "resourceVersion")].contains(&meta(&object, "resourceVersion")) {
        let why = "the object has been modified; \
            please apply your changes to the latest version and try again";
        return Err(Refusal::conflict(resource, place.name(), why));
    }
    kinds::prepare(transaction, call, Some(&old), &mut object)?;
    strategy::prepare_update(resource, &old, &mut object, call.status);
    let (before, metadata) = (&old["metadata"], &mut object["metadata"]);
    for field in ["resourceVersion", "creationTimestamp", "deletionTimestamp"] {
        if before.get(field).is_some() {
            json::copy(before, metadata, field);
        }
    }
    for field in ["uid", "deletionGracePeriodSeconds"] {
        if metadata.get(field).is_none() {
            json::copy(before, metadata, field);
        }
    }
    admission::validate(transaction, call, Some(&old), &object)?;

    if delete::is_released(resource, &object) {
        // The change itself is never stored: watchers see the object go with its last finalizer on.
        if !call.dry_run()? {
            transaction.remove(&place);
        }
        return Ok(unstored(call, object, 200));
    }
    if fields::same_but_for_times(&old, &object) {
        // Storing it may still be a change, if the stored form is not what reading it gives.
        json::copy(&old["metadata"], &mut object["metadata"], "managedFields");
    }
    commit(transaction, call, &place, object, 200)
}

fn commit(
    transaction: &mut Transaction<'_>,
    call: &Call<'_>,
    place: &Place,
    mut object: Value,
    code: u16,
) -> Result<Response<Payload>> {
    let resource = &call.resource;
    if call.dry_run()? {
        return Ok(unstored(call, object, code));
    }
    conversion::before_storing(transaction.cluster, call, &object)?;
    view::convert(resource, &mut object, &resource.stored_api_version);
    if resource.api_version != resource.stored_api_version
        && let Some(stored_as) = transaction.state.registry.by_collection(&resource.collection)
    {
        stored_as.schema.coerce(&mut object);
    }
    // Only now, since a real server counts `1.0` over a stored `1` as a new generation.
    if resource.has(traits::CUSTOM) {
        json::make_integers(&mut object);
    }
    conversion::before_showing(transaction.cluster, call, &object)?;
    let same = transaction.get(place).filter(|stored| *stored.value == object);
    let stored = same.unwrap_or_else(|| transaction.put(place, object));
    let (collection, extent) = (resource.collection.clone(), Extent::One(place.key.clone()));
    let response = whole(code, view::encode(resource, &stored, call.form).json);
    Ok(Shown { collection, extent, revision: stored.revision }.on(response))
}

fn unstored(call: &Call<'_>, mut object: Value, code: u16) -> Response<Payload> {
    metadata::drop_empty_fields(&mut object["metadata"]);
    json::make_integers(&mut object);
    whole(code, view::encode_value(&object, call.form).json)
}

fn generate_name(cluster: &Cluster, prefix: &str) -> String {
    const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    let mut random = cluster.0.random.lock();
    // Not `usize`, whose draws differ between 32-bit and 64-bit machines.
    let suffix =
        (0..5).map(|_| char::from(ALPHABET[usize::from(random.u8(..ALPHABET.len() as u8))]));
    prefix.chars().take(58).chain(suffix).collect()
}

pub(super) fn generate_uid(cluster: &Cluster) -> String {
    let hex = format!("{:032x}", cluster.0.random.lock().u128(..));
    format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
}
