//! What passes between a controller and the world.

use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;
use core::time::Duration;

use super::{CacheId, CacheState};
use crate::informer::Change;
use crate::queue::{Outcome, Priority};
use crate::{Key, Ticket};

/// Something that happened to a [`Controller`](super::Controller).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Input<O> {
    /// A change of the primary kind. Leave out updates that are of no interest.
    Primary(Change<O>),
    /// The same for a controller [with buckets](super::Controller::with_buckets), with that of the object.
    PrimaryIn(u32, Change<O>),
    /// Work may begin in this bucket, for this term. No two buckets have the same term, and none has zero.
    Opened(u32, u64),
    /// It may no longer. Runs under way go on.
    Closed(u32),
    /// These objects exist and are to be reconciled.
    Concerned(Vec<Key>, Trigger, Priority),
    /// Every object is to be reconciled.
    AllConcerned(Trigger),
    /// The answer to [`Output::ListKeys`].
    Keys(Vec<Key>),
    /// How a cache stands.
    Cache(CacheId, CacheState),
    /// The initial contents of a [related](super::Role::Related) cache have all been given.
    Delivered(CacheId),
    /// The term that this process leads in, if any.
    Term(Option<u64>),
    /// The answer to [`Output::CatchUp`].
    CaughtUp(CatchUp),
    /// A run has ended. One that was aborted must be reported too.
    #[non_exhaustive]
    Finished {
        /// That of the run.
        ticket: Ticket,
        /// How it ended.
        outcome: Outcome,
        /// A few words on each of its writes that a cache has yet to show.
        unseen: Vec<String>,
    },
    /// The write at this position among the `unseen` of a run has been shown.
    Shown(Ticket, usize),
    /// It is to start nothing more.
    Stop(Ending),
    /// The same, and what is running is to be aborted.
    Abort,
}

impl<O> Input<O> {
    /// The [end of a run](Self::Finished).
    pub fn finished(ticket: Ticket, outcome: Outcome, unseen: Vec<String>) -> Self {
        Self::Finished { ticket, outcome, unseen }
    }
}

/// Something that a [`Controller`](super::Controller) wants done or known.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Output<O> {
    /// Reconcile an object, and answer with [`Input::Finished`].
    Run(Run<O>),
    /// Cancel a run. Its key stays taken until it is reported finished.
    Abort(Ticket, Abortion),
    /// Answer with the keys of all primary objects.
    ListKeys,
    /// A term has begun. Answer once the cache has all that was written before now.
    CatchUp(CatchUp),
    /// It has waited for caches for another 30 s, which is worth a line in a log.
    StillWaiting,
    /// It has started without this cache, which the server forbids.
    StartedWithout(CacheId),
    /// It has begun a spell of work. Until then, it needs no news but that of the primary kind.
    Working,
    /// That spell is over.
    Resting,
    /// It has begun to shut down.
    Stopping(Ending),
    /// The last run has ended, and nothing more will come.
    Stopped,
}

/// A cache that a new leader or holder waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CatchUp {
    /// Which one.
    pub cache: CacheId,
    /// The term that has begun.
    pub term: u64,
    /// Whether to answer too if the server forbids the cache's watch.
    pub may_be_refused: bool,
}

/// One call of the reconciler.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Run<O> {
    /// To put on [`Input::Finished`].
    pub ticket: Ticket,
    /// Whose turn it is.
    pub key: Key,
    /// What to give the reconciler.
    pub subject: Subject<O>,
    /// The first reason for it since the last run.
    pub trigger: Trigger,
    /// The term that it belongs to: of the election, or of its bucket, or else zero.
    pub term: u64,
    /// The object's bucket, if the controller has buckets.
    pub bucket: Option<u32>,
    /// How long it had been due.
    pub waited: Duration,
}

/// What a [`Run`] is about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject<O> {
    /// The object that is stored under the key, if it has this UID or none is given. Otherwise
    /// the run is done at once.
    Stored(Option<Arc<str>>),
    /// The last state of an object that has been deleted.
    Deleted(O),
}

/// Why an object is reconciled. It displays as a few words.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Trigger {
    /// The controller has started, or has become the leader or the holder of the object's bucket.
    Start,
    /// The object is new, or has changed.
    Changed,
    /// It has been deleted.
    Deleted,
    /// The resync period has passed.
    Resync,
    /// An object of this kind and key, which it owns or is mapped to, has changed.
    Related(Arc<str>, Key),
    /// The program has asked for it.
    Requested,
    /// Some changes went unseen or could not be mapped, so any object may be concerned.
    Gap,
    /// A cache that the controller had started without has synced.
    LateCache,
    /// Its last run failed.
    Retry,
    /// Its last run asked for another.
    Requeue,
}

impl fmt::Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Start => "start",
            Self::Changed => "change",
            Self::Deleted => "deletion",
            Self::Resync => "resync",
            Self::Related(kind, key) => return write!(f, "{kind} {key}"),
            Self::Requested => "request",
            Self::Gap => "unseen changes",
            Self::LateCache => "late cache",
            Self::Retry => "retry",
            Self::Requeue => "requeue",
        })
    }
}

/// Why a run is aborted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Abortion {
    /// It has passed its timeout.
    TimedOut,
    /// Its term is over, or shutdown is forced.
    Interrupted,
}

/// Why a controller stops.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// It was asked to.
    Asked,
    /// Its informers were shut down.
    InformersStopped,
    /// Its lease was released, so no term can come.
    LeaseReleased,
}
