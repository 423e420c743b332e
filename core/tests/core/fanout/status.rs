//! What the status, the log and Events say.

use super::*;

impl Rig {
    /// The copies, pending places and failing places of the first cluster.
    fn counts(&self) -> [usize; 3] {
        let cluster = &self.world.fanout.status().clusters[0];
        [cluster.copies, cluster.pending, cluster.failing]
    }

    fn awaited(&self) -> Vec<String> {
        self.world.fanout.status().sources.into_iter().filter_map(|it| it.awaited).collect()
    }
}

#[test]
fn the_parts_of_a_copy_can_be_read_back() {
    let target = Target::new("far\n", "b");
    assert_eq!((target.cluster(), target.namespace()), ("far\n", "b"));
    assert_eq!(target.to_string(), r"namespace b of far\n");
    let copy = Existing::new("uid", "7").copied_from(key("a/x"), 1);
    assert_eq!((copy.uid(), copy.version(), copy.is_terminating()), ("uid", "7", false));
}

#[test]
fn the_status_counts_copies_and_what_is_left_to_do() {
    let mut rig = Rig::converged(&["b", "c", "d"]);
    assert_eq!((rig.counts(), rig.world.fanout.status().sources), ([3, 0, 0], vec![]));
    rig.ask(copies(2, &["b", "c", "d"]));
    rig.run_with(0, "hub/b", None);
    assert_eq!(rig.counts(), [3, 1, 0]);
    rig.run_with(0, "hub/b", Some(FailureKind::Forbidden));
    assert_eq!(rig.counts(), [3, 1, 1]);
    let [source] = &rig.world.fanout.status().sources[..] else { panic!() };
    assert_eq!(texts(&source.problems), ["cannot write to namespace b of hub: forbidden: no"]);

    // The copy is again what is asked for, so the write that failed is forgotten.
    rig.ask(copies(1, &["b", "c", "d"]));
    rig.run(0);
    assert_eq!((rig.counts(), rig.world.fanout.status().sources), ([3, 0, 0], vec![]));
}

#[test]
fn the_status_names_what_a_source_waits_for() {
    let mut rig = Rig::converged(&["b"]);
    for (demand, awaited) in [
        (Demand::Pending("acceptance".into()), "acceptance"),
        (copies(1, &["b", "far/b"]), "cluster far"),
        (Demand::Nothing, "namespace b of hub"),
    ] {
        rig.ask(demand);
        rig.run_with(0, "withdraw", None);
        assert_eq!(rig.awaited(), [awaited]);
    }

    // Without a finalizer, there is nothing to hold it up.
    rig.run(0);
    rig.world.stalled.insert(Some("far".into()));
    rig.world.join("far");
    assert_eq!(rig.awaited(), NOTHING);
    rig.ask(copies(1, &["far/b"]));
    rig.run(0);
    assert_eq!(rig.awaited(), ["cluster far"]);
}

#[test]
fn views_that_fail_show_in_the_status() {
    let (mut rig, down) = (Rig::converged(&[]), Some(failure(FailureKind::Forbidden)));
    for cause in [down, None] {
        let fanout = &mut rig.world.fanout;
        fanout.handle(rig.world.now, Input::Sources(News::Failing(cause.clone())));
        fanout.handle(rig.world.now, Input::Copies("hub".into(), News::Failing(cause.clone())));
        fanout.handle(rig.world.now, Input::Copies("hub".into(), News::Synced));
        let status = fanout.status();
        assert_eq!([&status.failure, &status.clusters[0].failure], [&cause; 2]);
        assert!(status.synced && status.clusters[0].synced);
    }
}

#[test]
fn each_problem_is_logged_once() {
    let mut rig = Rig::converged(&["b"]);
    rig.world.store(&place("c"), Some((None, false)));
    rig.ask(copies(2, &["b", "c"]));
    rig.run_with(60, "hub/b", Some(FailureKind::Forbidden));
    rig.run(3600);
    assert_eq!(
        rig.troubles(),
        [
            "b/x: cannot update it in hub: forbidden: no",
            "a/x: namespace c of hub has an object of this name that is not a copy",
        ]
    );
}

#[test]
fn an_object_that_takes_the_place_of_a_copy_is_reported() {
    for (provenance, words) in [(None, "that is not a copy"), (Some((key("z/x"), 1)), "of z/x")] {
        let mut rig = Rig::converged(&["b"]);
        rig.world.ask(&key("z/x"), Demand::Pending("acceptance".into()));
        rig.world.store(&place("b"), Some((provenance, false)));
        assert_eq!(rig.run(10), NOTHING);
        let [event] = &rig.events()[..] else { panic!("{:?}", rig.events()) };
        assert!(event.starts_with("a/x: Collision: ") && event.contains(words), "{event}");
    }
}

#[test]
fn a_withdrawal_that_fails_is_reported() {
    let mut rig = Rig::converged(&["b", "c", "d"]);
    rig.ask(copies(1, &[]));
    rig.run_with(10, "withdraw", Some(FailureKind::Forbidden));
    assert_eq!(
        rig.events(),
        ["a/x: CopyFailed: cannot write to namespace b of hub: forbidden: no (and 2 more)"]
    );
}

#[test]
fn a_problem_that_comes_back_is_reported_again_and_a_lasting_one_every_half_hour() {
    let mut rig = Rig::converged(&["b"]);
    for demand in [Demand::Invalid("bad".into()), copies(1, &["b"]), Demand::Invalid("bad".into())]
    {
        rig.ask(demand);
        rig.run(2);
    }
    for (seconds, events) in [(1799, 2), (1, 3)] {
        rig.run(seconds);
        assert_eq!(rig.events().len(), events);
    }
}

#[test]
fn an_event_that_cannot_be_recorded_is_retried_and_logged_once() {
    let mut rig = Rig::converged(&[]);
    rig.ask(Demand::Invalid("bad".into()));
    rig.world.run_for(Duration::from_secs(10), |_| Some(Err(failure(FailureKind::Forbidden))));
    assert!((3..=4).contains(&rig.events().len()), "{:?}", rig.events());
    assert_eq!(rig.troubles()[1..], ["a/x: cannot record an Event: forbidden: no"]);
}

#[test]
fn propagation_is_timed_from_the_change_across_retries() {
    let mut rig = Rig::converged(&["b"]);
    rig.run(100);
    rig.ask(copies(2, &["b"]));
    rig.run_with(0, "update", Some(FailureKind::Forbidden));
    rig.run_with(7, "update", None);
    rig.run(0);

    // A change that needs no write starts no clock for the next.
    rig.ask(copies(2, &["b", "far/b"]));
    rig.run(100);
    rig.ask(copies(3, &["b"]));
    rig.run(0);
    let times = rig.world.trace.iter().filter_map(|it| match it {
        Output::Propagated { after, .. } => Some(after.as_secs()),
        _ => None,
    });
    assert_eq!(Vec::from_iter(times), [0, 7, 0]);
}
