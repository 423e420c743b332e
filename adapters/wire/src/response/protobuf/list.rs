//! A list is one envelope. Its message has the list's metadata, and then items without envelopes.

use keelwatch_core::{Failure, FailureKind};

use super::{Piece, unreadable, whole_object, within_limit};
use crate::protobuf::{Error, Fields, MAGIC, Transcoder, TypeMeta, require_plain, varint};
use crate::{Frame, PageEnd};

pub(in crate::response) struct List {
    transcoder: Transcoder,
    state: State,
    /// The tag and length of the next field, as far as they have come.
    header: Vec<u8>,
    piece: Piece,
    /// The `apiVersion` and kind of the items.
    item_type: (String, String),
    /// How much of the envelope's message has yet to begin. `None` before it.
    message_left: Option<u64>,
    end: Option<PageEnd>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Header,
    Reading(Part, usize),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Magic,
    Type,
    Metadata,
    Item,
    Encoding,
}

impl List {
    pub(in crate::response) fn new(transcoder: Transcoder) -> Self {
        let (header, piece, item_type, message_left, end) = Default::default();
        let state = State::Reading(Part::Magic, MAGIC.len());
        Self { transcoder, state, header, piece, item_type, message_left, end }
    }

    pub(in crate::response) fn next(
        &mut self,
        chunk: &mut &[u8],
    ) -> Result<Option<Frame<'_>>, Failure> {
        loop {
            let State::Reading(part, length) = self.state else {
                let Some(&byte) = chunk.split_off_first() else { return Ok(None) };
                self.read_header(byte)?;
                continue;
            };
            let Some(bytes) = self.piece.take(chunk, length) else { return Ok(None) };
            self.state = State::Header;
            match part {
                Part::Magic if bytes == MAGIC => {}
                Part::Magic => return Err(Error::Corrupt("it has no envelope").into()),
                Part::Type => self.item_type = item_type(bytes, &self.transcoder)?,
                Part::Metadata => self.end = Some(page_end(bytes)?),
                Part::Encoding => require_plain(bytes)?,
                Part::Item => {
                    let (api_version, kind) = &self.item_type;
                    let item =
                        whole_object(&mut self.transcoder, TypeMeta { api_version, kind }, bytes);
                    return Ok(Some(Frame::Object(item?)));
                }
            }
        }
    }

    pub(in crate::response) fn finish(self) -> Result<PageEnd, Failure> {
        let is_between_fields = self.state == State::Header && self.header.is_empty();
        if !is_between_fields || self.message_left != Some(0) {
            return Err(Failure::new(FailureKind::Connection, "the list was cut short"));
        }
        self.end.ok_or_else(|| unreadable("the list has no metadata"))
    }

    fn read_header(&mut self, byte: u8) -> Result<(), Error> {
        const HAS_LENGTH: u64 = 2;
        self.header.push(byte);
        let mut header = &self.header[..];
        let Some(tag) = varint(&mut header)? else { return Ok(()) };
        let Some(length) = varint(&mut header)? else { return Ok(()) };
        let whole_length = length.saturating_add(self.header.len() as u64);
        self.header.clear();

        let number = (tag & 7 == HAS_LENGTH).then_some(tag >> 3);
        let has_type = !self.item_type.1.is_empty();
        let part = match (self.message_left, number) {
            (None, Some(1)) if !has_type => Part::Type,
            (None, Some(2)) if has_type => {
                self.message_left = Some(length);
                return Ok(());
            }
            (Some(left), Some(number @ (1 | 2))) if whole_length <= left => {
                self.message_left = Some(left - whole_length);
                if number == 1 { Part::Metadata } else { Part::Item }
            }
            (Some(0), Some(3 | 4)) => Part::Encoding,
            _ => return Err(Error::Corrupt("it is not laid out as a list")),
        };
        self.state = State::Reading(part, within_limit(length, &self.transcoder)?);
        Ok(())
    }
}

/// Any other message must not pass for an empty list, which would delete everything.
fn item_type(type_meta: &[u8], transcoder: &Transcoder) -> Result<(String, String), Failure> {
    let TypeMeta { api_version, kind } = TypeMeta::read(type_meta)?;
    match kind.strip_suffix("List") {
        Some(kind) if transcoder.knows(TypeMeta { api_version, kind }) => {
            Ok((api_version.into(), kind.into()))
        }
        _ => Err(unreadable(format_args!("{kind} of {api_version} is not a list of a known kind"))),
    }
}

fn page_end(metadata: &[u8]) -> Result<PageEnd, Error> {
    let [_self_link, version, token] = Fields(metadata).first()?.map(str::from_utf8);
    let not_text = |_| Error::Corrupt("the list's metadata is not text");
    let next = Some(token.map_err(not_text)?).filter(|token| !token.is_empty());
    Ok(PageEnd::new(version.map_err(not_text)?, next.map(Into::into)))
}
