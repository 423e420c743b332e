use alloc::format;
use alloc::sync::Arc;
use core::time::Duration;

use crate::text::excerpt;

/// Why a request failed.
///
/// ```
/// use keelwatch_core::{Failure, FailureKind};
/// use std::time::Duration;
///
/// let failure = Failure::new(FailureKind::Throttled, "try again later")
///     .with_retry_after(Duration::from_secs(1));
/// assert_eq!(failure.to_string(), "throttled: try again later");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {message}", kind.label())]
pub struct Failure {
    kind: FailureKind,
    message: Arc<str>,
    retry_after: Option<Duration>,
}

impl Failure {
    /// A failure whose `message` is made printable and cut to 1 KiB.
    pub fn new(kind: FailureKind, message: impl AsRef<str>) -> Self {
        Self { kind, message: excerpt(message.as_ref()).into(), retry_after: None }
    }

    /// Adds the server's `Retry-After`. It is capped at an hour, so that one bad header cannot
    /// stop a controller for good.
    #[must_use]
    pub fn with_retry_after(mut self, delay: Duration) -> Self {
        self.retry_after = Some(delay.min(Duration::from_secs(3600)));
        self
    }

    /// The class of failure, which decides the reaction.
    pub fn kind(&self) -> FailureKind {
        self.kind
    }

    /// What went wrong, for a person.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// How long the server asked us to stay away.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }

    /// Makes `delay` as long as the server asked for, if that is longer.
    pub(crate) fn stretch(&self, delay: Duration) -> Duration {
        delay.max(self.retry_after.unwrap_or_default())
    }

    pub(crate) fn unanswered(limit: Duration) -> Self {
        Self::new(FailureKind::Timeout, format!("no answer within {limit:?}"))
    }

    /// The same failure in other words, such as with advice added.
    #[must_use]
    pub fn with_message(&self, message: impl AsRef<str>) -> Self {
        Self { retry_after: self.retry_after, ..Self::new(self.kind, message) }
    }
}

/// The class of a [`Failure`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FailureKind {
    /// The connection could not be made, or broke.
    Connection,
    /// The request passed its deadline.
    Timeout,
    /// The API server says that the request is wrong, as with a bad selector (400, 405, 422).
    Rejected,
    /// The credentials are missing or were refused (401).
    Unauthorized,
    /// The user lacks a permission (403).
    Forbidden,
    /// The resource is not served (404).
    NotFound,
    /// Someone else wrote first (409).
    Conflict,
    /// The server no longer holds the history that was asked for (410).
    Expired,
    /// The server asks for fewer requests (429).
    Throttled,
    /// The server failed, or something in front of it refused (5xx, and any other 4xx).
    Server,
    /// The server has not reached the version that was asked for, as after an etcd restore (504).
    Rewound,
    /// The server cannot stream a list.
    StreamingUnsupported,
    /// The response does not follow the protocol.
    Malformed,
    /// A stored value is corrupt, encrypted or otherwise cannot be decoded.
    Unreadable,
    /// The response passed a limit on size, nesting or paging.
    OverLimit,
    /// Something that is not ours has the name, and must be left alone.
    Foreign,
    /// A disk or database of this process failed.
    Storage,
    /// A part of this process panicked or was shut down.
    Internal,
    /// A response in protobuf cannot be read without loss, as when a newer server has added a field.
    ProtobufUnreadable,
}

impl FailureKind {
    fn label(self) -> &'static str {
        match self {
            Self::Connection => "connection failed",
            Self::Timeout => "timed out",
            Self::Rejected => "rejected",
            Self::Unauthorized => "unauthorized",
            Self::Forbidden => "forbidden",
            Self::NotFound => "not found",
            Self::Conflict => "conflict",
            Self::Expired => "history expired",
            Self::Throttled => "throttled",
            Self::Server => "server error",
            Self::Rewound => "server went backwards",
            Self::StreamingUnsupported => "streaming lists unsupported",
            Self::ProtobufUnreadable => "unreadable protobuf",
            Self::Malformed => "malformed response",
            Self::Unreadable => "unreadable value",
            Self::OverLimit => "over a limit",
            Self::Foreign => "name taken",
            Self::Storage => "storage failed",
            Self::Internal => "internal error",
        }
    }
}
