//! The deletions that a controller has yet to report, in their order among the objects' successors.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::sync::Arc;

use super::Subject;
use crate::informer::Change;
use crate::{Key, Object};

#[derive(Debug)]
pub(super) struct Deletions<O> {
    /// The last states of objects that have gone, oldest first.
    unreported: BTreeMap<Key, VecDeque<O>>,
    /// The UID that each key has by the changes so far.
    present: BTreeMap<Key, Arc<str>>,
}

impl<O: Object> Deletions<O> {
    pub(super) fn new() -> Self {
        Self { unreported: BTreeMap::new(), present: BTreeMap::new() }
    }

    pub(super) fn hear(&mut self, change: &Change<O>, is_working: bool) {
        match change {
            Change::Added(new) => _ = self.present.insert(new.key().clone(), new.uid().into()),
            Change::Deleted { object, .. } => {
                self.present.remove(object.key());
                if is_working {
                    self.owe(object.clone());
                }
            }
            Change::Modified { .. } | Change::Resynced(_) | Change::Synced | Change::Gap => {}
        }
    }

    pub(super) fn owe(&mut self, last_state: O) {
        self.unreported.entry(last_state.key().clone()).or_default().push_back(last_state);
    }

    pub(super) fn take(&mut self, key: &Key) -> VecDeque<O> {
        self.unreported.remove(key).unwrap_or_default()
    }

    /// The store can be ahead of the changes, so a successor is named by the UID that they have given.
    pub(super) fn subject(&self, key: &Key) -> Option<Subject<O>> {
        match self.unreported.get(key).and_then(VecDeque::front) {
            Some(last_state) => Some(Subject::Deleted(last_state.clone())),
            None => self.present.get(key).map(|uid| Subject::Stored(Some(uid.clone()))),
        }
    }

    pub(super) fn reported(&mut self, key: &Key) {
        self.unreported.get_mut(key).and_then(VecDeque::pop_front);
        if self.unreported.get(key).is_some_and(VecDeque::is_empty) {
            self.unreported.remove(key);
        }
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &Key> {
        self.unreported.keys()
    }
}
