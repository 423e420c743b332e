//! Field ownership and server-side apply.

mod managers;
mod merge;
mod path;
mod walk;

use serde_json::{Value, json};

use self::managers::{Entry, Managers};
use self::path::Set;
use self::walk::Difference;
use super::json;
use super::refusal::{Refusal, Result};
use super::request::Call;
use super::resource::traits;

/// Fields of `metadata` that nobody owns.
const UNOWNED: [&str; 8] = [
    "name",
    "namespace",
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "selfLink",
    "managedFields",
];

/// Gives the caller the fields in which `object` differs from `old`, for any write but an apply.
pub(super) fn record_update(call: &Call<'_>, old: Option<&Value>, object: &mut Value, now: &str) {
    let sent = json::take(&mut object["metadata"], "managedFields").filter(|_| !call.status);
    let mut managers = match sent.as_ref().map(json::items) {
        Some([]) => Managers::default(),
        Some([only]) if *only == json!({}) => Managers::default(),
        sent => sent.and_then(Managers::parse).unwrap_or_else(|| Managers::of(old)),
    };
    // An object that has no managers gets none until something is applied to it.
    if old.is_some() && managers.is_empty() {
        return;
    }
    let Difference { changed, removed } = difference(call, old.unwrap_or(&blank(call)), object);
    managers.release(&changed, None);
    managers.release(&removed, None);
    if !changed.is_empty() {
        let entry = managers.entry(Entry::new(call, call.manager(), "Update"));
        entry.fields.extend(changed);
        entry.time = Some(now.into());
    }
    managers.store(object);
}

/// The object after `wanted` has been applied to it.
pub(super) fn apply(
    call: &Call<'_>,
    old: Option<&Value>,
    wanted: &Value,
    now: &str,
) -> Result<Value> {
    let schema = &call.resource.schema;
    merge::check(schema, wanted).map_err(|(field, why)| {
        Refusal::new(500, "", format!("failed to create typed patch object: {field}: {why}"))
    })?;
    let (blank, mut managers) = (blank(call), Managers::of(old));
    let mut live = old.unwrap_or(&blank).clone();
    json::take(&mut live["metadata"], "managedFields");
    if old.is_some() && managers.is_empty() {
        let entry = managers.entry(Entry::new(call, "before-first-apply", "Update"));
        (entry.fields, entry.time) = (difference(call, &blank, &live).changed, Some(now.into()));
    }

    let applier = Entry::new(call, call.manager(), "Apply");
    let mut fields = walk::specified(schema, wanted);
    fields.retain(|path| is_ownable(call, path));
    let before = std::mem::replace(&mut managers.entry(applier.clone()).fields, fields);
    let mut object = live.clone();
    merge::merge(schema, &mut object, wanted);
    if !before.is_subset(&managers.entry(applier.clone()).fields) {
        let mut owned = managers.all_fields();
        owned.insert(path::of(&["metadata", "name"]));
        object = merge::prune(schema, &object, &before, &owned);
    }

    let Difference { changed, removed } = difference(call, &live, &object);
    if call.flag("force") != Some(true) {
        managers.check_conflicts(&changed, &applier)?;
    }
    managers.release(&changed, Some(&applier));
    managers.release(&removed, Some(&applier));
    let entry = managers.entry(applier);
    entry.api_version.clone_from(&call.resource.api_version);
    if object != live {
        entry.time = Some(now.into());
    }
    json::section(&mut object, "metadata");
    managers.store(&mut object);
    Ok(object)
}

/// Whether a write would change nothing but the times in `managedFields`, and so is not stored.
/// As on a real server, a new time that reorders the entries is a change.
pub(super) fn same_but_for_times(old: &Value, new: &Value) -> bool {
    let [before, after] = [old, new].map(|it| json::items(&it["metadata"]["managedFields"]));
    json::equal_except(old, new, &["metadata"])
        && json::equal_except(&old["metadata"], &new["metadata"], &["managedFields"])
        && before.len() == after.len()
        && before.iter().zip(after).all(|(a, b)| json::equal_except(a, b, &["time"]))
}

/// What an object is compared with when it is created.
fn blank(call: &Call<'_>) -> Value {
    let resource = &call.resource;
    let mut blank =
        json!({ "apiVersion": resource.api_version, "kind": resource.kind, "metadata": {} });
    if !resource.has(traits::CUSTOM) && (resource.has(traits::STATUS) || resource.kind == "Lease") {
        blank["spec"] = json!({});
    }
    blank
}

fn difference(call: &Call<'_>, old: &Value, new: &Value) -> Difference {
    let mut difference = walk::difference(&call.resource.schema, old, new);
    let keep = |set: &mut Set| set.retain(|path| is_ownable(call, path));
    keep(&mut difference.changed);
    keep(&mut difference.removed);
    difference
}

/// False for what the server keeps itself, and for what this endpoint cannot write.
fn is_ownable(call: &Call<'_>, path: &str) -> bool {
    let mut names = path::steps(path).map(|step| step.strip_prefix("f:").unwrap_or(step));
    match (names.next(), names.next()) {
        (None | Some("apiVersion" | "kind"), _) | (Some("metadata"), None) => false,
        (Some("metadata"), Some(field)) if UNOWNED.contains(&field) => false,
        (Some("status"), _) => call.status || !call.resource.has(traits::STATUS),

        (Some("spec"), _) => !call.status,
        _ => true,
    }
}
