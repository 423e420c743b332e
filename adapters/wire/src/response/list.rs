use std::fmt;

use keelwatch_core::{Failure, FailureKind};
use serde::Deserialize;

use super::envelope::{Envelope, Part};
use super::{Frame, malformed};
use crate::Config;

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
pub struct ListReader {
    envelope: Envelope,
    has_items: bool,
    metadata: ListMetadata,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListMetadata {
    resource_version: Option<String>,
    r#continue: Option<String>,
}

impl ListReader {
    /// A reader at the start of a body.
    pub fn new(config: &Config) -> Self {
        Self {
            envelope: Envelope::new(config),
            has_items: false,
            metadata: ListMetadata::default(),
        }
    }

    /// Takes bytes from the front of `chunk` until an item is whole. `None` means that `chunk` is
    /// used up.
    pub fn next(&mut self, chunk: &mut &[u8]) -> Result<Option<Frame<'_>>, Failure> {
        while let Some(part) = self.envelope.next(chunk)? {
            let value = self.envelope.value.bytes();
            match (part, self.envelope.key()) {
                (Part::Item, _) => return Ok(Some(Frame::Object(self.envelope.value.object()))),
                (Part::Items, _) => self.has_items = true,
                (Part::Member, br#""items""#) => self.has_items = value == b"null",
                (Part::Member, br#""metadata""#) => {
                    self.metadata = serde_json::from_slice(value)
                        .map_err(|_| malformed("the list's metadata is unreadable"))?;
                }
                _ => {}
            }
        }
        Ok(None)
    }

    /// Checks that the body was a whole list.
    pub fn finish(self) -> Result<PageEnd, Failure> {
        if !self.envelope.is_done() {
            return Err(Failure::new(FailureKind::Connection, "the list was cut short"));
        }
        // Any other JSON object must not pass for an empty list, which would delete everything.
        if !self.has_items {
            return Err(malformed("the body is not a list: it has no items"));
        }
        let ListMetadata { resource_version, r#continue } = self.metadata;
        Ok(PageEnd::new(resource_version.unwrap_or_default(), r#continue))
    }
}

impl fmt::Debug for ListReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ListReader").finish_non_exhaustive()
    }
}
