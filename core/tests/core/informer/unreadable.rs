use keelwatch_core::informer::ReadError;
use keelwatch_core::{Key, Unreadable};

use super::*;

fn garbled(name: &str, version: &str) -> Unreadable {
    Unreadable::new(Some(Key::cluster_scoped(name)), Some(version), "garbled")
}

fn nameless() -> Unreadable {
    Unreadable::new(None, None, "garbled")
}

fn reports(rig: &Rig) -> usize {
    rig.notices.iter().filter(|notice| matches!(notice, Notice::Unreadable(_))).count()
}

#[test]
fn one_unreadable_object_in_a_hundred_costs_only_itself() {
    for bad in [garbled("bad", "5"), nameless()] {
        let mut rig = Rig::paged();
        let good: Vec<_> = (0..99).map(|n| thing(&n.to_string(), 1)).collect();
        for version in [10, 20] {
            rig.reply(Reply::Unreadable(bad.clone()));
            rig.page(&good, version, None);
            assert_eq!((rig.stored().len(), reports(&rig)), (99, 1));
            assert_eq!(rig.informer.status().unreadable, std::slice::from_ref(&bad));
            rig.expire();
        }
    }
}

#[test]
fn an_unreadable_update_moves_the_cursor_and_is_neither_a_deletion_nor_hidden() {
    let mut rig = Rig::synced(&[thing("a", 1)]);
    let subscriber = rig.subscriber();
    rig.reply(Reply::Unreadable(garbled("a", "11")));
    rig.reply(Reply::Closed);
    assert_eq!(rig.requests, ["watch 11"]);
    assert_eq!(rig.informer.get(None, "a"), Err(ReadError::Unreadable(garbled("a", "11"))));

    rig.expire();
    rig.reply(Reply::Unreadable(garbled("a", "11")));
    rig.page(&[], 20, None);
    assert_eq!(rig.changes(subscriber), []);

    rig.put(thing("a", 21));
    assert_eq!(rig.changes(subscriber), [Change::modified(thing("a", 1), thing("a", 21))]);
    assert_eq!(rig.informer.status().unreadable, []);
}

#[test]
fn an_unreadable_deletion_is_a_tombstone() {
    let mut rig = Rig::synced(&[thing("a", 1)]);
    let subscriber = rig.subscriber();
    rig.reply(Reply::DeletedUnreadable(garbled("a", "11")));
    assert_eq!(rig.changes(subscriber), [tombstone(thing("a", 1))]);
    assert_eq!(rig.informer.get(None, "a"), Ok(None));
}

#[test]
fn a_nameless_event_lets_others_through_and_is_made_good_by_a_list() {
    let mut rig = Rig::synced(&[thing("a", 1)]);
    rig.reply(Reply::DeletedUnreadable(nameless()));
    rig.put(thing("b", 12));
    assert_eq!(rig.stored(), [thing("a", 1), thing("b", 12)]);
    assert_eq!(rig.timeout(), Duration::from_secs(5));
    assert_eq!(rig.requests, ["cancel", "list"]);
}

#[test]
fn a_nameless_item_shields_only_objects_that_went_missing_when_it_appeared() {
    let mut rig = Rig::synced(&[thing("a", 1), thing("b", 2)]);
    let subscriber = rig.subscriber();
    let mut relist = |nameless_items: usize, things: &[Thing]| {
        rig.expire();
        (0..nameless_items).for_each(|_| rig.reply(Reply::Unreadable(nameless())));
        rig.page(things, 20, None);
        rig.changes(subscriber)
    };
    assert_eq!(relist(1, &[thing("b", 2)]), []);
    assert_eq!(relist(1, &[]), [tombstone(thing("b", 2))]);
    assert_eq!(relist(0, &[]), [tombstone(thing("a", 1))]);
}

#[test]
fn it_is_announced_when_an_object_is_no_longer_unreadable() {
    let mut rig = Rig::synced(&[]);
    for (name, version) in [("mended", "11"), ("gone", "12"), ("worse", "13"), ("worse", "14")] {
        rig.reply(Reply::Unreadable(garbled(name, version)));
    }
    rig.notices.clear();
    rig.put(thing("mended", 15));
    rig.put(thing("mended", 16));
    rig.reply(Reply::DeletedUnreadable(garbled("gone", "17")));
    rig.reply(Reply::Unreadable(garbled("worse", "18")));
    let cleared = ["mended", "gone"].map(|it| Notice::NoLongerUnreadable(Key::cluster_scoped(it)));
    assert_eq!(rig.notices[..2], cleared);
    assert_eq!(rig.notices[2..], [Notice::Unreadable(garbled("worse", "18"))]);
}
