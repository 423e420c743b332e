//! Stored JSON, which lacks only its `resourceVersion`.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::head::{even_null, invalid, position_in};

#[derive(Deserialize)]
struct Stored<'a> {
    #[serde(borrow)]
    metadata: &'a RawValue,
}

#[derive(Deserialize)]
struct Versioned<'a> {
    #[serde(rename = "resourceVersion", borrow, default, deserialize_with = "even_null")]
    version: Option<&'a RawValue>,
}

/// `value` with `revision` as its version, and otherwise byte for byte the same.
pub(super) fn stamped(value: &[u8], revision: u64) -> Result<String, String> {
    let json = str::from_utf8(value.trim_ascii()).map_err(|_| "it is not valid UTF-8")?;
    let metadata = serde_json::from_str::<Stored<'_>>(json).map_err(invalid)?.metadata.get();
    let Some(members) = metadata.strip_prefix('{') else {
        return Err("its metadata is not a JSON object".into());
    };
    let (replaced, stamp) = match serde_json::from_str(metadata).map_err(invalid)? {
        Versioned { version: Some(old) } => (old.get(), format!("\"{revision}\"")),
        Versioned { version: None } => {
            let comma = if members.trim_ascii_start() == "}" { "" } else { "," };
            (&members[..0], format!("\"resourceVersion\":\"{revision}\"{comma}"))
        }
    };
    let at = position_in(json, replaced);
    Ok([&json[..at], &stamp, &json[at + replaced.len()..]].concat())
}
