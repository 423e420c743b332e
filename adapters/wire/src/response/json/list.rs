use keelwatch_core::{Failure, FailureKind};
use serde::Deserialize;

use super::envelope::{Envelope, Part};
use crate::response::malformed;
use crate::{Config, Frame, PageEnd};

pub(in crate::response) struct List {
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

impl List {
    pub(in crate::response) fn new(config: &Config) -> Self {
        Self {
            envelope: Envelope::new(config),
            has_items: false,
            metadata: ListMetadata::default(),
        }
    }

    pub(in crate::response) fn next(
        &mut self,
        chunk: &mut &[u8],
    ) -> Result<Option<Frame<'_>>, Failure> {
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

    pub(in crate::response) fn finish(self) -> Result<PageEnd, Failure> {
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
