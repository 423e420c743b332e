//! Compressing bodies against a dictionary made of their siblings.

use std::borrow::Cow;
use std::cell::RefCell;
use std::sync::Arc;

use zstd_safe::{CCtx, CDict, DCtx, DDict};

const LEVEL: i32 = 1;
/// A smaller store would spend more on a dictionary than it saved.
const MIN_STORE_BYTES: usize = 256 << 10;
const DICTIONARY_BYTES: usize = 32 << 10;
const MAX_SAMPLE_BYTES: usize = 16 << 10;
/// Neighbours in a list are alike, so samples are spread out.
const SAMPLE_EVERY: usize = 3;
/// After this many bodies in a row did not shrink, only one in this many is tried.
const PATIENCE: usize = 16;

thread_local! {
    // A context takes 150 KiB and more, which is too much to have one per informer.
    static COMPRESSOR: RefCell<CCtx<'static>> = RefCell::new(CCtx::create());
    static DECOMPRESSOR: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

/// An object's JSON, as it is kept.
pub(crate) enum Body {
    Json(Box<str>),
    Packed {
        bytes: Box<[u8]>,
        json_len: usize,
        dictionary: Option<Arc<DDict<'static>>>,
    },
    /// Only the type and metadata are in the JSON.
    Protobuf {
        json: Box<str>,
        message: Box<[u8]>,
    },
}

impl Body {
    pub(crate) fn json_len(&self) -> usize {
        match self {
            Self::Json(json) | Self::Protobuf { json, .. } => json.len(),
            Self::Packed { json_len, .. } => *json_len,
        }
    }

    pub(crate) fn stored_len(&self) -> usize {
        match self {
            Self::Json(json) => json.len(),
            Self::Packed { bytes, .. } => bytes.len(),
            Self::Protobuf { json, message } => json.len() + message.len(),
        }
    }

    pub(crate) fn protobuf(&self) -> Option<&[u8]> {
        match self {
            Self::Protobuf { message, .. } => Some(message),
            _ => None,
        }
    }

    pub(crate) fn json(&self) -> Cow<'_, str> {
        let (bytes, dictionary) = match self {
            Self::Json(json) | Self::Protobuf { json, .. } => return Cow::Borrowed(json),
            Self::Packed { bytes, dictionary, .. } => (bytes, dictionary),
        };
        let mut json = Vec::with_capacity(self.json_len());
        DECOMPRESSOR
            .with_borrow_mut(|context| match dictionary {
                Some(dictionary) => context.decompress_using_ddict(&mut json, bytes, dictionary),
                None => context.decompress(&mut json, bytes),
            })
            .expect("zstd unpacks what it packed");
        Cow::Owned(String::from_utf8(json).expect("what was packed was text"))
    }
}

pub(crate) struct Packer {
    dictionary: Dictionary,
    misses_in_a_row: usize,
}

enum Dictionary {
    /// Samples outlive their objects, so Secrets give none.
    Forbidden,
    Sampling {
        samples: Vec<u8>,
        offered: usize,
    },
    Ready(CDict<'static>, Arc<DDict<'static>>),
}

impl Packer {
    pub(crate) fn new(secret: bool) -> Self {
        let sampling = Dictionary::Sampling { samples: Vec::new(), offered: 0 };
        Self {
            dictionary: if secret { Dictionary::Forbidden } else { sampling },
            misses_in_a_row: 0,
        }
    }

    pub(crate) fn pack(&mut self, json: &str, store_bytes: usize) -> Body {
        if store_bytes >= MIN_STORE_BYTES / 2 {
            self.sample(json, store_bytes);
        }
        let packed = if store_bytes >= MIN_STORE_BYTES { self.try_packing(json) } else { None };
        packed.unwrap_or_else(|| Body::Json(json.into()))
    }

    fn sample(&mut self, json: &str, store_bytes: usize) {
        let Dictionary::Sampling { samples, offered } = &mut self.dictionary else { return };
        if offered.is_multiple_of(SAMPLE_EVERY) && samples.len() < DICTIONARY_BYTES {
            samples.extend_from_slice(&json.as_bytes()[..json.len().min(MAX_SAMPLE_BYTES)]);
        }
        *offered = offered.wrapping_add(1);
        if store_bytes >= MIN_STORE_BYTES {
            let unpacker = Arc::new(DDict::create(samples));
            self.dictionary = Dictionary::Ready(CDict::create(samples, LEVEL), unpacker);
        }
    }

    fn try_packing(&mut self, json: &str) -> Option<Body> {
        self.misses_in_a_row = self.misses_in_a_row.wrapping_add(1);
        if self.misses_in_a_row > PATIENCE && !self.misses_in_a_row.is_multiple_of(PATIENCE) {
            return None;
        }
        let mut bytes = Vec::with_capacity(zstd_safe::compress_bound(json.len()));
        let (result, dictionary) = COMPRESSOR.with_borrow_mut(|context| match &self.dictionary {
            Dictionary::Ready(packer, unpacker) => {
                let result = context.compress_using_cdict(&mut bytes, json.as_bytes(), packer);
                (result, Some(unpacker.clone()))
            }
            _ => (context.compress(&mut bytes, json.as_bytes(), LEVEL), None),
        });
        // Saving less than a third is not worth unpacking on every read.
        result.ok().filter(|&packed_len| packed_len <= json.len() / 3 * 2)?;
        self.misses_in_a_row = 0;
        // A fresh allocation, as shrinking the large one in place would fragment the heap.
        Some(Body::Packed { bytes: bytes.as_slice().into(), json_len: json.len(), dictionary })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_packed_without_a_dictionary() {
        let json = "{\"data\":\"hunter2\"}".repeat(100);
        for secret in [false, true] {
            let body = Packer::new(secret).pack(&json, MIN_STORE_BYTES);
            let Body::Packed { dictionary, .. } = &body else { panic!("not packed") };
            assert_eq!(dictionary.is_none(), secret);
            assert_eq!(body.json(), json);
        }
    }
}
