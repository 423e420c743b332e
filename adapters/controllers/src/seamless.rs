//! One unbroken view of a kind whose definition may go and come back.

use std::collections::BTreeMap;

use futures_util::{Stream, StreamExt, stream};
use keelwatch_kube::registrar::{Event, Events};
use keelwatch_kube::{Change, Key, Object};

/// A watch begins again after its kind was unserved, and does not say what went meanwhile. This does,
/// once the new list is whole, and only then reports the recovery.
pub(crate) fn seamless(events: Events) -> impl Stream<Item = Event> {
    let (mut told, mut doubted) = (BTreeMap::<Key, Object>::new(), None::<BTreeMap<Key, Object>>);
    events.flat_map(move |event| {
        let mut before = Vec::new();
        match &event {
            Event::Change(Change::Added(object) | Change::Modified { new: object, .. }) => {
                told.insert(object.metadata().key().clone(), object.clone());
            }
            Event::Change(Change::Deleted { object, .. }) => {
                _ = told.remove(object.metadata().key())
            }
            Event::Unserved(_) => doubted.get_or_insert_default().append(&mut told),
            Event::Recovered if doubted.is_some() => return stream::iter(before),
            Event::Change(Change::Synced) => {
                if let Some(earlier) = doubted.take() {
                    let gone = earlier.into_iter().filter(|(key, _)| !told.contains_key(key));
                    before.extend(
                        gone.map(|(_, object)| {
                            Event::Change(Change::Deleted { object, stale: true })
                        }),
                    );
                    before.push(Event::Recovered);
                }
            }
            _ => {}
        }
        before.push(event);
        stream::iter(before)
    })
}
