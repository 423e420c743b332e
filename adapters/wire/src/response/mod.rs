//! Splitting responses into objects as their bytes arrive.

mod json;
mod list;
mod protobuf;
mod skim;
mod status;
mod watch;

use std::fmt;

use keelwatch_core::{Failure, FailureKind, Key, Unreadable};

use crate::head::Head;

pub use list::{ListReader, PageEnd};
pub(crate) use skim::Skimmer;
pub use status::failure_from_response;
pub use watch::WatchReader;

/// One item of a list or event of a watch.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Frame<'a> {
    /// A list item, or an `ADDED` or `MODIFIED` event.
    Object(Raw<'a>),
    /// A `DELETED` event.
    Deleted(Raw<'a>),
    /// A bookmark at this version.
    Bookmark(String),
    /// The bookmark that completes a streaming list at this version.
    InitialEventsEnd(String),
}

/// An object as it arrived, not yet checked. Its `Debug` omits the contents.
#[derive(Clone, PartialEq, Eq)]
pub struct Raw<'a> {
    pub(crate) json: Result<&'a [u8], Unreadable>,
    /// Stands in for `json` when the metadata is read, if that is already known to be valid.
    pub(crate) head: Option<&'a [u8]>,
    pub(crate) protobuf: Option<&'a [u8]>,
    pub(crate) is_incomplete: bool,
}

impl<'a> Raw<'a> {
    /// An object in JSON.
    pub fn json(bytes: &'a [u8]) -> Self {
        Self { json: Ok(bytes), head: None, protobuf: None, is_incomplete: false }
    }

    /// Adds the [message](crate::Object::protobuf) of an object whose JSON has only its metadata.
    #[must_use]
    pub fn with_protobuf(self, protobuf: Option<&'a [u8]>) -> Self {
        Self { protobuf, ..self }
    }

    /// Says whether the object is [incomplete](crate::Metadata::is_incomplete).
    #[doc(hidden)]
    #[must_use]
    pub fn incomplete(self, is_incomplete: bool) -> Self {
        Self { is_incomplete, ..self }
    }

    /// An object that the source already knows it cannot deliver.
    pub fn unreadable(unreadable: Unreadable) -> Self {
        Self { json: Err(unreadable), ..Self::json(&[]) }
    }

    /// Its key, UID and version.
    #[doc(hidden)]
    pub fn identify(self) -> Result<(Key, String, String), Unreadable> {
        let bytes = self.head.map_or(self.json, Ok)?;
        let head = Head::parse(str::from_utf8(bytes.trim_ascii()).unwrap_or_default())
            .map_err(|reason| Skimmer::of(bytes).unreadable(reason))?;
        let [namespace, name, uid, version] = head.identity();
        Ok((Key::namespaced(namespace, name), uid.into(), version.into()))
    }
}

impl fmt::Debug for Raw<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.json {
            Ok(json) => write!(f, "Raw({} bytes of JSON)", json.len()),
            Err(unreadable) => write!(f, "Raw({unreadable})"),
        }
    }
}

fn malformed(message: impl AsRef<str>) -> Failure {
    Failure::new(FailureKind::Malformed, message)
}
