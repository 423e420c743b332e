//! A body, and the chunks that it arrives in.

use keelwatch_core::ResourceType;
use keelwatch_wire::{Config, Ingester, Raw};
use serde_json::value::RawValue;

/// The lowest limit at which a reader stops collecting an object.
const LIMIT: usize = 64 << 10;
/// No valid JSON has this byte, and little protobuf. The first stands for nearly [`LIMIT`] letters.
const PADDING: u8 = 0xfe;

pub(crate) struct Body {
    pub(crate) bytes: Vec<u8>,
    sizes: [u8; 3],
}

impl Body {
    pub(crate) fn new(input: &[u8]) -> Option<Self> {
        let (&sizes, bytes) = input.split_first_chunk()?;
        let mut bytes = bytes.to_vec();
        if let Some(at) = bytes.iter().position(|&byte| byte == PADDING) {
            bytes = [&bytes[..at], &[b'x'; LIMIT - 100], &bytes[at + 1..]].concat();
        }
        Some(Self { bytes, sizes })
    }

    /// Some are empty. Those within the padding are large, to save time.
    pub(crate) fn chunks(&self) -> impl Iterator<Item = &[u8]> {
        let [first, second, third] = self.sizes.map(usize::from);
        let mut rest = &self.bytes[..];
        [first % 16 + 1, second % 8, third].into_iter().cycle().map_while(move |size| {
            let size = if rest.starts_with(&[b'x'; 4096]) { 4096 } else { size };
            let has_more = !rest.is_empty();
            rest.split_off(..size.min(rest.len())).filter(|_| has_more)
        })
    }

    /// A start of the body that lacks at least its last visible byte.
    pub(crate) fn cut_short(&self) -> &[u8] {
        let length = usize::from(u16::from_le_bytes([self.sizes[0], self.sizes[1]]));
        &self.bytes[..length % self.bytes.trim_ascii_end().len().max(1)]
    }
}

pub(crate) fn config() -> Config {
    Config::default().max_object_bytes(LIMIT)
}

/// `found` has the bytes of `expected`, or if those are too many, says what it would have said.
pub(crate) fn assert_is(found: Raw<'_>, expected: &RawValue) {
    let whole = Raw::json(expected.get().as_bytes());
    if is_held(expected) {
        return assert_eq!(found, whole, "{expected}");
    }
    let mut ingester = Ingester::new(&ResourceType::new("", "v1", "Pod", "pods"), &config(), None);
    assert_eq!(found, Raw::unreadable(ingester.ingest(whole, 0, |_| None).unwrap_err()));
}

pub(crate) fn is_held(value: &RawValue) -> bool {
    value.get().len() <= LIMIT
}
