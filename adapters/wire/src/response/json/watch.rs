use std::mem;

use keelwatch_core::{Failure, FailureKind};
use serde::Deserialize;

use super::capture::Capture;
use super::envelope::{Envelope, Part};
use crate::response::malformed;
use crate::response::status::failure_from_event;
use crate::{Config, Frame};

pub(in crate::response) struct Watch {
    envelope: Envelope,
    event_type: Option<EventType>,
    object: Capture,
    has_object: bool,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum EventType {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

impl Watch {
    pub(in crate::response) fn new(config: &Config) -> Self {
        let (envelope, object) = (Envelope::new(config), Envelope::capture(config));
        Self { envelope, event_type: None, object, has_object: false }
    }

    pub(in crate::response) fn next(
        &mut self,
        chunk: &mut &[u8],
    ) -> Result<Option<Frame<'_>>, Failure> {
        if !self.has_object {
            self.object.clear();
        }
        while let Some(&first) = chunk.first() {
            // Without this, a line that was cut short would swallow those after it.
            if first == b'\n' && !self.envelope.is_untouched() {
                return Err(malformed("a line ends in the middle of an event"));
            }
            let line_end = memchr::memchr(b'\n', &chunk[1..]).map_or(chunk.len(), |at| at + 1);
            let mut line = &chunk[..line_end];
            let ended = self.read_members(&mut line)?;
            *chunk = &chunk[line_end - line.len()..];
            if ended {
                self.envelope.restart();
                return self.frame().map(Some);
            }
        }
        Ok(None)
    }

    pub(in crate::response) fn finish(self) -> Result<(), Failure> {
        if self.envelope.is_untouched() {
            return Ok(());
        }
        Err(Failure::new(FailureKind::Connection, "the watch was cut short inside an event"))
    }

    fn read_members(&mut self, line: &mut &[u8]) -> Result<bool, Failure> {
        while let Some(part) = self.envelope.next(line)? {
            match (part, self.envelope.key()) {
                (Part::End, _) => return Ok(true),
                (Part::Member, br#""type""#) => {
                    self.event_type = serde_json::from_slice(self.envelope.value.bytes()).ok();
                }
                (Part::Member, br#""object""#) => {
                    mem::swap(&mut self.object, &mut self.envelope.value);
                    self.has_object = true;
                }
                (Part::Item, _) => {
                    return Err(malformed("the server answered a watch with a list"));
                }
                _ => {}
            }
        }
        Ok(false)
    }

    fn frame(&mut self) -> Result<Frame<'_>, Failure> {
        let has_object = mem::take(&mut self.has_object);
        match self.event_type.take().filter(|_| has_object) {
            Some(EventType::Added | EventType::Modified) => Ok(Frame::Object(self.object.object())),
            Some(EventType::Deleted) => Ok(Frame::Deleted(self.object.object())),
            Some(EventType::Bookmark) => bookmark(self.object.bytes()),
            Some(EventType::Error) => Err(failure_from_event(self.object.bytes())),
            None => Err(malformed("a line is not a watch event of a known type")),
        }
    }
}

pub(in crate::response) fn bookmark(json: &[u8]) -> Result<Frame<'static>, Failure> {
    #[derive(Deserialize)]
    struct Bookmark {
        metadata: Metadata,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Metadata {
        resource_version: String,
        annotations: Option<Annotations>,
    }
    #[derive(Deserialize)]
    struct Annotations {
        #[serde(rename = "k8s.io/initial-events-end")]
        initial_events_end: Option<String>,
    }

    let Bookmark { metadata } =
        serde_json::from_slice(json).map_err(|_| malformed("a bookmark has no version"))?;
    Ok(match metadata.annotations.and_then(|found| found.initial_events_end).as_deref() {
        Some("true") => Frame::InitialEventsEnd(metadata.resource_version),
        _ => Frame::Bookmark(metadata.resource_version),
    })
}
