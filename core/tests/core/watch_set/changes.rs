//! What is asked for as sources change.

use super::*;

#[test]
fn the_wanted_set_is_published_before_any_start() {
    let mut rig = Rig::unstarted();
    rig.set.set_source(rig.now, "a", [kind("K"), kind("K"), Gvk::new("", "", "")]);
    assert_eq!(rig.set.poll_output(), None, "nothing happens before the start");
    rig.set.start(rig.now);

    assert_eq!((rig.set.poll_output(), rig.set.wanted()), (Some(Output::Publish), &kinds("K")));
    assert_eq!(rig.asks(), ["+K"]);
    assert!(rig.set.accepts(&rig.watch("K")), "events may come before the answer");
}

#[test]
fn removing_a_source_stops_only_what_no_other_wants() {
    let mut rig = Rig::running(&[("a", "KL"), ("b", "K")]);
    rig.set.remove_source(rig.now, "a");

    assert_eq!(rig.asks(), ["-L", "purge L"]);
    rig.replaced(Ok(()));
    rig.purged(Ok(()));
    rig.assert_quiet();
    assert_eq!(rig.set.status().kinds.len(), 1, "nothing is remembered of L");
}

#[test]
fn a_failed_start_is_an_error_only_on_the_sources_that_want_it() {
    let mut rig = Rig::running(&[("b", "K")]);
    rig.want("a", "KLM");
    assert_eq!(rig.asks(), ["+L +M"]);
    rig.replaced(failing("L"));

    assert_eq!(rig.errors(), ["a L: conflict: cannot start its watch: no"]);
    assert_eq!(rig.set.running(), &kinds("KM"));
    rig.wait();
    assert_eq!(rig.asks(), ["+L"]);
    rig.replaced(Ok(()));
    assert_eq!(rig.errors(), [""; 0]);
    assert_eq!(rig.troubles, ["L.v1: conflict: cannot start its watch: no (wanted by a)"]);
}

#[test]
fn a_failed_stop_is_reissued_with_backoff_and_delays_no_purge() {
    let mut rig = Rig::running(&[("a", "KL")]);
    rig.want("a", "");
    assert_eq!(rig.asks(), ["-K -L", "purge K", "purge L"]);
    rig.replaced(failing("K"));
    rig.purged(Ok(()));
    assert_eq!((rig.set.dangling(), rig.set.pending_purge()), (&kinds("K"), &kinds("")));

    for least in [800, 1600, 3200].map(Duration::from_millis) {
        assert!((least..least * 2).contains(&rig.wait()));
        assert_eq!(rig.asks(), ["-K"]);
        rig.replaced(failing("K"));
    }
    rig.wait();
    rig.asks();
    rig.replaced(Ok(()));
    rig.assert_quiet();
    assert_eq!(rig.troubles.len(), 1, "a cause that repeats is reported once");
}

#[test]
fn after_a_general_error_all_dangle_until_each_is_confirmed() {
    let mut rig = Rig::running(&[("a", "KL")]);
    rig.want("a", "L");
    rig.asks();
    rig.replaced(failing("K"));
    rig.want("a", "");
    assert_eq!(rig.asks(), ["-L", "purge L"]);
    rig.replaced(general());
    rig.purged(Ok(()));

    assert_eq!(rig.set.dangling(), &kinds("KL"));
    assert!(!rig.set.accepts(&rig.watch("K")) && !rig.set.accepts(&rig.watch("L")));
    for left in [1, 0] {
        rig.wait();
        assert_eq!(rig.asks().len(), 1);
        rig.replaced(Ok(()));
        assert_eq!(rig.set.dangling().len(), left);
    }
    rig.assert_quiet();
}

#[test]
fn a_start_with_an_unknown_outcome_is_stopped_before_it_is_repeated() {
    for times_out in [false, true] {
        let mut rig = Rig::running(&[("b", "L")]);
        rig.want("a", "K");
        rig.asks();
        if times_out {
            assert_eq!((rig.wait(), rig.asks()), (Duration::from_secs(60), vec!["cancel".into()]));
            rig.replaced(Ok(()));
        } else {
            rig.replaced(general());
        }

        assert_eq!((rig.set.dangling(), rig.errors().len()), (&kinds("K"), 1));
        rig.wait();
        for step in ["-K", "+K"] {
            assert_eq!(rig.asks(), [step]);
            rig.replaced(Ok(()));
        }
        rig.assert_quiet();
    }
}

#[test]
fn a_dangling_kind_that_is_wanted_again_gets_one_new_watch_and_no_purge() {
    let mut rig = Rig::running(&[("a", "K")]);
    let old = rig.watch("K");
    rig.want("a", "");
    rig.asks();
    rig.replaced(failing("K"));
    rig.purged(Err(failure(FailureKind::Storage)));

    rig.want("a", "K");
    assert_eq!(rig.errors(), ["a K: conflict: cannot stop its watch: no"]);
    for step in ["-K", "+K"] {
        assert_eq!(rig.asks(), [step]);
        rig.replaced(Ok(()));
    }
    assert!(rig.set.accepts(&rig.watch("K")) && !rig.set.accepts(&old));
    rig.assert_quiet();
}

#[test]
fn a_new_watch_waits_for_a_purge_that_is_under_way() {
    let mut rig = Rig::running(&[("a", "K")]);
    rig.want("a", "");
    rig.asks();
    rig.replaced(Ok(()));
    rig.want("a", "K");

    assert_eq!(rig.asks(), [""; 0]);
    rig.purged(Ok(()));
    assert_eq!(rig.asks(), ["+K"]);
}

#[test]
fn a_kind_that_is_dropped_while_it_starts_is_stopped_afterwards() {
    let mut rig = Rig::running(&[("b", "L")]);
    rig.want("a", "K");
    rig.asks();
    rig.want("a", "");
    assert_eq!(rig.asks(), ["purge K"]);
    assert!(!rig.set.accepts(&rig.watch("K")));

    rig.replaced(Ok(()));
    assert_eq!(rig.asks(), ["-K"]);
    rig.replaced(Ok(()));
    rig.purged(Ok(()));
    rig.report("K", Progress::Ended(failure(FailureKind::Internal)));
    rig.assert_quiet();
}

#[test]
fn a_watch_that_keeps_ending_is_replaced_with_growing_backoff() {
    let mut rig = Rig::running(&[("a", "K")]);
    for least in [800, 1600, 3200].map(Duration::from_millis) {
        rig.report("K", Progress::Ended(failure(FailureKind::Internal)));
        assert_eq!(rig.errors(), ["a K: internal error: its watch ended: no"]);
        assert!((least..least * 2).contains(&rig.wait()));
        for step in ["-K", "+K"] {
            assert_eq!(rig.asks(), [step]);
            rig.replaced(Ok(()));
        }
    }
}

#[test]
fn a_malformed_source_keeps_its_last_meaning() {
    let mut rig = Rig::running(&[("a", "K")]);
    rig.set.reject_source(rig.now, "a", "bad\nline");
    rig.set.reject_source(rig.now, "a", "bad\nline");

    rig.assert_quiet();
    assert_eq!((rig.set.wanted(), &rig.troubles), (&kinds("K"), &vec![r"a: bad\nline".to_owned()]));
    assert!(rig.set.status().sources[0].problem.is_some());
    rig.want("a", "K");
    assert_eq!(rig.set.status().sources[0].problem, None);
}

#[test]
fn an_inherited_kind_is_purged_only_once_every_source_is_understood() {
    let mut rig = Rig::unstarted();
    kinds("KL").into_iter().for_each(|kind| rig.set.inherit(rig.now, kind));
    rig.set.await_source(rig.now, "list", "unread");
    rig.set.start(rig.now);
    rig.set.reject_source(rig.now, "a", "malformed");
    rig.set.remove_source(rig.now, "list");
    assert_eq!((rig.asks(), rig.set.is_ready()), (vec![], true));

    rig.want("a", "K");
    assert_eq!(rig.asks(), ["+K", "purge L"]);
}

#[test]
fn readiness_names_what_it_awaits_and_what_it_waived() {
    let mut rig = Rig::unstarted();
    rig.want("a", "KLM");
    rig.set.await_source(rig.now, "b", "unread");
    assert_eq!(texts(&rig.set.status().awaited), ["start-up: not started", "b: unread"]);
    rig.set.start(rig.now);
    rig.want("b", "KN");
    rig.want("late", "O");
    rig.asks();
    rig.replaced(failing("N"));
    rig.report("K", Progress::Failing(failure(FailureKind::Forbidden)));
    rig.report("L", Progress::Unserved(failure(FailureKind::NotFound)));

    let status = rig.set.status();
    let awaited = [
        "K.v1: forbidden: no (wanted by a, b)",
        "M.v1: listing",
        "N.v1: conflict: cannot start its watch: no (wanted by b)",
    ];
    assert_eq!(texts(&status.awaited), awaited);
    assert_eq!(status.kinds[1].state, State::Unserved);

    rig.want("b", "K");
    rig.report("M", Progress::Synced);
    assert!(!rig.set.is_ready());
    rig.report("K", Progress::Synced);
    rig.set.await_source(rig.now, "c", "unread");
    let status = rig.set.status();
    assert!(status.ready && status.awaited.is_empty());
    assert_eq!(texts(&status.waived), ["L.v1: not found: no", "N.v1: no longer wanted"]);
}
