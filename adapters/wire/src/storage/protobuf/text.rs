//! Strings that the API server stores without checking that they are UTF-8.

use std::collections::BTreeMap;

use serde::Serializer;

/// A Go string.
pub(super) type Text = Vec<u8>;

/// As Go writes it in JSON, with U+FFFD for each stray byte. Rust's lossy conversion merges some.
pub(in crate::storage) fn lossy(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|_| char::REPLACEMENT_CHARACTER));
    }
    text
}

pub(super) fn text<S: Serializer>(bytes: &[u8], to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(&lossy(bytes))
}

/// An empty list is [`null`](super::null_if_empty).
pub(super) fn texts<S: Serializer>(list: &[Text], to: S) -> Result<S::Ok, S::Error> {
    match list {
        [] => to.serialize_none(),
        _ => to.collect_seq(list.iter().map(|bytes| lossy(bytes))),
    }
}

pub(super) fn text_values<S: Serializer>(
    map: &BTreeMap<String, Text>,
    to: S,
) -> Result<S::Ok, S::Error> {
    to.collect_map(map.iter().map(|(name, bytes)| (name, lossy(bytes))))
}
