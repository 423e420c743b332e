//! Sinks that lag, reject, fail and outlive the process.

use super::*;

#[test]
fn a_live_change_overtakes_the_list_of_another_kind() {
    let mut rig = Rig::new(Config::default().batch_size(1), kinds("KL"), &[]);
    rig.list("K", &[]);
    rig.list("L", &["a", "b"]);
    rig.put("K", "urgent", 1);
    assert_eq!(rig.drain(), ["+K urgent@1", "+L a@1", "+L b@1"]);
}

#[test]
fn readiness_waits_for_the_sink_and_waives_what_goes_away() {
    let mut rig = Rig::new(Config::default().batch_size(1), [kind("K"), kind("K"), kind("U")], &[]);
    rig.hear("U", Event::Unserved(failure(FailureKind::NotFound)));
    rig.list("K", &["a", "b", "c", "n/d"]);
    rig.put("K", "late", 1);
    assert_eq!(rig.next_batch(), ["+K late@1"]);
    let awaited = rig.registrar.status().watch_set.awaited;
    assert_eq!(texts(&awaited), ["K.v1 a: not written yet; 3 more are awaited"]);

    rig.delete("K", "b");
    rig.exclude(&["n"]);
    for next in ["+K a@1", "+K c@1"] {
        rig.answer(Ok(()));
        assert_eq!((rig.next_batch(), rig.is_ready()), (vec![next.into()], false));
    }
    rig.put("K", "later", 1);
    rig.answer(Ok(()));
    assert_eq!((rig.next_batch(), rig.is_ready()), (vec!["+K later@1".into()], true));
    let waived = rig.registrar.status().watch_set.waived;
    assert_eq!(texts(&waived), ["U.v1: not found: no", "K.v1 b: deleted", "K.v1 n/d: excluded"]);
}

#[test]
fn a_rejected_object_is_retried_alone_and_waived_after_three_attempts() {
    let mut rig = Rig::wanting("K");
    rig.list("K", &["a", "bad", "c"]);
    assert_eq!(rig.drain(), ["+K a@1", "+K bad@1", "+K c@1"]);
    assert_eq!(rig.counted.last().unwrap(), "K 2/1");
    assert_eq!(texts(&rig.registrar.status().errors), ["K.v1 bad: rejected: no"]);

    for (least, ready) in [(800, false), (1600, true), (3200, true)] {
        assert!((least..least * 2).contains(&rig.wait().as_millis()));
        assert_eq!((rig.drain(), rig.is_ready()), (vec!["+K bad@1".into()], ready));
    }
    assert_eq!(texts(&rig.registrar.status().watch_set.waived), ["K.v1 bad: rejected: no"]);
    assert!(!rig.registrar.is_caught_up());

    rig.wait();
    rig.next_batch();
    rig.answer(Ok(()));
    rig.drain();
    assert_eq!((&**rig.counted.last().unwrap(), rig.registrar.deadline()), ("K 3/0", None));
    assert!(rig.registrar.is_caught_up());
}

#[test]
fn an_object_that_fails_whole_batches_comes_to_count_as_rejected() {
    let mut rig = Rig::wanting("K");
    rig.list("K", &["a", "b", "poison", "d", "e", "f"]);
    rig.next_batch();
    rig.answer(Err(failure(FailureKind::Storage).into()));
    assert_eq!(rig.next_batch(), NOTHING, "the sink is left alone for a while");
    assert_eq!(texts(&rig.registrar.status().watch_set.awaited)[1], "sink: storage failed: no");

    rig.fail_batches_with("poison", 20);
    let status = rig.registrar.status();
    assert_eq!((status.counts[&kind("K")].active, status.watch_set.ready), (5, true));
    assert_eq!(
        (texts(&status.errors), status.sink_failure),
        (vec!["K.v1 poison: storage failed: no".into()], None)
    );
}

#[test]
fn a_kind_that_fails_whole_batches_goes_behind_the_others() {
    let mut rig = Rig::new(Config::default().batch_size(4), kinds("KL"), &[]);
    for kind in ["K", "L"] {
        (0..100).for_each(|number| rig.put(kind, &number.to_string(), 1));
    }
    rig.fail_batches_with("+K", 40);
    assert_eq!(rig.registrar.status().counts[&kind("L")].active, 100);
}

#[test]
fn objects_that_come_and_go_while_the_sink_is_stalled_leave_no_trace() {
    let mut rig = Rig::wanting("K");
    rig.list("K", &["first"]);
    rig.next_batch();
    for number in 0..100 {
        rig.put("K", &number.to_string(), 1);
        rig.delete("K", &number.to_string());
    }
    assert!(!format!("{:?}", rig.registrar).contains("\"99\""));
}

#[test]
fn a_list_is_not_announced_on_the_strength_of_writes_that_came_before_it() {
    let mut rig = Rig::wanting("K");
    rig.list("K", &["a", "b"]);
    rig.drain();
    rig.want("");
    assert_eq!(rig.next_batch(), ["-K a Unwanted", "-K b Unwanted"]);
    rig.want("K");
    rig.next_batch();
    rig.list("K", &["a", "b"]);

    assert_eq!(rig.drain()[2..], ["+K a@1", "+K b@1"]);
    assert_eq!(rig.announced, ["K 2", "K 2"]);
}

#[test]
fn an_announcement_that_fails_is_repeated_and_lets_other_kinds_through() {
    let mut rig = Rig::wanting("KL");
    rig.refused_announcement = Some(kind("K"));
    rig.list("K", &[]);
    rig.list("L", &["a"]);
    rig.fail_batches_with("nothing", 5);
    assert!(rig.announced.contains(&"L 1".into()) && !rig.is_ready(), "{:?}", rig.announced);

    rig.refused_announcement = None;
    rig.wait();
    rig.drain();
    assert!(rig.is_ready());
}

#[test]
fn a_write_that_timed_out_may_have_happened() {
    let mut rig = Rig::wanting("K");
    rig.list("K", &["a"]);
    rig.next_batch();
    assert_eq!(rig.wait(), Duration::from_secs(60));
    rig.answer(Ok(()));
    rig.delete("K", "a");
    rig.wait();
    assert_eq!(rig.drain(), ["-K a Deleted"]);
}

#[test]
fn what_an_earlier_run_left_goes_only_when_it_is_known_to_be_gone() {
    let held =
        [("K", "kept"), ("K", "gone"), ("K", "unreadable"), ("L", "unwanted"), ("M", "unlisted")];
    let mut rig = Rig::new(Config::default(), kinds("KM"), &held);
    assert_eq!(rig.drain(), ["-L unwanted Unwanted"]);

    rig.hear("M", Event::Failing(failure(FailureKind::Forbidden)));
    let unreadable = Unreadable::new(Some(Key::cluster_scoped("unreadable")), None, "too large");
    rig.hear("K", Event::Unreadable(vec![unreadable]));
    rig.list("K", &["kept"]);
    assert_eq!(rig.drain(), ["+K kept@1", "-K gone Vanished"]);
    assert_eq!(texts(&rig.registrar.status().errors), ["K.v1 unreadable: too large"]);

    rig.hear("K", Event::Unreadable(vec![]));
    assert_eq!(rig.drain(), ["-K unreadable Vanished"]);
}

#[test]
fn namesakes_of_different_kinds_are_counted_apart() {
    let mut rig = Rig::new(Config::default(), ["Service", "Deployment"].map(kind), &[]);
    rig.list("Service", &["shop/cart"]);
    rig.list("Deployment", &["shop/cart"]);
    rig.drain();
    rig.counted.clear();

    rig.delete("Service", "shop/cart");
    assert_eq!(rig.drain(), ["-Service shop/cart Deleted"]);
    assert_eq!(rig.counted, ["Service 1/0", "Service 0/0"]);
}

#[test]
fn a_list_is_not_announced_before_a_removal_that_was_pending_when_it_began() {
    let mut rig = Rig::wanting("K");
    rig.list("K", &["a"]);
    rig.drain();
    rig.delete("K", "a");
    rig.hear("K", Event::Unserved(failure(FailureKind::NotFound)));
    rig.list("K", &[]);

    assert_eq!(rig.drain(), ["-K a Deleted"]);
    assert_eq!(rig.announced, ["K 1", "K 0"]);
}

#[test]
fn a_sink_that_answers_once_and_stays_down_does_not_become_ready() {
    let mut rig = Rig::wanting("K");
    (10..30).for_each(|number| rig.put("K", &format!("late-{number}"), 1));
    rig.list("K", &[]);
    rig.fail_batches_with("late", 2);
    rig.answer(Ok(()));
    rig.fail_batches_with("late", 200);

    let status = rig.registrar.status();
    assert_eq!((status.watch_set.ready, status.errors.len()), (false, 3));
}

#[test]
fn an_unreadable_object_that_is_excluded_is_no_error() {
    let mut rig = Rig::wanting("K");
    let unreadable = Unreadable::new(Some(Key::namespaced("n", "a")), None, "too large");
    rig.hear("K", Event::Unreadable(vec![unreadable]));
    rig.drain();
    rig.exclude(&["n"]);
    rig.drain();
    assert_eq!(
        (rig.registrar.status().errors.len(), rig.counted),
        (0, vec!["K 0/1".into(), "K 0/0".into()])
    );
}

#[test]
fn a_sink_that_fails_everything_is_offered_each_object_in_turn() {
    let mut rig = Rig::new(Config::default().batch_size(1), kinds("K"), &[]);
    rig.list("K", &["a", "b", "c", "d"]);
    for name in ["a", "b", "c", "d", "a", "b"] {
        assert_eq!(rig.next_batch(), [format!("+K {name}@1")]);
        rig.answer(Err(failure(FailureKind::Storage).into()));
        rig.next_batch();
        rig.wait();
    }
}
