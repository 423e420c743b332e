//! What passes between an informer and the world.

use alloc::collections::VecDeque;
use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;

use super::write::Scope;
use super::{IndexId, Item, SubscriberId};
use crate::factory::Identity;
use crate::machine::Counter;
use crate::{Failure, FailureKind, Key, Ticket, Unreadable};

/// Something that happened to an [`Informer`](super::Informer).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Input<O> {
    /// Part of the answer to a list, probe, watch or verification.
    Reply {
        /// The request's ticket.
        ticket: Ticket,
        /// What arrived.
        reply: Reply<O>,
    },
    /// The answer to [`Output::Index`].
    Indexed {
        /// The request's ticket.
        ticket: Ticket,
        /// The request's objects, with their values.
        items: Vec<Item<O>>,
    },
}

/// Part of the answer to a request.
///
/// A list, probe or verification is answered by objects and then `PageEnd`. A watch is answered by
/// `Opened`, events and then `Closed`. `Failed` ends either at any point.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Reply<O> {
    /// The server accepted the watch.
    Opened,
    /// An item of a list, or an `ADDED` or `MODIFIED` event.
    Object(Item<O>),
    /// The same, for an object that could not be read.
    Unreadable(Unreadable),
    /// An item of a verification, in place of the whole object. See [`Reply::exists`].
    #[non_exhaustive]
    Exists {
        /// Its namespace and name.
        key: Key,
        /// Its UID, if the source can tell.
        uid: Option<String>,
        /// Its `resourceVersion`.
        version: String,
    },
    /// A `DELETED` event.
    Deleted(O),
    /// The same, for an object that could not be read.
    DeletedUnreadable(Unreadable),
    /// A bookmark at this version.
    Bookmark(String),
    /// The bookmark that completes a streaming list at this version.
    InitialEventsEnd(String),
    /// A page arrived whole. See [`Reply::page_end`].
    #[non_exhaustive]
    PageEnd {
        /// The list's own `resourceVersion`, or empty if it has none.
        version: String,
        /// The `continue` token. An absent or empty one ends the list.
        next: Option<String>,
    },
    /// The watch lost its connection, and goes on over another. The store will be verified.
    Reconnected,
    /// The server may have dropped an event of this watch. The store will be verified in ten minutes.
    MayDropEvents,
    /// The watch ended cleanly.
    Closed,
    /// The request failed.
    Failed(Failure),
}

impl<O> Reply<O> {
    /// The end of a page of the list at `version`. `next` is the token for the page after.
    pub fn page_end(version: impl Into<String>, next: Option<String>) -> Self {
        Self::PageEnd { version: version.into(), next }
    }

    /// An object of this key, UID and version is in the list.
    pub fn exists(key: Key, uid: Option<String>, version: impl Into<String>) -> Self {
        Self::Exists { key, uid, version: version.into() }
    }
}

/// Something that an [`Informer`](super::Informer) wants done or known.
///
/// At most one list, probe or watch is outstanding at a time, and beside it one verification, or
/// several while [writes are awaited](super::Informer::await_write).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Output<O> {
    /// Fetch a page of the latest state.
    #[non_exhaustive]
    List {
        /// To put on the replies.
        ticket: Ticket,
        /// Which page.
        request: ListRequest,
    },
    /// Fetch a page only to learn the server's version. Its objects are ignored.
    #[non_exhaustive]
    Probe {
        /// To put on the replies.
        ticket: Ticket,
        /// The smallest page possible.
        request: ListRequest,
    },
    /// Open a watch, with bookmarks.
    #[non_exhaustive]
    Watch {
        /// To put on the replies.
        ticket: Ticket,
        /// From where, and for how long.
        request: WatchRequest,
    },
    /// Drop this list, probe or watch. Any more replies to it will be ignored.
    Cancel(Ticket),
    /// Fetch a page of the latest state while the watch goes on, to compare it with the store.
    /// Answer as for a list, or more cheaply with [`Reply::Exists`].
    ///
    /// This comes 10 to 20 s after an outage, and then at most every ten minutes. If anything
    /// differs, the informer lists again.
    #[non_exhaustive]
    Verify {
        /// To put on the replies.
        ticket: Ticket,
        /// Which page.
        request: ListRequest,
    },
    /// Drop this verification. Any more replies to it will be ignored.
    CancelVerify(Ticket),
    /// Compute an index's values for objects that arrived without them.
    #[non_exhaustive]
    Index {
        /// To put on [`Input::Indexed`].
        ticket: Ticket,
        /// Which index.
        index: IndexId,
        /// A batch of objects.
        objects: Vec<O>,
    },
    /// A subscriber that had run dry has changes to [poll](super::Informer::poll_change).
    Wake(SubscriberId),
    /// The store has the [version](super::Informer::await_version) or the
    /// [write](super::Informer::await_write) that was awaited with this ticket.
    Reached(Ticket),
    /// Something worth logging, after which the [status](super::Informer::status) may differ.
    Notice(Notice),
}

/// Asks for one page of a list, without a `resourceVersion`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListRequest {
    pub(super) limit: u32,
    pub(super) token: Option<String>,
    pub(super) versions_only: bool,
    pub(super) scope: Scope,
    pub(super) protobuf: bool,
}

impl ListRequest {
    /// The most objects to return. `u32::MAX` asks for the whole list in one response.
    pub fn limit(&self) -> u32 {
        self.limit
    }

    /// The `continue` token of the page before, if there was one.
    pub fn token(&self) -> Option<&str> {
        self.token.as_deref()
    }

    /// Whether only each object's key, UID and version will be read, so that its metadata is
    /// enough. Whole objects do no harm.
    pub fn is_for_versions_only(&self) -> bool {
        self.versions_only
    }

    /// Whether the source may ask its server for protobuf. It may not once a request has failed as
    /// [`ProtobufUnreadable`](FailureKind::ProtobufUnreadable).
    pub fn allows_protobuf(&self) -> bool {
        self.protobuf
    }

    /// What to list for the informer of `identity`. It is less if only one namespace or name is of
    /// interest. To list more does no harm.
    pub fn narrow(&self, identity: &Identity) -> Identity {
        let (Scope { namespace, name }, mut narrowed) = (&self.scope, identity.clone());
        if let Some(namespace) = namespace.as_deref().filter(|_| identity.namespace().is_none()) {
            narrowed = narrowed.with_namespace(namespace);
        }
        // RBAC may allow only the name that it has. One that needs escaping is found among the others.
        let has_name = identity.fields().is_some_and(|fields| fields.contains("metadata.name="));
        match name.as_deref().filter(|name| !has_name && !name.contains([',', '=', '\\', ' ', '!']))
        {
            Some(name) => narrowed.with_fields(&alloc::format!("metadata.name={name}")),
            None => narrowed,
        }
    }
}

/// Asks for a watch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WatchRequest {
    pub(super) after: Option<String>,
    pub(super) timeout: Duration,
    pub(super) protobuf: bool,
}

impl WatchRequest {
    /// The version after which changes are wanted. `None` asks for a streaming list: the latest
    /// state, then [`Reply::InitialEventsEnd`], then changes.
    ///
    /// It is empty if the list had no version, and then asks for changes from now on.
    pub fn after(&self) -> Option<&str> {
        self.after.as_deref()
    }

    /// When the server should end the watch, in whole seconds.
    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// As [for a list](ListRequest::allows_protobuf).
    pub fn allows_protobuf(&self) -> bool {
        self.protobuf
    }
}

/// News about an informer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Notice {
    /// A whole list was stored.
    #[non_exhaustive]
    Listed {
        /// How many objects are stored now.
        objects: usize,
        /// Whether this list made the informer synced.
        first: bool,
    },
    /// A request failed, and another will follow.
    #[non_exhaustive]
    Failed {
        /// Why.
        failure: Failure,
        /// How long until the next attempt.
        retry_in: Duration,
        /// Whether the attempt before failed in the same way.
        repeated: bool,
    },
    /// The informer is live again.
    #[non_exhaustive]
    Recovered {
        /// How long it was stale.
        after: Duration,
    },
    /// A [verification](Output::Verify) failed, and another will follow. The watch goes on.
    #[non_exhaustive]
    VerifyFailed {
        /// Why.
        failure: Failure,
        /// Whether the one before failed too.
        repeated: bool,
    },
    /// The server cannot stream a list, so pages are used from now on.
    StreamingUnsupported,
    /// A response in protobuf could not be read, so JSON is used from now on. Nothing was lost.
    SwitchedToJson(Failure),
    /// An object could not be read. Each version is reported once.
    Unreadable(Unreadable),
    /// An object that could not be read has been deleted, or can be read again.
    NoLongerUnreadable(Key),
    /// An index's values could not be computed for an object.
    #[non_exhaustive]
    Unindexed {
        /// Which index.
        index: IndexId,
        /// Which object, and why.
        object: Unreadable,
    },
    /// An index that was added late has caught up, or was removed before it did.
    IndexReady(IndexId),
}

/// The outputs that have not been polled yet, and what goes on every request.
#[derive(Debug)]
pub(super) struct Outbox<O> {
    pub(super) tickets: Counter,
    pub(super) allows_protobuf: bool,
    outputs: VecDeque<Output<O>>,
}

impl<O> Outbox<O> {
    pub(super) fn new(allows_protobuf: bool) -> Self {
        Self { tickets: Counter::default(), allows_protobuf, outputs: VecDeque::new() }
    }

    /// Returns whether `failure` is what makes all later requests ask for JSON.
    pub(super) fn switch_to_json(&mut self, failure: &Failure) -> bool {
        let switches = self.allows_protobuf && failure.kind() == FailureKind::ProtobufUnreadable;
        if switches {
            self.allows_protobuf = false;
            self.notice(Notice::SwitchedToJson(failure.clone()));
        }
        switches
    }

    pub(super) fn push(&mut self, output: Output<O>) {
        self.outputs.push_back(output);
    }

    pub(super) fn notice(&mut self, notice: Notice) {
        self.push(Output::Notice(notice));
    }

    pub(super) fn pop(&mut self) -> Option<Output<O>> {
        self.outputs.pop_front()
    }
}
