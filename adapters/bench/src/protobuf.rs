//! As much of protobuf as recording and replaying Pods takes.

use bytes::Buf;
use prost::encoding::{WireType, decode_key, decode_varint, encode_key, encode_varint};

/// A field with a length.
pub fn field(number: u32, contents: impl AsRef<[u8]>) -> Vec<u8> {
    let (contents, mut bytes) = (contents.as_ref(), Vec::new());
    encode_key(number, WireType::LengthDelimited, &mut bytes);
    encode_varint(contents.len() as u64, &mut bytes);
    bytes.extend_from_slice(contents);
    bytes
}

/// A field that is a number.
pub fn number(number: u32, value: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_key(number, WireType::Varint, &mut bytes);
    encode_varint(value as u64, &mut bytes);
    bytes
}

/// A message of the core group, as it is sent.
pub fn envelope(kind: &str, message: &[u8]) -> Vec<u8> {
    [b"k8s\0".into(), field(1, [field(1, "v1"), field(2, kind)].concat()), field(2, message)]
        .concat()
}

/// The contents of each field of this number. The last may be cut short.
pub fn all(message: &[u8], number: u32) -> impl Iterator<Item = &[u8]> {
    fields(message).filter(move |field| field.number == number).map(|field| field.contents)
}

/// The contents of the first field at a path of numbers.
pub fn at<'a>(message: &'a [u8], path: &[u32]) -> &'a [u8] {
    path.iter().fold(message, |message, number| all(message, *number).next().unwrap_or_default())
}

/// `message` with `new` in place of the first field at `path`.
pub fn replaced(message: &[u8], path: &[u32], new: &[u8]) -> Vec<u8> {
    let found = fields(message).find(|field| field.number == path[0]).unwrap();
    let new = match &path[1..] {
        [] => new.into(),
        rest => field(path[0], replaced(found.contents, rest, new)),
    };
    [&message[..found.start], &new, &message[found.end..]].concat()
}

struct Field<'a> {
    number: u32,
    contents: &'a [u8],
    start: usize,
    end: usize,
}

fn fields(message: &[u8]) -> impl Iterator<Item = Field<'_>> {
    let mut rest = message;
    std::iter::from_fn(move || {
        let start = message.len() - rest.len();
        let (number, wire_type) = rest.has_remaining().then(|| decode_key(&mut rest).unwrap())?;
        let value = decode_varint(&mut rest).unwrap() as usize;
        let length = if wire_type == WireType::Varint { 0 } else { value.min(rest.len()) };
        let contents = rest.split_off(..length)?;
        Some(Field { number, contents, start, end: message.len() - rest.len() })
    })
}
