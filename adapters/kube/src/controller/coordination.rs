//! What a controller has to go by besides its caches: nothing, an election, or shards.

use std::collections::BTreeMap;
use std::future::pending;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use keelwatch_core::controller::{Ending, Input, Run};

use super::driver::Machine;
use crate::leader::Participant;
use crate::shards::Member;
use crate::{Change, Leadership, Object, Shards};

pub(super) enum Coordination {
    Alone,
    Leader {
        /// Shared with its tasks, so that the lease is not released before the last has ended.
        participant: Arc<Participant>,
        /// What the machine was last told.
        term: Option<u64>,
        is_released: bool,
    },
    Sharded {
        member: Member,
        /// The term of each bucket that the machine takes to be open, and how recent that is.
        open: BTreeMap<u32, u64>,
        changes: Option<u64>,
        is_released: bool,
    },
}

impl Coordination {
    pub(super) fn leader(leadership: &Leadership) -> Self {
        Self::Leader { participant: Arc::new(leadership.join()), term: None, is_released: false }
    }

    pub(super) fn sharded(shards: &Shards) -> Self {
        let (member, open) = (shards.enrol(), BTreeMap::new());
        Self::Sharded { member, open, changes: None, is_released: false }
    }

    pub(super) fn configure(&self, machine: Machine) -> Machine {
        match self {
            Self::Alone => machine,
            Self::Leader { .. } => machine.with_election(),
            Self::Sharded { .. } => machine.with_buckets(),
        }
    }

    /// Asked on each turn, so that no run begins in a term that is over.
    pub(super) fn tell_news(&mut self, mut tell: impl FnMut(Input<Object>)) {
        let mut stop_once = |was_released: &mut bool, is_released: bool| {
            if is_released && !std::mem::replace(was_released, true) {
                tell(Input::Stop(Ending::LeaseReleased));
            }
        };
        match self {
            Self::Alone => {}
            Self::Leader { participant, term, is_released } => {
                *term = participant.leadership().term();
                stop_once(is_released, participant.leadership().is_released());
                tell(Input::Term(*term));
            }
            Self::Sharded { member, open, changes, is_released } => {
                stop_once(is_released, member.shards().is_released());
                let Some(terms) = member.shards().terms_unless_at(changes) else { return };
                let closed = open.keys().filter(|bucket| !terms.contains_key(bucket));
                closed.for_each(|bucket| tell(Input::Closed(*bucket)));
                let opened = terms.iter().filter(|(bucket, term)| open.get(bucket) != Some(term));
                opened.for_each(|(bucket, term)| tell(Input::Opened(*bucket, *term)));
                *open = terms;
            }
        }
    }

    /// Ends when there is more to tell.
    pub(super) fn news(&self) -> BoxFuture<'static, ()> {
        match *self {
            Self::Leader { ref participant, term, is_released: false } => {
                let leadership = participant.leadership().clone();
                async move { leadership.term_differs_from(term).await }.boxed()
            }
            Self::Sharded { ref member, changes, is_released: false, .. } => {
                let shards = member.shards().clone();
                async move { shards.changes_differ_from(changes).await }.boxed()
            }
            _ => pending().boxed(),
        }
    }

    pub(super) fn primary(&self, change: Change<Object>) -> Input<Object> {
        match (self, change.object()) {
            (Self::Sharded { member, .. }, Some(object)) => {
                Input::PrimaryIn(member.shards().bucket_of(object.metadata().key()), change)
            }
            _ => Input::Primary(change),
        }
    }

    /// What ends when `run` has to stop, and until it is dropped keeps others from taking over.
    /// `None` if the run may not even begin.
    pub(super) fn admit(&self, run: &Run<Object>) -> Option<BoxFuture<'static, ()>> {
        Some(match self {
            Self::Alone => pending().boxed(),
            Self::Leader { participant, .. } => {
                let (participant, term) = (participant.clone(), Some(run.term));
                async move { participant.leadership().term_differs_from(term).await }.boxed()
            }
            Self::Sharded { member, .. } => {
                let work = member.shards().begin_work(run.bucket?, run.term)?;
                async move { work.revoked().await }.boxed()
            }
        })
    }

    pub(super) fn has_started(&mut self) {
        if let Self::Sharded { member, .. } = self {
            member.is_ready();
        }
    }

    pub(super) fn is_stopping(&mut self) {
        if let Self::Sharded { member, .. } = self {
            member.is_stopping();
        }
    }

    /// If this controller was the last, waits until its Leases are free.
    pub(super) async fn leave(self) {
        match self {
            Self::Alone => {}
            Self::Leader { participant, .. } => {
                if let Some(participant) = Arc::into_inner(participant) {
                    participant.leave().await;
                }
            }
            Self::Sharded { member, .. } => member.leave().await,
        }
    }
}
