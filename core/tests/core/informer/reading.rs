use keelwatch_core::Key;
use keelwatch_core::informer::{NotReady, ReadError};

use super::*;

#[test]
fn a_namespaced_object_is_found_only_by_its_whole_key() {
    let object = thing("a", 1).within("n");
    let rig = Rig::synced(std::slice::from_ref(&object));
    assert_eq!(rig.informer.get(Some("n"), "a"), Ok(Some(&object)));
    for (namespace, name) in [("m", "a"), ("n", "b")] {
        assert_eq!(rig.informer.get(Some(namespace), name), Ok(None));
    }
    for namespace in [None, Some("")] {
        assert_eq!(rig.informer.get(namespace, "a"), Err(ReadError::OutOfScope));
    }
    assert_eq!(Rig::synced(&[thing("a", 1)]).informer.get(None, "b"), Ok(None));
}

#[test]
fn an_unreadable_object_is_an_error_in_scans_and_lookups_but_its_last_state_is_kept() {
    let mut rig = Rig::paged();
    let index = rig.informer.add_index(rig.now).unwrap();
    rig.reply(Reply::Object(Item::new(thing("a", 1)).unindexed(index, "odd")));
    rig.reply(Reply::Object(Item::new(thing("b", 1)).indexed(index, ["x"])));
    rig.page(&[], 10, None);
    assert!(matches!(rig.notices[0], Notice::Unindexed { .. }));

    let key = Key::cluster_scoped("a");
    let garbled = keelwatch_core::Unreadable::new(Some(key.clone()), Some("11"), "garbled");
    rig.reply(Reply::Unreadable(garbled.clone()));
    let readable = thing("b", 1);
    assert!(rig.informer.objects().unwrap().eq([Ok(&readable), Err(&garbled)]));
    assert!(rig.informer.lookup(index, "x").unwrap().eq([Ok(&readable), Err(&garbled)]));
    assert_eq!((rig.informer.last_known(&key), rig.informer.count()), (Some(&thing("a", 1)), 2));
}

#[test]
fn it_is_ready_once_it_has_synced_and_no_index_is_being_built() {
    assert!(!Rig::paged().informer.is_ready());
    let mut rig = Rig::synced(&[thing("a", 1)]);
    assert!(rig.informer.is_ready());
    let index = rig.informer.add_index(rig.now).unwrap();
    assert!(!rig.informer.is_ready());
    assert_eq!(rig.informer.index_ready(index), Err(NotReady::Indexing));

    rig.informer.remove_index(index);
    rig.drain();
    assert!(rig.informer.is_ready());
    assert_eq!(rig.notices, [Notice::IndexReady(index)], "whoever waits is woken");
}

#[test]
fn the_weight_covers_the_store_and_what_a_list_has_changed_so_far() {
    let mut rig = Rig::synced(&[thing("a", 1), thing("b", 2)]);
    rig.expire();
    let key = Key::namespaced("shop", "cart-1");
    rig.reply(Reply::Unreadable(keelwatch_core::Unreadable::new(Some(key), None, "cut")));
    rig.page(&[thing("a", 1), thing("b", 11), thing("b", 12)], 20, Some("more"));
    assert_eq!(rig.informer.weight(), 300 + "shopcart-1cut".len());
    rig.page(&[], 20, None);
    assert_eq!(rig.informer.weight(), 200);
}

#[test]
fn a_change_is_converted_part_by_part() {
    let doubled =
        [Change::modified(1, 2), Change::tombstone(3), Change::Gap].map(|it| it.map(|n| n * 2));
    assert_eq!(doubled, [Change::modified(2, 4), Change::tombstone(6), Change::Gap]);
    assert_eq!(doubled.each_ref().map(Change::object), [Some(&4), Some(&6), None]);
}
