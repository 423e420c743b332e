//! Which parts an object has, and in which parts two objects differ.

use std::collections::BTreeMap;

use serde_json::Value;

use super::path::{self, Set};
use crate::cluster::json;
use crate::cluster::schema::{ListType, Schema};

/// A part of an object or a list that can have its own owner.
pub(super) struct Part<'a> {
    pub(super) path: String,
    pub(super) schema: &'a Schema,
    pub(super) value: &'a Value,
    /// A field of a struct, as opposed to an entry of a map or a list.
    pub(super) declared: bool,
}

/// Whether the value is owned whole.
pub(super) fn is_leaf(schema: &Schema, value: &Value) -> bool {
    match value {
        Value::Object(_) => schema.atomic,
        Value::Array(_) => matches!(schema.list, ListType::Atomic),
        _ => true,
    }
}

fn parts<'a>(schema: &'a Schema, value: &'a Value, parent: &str) -> Vec<Part<'a>> {
    match value {
        _ if is_leaf(schema, value) => Vec::new(),
        Value::Object(map) => {
            // `managedFields` is the record of ownership, and the largest thing in most objects.
            let fields =
                map.iter().filter(|it| it.0 != "managedFields" || parent != "\0f:metadata");
            let part = |(name, value): (&String, &'a Value)| Part {
                path: path::field(parent, name),
                schema: schema.field(name),
                value,
                declared: schema.declares(name),
            };
            fields.map(part).collect()
        }
        _ => {
            let part = |value| {
                let path = path::element(parent, schema, value)?;
                Some(Part { path, schema: schema.item(), value, declared: false })
            };
            json::items(value).iter().filter_map(part).collect()
        }
    }
}

/// Visits every part, outer ones first.
pub(super) fn visit(
    schema: &Schema,
    value: &Value,
    path: &str,
    visitor: &mut impl FnMut(&Part<'_>),
) {
    for part in parts(schema, value, path) {
        visitor(&part);
        visit(part.schema, part.value, &part.path, visitor);
    }
}

/// What applying `object` claims. A struct is claimed only through its fields, unless it has none.
pub(super) fn specified(schema: &Schema, object: &Value) -> Set {
    let mut set = Set::new();
    visit(schema, object, "", &mut |part| {
        let empty = part.value.as_object().is_some_and(serde_json::Map::is_empty);
        if !part.declared || empty || is_leaf(part.schema, part.value) {
            set.insert(part.path.clone());
        }
    });
    set
}

#[derive(Default)]
pub(super) struct Difference {
    /// Added or modified.
    pub(super) changed: Set,
    pub(super) removed: Set,
}

pub(super) fn difference(schema: &Schema, old: &Value, new: &Value) -> Difference {
    let mut difference = Difference::default();
    compare(schema, old, new, "", &mut difference);
    difference
}

fn compare(schema: &Schema, old: &Value, new: &Value, path: &str, out: &mut Difference) {
    if json::alike(old, new) {
        return;
    }
    let (before, after) = (parts(schema, old, path), parts(schema, new, path));
    let opaque = |value: &Value| !value.is_null() && is_leaf(schema, value);
    if opaque(old) || opaque(new) || before.is_empty() && after.is_empty() {
        out.changed.insert(path.into());
    }
    let include = |set: &mut Set, part: &Part<'_>| {
        set.insert(part.path.clone());
        visit(part.schema, part.value, &part.path, &mut |it| set.extend([it.path.clone()]));
    };
    let mut before: BTreeMap<&str, _> = before.iter().map(|part| (&*part.path, part)).collect();
    for part in &after {
        match before.remove(&*part.path) {
            Some(was) => compare(part.schema, was.value, part.value, &part.path, out),
            None => include(&mut out.changed, part),
        }
    }
    before.into_values().for_each(|part| include(&mut out.removed, part));
}
