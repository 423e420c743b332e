//! Kubernetes's protobuf, turned into the JSON that the API server would have sent.
//!
//! The rest of keelwatch then has one form to pack, compare and decode, whichever was on the wire.

mod envelope;
mod fields;
mod scalars;
mod table;
mod transcoder;
mod writer;

use std::fmt;

use keelwatch_core::ResourceType;

pub(crate) use self::envelope::{Envelope, MAGIC, TypeMeta, require_plain};
use self::fields::Value;
pub(crate) use self::fields::{Fields, varint};
#[cfg(feature = "storage")]
pub(crate) use self::scalars::lossy;
pub use self::table::{Release, TABLE};
pub(crate) use self::transcoder::Transcoder;
use crate::Config;

/// What `Accept` and `Content-Type` call it.
pub const MEDIA_TYPE: &str = "application/vnd.kubernetes.protobuf";

/// Whether whole objects of `resource` can be read as protobuf.
pub fn is_known(resource: &ResourceType) -> bool {
    table::has_kind(&resource.api_version(), resource.kind())
}

/// The JSON of the `Status` that is the body of an unsuccessful response.
pub fn status_to_json(body: &[u8]) -> Option<Vec<u8>> {
    let mut transcoder = Transcoder::new(&Config::default(), Release::newest());
    Some(transcoder.status(Envelope::open(body).ok()?.message).ok()?.into())
}

/// Why bytes have no JSON. It never quotes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Error {
    Corrupt(&'static str),
    /// Its JSON passes this many bytes.
    TooLarge(usize),
    TooDeep,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Corrupt(how) => write!(f, "its protobuf is corrupt: {how}"),
            Self::TooLarge(limit) => write!(f, "it is larger than {limit} bytes"),
            Self::TooDeep => write!(f, "it is nested more than {} deep", writer::MAX_DEPTH),
        }
    }
}

impl From<Error> for String {
    fn from(error: Error) -> Self {
        error.to_string()
    }
}
