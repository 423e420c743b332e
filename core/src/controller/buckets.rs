//! Working only on the objects of the buckets that a replica has.

use alloc::collections::{BTreeMap, BTreeSet, VecDeque};
use alloc::vec::Vec;
use core::time::Duration;

use super::{CacheId, Controller, Output, Trigger};
use crate::collections::{Hasher, Map, trim};
use crate::informer::Change;
use crate::queue::Priority;
use crate::{Instant, Key, Object};

/// How long the deletions in other replicas' buckets are remembered, in case one moves here. Its
/// holder may not have reported them yet, and nothing says whether it has.
const MEMORY: Duration = Duration::from_secs(120);

#[derive(Debug)]
pub(super) struct Buckets<O> {
    /// The bucket of each object that exists, or whose deletion is to be reported.
    homes: Map<Key, u32>,
    keys: BTreeSet<(u32, Key)>,
    open: BTreeMap<u32, Open>,
    overheard: VecDeque<(Instant, u32, O)>,
}

#[derive(Debug)]
struct Open {
    term: u64,
    /// The caches that may lack the last holder's writes.
    behind: BTreeSet<CacheId>,
}

impl<O> Buckets<O> {
    pub(super) fn new(hasher: Hasher) -> Self {
        let (keys, open, overheard) = Default::default();
        Self { homes: Map::with_hasher(hasher), keys, open, overheard }
    }

    /// The bucket and term in which `key` may run.
    pub(super) fn place_of(&self, key: &Key) -> Option<(u32, u64)> {
        let bucket = self.homes.get(key)?;
        self.open.get(bucket).filter(|open| open.behind.is_empty()).map(|open| (*bucket, open.term))
    }

    pub(super) fn lagging_caches(&self) -> impl Iterator<Item = CacheId> {
        self.open.values().flat_map(|open| open.behind.iter().copied())
    }

    pub(super) fn is_consistent(&self) -> bool {
        self.homes.len() == self.keys.len()
            && self.keys.iter().all(|(bucket, key)| self.homes.get(key) == Some(bucket))
    }

    fn insert(&mut self, bucket: u32, key: &Key) {
        if !self.homes.contains_key(key) {
            self.homes.insert(key.clone(), bucket);
            self.keys.insert((bucket, key.clone()));
        }
    }

    fn remove(&mut self, key: &Key) {
        if let Some(bucket) = self.homes.swap_remove(key) {
            self.keys.remove(&(bucket, key.clone()));
            trim(&mut self.homes);
        }
    }

    fn keys_in(&self, bucket: u32) -> Vec<Key> {
        let from = self.keys.range((bucket, Key::cluster_scoped(""))..);
        from.take_while(|(own, _)| *own == bucket).map(|(_, key)| key.clone()).collect()
    }
}

impl<O: Object> Controller<O> {
    pub(super) fn hear_in_bucket(&mut self, bucket: u32, change: Change<O>) {
        let (Some(buckets), Some(object)) = (&mut self.buckets, change.object()) else {
            return self.hear_primary(change);
        };
        let (key, is_deleted) = (object.key().clone(), matches!(change, Change::Deleted { .. }));
        buckets.insert(bucket, &key);
        while buckets.overheard.pop_front_if(|(at, ..)| *at + MEMORY < self.now).is_some() {}
        if is_deleted && self.deletions.is_some() && !buckets.open.contains_key(&bucket) {
            buckets.overheard.push_back((self.now, bucket, object.clone()));
        }
        self.hear_primary(change);
        if is_deleted {
            self.forget_if_gone(&key);
        }
    }

    /// Whether it is this replica that has to report the deletion of `key`.
    pub(super) fn answers_for(&self, key: &Key) -> bool {
        self.buckets.as_ref().is_none_or(|buckets| {
            buckets.homes.get(key).is_some_and(|bucket| buckets.open.contains_key(bucket))
        })
    }

    pub(super) fn open(&mut self, bucket: u32, term: u64) {
        self.close(bucket);
        self.remind_later();
        let catch_ups = Vec::from_iter(self.caches.catch_ups(term));
        let Some(buckets) = &mut self.buckets else { return };
        let behind = catch_ups.iter().map(|catch_up| catch_up.cache).collect();
        buckets.open.insert(bucket, Open { term, behind });
        for (at, home, object) in core::mem::take(&mut buckets.overheard) {
            if home != bucket {
                buckets.overheard.push_back((at, home, object));
            } else if self.now.since(at) <= MEMORY {
                buckets.insert(bucket, object.key());
                self.deletions.iter_mut().for_each(|deletions| deletions.owe(object.clone()));
            }
        }
        self.outputs.extend(catch_ups.into_iter().map(Output::CatchUp));
    }

    pub(super) fn catch_up_in_bucket(&mut self, cache: CacheId, term: u64) {
        let Some(buckets) = &mut self.buckets else { return };
        let Some((&bucket, open)) = buckets.open.iter_mut().find(|(_, open)| open.term == term)
        else {
            return;
        };
        if open.behind.remove(&cache) && open.behind.is_empty() {
            for key in buckets.keys_in(bucket) {
                self.add(key, &Trigger::Start, Priority::Background);
            }
        }
    }

    /// What is running goes on, as its permit keeps the bucket here.
    pub(super) fn close(&mut self, bucket: u32) {
        let Some(buckets) = &mut self.buckets else { return };
        if buckets.open.remove(&bucket).is_some() {
            for key in buckets.keys_in(bucket) {
                self.let_go(&key);
            }
        }
    }

    /// Drops what waits for a key whose bucket is closed.
    pub(super) fn let_go(&mut self, key: &Key) {
        self.forget(key);
        let is_being_reported = self.runs.values().any(|run| run.1 && run.0 == *key);
        let (Some(buckets), Some(deletions)) = (&mut self.buckets, &mut self.deletions) else {
            return;
        };
        if let Some(&bucket) = buckets.homes.get(key).filter(|_| !is_being_reported) {
            for object in deletions.take(key).into_iter().rev() {
                let later = buckets.overheard.iter().position(|(.., other)| other.key() == key);
                let at = later.unwrap_or(buckets.overheard.len());
                buckets.overheard.insert(at, (self.now, bucket, object));
            }
            self.forget_if_gone(key);
        }
    }

    /// For a key whose object has been deleted, which matters only while that is to be reported.
    pub(super) fn forget_if_gone(&mut self, key: &Key) {
        let is_gone =
            self.deletions.as_ref().is_none_or(|deletions| deletions.subject(key).is_none());
        if let Some(buckets) = self.buckets.as_mut().filter(|_| is_gone) {
            buckets.remove(key);
            self.forget(key);
        }
    }

    fn forget(&mut self, key: &Key) {
        self.queue.forget(key);
        self.triggers.swap_remove(key);
        trim(&mut self.triggers);
    }
}
