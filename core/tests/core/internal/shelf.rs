//! The exact rules of a shelf. How shelves behave under scans is among the properties.

use keelwatch_core::internal::shelf::{LIFETIME, QUEUE_BYTES, Shelf};

const ROOMY: usize = usize::MAX;
const NONE: [u32; 0] = [];

/// Offers each key as its own value, and returns what the shelf lets go of.
fn offer(
    shelf: &mut Shelf<u32, u32>,
    keys: impl IntoIterator<Item = u32>,
    bytes: usize,
) -> Vec<u32> {
    let released = keys.into_iter().flat_map(|key| shelf.offer(key, key, bytes, ROOMY)).collect();
    shelf.check_invariants().unwrap();
    released
}

/// One that keeps these keys.
fn keeping(keys: std::ops::Range<u32>) -> Shelf<u32, u32> {
    let mut shelf = Shelf::growing(1);
    keys.clone().for_each(|key| shelf.expect(key));
    assert_eq!(offer(&mut shelf, keys, 10), NONE);
    shelf
}

#[test]
fn a_fixed_shelf_is_a_queue_that_neither_ages_nor_remembers() {
    let mut shelf = Shelf::fixed(30);
    assert!(shelf.may_keep(&1));
    assert_eq!(offer(&mut shelf, 1..=4, 10), [1]);
    assert_eq!(offer(&mut shelf, [1], 10), [2]);
    assert!((0..=2 * LIFETIME).all(|_| shelf.age().is_empty()));

    // One that has been read gets a second turn.
    assert_eq!(shelf.get(&3, false), Some(&3));
    assert_eq!(offer(&mut shelf, 5..=7, 10), [4, 1, 3]);
    assert_eq!(offer(&mut shelf, [8], 31), [8]);
    assert_eq!(offer(&mut shelf, [9], 30), [5, 6, 7]);
    assert!(!shelf.is_empty());
    assert_eq!((shelf.give_way(), shelf.give_way(), shelf.is_empty()), (Some(9), None, true));
}

#[test]
fn watches_divide_the_queue_down_to_64_kib() {
    for (watches, limit) in [(0, QUEUE_BYTES), (4, QUEUE_BYTES / 4), (1000, 64 << 10)] {
        let mut shelf = Shelf::growing(watches);
        assert_eq!(offer(&mut shelf, [1], limit), NONE);
        assert_eq!(offer(&mut shelf, [2], 1), [1]);
    }
}

#[test]
fn a_second_decoding_of_a_value_that_is_there_is_handed_back() {
    let mut shelf = Shelf::growing(1);
    shelf.offer(1, 100, 10, ROOMY);
    shelf.expect(1);
    assert_eq!(shelf.offer(1, 200, 10, ROOMY), [200]);
    assert_eq!((shelf.get(&1, false), shelf.get(&1, true)), (Some(&100), None));
    assert_eq!((shelf.pin(&1).copied(), shelf.give_way()), (Some(100), None));
    assert_eq!((shelf.bytes(), shelf.unpinned_bytes()), (10, 0));
}

#[test]
fn only_a_kept_value_that_has_been_read_is_in_demand() {
    let mut shelf = keeping(0..2);
    assert_eq!([1, 2].map(|key| shelf.may_keep(&key)), [true, false]);
    offer(&mut shelf, [2], 10);
    [1, 2].iter().for_each(|key| _ = shelf.get(key, false));
    assert_eq!([0, 1, 2].map(|key| shelf.is_in_demand(&key)), [false, true, false]);
}

#[test]
fn a_repeated_value_is_kept_only_if_that_leaves_room_for_a_full_queue() {
    for (room, is_kept) in [(QUEUE_BYTES - 90, true), (QUEUE_BYTES - 91, false)] {
        let mut shelf = Shelf::growing(1);
        offer(&mut shelf, [0], 100);
        shelf.expect(1);
        shelf.offer(1, 1, 10, room);
        shelf.get(&1, false);
        assert_eq!(shelf.is_in_demand(&1), is_kept);
    }
}

#[test]
fn each_read_renews_a_value() {
    let mut shelf = keeping(0..2);
    for _ in 0..LIFETIME {
        assert_eq!(shelf.age(), NONE);
        shelf.get(&1, false);
    }
    assert_eq!(shelf.age(), [0]);
    assert!((1..LIFETIME).all(|_| shelf.age().is_empty()));
    assert_eq!(shelf.age(), [1]);
}

#[test]
fn the_idlest_of_the_next_eight_kept_values_gives_way() {
    let mut shelf = keeping(0..20);
    offer(&mut shelf, [99], 10);
    for idle in [&[7, 8, 16][..], &[2, 7, 8, 12, 16]] {
        shelf.age();
        (0..20).filter(|key| !idle.contains(key)).for_each(|key| _ = shelf.get(&key, false));
    }
    assert_eq!([(); 3].map(|()| shelf.give_way().unwrap()), [7, 8, 16]);
}
