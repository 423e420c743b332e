use std::fmt;

use keelwatch_core::Failure;

use super::{Frame, json, protobuf};
use crate::Config;
use crate::protobuf::{Release, Transcoder};

/// What a page says of itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PageEnd {
    version: String,
    next: Option<String>,
}

impl PageEnd {
    /// A page of the list at `version`. `next` is the token for the page after, if there is one.
    pub fn new(version: impl Into<String>, next: Option<String>) -> Self {
        Self { version: version.into(), next }
    }

    /// The list's `resourceVersion`.
    pub fn version(&self) -> &str {
        &self.version
    }

    /// The `continue` token.
    pub fn next(&self) -> Option<&str> {
        self.next.as_deref()
    }
}

/// Splits the body of one successful list response. The [crate](crate) has an example.
pub struct ListReader(Format);

enum Format {
    Json(json::List),
    Protobuf(protobuf::List),
}

impl ListReader {
    /// A reader at the start of a body of JSON.
    pub fn new(config: &Config) -> Self {
        Self(Format::Json(json::List::new(config)))
    }

    /// The same for protobuf, from a server of `release`.
    #[doc(hidden)]
    pub fn protobuf(config: &Config, release: Release) -> Self {
        Self(Format::Protobuf(protobuf::List::new(Transcoder::new(config, release))))
    }

    /// Takes bytes from the front of `chunk` until an item is whole. `None` means that `chunk` is
    /// used up.
    pub fn next(&mut self, chunk: &mut &[u8]) -> Result<Option<Frame<'_>>, Failure> {
        match &mut self.0 {
            Format::Json(list) => list.next(chunk),
            Format::Protobuf(list) => list.next(chunk),
        }
    }

    /// Checks that the body was a whole list.
    pub fn finish(self) -> Result<PageEnd, Failure> {
        match self.0 {
            Format::Json(list) => list.finish(),
            Format::Protobuf(list) => list.finish(),
        }
    }
}

impl fmt::Debug for ListReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ListReader").finish_non_exhaustive()
    }
}
