//! Protobuf, written by hand.

pub(crate) fn varint(mut number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}

pub(crate) fn number(tag: u64, value: i64) -> Vec<u8> {
    [varint(tag << 3), varint(value as u64)].concat()
}

/// The start of a field that says it has `length` bytes.
pub(crate) fn claim(tag: u64, length: u64) -> Vec<u8> {
    [varint(tag << 3 | 2), varint(length)].concat()
}

pub(crate) fn field(tag: u64, contents: impl AsRef<[u8]>) -> Vec<u8> {
    [&claim(tag, contents.as_ref().len() as u64), contents.as_ref()].concat()
}

pub(crate) fn nested(tag: u64, fields: &[Vec<u8>]) -> Vec<u8> {
    field(tag, fields.concat())
}

pub(crate) fn map_entry(tag: u64, name: &str, value: impl AsRef<[u8]>) -> Vec<u8> {
    nested(tag, &[field(1, name), field(2, value)])
}

/// The metadata of `ns/a`, with `more` fields.
pub(crate) fn metadata(more: &[Vec<u8>]) -> Vec<u8> {
    nested(1, &[field(1, "a"), field(3, "ns"), field(6, ""), more.concat()])
}

/// A protobuf value up to its object.
pub(crate) fn envelope_head(api_version: &str, kind: &str) -> Vec<u8> {
    [b"k8s\0".into(), nested(1, &[field(1, api_version), field(2, kind)])].concat()
}

pub(crate) fn protobuf(api_version: &str, kind: &str, fields: &[Vec<u8>]) -> Vec<u8> {
    [envelope_head(api_version, kind), nested(2, fields)].concat()
}
