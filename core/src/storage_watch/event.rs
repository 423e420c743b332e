//! What a storage watch tells its consumer.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use super::range::KeyText;
use crate::text::excerpt;

/// One event of a [`StorageWatch`](super::StorageWatch).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event<O> {
    /// An object was there at the start, was created, or has come to be wanted.
    Added(O),
    /// An object has changed.
    Modified(O),
    /// An object was deleted, or is no longer wanted. These are its previous contents.
    Deleted(O),
    /// Every change up to this revision has been delivered.
    Bookmark(u64),
    /// The contents at this revision have been delivered.
    InitialEventsEnd(u64),
    /// A key holds a value that cannot be decoded, and so may or may not be wanted. Only
    /// [by request](super::Config::survive_bad_values).
    Unreadable(BadValue),
    /// A key that held such a value was deleted, or now holds one that is not wanted.
    DeletedUnreadable(BadValue),
}

/// A value that cannot be decoded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BadValue {
    key: Vec<u8>,
    revision: u64,
    reason: String,
}

impl BadValue {
    pub(super) fn new(key: Vec<u8>, revision: u64, reason: &str) -> Self {
        Self { key, revision, reason: excerpt(reason) }
    }

    /// Its key in etcd.
    pub fn key(&self) -> &[u8] {
        &self.key
    }

    /// The revision of the change.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// What is wrong with it.
    pub fn reason(&self) -> &str {
        &self.reason
    }
}

impl fmt::Display for BadValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at revision {}: {}", KeyText(&self.key), self.revision, self.reason)
    }
}

impl core::error::Error for BadValue {}
