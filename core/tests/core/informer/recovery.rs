use keelwatch_core::informer::Health;

use super::*;

#[test]
fn a_broken_watch_resumes_at_its_bookmark_without_listing() {
    let mut rig = Rig::synced(&[thing("a", 1)]);
    rig.reply(Reply::Bookmark("50".into()));
    rig.fail(FailureKind::Connection);
    rig.timeout();
    rig.page(&[thing("ignored", 55)], 60, Some("more"));
    assert_eq!(rig.requests, ["probe", "watch 50"]);
    assert_eq!(rig.stored(), [thing("a", 1)]);
}

#[test]
fn a_clean_close_resumes_at_once_unless_the_watch_was_empty_and_brief() {
    let mut rig = Rig::synced(&[]);
    rig.put(thing("a", 11));
    rig.reply(Reply::Closed);
    assert_eq!(rig.requests, ["watch 11"]);

    rig.reply(Reply::Opened);
    rig.reply(Reply::Bookmark("11".into()));
    rig.reply(Reply::Closed);
    assert_eq!(rig.requests, ["watch 11"]);
    assert_eq!(rig.last_failure().message(), "the server closed the watch at once");
}

#[test]
fn ten_forbidden_minutes_reach_the_cap_keep_the_store_and_end_in_recovery() {
    let mut rig = Rig::synced(&[thing("a", 1)]);
    let (began, mut base) = (rig.now, Duration::from_millis(800));
    while rig.now.since(began) < Duration::from_secs(600) {
        rig.fail(FailureKind::Forbidden);
        let Health::Stale { since, cause, .. } = rig.informer.health() else { panic!("not stale") };
        assert_eq!((*since, cause.kind()), (began, FailureKind::Forbidden));
        assert!(rig.informer.is_synced());
        assert_eq!(rig.stored(), [thing("a", 1)]);
        assert!((base..base * 2).contains(&rig.timeout()));
        base = (base * 2).min(Duration::from_secs(30));
    }
    assert_eq!(base, Duration::from_secs(30));

    rig.page(&[], 11, None);
    rig.put(thing("b", 11));
    assert!(matches!(rig.informer.health(), Health::Live { .. }));
    assert_eq!(rig.stored(), [thing("a", 1), thing("b", 11)]);
}

#[test]
fn backoff_resets_after_two_healthy_minutes_and_no_sooner() {
    let mut rig = Rig::synced(&[]);
    let mut fail_after = |seconds: u64, version: u64| {
        rig.reply(Reply::Bookmark(version.to_string()));
        rig.wait(seconds / 2);
        rig.reply(Reply::Bookmark(version.to_string()));
        rig.wait(seconds / 2);
        rig.fail(FailureKind::Connection);
        let delay = rig.timeout();
        rig.page(&[], version, None);
        delay.as_millis()
    };
    assert!((800..1600).contains(&fail_after(0, 11)));
    assert!((1600..3200).contains(&fail_after(118, 12)));
    assert!((800..1600).contains(&fail_after(120, 13)));
}

#[test]
fn nothing_is_retried_before_retry_after() {
    let mut rig = Rig::synced(&[]);
    let throttled = Failure::new(FailureKind::Throttled, "busy");
    rig.reply(Reply::Failed(throttled.with_retry_after(Duration::from_secs(45))));
    rig.informer.retry_now(rig.now);
    assert_eq!(rig.timeout(), Duration::from_secs(45));
    assert_eq!(rig.requests, ["probe"]);
}

#[test]
fn a_kind_that_returns_is_listed_as_soon_as_that_is_known() {
    let mut rig = Rig::synced(&[thing("a", 1)]);
    rig.fail(FailureKind::NotFound);
    assert_eq!(rig.stored(), [thing("a", 1)]);
    rig.informer.retry_now(rig.now);
    rig.drain();
    assert_eq!(rig.requests, ["list"]);
}

#[test]
fn expiry_after_an_outage_relists_at_once_but_cannot_loop() {
    let mut rig = Rig::synced(&[]);
    rig.fail(FailureKind::Connection);
    rig.timeout();
    rig.page(&[], 20, None);
    rig.fail(FailureKind::Expired);
    rig.page(&[], 20, None);
    rig.fail(FailureKind::Expired);
    assert_eq!(rig.requests, ["probe", "watch 10", "list", "watch 20"]);
}

#[test]
fn a_server_behind_the_cursor_is_listed_again() {
    let mut rig = Rig::synced(&[thing("a", 10)]);
    rig.fail(FailureKind::Connection);
    rig.timeout();
    rig.page(&[], 9, None);
    assert_eq!(rig.last_failure().message(), "it is at version 9, but had reached 10");
    rig.page(&[thing("a", 4)], 9, None);
    assert_eq!(rig.requests, ["probe", "list", "watch 9"]);
    assert_eq!(rig.stored(), [thing("a", 4)]);
}

#[test]
fn an_event_from_before_the_cursor_is_not_applied() {
    let mut rig = Rig::synced(&[thing("a", 8)]);
    rig.put(thing("a", 7));
    assert_eq!(rig.stored(), [thing("a", 8)]);
    rig.timeout();
    assert_eq!(rig.requests, ["cancel", "list"]);
}

#[test]
fn versions_that_are_not_numbers_are_followed_in_arrival_order() {
    let mut rig = Rig::synced(&[]);
    for version in ["zz", "aa"] {
        rig.put(Thing { version: version.into(), ..thing("a", 0) });
    }
    rig.reply(Reply::Closed);
    assert_eq!(rig.requests, ["watch aa"]);
}

#[test]
fn a_watch_that_keeps_choking_is_replaced_by_a_list() {
    let mut rig = Rig::synced(&[]);
    for kind in [FailureKind::Server, FailureKind::Rejected, FailureKind::Malformed] {
        rig.reply(Reply::Opened);
        rig.fail(kind);
        rig.timeout();
        rig.page(&[], 10, None);
    }
    assert_eq!(rig.requests, ["probe", "watch 10", "probe", "watch 10", "list", "watch 10"]);
}

#[test]
fn a_silent_watch_is_replaced_and_only_a_silent_server_is_a_failure() {
    let mut rig = Rig::synced(&[]);
    assert_eq!(rig.timeout(), Duration::from_secs(120));
    assert!(matches!(rig.informer.health(), Health::Live { .. }));
    assert_eq!(rig.timeout(), Duration::from_secs(65));
    assert_eq!(rig.requests, ["cancel", "probe", "cancel"]);
    assert_eq!(rig.last_failure().kind(), FailureKind::Timeout);
}

#[test]
fn a_watch_that_outlives_its_timeout_is_replaced() {
    let mut rig = Rig::synced(&[]);
    while rig.requests.is_empty() && rig.now.since(Instant::ORIGIN).as_secs() < 700 {
        rig.reply(Reply::Bookmark("10".into()));
        rig.wait(1);
    }
    assert!((330..630).contains(&rig.now.since(Instant::ORIGIN).as_secs()));
    assert_eq!(rig.requests, ["cancel", "probe"]);
}

#[test]
fn an_accepted_watch_is_live_only_once_it_has_lasted() {
    let mut rig = Rig::synced(&[]);
    rig.fail(FailureKind::Connection);
    let waited = rig.timeout();
    rig.page(&[], 10, None);
    rig.reply(Reply::Opened);
    assert!(matches!(rig.informer.health(), Health::Stale { .. }));
    let waited = waited + rig.timeout();
    assert!(
        matches!(rig.notices.last(), Some(Notice::Recovered { after, .. }) if *after == waited)
    );
}

#[test]
fn replies_to_an_abandoned_request_are_ignored() {
    let mut rig = Rig::synced(&[]);
    let abandoned = rig.ticket;
    rig.timeout();
    rig.ticket = abandoned;
    rig.put(thing("a", 11));
    rig.fail(FailureKind::Expired);
    assert_eq!(rig.stored(), []);
    assert_eq!(rig.requests, ["cancel", "probe"]);
}

#[test]
fn stopping_cancels_everything_and_refuses_newcomers() {
    let mut rig = Rig::synced(&[thing("a", 1)]);
    rig.informer.subscribe(rig.now, Subscribe::default().resync(Duration::from_secs(1))).unwrap();
    rig.informer.stop();
    rig.informer.start(rig.now);
    rig.put(thing("b", 11));
    assert_eq!(rig.requests, ["cancel"]);
    assert_eq!(rig.informer.deadline(), None);
    assert!(rig.informer.subscribe(rig.now, Subscribe::default()).is_err());
    assert!(rig.informer.add_index(rig.now).is_err());
    assert_eq!(rig.stored(), [thing("a", 1)]);
}

#[test]
fn the_longest_durations_do_not_overflow() {
    let backoff = keelwatch_core::Backoff::new(Duration::MAX, Duration::MAX);
    let config = Config::default().watch_timeout(Duration::MAX).response_timeout(Duration::MAX);
    let mut rig = Rig::new(config.backoff(backoff));
    rig.fail(FailureKind::Connection);
    assert_eq!(rig.timeout(), Duration::MAX);
}

#[test]
fn watches_that_advance_and_close_at_once_are_paced() {
    let mut rig = Rig::synced(&[]);
    for version in 11..100 {
        rig.reply(Reply::Bookmark(version.to_string()));
        rig.reply(Reply::Closed);
    }
    assert_eq!(rig.requests, ["watch 11"]);
    assert_eq!(rig.timeout(), Duration::from_millis(250));
    assert_eq!(rig.last_request(), "watch 12");
}

#[test]
fn a_write_is_reached_with_its_event_or_after_five_live_minutes() {
    let mut rig = Rig::synced(&[]);
    let [old, opaque, next, unseen] =
        ["10", "abc", "11", "99"].map(|version| rig.informer.await_version(rig.now, version));
    rig.drain();
    assert_eq!(std::mem::take(&mut rig.others), [Output::Reached(old), Output::Reached(opaque)]);

    rig.fail(FailureKind::Connection);
    rig.wait(600);
    rig.page(&[], 11, None);
    assert_eq!(rig.others, []);
    rig.put(thing("a", 11));
    assert_eq!(std::mem::take(&mut rig.others), [Output::Reached(next)]);
    rig.wait(299);
    assert_eq!(rig.others, []);
    rig.wait(1);
    assert_eq!(rig.others, [Output::Reached(unseen)]);
}

#[test]
fn a_quiet_watch_that_lasted_a_second_is_probed_without_a_failure() {
    let mut rig = Rig::synced(&[]);
    rig.wait(1);
    rig.reply(Reply::Closed);
    assert_eq!((rig.requests, rig.notices), (vec!["probe".into()], vec![]));
}

#[test]
fn expiry_after_two_healthy_minutes_relists_at_once_unless_the_server_asks_for_time() {
    let expired = Failure::new(FailureKind::Expired, "too old");
    let patient = expired.clone().with_retry_after(Duration::from_secs(5));
    for (failure, next) in [(expired, "list"), (patient, "")] {
        let mut rig = Rig::synced(&[]);
        for version in ["11", "12"] {
            rig.wait(60);
            rig.reply(Reply::Bookmark(version.into()));
        }
        rig.reply(Reply::Failed(failure));
        assert_eq!(rig.last_request(), next);
    }
}

#[test]
fn a_bookmark_that_is_empty_or_behind_moves_nothing() {
    let mut rig = Rig::synced(&[]);
    for version in ["11", "", "9"] {
        rig.reply(Reply::Bookmark(version.into()));
    }
    rig.reply(Reply::Closed);
    assert_eq!(rig.requests, ["watch 11"]);
}

#[test]
fn a_wait_for_a_write_sets_a_deadline_and_ends_with_the_informer() {
    let mut rig = Rig::new(Config::default().streaming(false).silence_timeout(Duration::MAX));
    rig.page(&[], 10, None);
    rig.reply(Reply::Opened);
    let first = rig.informer.await_version(rig.now, "99");
    assert_eq!(rig.timeout(), Duration::from_secs(300));
    let second = rig.informer.await_version(rig.now, "99");
    rig.informer.stop();
    rig.drain();
    assert_eq!(rig.others, [first, second].map(Output::Reached));
}
