//! Merging an applied object into a live one, and removing what its manager no longer applies.

use std::collections::VecDeque;

use serde_json::Value;

use super::path::{self, Set};
use super::walk::{self, is_leaf};
use crate::cluster::schema::{Schema, Violation};

/// Apply prunes nothing: it refuses what the schema does not describe.
pub(super) fn check(schema: &Schema, value: &Value) -> Result<(), Violation> {
    let here = |why: String| Err((String::new(), why));
    if let Some(wanted) = schema.mistyped(value).filter(|_| !value.is_null())
        && !(wanted == "integer" && value.is_number())
    {
        return here(format!("expected {wanted}, got {value}"));
    }
    for (name, child) in value.as_object().into_iter().flatten() {
        let outcome = match schema.allowed(name) {
            Some(schema) => check(schema, child),
            None => here("field not declared in schema".into()),
        };
        outcome.map_err(|(path, why)| (format!(".{name}{path}"), why))?;
    }
    let mut seen = Set::new();
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        if !is_leaf(schema, value) {
            match path::element("", schema, item) {
                None => return here(format!("element {index} has none of the list's keys")),
                Some(key) if seen.insert(key.clone()) => {}
                Some(key) => return here(format!("duplicate entries for {}", path::display(&key))),
            }
        }
        check(schema.item(), item).map_err(|(path, why)| (format!("[{index}]{path}"), why))?;
    }
    Ok(())
}

pub(super) fn merge(schema: &Schema, live: &mut Value, wanted: &Value) {
    let divisible = !is_leaf(schema, live);
    match (live, wanted) {
        (Value::Object(live), Value::Object(wanted)) if divisible => {
            for (name, wanted) in wanted {
                merge(schema.field(name), live.entry(name).or_insert(Value::Null), wanted);
            }
        }
        (Value::Array(live), Value::Array(wanted)) if divisible => {
            *live = merge_lists(schema, std::mem::take(live), wanted);
        }
        // Null says nothing about the parts, so those that exist stay.
        (Value::Object(live), Value::Null) if divisible && !live.is_empty() => {}
        (Value::Array(live), Value::Null) if divisible && !live.is_empty() => {}
        (live, wanted) => *live = wanted.clone(),
    }
}

/// The applied elements take the order in which they were applied. The others keep their places
/// as far as that allows.
fn merge_lists(schema: &Schema, live: Vec<Value>, wanted: &[Value]) -> Vec<Value> {
    let key = |item: &Value| path::element("", schema, item);
    let live: Vec<_> = live.into_iter().map(|item| (key(&item), item)).collect();
    let mut pending: VecDeque<_> = wanted.iter().map(|item| (key(item), item)).collect();
    let applied: Vec<_> = pending.iter().map(|(key, _)| key.clone()).collect();
    let find = |key: &Option<String>| live.iter().find(|it| it.0 == *key).map(|it| &it.1);
    let combine = |(key, wanted): (Option<String>, &Value)| {
        let mut item = find(&key).cloned().unwrap_or_default();
        merge(schema.item(), &mut item, wanted);
        item
    };
    let mut merged = Vec::new();
    for (key, item) in &live {
        if !applied.contains(key) {
            merged.push(item.clone());
        } else if let Some(next_shared) = pending.iter().position(|it| find(&it.0).is_some())
            && pending[next_shared].0 == *key
        {
            merged.extend(pending.drain(..=next_shared).map(combine));
        }
    }
    merged.extend(pending.into_iter().map(combine));
    merged
}

/// Removes from `merged` what was applied `before` and is no longer `owned` by anyone.
///
/// A struct counts as applied or owned if anything within it is. So a struct that nobody has a
/// claim on goes whole, with the defaults inside it.
pub(super) fn prune(schema: &Schema, merged: &Value, before: &Set, owned: &Set) -> Value {
    let present = |object: &Value| with_structs(schema, merged, &walk::specified(schema, object));
    let (all, before) = (present(merged), with_structs(schema, merged, before));
    let mut kept = present(&without(schema, merged, "", &before));
    kept.extend(with_structs(schema, merged, owned));
    let kept = present(&without(schema, merged, "", &(&all - &kept)));
    without(schema, merged, "", &(&(&all - &kept) & &before))
}

/// `set`, and the structs of `object` that it reaches into.
fn with_structs(schema: &Schema, object: &Value, set: &Set) -> Set {
    let mut wider = set.clone();
    walk::visit(schema, object, "", &mut |part| {
        if part.declared && path::reaches_into(set, &part.path) && part.path != "\0f:metadata" {
            wider.insert(part.path.clone());
        }
    });
    wider
}

/// As on a real server, an object or a list that loses all its parts becomes null.
fn without(schema: &Schema, value: &Value, path: &str, doomed: &Set) -> Value {
    if is_leaf(schema, value) || !path::reaches_into(doomed, path) {
        return value.clone();
    }
    let rest = |schema, value, path: String| {
        (!doomed.contains(&path)).then(|| without(schema, value, &path, doomed))
    };
    if let Value::Object(map) = value {
        let fields = map.iter().filter_map(|(name, child)| {
            Some((name.clone(), rest(schema.field(name), child, path::field(path, name))?))
        });
        let map: serde_json::Map<_, _> = fields.collect();
        return if map.is_empty() { Value::Null } else { map.into() };
    }
    let elements = value.as_array().into_iter().flatten().filter_map(|item| {
        match path::element(path, schema, item) {
            Some(path) => rest(schema.item(), item, path),
            None => Some(item.clone()),
        }
    });
    let list: Vec<_> = elements.collect();
    if list.is_empty() { Value::Null } else { list.into() }
}
