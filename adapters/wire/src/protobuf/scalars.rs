//! Single values, spelled as Go's `encoding/json` spells them.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, civil};
use serde::de::IgnoredAny;

use super::Error;

/// A `Vec` takes whatever is written to it.
macro_rules! append {
    ($json:expr, $($format:tt)*) => { _ = write!($json, $($format)*) };
}

#[inline]
pub(super) fn text(json: &mut Vec<u8>, bytes: &[u8]) {
    json.push(b'"');
    if has_any(bytes, |byte| byte < b' ' || matches!(byte, b'"' | b'\\') || is_delicate(byte)) {
        escaped(json, bytes);
    } else {
        json.extend_from_slice(bytes);
    }
    json.push(b'"');
}

fn escaped(json: &mut Vec<u8>, bytes: &[u8]) {
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '"' | '\\' => json.extend([b'\\', character as u8]),
                '\n' => json.extend(br"\n"),
                '\r' => json.extend(br"\r"),
                '\t' => json.extend(br"\t"),
                '\u{8}' => json.extend(br"\b"),
                '\u{c}' => json.extend(br"\f"),
                _ => character_of_text(json, character),
            }
        }
        chunk.invalid().iter().for_each(|_| json.extend(br"\ufffd"));
    }
}

#[inline]
fn character_of_text(json: &mut Vec<u8>, character: char) {
    match character {
        ..' ' | '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => {
            append!(json, "\\u{:04x}", u32::from(character));
        }
        ..'\u{80}' => json.push(character as u8),
        _ => json.extend(character.encode_utf8(&mut [0; 4]).as_bytes()),
    }
}

/// Go escapes what HTML would obey, and whatever is not ASCII may be invalid.
#[inline]
fn is_delicate(byte: u8) -> bool {
    matches!(byte, b'<' | b'>' | b'&' | 0x80..)
}

/// Without an early exit, so that many bytes are tested at once.
#[inline]
fn has_any(bytes: &[u8], is_wanted: impl Fn(u8) -> bool) -> bool {
    bytes.iter().fold(false, |found, &byte| found | is_wanted(byte))
}

/// With U+FFFD for each stray byte, as Go has it. Rust's lossy conversion merges some.
pub(crate) fn lossy(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|_| char::REPLACEMENT_CHARACTER));
    }
    text
}

/// Copies JSON that a message holds as bytes. Returns false if they are something else.
pub(super) fn embedded(json: &mut Vec<u8>, bytes: &[u8]) -> bool {
    if serde_json::from_slice::<IgnoredAny>(bytes).is_err() {
        return false;
    }
    if !has_any(bytes, |byte| byte <= b' ' || is_delicate(byte)) {
        json.extend_from_slice(bytes);
        return true;
    }
    let (mut in_string, mut after_backslash) = (false, false);
    for character in lossy(bytes).chars() {
        if in_string || !character.is_ascii_whitespace() {
            character_of_text(json, character);
        }
        in_string ^= character == '"' && !after_backslash;
        after_backslash = character == '\\' && !after_backslash;
    }
    true
}

pub(super) fn base64(json: &mut Vec<u8>, bytes: &[u8]) {
    json.push(b'"');
    let start = json.len();
    json.resize(start + bytes.len().div_ceil(3) * 4, 0);
    BASE64_STANDARD.encode_slice(bytes, &mut json[start..]).expect("room was made");
    json.push(b'"');
}

pub(super) fn integer(json: &mut Vec<u8>, number: i64) {
    serde_json::to_writer(json, &number).expect("a number has JSON");
}

pub(super) fn double(json: &mut Vec<u8>, number: f64) -> Result<(), Error> {
    match number.abs() {
        size if !size.is_finite() => return Err(Error::Corrupt("a number is not finite")),
        0.0 | 1e-6..1e21 => append!(json, "{number}"),
        ..1e-6 => append!(json, "{number:e}"),
        _ => json.extend(format!("{number:e}").replace('e', "e+").as_bytes()),
    }
    Ok(())
}

pub(super) fn time(json: &mut Vec<u8>, seconds: i64, micros: Option<u32>) -> Result<(), Error> {
    // A `Timestamp` ends before the last day of 9999, which is a common way to say "never".
    let epoch = civil::date(1970, 1, 1).at(0, 0, 0, 0);
    let time = epoch.checked_add(SignedDuration::from_secs(seconds));
    let time = time.map_err(|_| Error::Corrupt("a time is out of range"))?;
    json.extend(if time.year() < 0 { &b"\"-"[..] } else { b"\"" });
    let year = time.year().abs();
    let pair = |number: i8| [b'0' + number as u8 / 10, b'0' + number as u8 % 10];
    json.extend([year / 100, year % 100].map(|half| pair(half as i8)).as_flattened());
    let rest = [time.month(), time.day(), time.hour(), time.minute(), time.second()];
    for (separator, [tens, ones]) in b"--T::".iter().zip(rest.map(pair)) {
        json.extend([*separator, tens, ones]);
    }
    if let Some(micros) = micros {
        append!(json, ".{micros:06}");
    }
    json.extend(b"Z\"");
    Ok(())
}
