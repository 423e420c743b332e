//! How a watch set explains itself.

use alloc::string::{String, ToString};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;

use super::Kinds;
use crate::text::excerpt;
use crate::{Failure, Gvk, Key, Printable};

/// A report on a watch set.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// Whether all that was wanted at start-up has been stored or waived. This never reverts.
    pub ready: bool,
    /// What readiness still waits for.
    pub awaited: Vec<Remark>,
    /// What readiness stopped waiting for: the first thousand such things.
    pub waived: Vec<Remark>,
    /// The sources, in order of name.
    pub sources: Vec<SourceStatus>,
    /// The kinds that are wanted, dangling or to be purged, in order.
    pub kinds: Vec<KindStatus>,
}

/// A report on one source.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourceStatus {
    /// Its name.
    pub name: Arc<str>,
    /// What it last asked for.
    pub kinds: Kinds,
    /// Why it is awaited or was rejected.
    pub problem: Option<String>,
    /// Those of its kinds that are in trouble.
    pub errors: Vec<(Gvk, Failure)>,
}

/// A report on one kind.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KindStatus {
    /// The kind.
    pub kind: Gvk,
    /// The sources that want it.
    pub sources: Vec<Arc<str>>,
    /// Where its watch stands.
    pub state: State,
    /// Whether its objects have yet to be purged.
    pub pending_purge: bool,
    /// What is wrong at the moment.
    pub failure: Option<Failure>,
}

/// Where the watch of a kind stands. It displays as a word in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum State {
    /// There is none.
    Stopped,
    /// Its start has not been confirmed.
    Starting,
    /// Its first list has not been stored.
    Listing,
    /// Its first list has been stored.
    Synced,
    /// The server does not serve the kind.
    Unserved,
    /// Its events are dropped, and its stop has not been confirmed.
    Dangling,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Stopped => "stopped",
            Self::Starting => "starting",
            Self::Listing => "listing",
            Self::Synced => "synced",
            Self::Unserved => "unserved",
            Self::Dangling => "dangling",
        })
    }
}

/// Why something is awaited, waived or in trouble. It displays as one printable line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remark {
    subject: Subject,
    reason: String,
}

impl Remark {
    pub(crate) fn new(subject: Subject, reason: impl fmt::Display) -> Self {
        Self { subject, reason: excerpt(&reason.to_string()) }
    }

    /// What it is about.
    pub fn subject(&self) -> &Subject {
        &self.subject
    }

    /// The reason, for a person.
    pub fn reason(&self) -> &str {
        &self.reason
    }
}

/// What a [`Remark`] is about.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Subject {
    /// Everything.
    StartUp,
    /// The source of this name.
    Source(Arc<str>),
    /// A kind.
    Kind(Gvk),
    /// An object.
    Object(Gvk, Key),
    /// The sink of a [registrar](crate::registrar).
    Sink,
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.subject {
            Subject::StartUp => f.write_str("start-up"),
            Subject::Source(name) => Printable::new(name).fmt(f),
            Subject::Kind(kind) => kind.fmt(f),
            Subject::Object(kind, key) => write!(f, "{kind} {key}"),
            Subject::Sink => f.write_str("sink"),
        }?;
        write!(f, ": {}", self.reason)
    }
}
