//! What `serde_json` makes of some bytes, as a second opinion.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

/// The members of an object, each as it was written.
pub type Members<'a> = BTreeMap<&'a str, &'a RawValue>;

/// The value of `json`, unless a key is repeated or escaped. Servers write neither, and parsers
/// differ on them.
pub fn unambiguous(json: &[u8]) -> Option<Value> {
    fn is_plain(json: &RawValue) -> bool {
        match json.get().as_bytes() {
            bytes @ [b'{', ..] => members(bytes).is_some_and(|it| it.into_values().all(is_plain)),
            [b'[', ..] => elements(json).is_some_and(|it| it.into_iter().all(is_plain)),
            _ => true,
        }
    }
    let value = serde_json::from_slice(json).ok()?;
    is_plain(serde_json::from_slice(json).ok()?).then_some(value)
}

/// The members of `json`, if it is an object in which no key of its own is repeated or escaped.
pub fn members(json: &[u8]) -> Option<Members<'_>> {
    let mut reader = serde_json::Deserializer::from_slice(json);
    let members = reader.deserialize_map(UniqueKeys).ok()?;
    reader.end().ok().and(members)
}

/// The elements of `json`, if it is an array.
pub fn elements(json: &RawValue) -> Option<Vec<&RawValue>> {
    serde_json::from_str(json.get()).ok()
}

/// A string that may be absent or `null`. The outer `None` is anything else.
pub fn optional_text(value: &Value) -> Option<Option<&str>> {
    if value.is_null() { Some(None) } else { value.as_str().map(Some) }
}

struct UniqueKeys;

impl<'a> Visitor<'a> for UniqueKeys {
    type Value = Option<Members<'a>>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    /// A key with escapes cannot be borrowed, and so is an error.
    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let (mut members, mut is_unique) = (Members::new(), true);
        while let Some((key, value)) = map.next_entry()? {
            is_unique &= members.insert(key, value).is_none();
        }
        Ok(is_unique.then_some(members))
    }
}
