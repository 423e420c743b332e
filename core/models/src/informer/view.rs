//! What one subscriber believes, folded from the changes that it was given.

use std::collections::BTreeMap;

use keelwatch_core::Key;
use keelwatch_core::informer::{Change, SubscriberId};

use crate::Thing;

#[derive(Debug)]
pub(super) struct View {
    pub(super) id: SubscriberId,
    pub(super) things: BTreeMap<Key, Thing>,
    pub(super) synced: bool,
    /// A real subscriber sleeps after an empty poll, until it is woken.
    pub(super) asleep: bool,
    /// The latest write seen of each key, deleted ones included.
    newest: BTreeMap<Key, u64>,
}

impl View {
    pub(super) fn new(id: SubscriberId, held: BTreeMap<Key, Thing>) -> Self {
        Self { id, things: held, synced: false, asleep: true, newest: BTreeMap::new() }
    }

    pub(super) fn fold(&mut self, change: Change<Thing>, server_went_backwards: bool) {
        if let Some(thing) = change.object() {
            let newest = self.newest.insert(thing.key.clone(), thing.contents).unwrap_or(0);
            assert!(newest <= thing.contents || server_went_backwards, "{thing:?} went backwards");
        }
        match change {
            Change::Added(new) => {
                assert_eq!(self.things.insert(new.key.clone(), new), None, "added twice");
            }
            Change::Modified { old, new, .. } => {
                assert_eq!(old.uid, new.uid, "an update changed the UID");
                assert_eq!(self.things.insert(new.key.clone(), new), Some(old), "wrong old state");
            }
            Change::Deleted { object, .. } => {
                let held = self.things.remove(&object.key).expect("deleted without being added");
                assert_eq!(held.uid, object.uid, "deleted another incarnation");
            }
            Change::Resynced(same) => assert_eq!(self.things.get(&same.key), Some(&same)),
            Change::Synced => assert!(!std::mem::replace(&mut self.synced, true), "synced twice"),
            Change::Gap => {}
            other => panic!("the model does not know {other:?}"),
        }
    }
}
