use std::fmt;

use keelwatch_core::Failure;

use super::{Frame, json, protobuf};
use crate::Config;
use crate::protobuf::{Release, Transcoder};

/// Splits the body of one successful watch response.
///
/// ```
/// use keelwatch_wire::{Config, Frame, WatchReader};
///
/// let mut reader = WatchReader::new(&Config::default());
/// let mut first: &[u8] = br#"{"type":"BOOKMARK","object":{"metadata":{"resourceVer"#;
/// let mut second: &[u8] = b"sion\":\"50\"}}}\n";
///
/// assert_eq!(reader.next(&mut first)?, None);
/// assert_eq!(reader.next(&mut second)?, Some(Frame::Bookmark("50".into())));
/// reader.finish()?;
/// # Ok::<(), keelwatch_core::Failure>(())
/// ```
pub struct WatchReader(Format);

enum Format {
    Json(json::Watch),
    Protobuf(protobuf::Watch),
}

impl WatchReader {
    /// A reader at the start of a body of JSON.
    pub fn new(config: &Config) -> Self {
        Self(Format::Json(json::Watch::new(config)))
    }

    /// The same for protobuf, from a server of `release`.
    #[doc(hidden)]
    pub fn protobuf(config: &Config, release: Release) -> Self {
        Self(Format::Protobuf(protobuf::Watch::new(Transcoder::new(config, release))))
    }

    /// Takes bytes from the front of `chunk` until an event is whole. `None` means that `chunk`
    /// is used up. An `ERROR` event is an error, and ends the watch.
    pub fn next(&mut self, chunk: &mut &[u8]) -> Result<Option<Frame<'_>>, Failure> {
        match &mut self.0 {
            Format::Json(watch) => watch.next(chunk),
            Format::Protobuf(watch) => watch.next(chunk),
        }
    }

    /// Checks that the body did not end inside an event.
    pub fn finish(self) -> Result<(), Failure> {
        match self.0 {
            Format::Json(watch) => watch.finish(),
            Format::Protobuf(watch) => watch.finish(),
        }
    }
}

impl fmt::Debug for WatchReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WatchReader").finish_non_exhaustive()
    }
}
