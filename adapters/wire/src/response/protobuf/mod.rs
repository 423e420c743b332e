//! Responses in protobuf.
//!
//! Whatever cannot be made into exactly the server's JSON fails the response as
//! [`ProtobufUnreadable`](FailureKind::ProtobufUnreadable). The informer then asks for JSON, which
//! either has the object whole or says what is wrong with it.

mod list;
mod watch;

use std::fmt::Display;

use keelwatch_core::{Failure, FailureKind};

pub(super) use self::list::List;
pub(super) use self::watch::Watch;
use super::Raw;
use crate::protobuf::{Error, Transcoder, TypeMeta};

/// The framing's own fields must fit, however low the limit on objects.
const MIN_FIELD_BYTES: usize = 64 << 10;

fn unreadable(reason: impl Display) -> Failure {
    Failure::new(FailureKind::ProtobufUnreadable, reason.to_string())
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        unreadable(format_args!("a response cannot be read, as {error}"))
    }
}

fn whole_object<'a>(
    transcoder: &'a mut Transcoder,
    type_meta: TypeMeta<'_>,
    message: &[u8],
) -> Result<Raw<'a>, Failure> {
    let object = transcoder.object(type_meta, message, None)?;
    match object.loss {
        None => Ok(Raw { head: Some(object.head), ..Raw::json(object.json) }),
        Some(loss) => Err(unreadable(format_args!("{loss}, so the server is probably newer"))),
    }
}

/// Refuses a length before anything is kept for it.
fn within_limit(length: u64, transcoder: &Transcoder) -> Result<usize, Error> {
    let limit = transcoder.limit().max(MIN_FIELD_BYTES);
    usize::try_from(length).ok().filter(|length| *length <= limit).ok_or(Error::TooLarge(limit))
}

/// Collects a known number of bytes from chunks.
#[derive(Default)]
struct Piece {
    bytes: Vec<u8>,
    was_taken: bool,
}

impl Piece {
    /// The next `length` bytes, once they are all there. They are copied only if they were split.
    fn take<'a, 'chunk: 'a>(
        &'a mut self,
        chunk: &mut &'chunk [u8],
        length: usize,
    ) -> Option<&'a [u8]> {
        if std::mem::take(&mut self.was_taken) {
            self.bytes.clear();
            self.bytes.shrink_to(MIN_FIELD_BYTES);
        }
        let (part, rest) = chunk.split_at(chunk.len().min(length - self.bytes.len()));
        *chunk = rest;
        if part.len() == length {
            return Some(part);
        }
        self.bytes.extend_from_slice(part);
        self.was_taken = self.bytes.len() == length;
        self.was_taken.then_some(&self.bytes)
    }

    fn is_begun(&self) -> bool {
        !self.was_taken && !self.bytes.is_empty()
    }
}
