use super::*;

#[test]
fn an_object_is_added_and_deleted_as_it_gains_and_loses_the_label() {
    let mut rig = Rig::following(Config::default().filtered(true));
    rig.send([
        create("x", "plain", 11),
        update("x", "plain", "red", 12),
        update("x", "red", "blue", 13),
        update("x", "blue", "plain", 14),
        update("x", "plain", "plain", 15),
        delete("x", "plain", 16),
    ]);
    assert_eq!(rig.events(), ["added x=red@12", "modified x=blue@13", "deleted x=blue@14"]);
    assert_eq!(rig.cursor(), Some(16));
}

#[test]
fn changes_at_the_starting_revision_are_skipped_unexamined() {
    let mut rig = Rig::following(Config::default());
    rig.send([Change::delete("pods/a/x", 10, None), create("y", "bad", 10), create("z", "v", 11)]);
    assert_eq!(rig.events(), ["added z=v@11"]);
}

#[test]
fn the_cursor_moves_with_the_last_event_of_a_revision() {
    let mut rig = Rig::following(Config::default());
    rig.send([create("x", "v", 11), create("y", "v", 11)]);
    (0..2).for_each(|_| rig.decode(0));
    assert_eq!((rig.poll().unwrap().as_str(), rig.cursor()), ("added x=v@11", Some(10)));
    assert_eq!((rig.poll().unwrap().as_str(), rig.cursor()), ("added y=v@11", Some(11)));
}

#[test]
fn a_change_without_its_previous_value_expires_the_watch() {
    let updated = Change::put(entry("x", "v", 12), 11, None);
    for change in [updated, Change::delete("pods/a/x", 12, None)] {
        let mut rig = Rig::following(Config::default());
        rig.send([create("x", "v", 11), create("y", "v", 12), change, create("z", "v", 13)]);
        assert_eq!(rig.events(), ["added x=v@11", "Expired"]);
        assert_eq!((rig.cursor(), rig.watch.is_finished()), (Some(11), true));
    }
}

#[test]
fn progress_waits_behind_events_and_never_goes_back() {
    let mut rig = Rig::following(Config::default().bookmarks(true));
    rig.send([create("x", "v", 11)]);
    rig.reply(Reply::Progress(15));
    rig.reply(Reply::Progress(12));
    assert_eq!((rig.poll(), rig.cursor()), (None, Some(10)));
    assert_eq!(rig.events(), ["added x=v@11", "Bookmark(15)"]);
    assert_eq!(rig.cursor(), Some(15));
}

#[test]
fn progress_moves_the_cursor_without_bookmarks_too() {
    let mut rig = Rig::following(Config::default());
    rig.reply(Reply::Progress(15));
    rig.disconnect();
    rig.reopen(20);
    assert_eq!((rig.poll(), rig.cursor()), (None, Some(15)));
    assert_eq!(rig.asked(), ["check", "watch from 15"]);
}

#[test]
fn progress_between_fragments_is_not_believed() {
    let mut rig = Rig::following(Config::default().bookmarks(true));
    rig.send_fragment([create("x", "v", 11)]);
    rig.reply(Reply::Progress(15));
    rig.send([create("y", "v", 11)]);
    assert_eq!(rig.events(), ["added x=v@11", "added y=v@11"]);
    assert_eq!(rig.cursor(), Some(11));
}

#[test]
fn a_change_that_is_out_of_order_or_range_is_malformed() {
    let stranger = Change::put(Entry::new("pods/ab/x", "v", 13), 13, None);
    for change in [create("y", "v", 11), create("y", "v", 12), stranger] {
        let mut rig = Rig::following(Config::default());
        rig.send([create("x", "v", 12)]);
        rig.send([change]);
        assert_eq!(rig.events(), ["added x=v@12", "Malformed"]);
    }
}

#[test]
fn a_change_that_progress_overtook_is_malformed() {
    let mut rig = Rig::following(Config::default());
    rig.reply(Reply::Progress(15));
    rig.send([create("x", "v", 15)]);
    assert_eq!(rig.events(), ["Malformed"]);
}

#[test]
fn a_full_catch_up_batch_reopens_the_watch_at_its_last_revision() {
    // The skipped revision 10 counts, as etcd counts it.
    for (last, reopening) in [(1008, &[][..]), (1009, &["watch from 1009"])] {
        let mut rig = Rig::following(Config::default());
        let watch = rig.ticket.unwrap();
        rig.send_fragment((10..50).map(|revision| update("x", "v", "v", revision)));
        rig.send((50..=last).map(|revision| update("x", "v", "v", revision)));
        assert_eq!(rig.events().len() as u64, last - 10);
        assert_eq!(rig.asked(), reopening);
        assert_eq!(rig.cancelled, vec![watch; reopening.len()]);
        assert_eq!(rig.retries, []);
    }
}
