//! What passes between a fan-out and the world.

use alloc::collections::BTreeSet;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;
use core::time::Duration;

use super::{Existing, Problem, Target};
use crate::{Failure, Key, Reference, Ticket, Unreadable};

/// What a source asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Demand<C> {
    /// A copy with this content in each of these targets. It keeps its finalizer even with none.
    Copies(C, BTreeSet<Target>),
    /// No copies and no finalizer, as when it is being deleted. The finalizer comes off once each
    /// copy is gone or terminating.
    Nothing,
    /// It is too early to tell, for this reason. Nothing changes.
    Pending(String),
    /// Its request cannot be understood, for this reason. Nothing changes, and it is warned.
    Invalid(String),
    /// As `Nothing`, but another controller may see it otherwise. So the finalizer comes off only once,
    /// and an unmarked object that takes the place of a withdrawn copy is left alone.
    Withheld,
    /// It poses as another source, in this way. As `Invalid`, but those of its copies that are
    /// [attributed](Existing::attributed_to) to another source are withdrawn.
    Forged(String),
}

/// An object that may be copied.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source<C> {
    pub(super) reference: Reference,
    pub(super) has_finalizer: bool,
    pub(super) demand: Demand<C>,
    pub(super) proof: Arc<str>,
}

impl<C> Source<C> {
    /// A source without the finalizer.
    pub fn new(reference: Reference, demand: Demand<C>) -> Self {
        Self { reference, has_finalizer: false, demand, proof: Arc::default() }
    }

    /// Says whether it has the fan-out's finalizer.
    #[must_use]
    pub fn with_finalizer(self, has_finalizer: bool) -> Self {
        Self { has_finalizer, ..self }
    }

    /// Sets the proof that an object [attributed](Existing::attributed_to) to it must have, to be
    /// adopted. The default is the empty text.
    #[must_use]
    pub fn with_proof(self, proof: impl Into<Arc<str>>) -> Self {
        Self { proof: proof.into(), ..self }
    }

    /// Which object it is.
    pub fn reference(&self) -> &Reference {
        &self.reference
    }

    /// Whether it has the fan-out's finalizer.
    pub fn has_finalizer(&self) -> bool {
        self.has_finalizer
    }

    /// What it asks for.
    pub fn demand(&self) -> &Demand<C> {
        &self.demand
    }
}

/// What a view says: the objects that exist, then `Synced`, then every change.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum News<T> {
    /// An object is new, or has changed.
    Put(Key, T),
    /// An object is gone.
    Gone(Key),
    /// The view has given all the objects that existed when it began.
    Synced,
    /// Why the view is failing, or that it no longer is.
    Failing(Option<Failure>),
    /// All the objects that exist but cannot be read at the moment. This must come before `Synced` if
    /// there are any. One that becomes readable is `Put` before it is left out here.
    Unreadable(Vec<Unreadable>),
}

/// Something that happened to a [`Fanout`](super::Fanout).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Input<C> {
    /// News of the sources.
    Sources(News<Source<C>>),
    /// News of the copies in the cluster of this name, and of any other objects of their kind.
    Copies(Arc<str>, News<Existing<C>>),
    /// The answer to an [`Output::Copy`]: what is in that place now.
    Copied(Ticket, Result<Option<Existing<C>>, Failure>),
    /// The answer to an [`Output::Source`].
    Done(Ticket, Result<(), Failure>),
}

/// Something that a [`Fanout`](super::Fanout) wants done or known.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Output<C> {
    /// Do something to an object in a cluster.
    #[non_exhaustive]
    Copy {
        /// To put on [`Input::Copied`].
        ticket: Ticket,
        /// The cluster's name.
        cluster: Arc<str>,
        /// Which object.
        key: Key,
        /// What to do.
        request: CopyRequest<C>,
    },
    /// Do this to a source.
    Source(Ticket, SourceRequest),
    /// This request is no longer awaited. Whatever it has not done yet, it should no longer do.
    Cancel(Ticket),
    /// A change of a source has reached a copy.
    #[non_exhaustive]
    Propagated {
        /// Where the copy is.
        cluster: Arc<str>,
        /// How long ago the change was heard of.
        after: Duration,
    },
    /// Something has gone wrong with an object for a new reason, which is worth a line in a log.
    #[non_exhaustive]
    Trouble {
        /// Which object.
        key: Key,
        /// What is wrong.
        message: String,
    },
}

/// One request to a cluster. It displays as a verb.
///
/// A write to anything but the given state of the object must fail as a
/// [conflict](crate::FailureKind::Conflict), or if it is gone as [not found](crate::FailureKind::NotFound).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CopyRequest<C> {
    /// Read it, from no cache.
    Read,
    /// Create it.
    #[non_exhaustive]
    Create {
        /// What to mark it as a copy of.
        source: Key,
        /// What it is to hold.
        content: C,
    },
    /// Replace its content.
    #[non_exhaustive]
    Update {
        /// How it was last seen.
        old: Existing<C>,
        /// What it is to hold.
        content: C,
    },
    /// Delete it.
    #[non_exhaustive]
    Withdraw {
        /// How it was last seen.
        old: Existing<C>,
        /// Whether it makes way for a new copy.
        to_replace: bool,
    },
    /// Change nothing. Succeed only if it cannot be given this content in place, and a new copy with it
    /// would be accepted. Only a machine [with replacement](super::Fanout::with_replacement) asks this.
    #[non_exhaustive]
    Rehearse {
        /// How it was last seen.
        old: Existing<C>,
        /// What it is to hold.
        content: C,
        /// Why the update failed. It is the answer to give, if a new copy is no cure for that.
        rejection: Failure,
    },
}

impl<C> CopyRequest<C> {
    /// The verb: `read`, `create`, `update`, `withdraw` or `rehearse`.
    pub fn verb(&self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Create { .. } => "create",
            Self::Update { .. } => "update",
            Self::Withdraw { .. } => "withdraw",
            Self::Rehearse { .. } => "rehearse",
        }
    }
}

/// One request about a source. Each must be safe to repeat, and go by no cache. It displays as a
/// short order.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SourceRequest {
    /// Put the finalizer on. Fail if that very object is gone.
    AddFinalizer(Reference),
    /// Take the finalizer off, if that very object exists and has it.
    RemoveFinalizer(Reference),
    /// Succeed only if no source has this key. Its copies are then collected.
    ConfirmGone(Key),
    /// Record an Event for each problem.
    Warn(Reference, Vec<Problem>),
}

impl fmt::Display for SourceRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AddFinalizer(source) => write!(f, "add the finalizer to {}", source.key),
            Self::RemoveFinalizer(source) => write!(f, "remove the finalizer from {}", source.key),
            Self::ConfirmGone(key) => write!(f, "confirm that {key} is gone"),
            Self::Warn(source, _) => write!(f, "record Events on {}", source.key),
        }
    }
}

impl<C> fmt::Display for CopyRequest<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.verb())
    }
}
