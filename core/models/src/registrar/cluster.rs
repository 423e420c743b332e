//! Objects of three kinds, and the events that each running watch has yet to deliver.

use std::collections::{BTreeMap, VecDeque};

use keelwatch_core::informer::Change;
use keelwatch_core::registrar::{Event, Held};
use keelwatch_core::watch_set::{Kinds, WatchId};
use keelwatch_core::{Gvk, Key};

use crate::Thing;
use crate::watches::{failure, kind};

pub(super) const NAMESPACES: [&str; 3] = ["kube-a", "kube-b", "shop"];

/// One of the few objects that can exist.
pub(super) fn id(which: u8) -> Held {
    let (kind, place) = (kind(which), NAMESPACES[usize::from(which / 3) % NAMESPACES.len()]);
    let key = match kind.kind() {
        "Pod" => Key::namespaced(place, ["x", "y"][usize::from(which / 9) % 2]),
        _ => Key::cluster_scoped(place),
    };
    Held::new(kind, key)
}

#[derive(Default)]
pub(super) struct Cluster {
    pub(super) objects: BTreeMap<Held, Thing>,
    pub(super) backlogs: BTreeMap<WatchId, VecDeque<Event<Thing>>>,
    unserved: Kinds,
    version: u64,
}

impl Cluster {
    /// A new watch lists what exists at this moment.
    pub(super) fn follow(&mut self, running: &[WatchId]) {
        for watch in running {
            if !self.backlogs.contains_key(watch) {
                self.backlogs.insert(watch.clone(), self.list(watch.kind()));
            }
        }
    }

    pub(super) fn put(&mut self, id: Held, terminating: bool) {
        if self.unserved.contains(id.kind()) {
            return;
        }
        self.version += 1;
        let uid = self.objects.get(&id).map_or(self.version.to_string(), |old| old.uid.clone());
        let new = Thing { key: id.key().clone(), uid, terminating, ..Thing::new("", self.version) };
        let change = match self.objects.insert(id.clone(), new.clone()) {
            Some(old) => Change::modified(old, new),
            None => Change::Added(new),
        };
        self.announce(id.kind(), [Event::Change(change)]);
    }

    pub(super) fn delete(&mut self, id: &Held) {
        if let Some(object) = self.objects.remove(id) {
            self.announce(id.kind(), [Event::Change(Change::deleted(object))]);
        }
    }

    /// The objects of a kind that stops being served go without an event each.
    pub(super) fn toggle_served(&mut self, kind: &Gvk) {
        if self.unserved.remove(kind) {
            self.announce(kind, [Event::Recovered]);
        } else {
            self.unserved.insert(kind.clone());
            self.objects.retain(|id, _| id.kind() != kind);
        }
        self.announce(kind, self.list(kind));
    }

    fn list(&self, kind: &Gvk) -> VecDeque<Event<Thing>> {
        if self.unserved.contains(kind) {
            return [Event::Unserved(failure())].into();
        }
        let objects = self.objects.iter().filter(|(id, _)| id.kind() == kind);
        let added = objects.map(|(_, object)| Change::Added(object.clone()));
        added.chain([Change::Synced]).map(Event::Change).collect()
    }

    fn announce(&mut self, kind: &Gvk, events: impl IntoIterator<Item = Event<Thing>> + Clone) {
        for (_, backlog) in self.backlogs.iter_mut().filter(|(watch, _)| watch.kind() == kind) {
            backlog.extend(events.clone());
        }
    }
}
