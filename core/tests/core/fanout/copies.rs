//! Which copies are written, and in what order.

use super::*;

#[test]
fn a_plan_goes_by_provenance_and_puts_withdrawals_first() {
    let (source, target) = (key("a/x"), |name| Target::new("hub", name));
    let of = |owner, content| Existing::new("uid", "1").copied_from(key(owner), content);
    let requested = ["create", "other", "same", "stale", "ending"].map(target).into();
    let existing = [
        ("other", of("b/x", 0)),
        ("same", of("a/x", 1)),
        ("stale", of("a/x", 0)),
        ("ending", of("a/x", 0).with_terminating(true)),
        ("unwanted", of("a/x", 1)),
        ("unwanted-ending", of("a/x", 1).with_terminating(true)),
        ("unwanted-other", of("b/x", 1)),
    ];
    let steps =
        plan(&source, &1, &requested, &existing.map(|(name, it)| (target(name), it)).into());
    assert_eq!(
        Vec::from_iter(steps.iter().map(|(step, it)| (*step, it.namespace()))),
        [
            (Step::Withdraw, "unwanted"),
            (Step::Create, "create"),
            (Step::Update, "stale"),
            (Step::Leave, "same"),
            (Step::Leave, "unwanted-ending"),
            (Step::Leave, "unwanted-other"),
            (Step::Wait, "ending"),
            (Step::Blocked, "other"),
        ]
    );
}

#[test]
fn the_finalizer_comes_first_and_then_a_copy_for_each_target() {
    let mut rig = Rig::new();
    rig.ask(copies(1, &["b", "c"]));
    assert_eq!(rig.run_with(10, "finalizer", None), [ADD]);
    assert_eq!(
        (rig.run(0), rig.held()),
        (texts(&["create hub/b", "create hub/c"]), texts(&["b a/x 1", "c a/x 1"]))
    );
}

#[test]
fn a_converged_state_costs_no_request_even_after_a_restart() {
    let mut rig = Rig::converged(&["b", "c"]);
    rig.ask(copies(1, &["b", "c"]));
    assert_eq!((rig.run(3600), rig.world.fanout.deadline()), (vec![], None));
    rig.world.restart();
    assert_eq!(rig.run(3600), NOTHING);
}

#[test]
fn each_change_costs_one_write_per_target_however_far_the_view_lags() {
    let mut rig = Rig::converged(&["b", "c"]);
    rig.world.stalled.insert(Some("hub".into()));
    for content in 2..9 {
        rig.ask(copies(content, &["b", "c"]));
        let mut requests = rig.run(1);
        requests.sort();
        assert_eq!(requests, ["update hub/b", "update hub/c"]);
        rig.world.stalled.clear();
        rig.world.deliver(&Some("hub".into()));
        rig.world.stalled.insert(Some("hub".into()));
    }
    rig.world.stalled.clear();
    assert_eq!(rig.run(600), NOTHING);
    assert_eq!(
        rig.world.trace.iter().filter(|it| matches!(it, Output::Propagated { .. })).count(),
        16
    );
}

#[test]
fn a_copy_moves_with_its_request_and_the_finalizer_goes_last() {
    let mut rig = Rig::converged(&["c"]);
    rig.ask(copies(1, &["b"]));
    assert_eq!(rig.run(0), ["withdraw hub/c", "create hub/b"]);
    rig.ask(Demand::Nothing);
    assert_eq!(rig.run_with(10, "withdraw", None), ["withdraw hub/b"]);
    assert_eq!(rig.run(0), [REMOVE]);

    rig.ask(copies(1, &[]));
    assert_eq!(rig.run(0), [ADD]);
}

#[test]
fn an_invalid_or_pending_request_changes_nothing() {
    for (demand, events) in
        [(Demand::Invalid("corrupt".into()), 1), (Demand::Pending("acceptance".into()), 0)]
    {
        let mut rig = Rig::converged(&["b"]);
        rig.ask(demand);
        rig.world.restart();
        assert_eq!((rig.run(600), rig.held().len()), (vec![], 1));
        assert_eq!(
            rig.events(),
            ["a/x: InvalidRequest: corrupt; its copies stay as they are"][..events]
        );
        rig.ask(copies(2, &["b"]));
        assert_eq!((rig.run(3600), rig.events().len()), (texts(&["update hub/b"]), events));
    }
}

#[test]
fn a_restart_finishes_a_withdrawal() {
    let mut rig = Rig::converged(&["b", "c"]);
    rig.world.delete(&key("a/x"));
    rig.run_with(0, "hub/c", None);
    rig.world.restart();
    assert_eq!(rig.run(0), ["withdraw hub/c", REMOVE]);
    assert!(rig.world.sources.is_empty() && rig.world.objects.is_empty());
}

#[test]
fn edited_and_deleted_copies_are_restored_at_once() {
    let mut rig = Rig::converged(&["b", "c"]);
    rig.world.store(&place("b"), Some((Some((key("a/x"), 9)), false)));
    rig.world.store(&place("c"), None);
    assert_eq!(rig.run(0), ["update hub/b", "create hub/c"]);
}

#[test]
fn what_is_in_the_way_is_reported_and_never_touched() {
    let mut rig = Rig::converged(&["b"]);
    rig.world.store(&place("c"), Some((None, false)));
    // A duplicate of a copy, under another name.
    rig.world.store(&("hub".into(), key("b/backup")), Some((Some((key("z/x"), 1)), false)));
    rig.world.ask(&key("z/x"), copies(2, &["b", "c"]));
    assert_eq!(rig.run(60), ["add the finalizer to z/x"]);
    assert_eq!(
        rig.events(),
        ["z/x: Collision: namespace b of hub has a copy of a/x under this name (and 1 more)"]
    );
    rig.world.delete(&key("z/x"));
    assert_eq!(
        (rig.run(60), rig.world.objects.len()),
        (texts(&["remove the finalizer from z/x"]), 3)
    );
}

#[test]
fn a_target_that_fails_is_retried_with_backoff_and_delays_no_other() {
    let mut rig = Rig::converged(&["b", "c"]);
    rig.ask(copies(2, &["b", "c"]));
    assert_eq!(
        rig.run_with(0, "hub/b", Some(FailureKind::Forbidden)),
        ["update hub/b", "update hub/c"]
    );
    assert!((12..=25).contains(&rig.run_with(600, "hub/b", Some(FailureKind::Forbidden)).len()));
    assert_eq!(
        rig.events(),
        ["a/x: CopyFailed: cannot write to namespace b of hub: forbidden: no"]
    );
    assert_eq!(
        (rig.run(60), rig.held()),
        (texts(&["update hub/b"]), texts(&["b a/x 2", "c a/x 2"]))
    );
}

#[test]
fn a_terminating_copy_frees_the_finalizer_and_is_made_again_once_gone() {
    let mut rig = Rig::converged(&["b"]);
    rig.world.lingering.insert(place("b"));
    rig.ask(Demand::Nothing);
    assert_eq!(rig.run(0), ["withdraw hub/b", REMOVE]);
    rig.ask(copies(1, &["b"]));
    assert_eq!(rig.run(600), [ADD]);
    assert_eq!(
        rig.world.fanout.status().sources[0].awaited.as_deref(),
        Some("a deletion in namespace b of hub")
    );
    rig.world.store(&place("b"), None);
    assert_eq!(rig.run(0), ["create hub/b"]);
}

#[test]
fn a_copy_that_no_view_has_shown_does_not_survive_its_source() {
    for is_answered in [true, false] {
        let mut rig = Rig::converged(&[]);
        rig.world.stalled.insert(Some("hub".into()));
        rig.ask(copies(1, &["b"]));
        rig.run_with(0, "create", None);
        let request = rig.world.pending[0].0.clone();
        rig.world.pending[0].1 = Some(rig.world.perform(&request));
        rig.world.delete(&key("a/x"));
        let requests = if is_answered { rig.run(0) } else { rig.run_with(40, "create", None) };
        assert_eq!(requests, ["read hub/b", "withdraw hub/b", REMOVE][usize::from(is_answered)..]);
        assert!(rig.world.objects.is_empty());
    }
}

#[test]
fn an_orphan_is_collected_once_its_source_is_confirmed_gone() {
    let mut rig = Rig::converged(&[]);
    rig.world.stalled.insert(None);
    rig.world.ask(&key("z/x"), copies(1, &["b"]));
    rig.world.store(&place("b"), Some((Some((key("z/x"), 1)), false)));
    rig.world.store(&place("c"), Some((Some((key("gone/x"), 1)), false)));
    assert!(rig.run(600).contains(&"withdraw hub/c".into()));
    assert_eq!(rig.held(), ["b z/x 1"]);
}

#[test]
fn an_unreachable_cluster_delays_no_other_and_never_counts_as_empty() {
    let mut rig = Rig::new();
    rig.world.stalled.insert(Some("far".into()));
    rig.world.join("far");
    rig.ask(copies(1, &["b", "far/b"]));
    assert_eq!(rig.run(0), [ADD, "create hub/b"]);
    rig.ask(Demand::Nothing);
    assert_eq!(rig.run(600), ["withdraw hub/b"]);
    assert_eq!(rig.world.fanout.status().sources[0].awaited.as_deref(), Some("cluster far"));

    rig.world.stalled.clear();
    assert_eq!(rig.run(0), [REMOVE]);

    // Once it has synced, it holds up only the sources that have copies there.
    rig.ask(copies(1, &["far/b"]));
    rig.world.ask(&key("a/y"), copies(1, &["b"]));
    rig.run(0);
    let failing = News::Failing(Some(failure(FailureKind::Connection)));
    rig.world.fanout.handle(rig.world.now, Input::Copies("far".into(), failing));
    ["a/x", "a/y"].into_iter().for_each(|it| rig.world.delete(&key(it)));
    rig.run_with(600, "far/", Some(FailureKind::Connection));
    assert!(rig.world.sources.keys().eq([&key("a/x")]));
}

#[test]
fn each_cluster_has_its_own_room_and_backoff_and_can_join_and_leave() {
    let mut rig = Rig::new();
    let targets =
        Vec::from_iter((0..100).flat_map(|it| [format!("hub/n{it}"), format!("far/n{it}")]));
    rig.ask(copies(1, &Vec::from_iter(targets.iter().map(String::as_str))));
    assert_eq!(rig.run(0).len(), 101);
    rig.world.join("far");
    assert_eq!(rig.run_with(0, "far/", None).len(), 16);
    assert_eq!(rig.run_with(0, "far/", Some(FailureKind::Connection)), NOTHING);

    rig.world.delete(&key("a/x"));
    assert_eq!(rig.run_with(0, "far/", None).len(), 100);
    rig.world.leave("far");
    assert_eq!(rig.run(0), [REMOVE]);
}

#[test]
fn what_a_server_makes_of_a_write_is_not_written_again() {
    let mut rig = Rig::converged(&["b"]);
    rig.ask(copies(2, &["b"]));
    rig.run_with(0, "update", None);
    let Output::Copy { ticket, request: CopyRequest::Update { .. }, .. } = rig.world.pending[0].0
    else {
        panic!()
    };
    let pruned = rig.world.store(&place("b"), Some((Some((key("a/x"), 0)), false)));
    rig.world.pending[0].1 = Some(Input::Copied(ticket, Ok(pruned)));
    assert_eq!(rig.run(600), NOTHING);
}

#[test]
fn a_namespace_whose_requests_hang_leaves_room_for_the_others() {
    let mut rig = Rig::new();
    (0..100).for_each(|it| rig.world.ask(&key(&format!("a/x{it}")), copies(1, &["b", "c"])));
    rig.run_with(0, "hub/b", None);
    assert_eq!((rig.held().len(), rig.world.pending.len()), (100, 8));
}

#[test]
fn a_fight_with_another_writer_slows_down_but_delays_no_change() {
    let (mut rig, mut repairs) = (Rig::converged(&["b"]), 0);
    for _ in 0..600 {
        rig.world.store(&place("b"), Some((Some((key("a/x"), 9)), false)));
        repairs += rig.run(1).len();
    }
    assert!((15..35).contains(&repairs), "{repairs}");
    assert_eq!(rig.world.trace.iter().filter(|it| matches!(it, Output::Trouble { .. })).count(), 1);
    rig.ask(copies(2, &["b"]));
    assert_eq!(rig.run(0), ["update hub/b"]);
}

#[test]
fn a_standing_problem_is_not_reported_again_with_each_change() {
    let mut rig = Rig::new();
    rig.world.store(&place("b"), Some((None, false)));
    for content in 0..100 {
        rig.ask(copies(content, &["b", "c"]));
        rig.run(10);
    }
    assert_eq!(rig.events().len(), 1);
    rig.run(1000);
    assert_eq!(rig.events().len(), 2);
}

#[test]
fn a_finalizer_that_lands_late_is_removed_all_the_same() {
    let mut rig = Rig::converged(&[]);
    rig.ask(Demand::Nothing);
    rig.run_with(0, "finalizer", None);
    let Output::Source(ticket, _) = rig.world.pending[0].0 else { panic!() };
    rig.world.pending[0].1 = Some(Input::Done(ticket, Ok(())));
    rig.ask(Demand::Nothing);
    assert_eq!(rig.run(0), [REMOVE]);
    assert!(!rig.world.sources[&key("a/x")].has_finalizer());
}

#[test]
fn a_copy_that_came_and_went_unseen_is_made_again() {
    let mut rig = Rig::converged(&[]);
    // A view that lags merges the two changes, and so mentions neither.
    rig.world.joined.clear();
    rig.ask(copies(1, &["b"]));
    assert_eq!(rig.run(0), ["create hub/b"]);
    rig.world.store(&place("b"), None);
    rig.world.joined.insert("hub".into());
    assert_eq!(rig.run(120), ["read hub/b", "create hub/b"]);
}

#[test]
fn a_finalizer_that_is_seen_missing_before_its_answer_comes_is_added_again() {
    let mut rig = Rig::new();
    rig.ask(copies(1, &["b"]));
    rig.run_with(0, "finalizer", None);
    let Output::Source(ticket, _) = rig.world.pending[0].0 else { panic!() };
    rig.world.pending[0].1 = Some(Input::Done(ticket, Ok(())));
    rig.ask(copies(2, &["b"]));
    assert_eq!(rig.run(0), [ADD, "create hub/b"]);
}

#[test]
fn a_withdrawn_copy_leaves_no_trace() {
    let mut rig = Rig::converged(&["b", "leaving"]);
    let is_remembered = |rig: &Rig| format!("{:?}", rig.world.fanout).contains("leaving");
    assert!(is_remembered(&rig));
    rig.ask(copies(1, &["b"]));
    rig.run(600);
    assert!(!is_remembered(&rig));
}

#[test]
fn a_copy_that_is_seen_during_the_request_of_another_source_holds_its_finalizer() {
    let (mut rig, other) = (Rig::new(), key("c/x"));
    rig.world.ask(&other, copies(1, &[]));
    rig.ask(copies(1, &["b"]));
    rig.run_with(0, "hub/", None);
    rig.world.store(&place("b"), Some((Some((other.clone(), 1)), false)));
    rig.run_with(0, "hub/", None);
    rig.world.ask(&other, Demand::Nothing);
    assert_eq!(rig.run_with(0, "hub/", None), NOTHING);
    rig.run(60);
    assert_eq!(rig.held(), ["b a/x 1"]);
    assert!(!rig.world.sources[&other].has_finalizer());
}
