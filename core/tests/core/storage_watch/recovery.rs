use super::*;
use crate::support::SECOND;

#[test]
fn a_watch_resumes_at_the_cursor_so_that_compacting_the_next_revision_is_noticed() {
    let mut rig = Rig::following(Config::default());
    rig.disconnect();
    rig.reopen(11);
    // Compacted at 11, etcd would accept a watch from there and leave out the delete.
    assert_eq!(rig.asked(), ["check", "watch from 10"]);
    rig.reply(failed(FailureKind::Expired));
    assert_eq!(rig.events(), ["Expired"]);
    assert_eq!((rig.cursor(), rig.watch.is_finished()), (Some(10), true));
}

#[test]
fn a_break_between_fragments_loses_and_repeats_nothing() {
    let mut rig = Rig::following(Config::default());
    rig.send_fragment([create("x", "v", 11), create("y", "v", 12)]);
    rig.disconnect();
    assert_eq!(rig.events(), ["added x=v@11"]);
    rig.reopen(12);
    assert_eq!(rig.asked(), ["check", "watch from 11"]);
    rig.send([create("x", "v", 11), create("y", "v", 12), create("z", "v", 12)]);
    assert_eq!(rig.events(), ["added y=v@12", "added z=v@12"]);
}

#[test]
fn replies_to_an_abandoned_watch_are_ignored() {
    let mut rig = Rig::following(Config::default().bookmarks(true));
    let ticket = rig.ticket.unwrap();
    rig.disconnect();
    rig.reopen(20);
    let changes = Reply::changes(vec![create("old", "v", 12)], false);
    for reply in [changes, Reply::Progress(20), failed(FailureKind::Expired)] {
        rig.handle(Input::Reply { ticket, reply });
    }
    rig.send([create("x", "v", 11)]);
    assert_eq!(rig.events(), ["added x=v@11"]);
    assert_eq!(rig.cancelled, [ticket]);
}

#[test]
fn an_etcd_that_went_back_while_disconnected_ends_the_watch() {
    let mut rig = Rig::following(Config::default());
    rig.send([create("x", "v", 15)]);
    rig.disconnect();
    rig.page(14, &[], false);
    assert_eq!(rig.events(), ["added x=v@15", "Rewound"]);
}

#[test]
fn every_member_is_tried_at_once_and_then_the_rounds_back_off() {
    let mut rig = Rig::new(Config::default().members(3, 1));
    for (round, least) in [800, 1600, 3200].map(Duration::from_millis).into_iter().enumerate() {
        for member in [1, 2, 0] {
            assert_eq!((rig.asked().len(), rig.member), (1, member));
            rig.reply(failed(FailureKind::Connection));
        }
        let delay = rig.retries[2].0;
        assert_eq!(rig.retries, [Duration::ZERO, Duration::ZERO, delay].map(|it| (it, round > 0)));
        assert!((least..=least * 2).contains(&delay), "{delay:?}");
        rig.retries.clear();
        rig.wait(delay - Duration::from_nanos(1));
        assert_eq!(rig.asked(), NOTHING);
        rig.wait(Duration::from_nanos(1));
    }
    assert_eq!(rig.watch.status().failure.unwrap().kind(), FailureKind::Connection);
    rig.page(10, &[], false);
    assert_eq!(rig.watch.status().failure, None);
}

#[test]
fn watches_that_break_at_once_back_off_further_until_one_lasts() {
    let mut rig = Rig::following(Config::default());
    for _ in 0..3 {
        rig.disconnect();
        rig.reopen(10);
    }
    rig.wait(SECOND);
    rig.disconnect();
    assert!(rig.retries[2].0 > 3 * SECOND && rig.retries[3].0 < 2 * SECOND, "{:?}", rig.retries);
}

#[test]
fn without_backoff_one_round_of_failures_ends_the_watch_behind_its_events() {
    let mut rig = Rig::following(Config::default().members(2, 0).backoff(None));
    rig.send([create("x", "v", 11)]);
    rig.reply(failed(FailureKind::Connection));
    rig.reply(failed(FailureKind::Server));
    assert_eq!(rig.asked(), ["check"]);
    assert_eq!(rig.events(), ["added x=v@11", "Server"]);
    assert!(rig.watch.is_finished());
}

#[test]
fn a_refusal_is_not_retried() {
    for kind in [FailureKind::Unauthorized, FailureKind::Forbidden, FailureKind::OverLimit] {
        let mut rig = Rig::following(Config::default().members(3, 0));
        rig.reply(failed(kind));
        assert_eq!(rig.events(), [format!("{kind:?}")]);
        assert_eq!(rig.asked(), NOTHING);
    }
}

#[test]
fn a_silent_member_is_given_up_on_but_a_quiet_watch_is_not() {
    let config = Config::default().revision(10).members(3, 0).response_timeout(5 * SECOND);
    let mut rig = Rig::new(config);
    rig.wait(5 * SECOND);
    rig.page(10, &[], false);
    rig.wait(5 * SECOND);
    rig.reopen(10);
    assert_eq!(rig.asked(), ["check", "check", "watch from 10", "check", "watch from 10"]);
    assert_eq!((rig.member, rig.cancelled.len(), rig.watch.deadline()), (2, 2, None));
}
