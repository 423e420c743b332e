//! What passes between a storage watch and the world.

use alloc::collections::VecDeque;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;
use core::time::Duration;

use super::Range;
use super::range::KeyText;
use crate::machine::Counter;
use crate::{Failure, Ticket};

/// A key and its value. Its `Debug` omits the value.
#[derive(Clone, PartialEq, Eq)]
pub struct Entry {
    pub(super) key: Vec<u8>,
    pub(super) value: Vec<u8>,
    pub(super) revision: u64,
}

impl Entry {
    /// A value as of its mod `revision`.
    pub fn new(key: impl Into<Vec<u8>>, value: impl Into<Vec<u8>>, revision: u64) -> Self {
        Self { key: key.into(), value: value.into(), revision }
    }

    /// The key.
    pub fn key(&self) -> &[u8] {
        &self.key
    }

    /// The value, as it is stored.
    pub fn value(&self) -> &[u8] {
        &self.value
    }

    /// The `resourceVersion` to give the object.
    pub fn revision(&self) -> u64 {
        self.revision
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Entry({} at {}, {} bytes)", KeyText(&self.key), self.revision, self.value.len())
    }
}

/// One event of etcd's. Its `Debug` omits the values.
#[derive(Clone, PartialEq, Eq)]
pub struct Change {
    pub(super) key: Vec<u8>,
    pub(super) revision: u64,
    pub(super) is_creation: bool,
    pub(super) current: Option<Vec<u8>>,
    pub(super) previous: Option<Vec<u8>>,
}

impl Change {
    /// A put of a key that has existed since `create_revision`.
    pub fn put(entry: Entry, create_revision: u64, previous: Option<Vec<u8>>) -> Self {
        let Entry { key, value, revision } = entry;
        let is_creation = create_revision == revision;
        let previous = previous.filter(|_| !is_creation);
        Self { key, revision, is_creation, current: Some(value), previous }
    }

    /// A delete.
    pub fn delete(key: impl Into<Vec<u8>>, revision: u64, previous: Option<Vec<u8>>) -> Self {
        Self { key: key.into(), revision, is_creation: false, current: None, previous }
    }

    pub(super) fn weight(&self) -> usize {
        let values = self.current.iter().chain(&self.previous);
        self.key.len() + values.map(Vec::len).sum::<usize>()
    }
}

impl fmt::Debug for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = if self.current.is_some() { "Put" } else { "Delete" };
        write!(f, "{verb}({} at {})", KeyText(&self.key), self.revision)
    }
}

/// Something that happened to a [`StorageWatch`](super::StorageWatch).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Input<O> {
    /// Part of the answer to a read or watch.
    Reply {
        /// The request's ticket.
        ticket: Ticket,
        /// What arrived.
        reply: Reply,
    },
    /// The answer to [`Output::Decode`].
    Decoded {
        /// The request's ticket.
        ticket: Ticket,
        /// What the value is.
        decoded: Decoded<O>,
    },
}

/// What etcd answers. A read gets a `Page`. A watch gets `Created`, then `Changes` and `Progress`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Reply {
    /// The answer to a read. See [`Reply::page`].
    #[non_exhaustive]
    Page {
        /// The revision in the response's header.
        revision: u64,
        /// In order of key.
        entries: Vec<Entry>,
        /// Whether the range has more keys.
        more: bool,
    },
    /// The watch was acknowledged.
    Created,
    /// A response with events. See [`Reply::changes`].
    #[non_exhaustive]
    Changes {
        /// In order of revision.
        changes: Vec<Change>,
        /// Whether the next response continues this one.
        fragment: bool,
    },
    /// A progress notification that etcd sent by itself, at this revision. Never ask for one: on
    /// older servers, the answer can overtake events.
    Progress(u64),
    /// The request failed, or the watch ended. Compaction is
    /// [`Expired`](crate::FailureKind::Expired), and a cancellation is
    /// [`Connection`](crate::FailureKind::Connection).
    Failed(Failure),
}

impl Reply {
    /// A [page](Self::Page), from the fields of a `RangeResponse`.
    pub fn page(revision: u64, entries: Vec<Entry>, more: bool) -> Self {
        Self::Page { revision, entries, more }
    }

    /// [Changes](Self::Changes), from the fields of a `WatchResponse`.
    pub fn changes(changes: Vec<Change>, fragment: bool) -> Self {
        Self::Changes { changes, fragment }
    }
}

/// What a value turned out to be.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decoded<O> {
    /// An object that the predicate matches.
    Wanted(O),
    /// An object that it does not match, or fails on.
    Unwanted,
    /// No object, for this reason.
    Bad(String),
}

/// Something that a [`StorageWatch`](super::StorageWatch) wants done or known.
///
/// At most one read or watch is outstanding at a time.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Output {
    /// Make a linearizable read.
    #[non_exhaustive]
    Read {
        /// To put on the reply.
        ticket: Ticket,
        /// Whom to ask, counting from zero.
        member: usize,
        /// What to read.
        read: Read,
    },
    /// Open a watch that requires a leader, with previous values, fragments and progress
    /// notifications. Take its responses only while there
    /// [is room](super::StorageWatch::has_room).
    #[non_exhaustive]
    Watch {
        /// To put on the replies.
        ticket: Ticket,
        /// Whom to ask, counting from zero.
        member: usize,
        /// Which keys.
        range: Range,
        /// The start revision, exactly as etcd is to get it.
        revision: u64,
    },
    /// Decode a value and apply the predicate. Answers may come in any order.
    #[non_exhaustive]
    Decode {
        /// To put on [`Input::Decoded`].
        ticket: Ticket,
        /// The value.
        entry: Entry,
    },
    /// Drop this read or watch. Any more replies to it will be ignored.
    Cancel(Ticket),
    /// A request failed, and another will follow.
    #[non_exhaustive]
    Retrying {
        /// Why.
        failure: Failure,
        /// How long until the next attempt.
        retry_in: Duration,
        /// Whether every member has failed before, and the last attempt in the same way.
        repeated: bool,
    },
}

/// Asks for keys and their values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Read {
    pub(super) range: Range,
    pub(super) revision: Option<u64>,
    pub(super) limit: Option<u32>,
}

impl Read {
    /// Which keys.
    pub fn range(&self) -> &Range {
        &self.range
    }

    /// The revision to read at, or `None` for the latest.
    pub fn revision(&self) -> Option<u64> {
        self.revision
    }

    /// The most keys to return. `None` if only the response's header is wanted.
    pub fn limit(&self) -> Option<u32> {
        self.limit
    }
}

/// The outputs that have not been polled yet, and the tickets that go on them.
#[derive(Debug, Default)]
pub(super) struct Outbox {
    pub(super) tickets: Counter,
    pub(super) outputs: VecDeque<Output>,
}

impl Outbox {
    pub(super) fn push(&mut self, output: Output) {
        self.outputs.push_back(output);
    }
}
