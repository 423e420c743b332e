use super::*;

fn starting_at(revision: u64, initial_events: Option<bool>) -> Rig {
    let config = Config::default().revision(revision).bookmarks(true);
    Rig::new(initial_events.into_iter().fold(config, Config::initial_events))
}

#[test]
fn the_revision_and_initial_events_decide_the_start() {
    let (read, added, end) = ("read 1000 from ''", "added x=v@2", "InitialEventsEnd(20)");
    for (revision, initial_events, first, events, start) in [
        (0, None, read, &[added][..], 20),
        (0, Some(true), read, &[added, end], 20),
        (0, Some(false), "check", &[], 20),
        (7, None, "check", &[], 7),
        (7, Some(false), "check", &[], 7),
        (7, Some(true), read, &[added, end], 20),
        (20, None, "check", &[], 20),
        (20, Some(true), read, &[added, end], 20),
    ] {
        let mut rig = starting_at(revision, initial_events);
        rig.page(20, &["x"], false);
        assert_eq!(rig.events(), events, "{revision} {initial_events:?}");
        assert_eq!(rig.asked(), [first, &format!("watch from {start}")]);
        assert_eq!(rig.cursor(), Some(start));
    }
}

#[test]
fn a_revision_that_etcd_has_not_reached_gives_only_an_error() {
    for initial_events in [None, Some(false), Some(true)] {
        let mut rig = starting_at(99, initial_events);
        rig.page(20, &["x"], false);
        assert_eq!(rig.events(), ["Rewound"]);
        assert!(rig.watch.is_finished());
        assert_eq!((rig.asked().len(), rig.cursor()), (1, None));
    }
}

#[test]
fn an_empty_prefix_gives_only_the_end_of_the_initial_events() {
    let mut rig = starting_at(0, Some(true));
    rig.page(20, &[], false);
    assert_eq!(rig.events(), ["InitialEventsEnd(20)"]);
}

#[test]
fn the_end_of_the_initial_events_is_not_marked_without_bookmarks() {
    let mut rig = Rig::new(Config::default().initial_events(true));
    rig.page(20, &["x"], false);
    assert_eq!(rig.events(), ["added x=v@2"]);
}

#[test]
fn nothing_is_asked_before_the_start_and_a_second_start_does_nothing() {
    let mut watch = StorageWatch::new(pods(), Config::default(), 1);
    watch.handle_timeout(Instant::ORIGIN);
    assert_eq!((watch.poll_output(), watch.deadline()), (None, None));
    let mut rig = Rig::of(watch);
    rig.watch.start(rig.now);
    assert_eq!(rig.asked().len(), 1);
}

#[test]
fn a_prefix_must_end_in_a_slash_and_a_key_cannot_be_empty() {
    for prefix in ["", "pods", "pods/a", "pods/\0"] {
        assert!(Range::prefix(prefix).is_err(), "{prefix:?}");
    }
    assert!(Range::key("").is_err());
}

#[test]
fn a_prefix_leaves_out_keys_that_only_begin_alike() {
    let mut watch = StorageWatch::<String>::new(pods(), Config::default(), 1);
    watch.start(Instant::ORIGIN);
    let Some(Output::Read { ticket, read, .. }) = watch.poll_output() else { panic!() };
    let reply = Reply::page(5, vec![], false);
    watch.handle(Instant::ORIGIN, Input::Reply { ticket, reply });
    let Some(Output::Watch { range, .. }) = watch.poll_output() else { panic!() };

    assert_eq!(read.range(), &range);
    assert_eq!((range.start(), range.end()), (&b"pods/a/"[..], Some(&b"pods/a0"[..])));
    assert!(range.contains(b"pods/a/\xff") && !range.contains(b"pods/ab/x"));
}

#[test]
fn a_single_key_has_no_end_and_no_children() {
    let key = Range::key("pods/a/x").unwrap();
    assert!(key.end().is_none() && !key.contains(b"pods/a/x/y"));
    let mut rig = Rig::of(StorageWatch::new(key, Config::default(), 1));
    rig.page(20, &["x"], false);
    rig.send([delete("x", "v", 21)]);
    assert_eq!(rig.events(), ["added x=v@2", "deleted x=v@21"]);
}

#[test]
fn a_range_is_shown_by_its_keys() {
    assert_eq!(
        (pods().to_string(), format!("{:?}", pods())),
        ("pods/a/".into(), "pods/a/..pods/a0".into())
    );
    assert!(
        pods().contains(b"pods/a/") && !pods().contains(b"pods/a0") && !pods().contains(b"pods/a")
    );
}

#[test]
fn the_first_member_is_one_that_exists() {
    for (count, first, asked) in [(3, 5, 2), (0, 5, 0)] {
        assert_eq!(Rig::new(Config::default().members(count, first)).member, asked);
    }
}
