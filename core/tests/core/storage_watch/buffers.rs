use super::*;

/// With its key, 10 bytes.
fn small(revision: u64) -> Change {
    create("x", "vv", revision)
}

#[test]
fn reading_pauses_at_either_limit_until_the_consumer_takes_an_event() {
    for (events, bytes) in [(3, 1000), (100, 30)] {
        let mut rig = Rig::following(Config::default().buffer(events, bytes));
        rig.send([small(11), small(12)]);
        assert!(rig.watch.has_room());
        rig.send([small(13)]);
        rig.decode(0);
        assert_eq!((rig.watch.has_room(), rig.watch.status().buffered_bytes), (false, 30));
        assert!(rig.poll().is_some() && rig.watch.has_room());
    }
}

#[test]
fn a_page_beyond_the_limits_is_decoded_a_buffer_at_a_time_and_holds_back_the_next() {
    for (events, bytes) in [(2, 1000), (100, 18)] {
        let mut rig = Rig::new(Config::default().buffer(events, bytes));
        rig.page(10, &["a", "b", "c", "d", "e"], true);
        (0..2).for_each(|_| rig.decode(0));
        assert_eq!((rig.decoding.len(), rig.asked().len(), rig.watch.deadline()), (0, 1, None));
        assert_eq!(rig.events().len(), 5);
        assert_eq!(rig.asked(), ["read 1000 from 'e\0' at 10"]);
    }
}

#[test]
fn a_value_larger_than_the_buffer_gets_through() {
    let mut rig = Rig::following(Config::default().buffer(0, 0).concurrency(0).filtered(true));
    rig.send([update("x", "old", "new", 11)]);
    assert_eq!(rig.events(), ["modified x=new@11"]);
}

#[test]
fn a_revision_over_its_limit_ends_the_watch_with_none_of_it_delivered() {
    let mut rig = Rig::following(Config::default().max_revision_bytes(20));
    rig.send_fragment([small(11), create("y", "vv", 11), small(12)]);
    rig.send_fragment([create("y", "vvv", 12)]);
    assert_eq!(rig.events(), ["added x=vv@11", "added y=vv@11", "OverLimit"]);
    assert_eq!(rig.cursor(), Some(11));
}

#[test]
fn cancelling_with_full_buffers_releases_everything_without_an_error() {
    let mut rig = Rig::following(Config::default().buffer(4, 1000).concurrency(1));
    rig.send((11..20).map(small));
    let (ticket, decoded) = (rig.decoding[0].0, Decoded::Bad("corrupt".into()));
    rig.watch.handle(rig.now, Input::Decoded { ticket, decoded });
    assert!(!rig.watch.has_room());
    rig.watch.cancel();
    rig.watch.cancel();

    let status = rig.watch.status();
    assert_eq!((status.buffered_events, status.buffered_bytes, status.decoding), (0, 0, 0));
    assert_eq!((rig.watch.is_finished(), rig.watch.deadline()), (true, None));
    assert_eq!(rig.watch.poll_output(), rig.ticket.map(Output::Cancel));
    assert_eq!(rig.watch.poll_output(), None);
    rig.send([small(20)]);
    assert_eq!(rig.events(), NOTHING);
    assert_eq!(rig.cursor(), Some(10));
}

#[test]
fn draining_delivers_the_whole_revisions_and_no_more() {
    let mut rig = Rig::following(Config::default());
    rig.send_fragment([small(11), small(12)]);
    rig.watch.drain();
    rig.send([create("y", "v", 12)]);
    assert!(!rig.watch.is_finished());
    assert_eq!(rig.events(), ["added x=vv@11"]);
    assert_eq!((rig.cursor(), rig.watch.is_finished()), (Some(11), true));
    assert_eq!(rig.cancelled, [rig.ticket.unwrap()]);
}

#[test]
fn draining_during_a_backoff_finishes_without_another_attempt() {
    let mut rig = Rig::following(Config::default());
    rig.reply(failed(FailureKind::Connection));
    rig.watch.drain();
    rig.wait(Duration::from_secs(60));
    assert_eq!(rig.asked(), NOTHING);
    assert_eq!((rig.poll(), rig.watch.is_finished()), (None, true));
}

#[test]
fn by_default_sixteen_mebibytes_fill_the_buffer_and_a_revision_may_be_larger() {
    let mut rig = Rig::following(Config::default());
    rig.send([create("x", &"v".repeat((16 << 20) - 9), 11)]);
    assert!(rig.watch.has_room());
    rig.send([create("y", &"v".repeat(17 << 20), 12)]);
    let status = rig.watch.status();
    assert_eq!((rig.watch.has_room(), status.buffered_events, status.decoding), (false, 2, 2));
    assert_eq!(status.failure, None);
}

#[test]
fn a_change_weighs_its_key_and_both_values() {
    let mut rig = Rig::following(Config::default());
    rig.send([update("x", "old", "newer", 11)]);
    assert_eq!(rig.watch.status().buffered_bytes, "pods/a/xoldnewer".len());
}
