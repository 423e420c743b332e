//! One cluster's places, and whose turn it is among them.

use super::place::Place;
use crate::attempts::Attempts;
use crate::collections::{Hasher, Map, Worklist};
use crate::{Failure, Key};

#[derive(Debug)]
pub(super) struct Cluster<C> {
    pub(super) places: Map<Key, Place<C>>,
    pub(super) synced: bool,
    /// That of its view.
    pub(super) failure: Option<Failure>,
    /// Pauses all requests while it cannot be reached, or asks for fewer.
    pub(super) link: Attempts,
    pub(super) turns: Turns,
}

impl<C> Cluster<C> {
    pub(super) fn new(seed: u64) -> Self {
        let (synced, failure, link, turns) = Default::default();
        Self { places: Map::with_hasher(Hasher::with_seed(seed)), synced, failure, link, turns }
    }

    pub(super) fn is_live(&self) -> bool {
        self.synced && self.failure.is_none()
    }
}

/// Keys that may need a request. Retries have a lane of their own, so that what keeps failing or
/// hanging takes at most half of the room.
#[derive(Debug, Default)]
pub(super) struct Turns {
    waiting: [Worklist<Key>; 2],
    taken: [usize; 2],
}

impl Turns {
    pub(super) fn push(&mut self, key: &Key, is_retry: bool) {
        self.waiting[usize::from(is_retry)].push(key);
    }

    pub(super) fn pop(&mut self, limit: usize) -> Option<Key> {
        if self.taken() >= limit {
            return None;
        }
        let retry = if self.taken[1] < limit.div_ceil(2) { self.waiting[1].pop() } else { None };
        retry.or_else(|| self.waiting[0].pop())
    }

    pub(super) fn taken(&self) -> usize {
        self.taken.iter().sum()
    }

    pub(super) fn take(&mut self, is_retry: bool) {
        self.taken[usize::from(is_retry)] += 1;
    }

    pub(super) fn give_back(&mut self, is_retry: bool) {
        self.taken[usize::from(is_retry)] -= 1;
    }
}
