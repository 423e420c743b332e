//! The decisions that only keelwatch's own adapters use.

mod follower;
mod inquiry;
mod renewal;
mod seamless;
mod shelf;

use keelwatch_core::informer::Change;
use keelwatch_core::registrar::Event;
use keelwatch_core::{Key, Unreadable};
use keelwatch_models::Thing;

use crate::support::NOTHING;

const SYNCED: Event<Thing> = Event::Change(Change::Synced);

fn added(name: &str) -> Event<Thing> {
    Event::Change(Change::Added(Thing::new(name, 1)))
}

fn deleted(name: &str) -> Event<Thing> {
    Event::Change(Change::deleted(Thing::new(name, 1)))
}

fn garbled(name: &str) -> Unreadable {
    Unreadable::new(Some(Key::cluster_scoped(name)), None, "garbled")
}

fn describe(event: Event<Thing>) -> String {
    match event {
        Event::Change(Change::Added(it)) => format!("+{}", it.key),
        Event::Change(Change::Deleted { object, stale: false, .. }) => format!("-{}", object.key),
        Event::Change(Change::Deleted { object, .. }) => format!("vanished {}", object.key),
        Event::Change(other) => format!("{other:?}"),
        Event::Unreadable(all) => {
            format!(
                "unreadable {:?}",
                Vec::from_iter(all.iter().flat_map(|it| it.key().map(Key::name)))
            )
        }
        Event::Failing(failure) => format!("failing {:?}", failure.kind()),
        Event::Unserved(failure) => format!("unserved {:?}", failure.kind()),
        other => format!("{other:?}"),
    }
}
