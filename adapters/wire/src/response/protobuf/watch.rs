//! An event is its length in four bytes, and then its type and an envelope.

use keelwatch_core::{Failure, FailureKind};

use super::{Piece, unreadable, whole_object, within_limit};
use crate::Frame;
use crate::protobuf::{Envelope, Fields, Transcoder};
use crate::response::json::bookmark;
use crate::response::status::failure_from_event;

pub(in crate::response) struct Watch {
    transcoder: Transcoder,
    piece: Piece,
    /// Of the event that is being read.
    length: Option<usize>,
}

impl Watch {
    pub(in crate::response) fn new(transcoder: Transcoder) -> Self {
        Self { transcoder, piece: Piece::default(), length: None }
    }

    pub(in crate::response) fn next(
        &mut self,
        chunk: &mut &[u8],
    ) -> Result<Option<Frame<'_>>, Failure> {
        if self.length.is_none()
            && let Some(prefix) = self.piece.take(chunk, 4).and_then(<[u8]>::first_chunk)
        {
            self.length = Some(within_limit(u32::from_be_bytes(*prefix).into(), &self.transcoder)?);
        }
        let Some(event) = self.length.and_then(|length| self.piece.take(chunk, length)) else {
            return Ok(None);
        };
        self.length = None;
        frame(&mut self.transcoder, event).map(Some)
    }

    pub(in crate::response) fn finish(self) -> Result<(), Failure> {
        if self.length.is_none() && !self.piece.is_begun() {
            return Ok(());
        }
        Err(Failure::new(FailureKind::Connection, "the watch was cut short inside an event"))
    }
}

fn frame<'a>(transcoder: &'a mut Transcoder, event: &[u8]) -> Result<Frame<'a>, Failure> {
    let [event_type, object] = Fields(event).first()?;
    let [envelope] = Fields(object).first()?;
    let Envelope { type_meta, message } = Envelope::open(envelope)?;
    match event_type {
        b"ADDED" | b"MODIFIED" => whole_object(transcoder, type_meta, message).map(Frame::Object),
        b"DELETED" => whole_object(transcoder, type_meta, message).map(Frame::Deleted),
        // A newer server pads it with the zeros of its new fields, which are no loss.
        b"BOOKMARK" => bookmark(transcoder.metadata(type_meta, message, None)?.head),
        b"ERROR" => Err(failure_from_event(transcoder.status(message)?)),
        _ => Err(unreadable("a watch event has no known type")),
    }
}
