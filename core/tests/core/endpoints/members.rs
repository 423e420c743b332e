//! The in-flight table, batches, failures, draining and drift.

use keelwatch_core::endpoints::{Endpoint, Outcome, Reply};
use keelwatch_core::{Failure, Machine, Unreadable};
use keelwatch_models::endpoints::objects::address;

use super::*;

fn batch(pending: &Pending) -> &[Endpoint] {
    match &pending.request {
        Request::Change { action: Action::Attach, endpoints, .. } => endpoints,
        _ => &[],
    }
}

#[test]
fn a_new_target_waits_for_the_attach_in_flight_and_keeps_the_record() {
    let mut rig = Rig::serving(Limits::default(), []);
    rig.set_pods([1]);
    assert_eq!(rig.run_holding(1, "attach"), [ATTACH_1]);

    let (mut changed, mut moved) = (service("a", &[(80, "web")]), slice("a-1", "a", [1]));
    (changed.ports[0].target, moved.ports[0].number) = ("9090".into(), Some(9090));
    rig.put_service(changed);
    rig.put(Observation::Slice(moved));
    assert_eq!(rig.run_holding(20, "attach"), ["ensure record n/web"]);

    assert_eq!(rig.run(1), ["attach 10.0.0.1:9090 on node0 in group web, zone x", DETACH_1]);
    assert_eq!(rig.advert("a"), "80=web x y");
}

#[test]
fn a_detach_follows_the_attach_in_flight() {
    let mut rig = Rig::serving(Limits::default(), []);
    rig.set_pods([1]);
    assert_eq!(rig.run_holding(1, "attach"), [ATTACH_1]);
    rig.put(Observation::Gone(View::Pods, key("p1")));
    assert_eq!(rig.run_holding(45, "attach"), NOTHING);
    assert_eq!(rig.run(0), [DETACH_1]);
    assert_eq!(rig.members("web"), NOTHING);
}

#[test]
fn many_endpoints_go_in_batches_within_the_limit() {
    let mut rig = Rig::serving(Limits::default(), []);
    rig.set_pods(1..=1200);
    let sizes =
        ["500", "500", "200"].map(|size| format!("attach {size} endpoints in group web, zone x"));
    assert_eq!(rig.run(60), sizes);
    assert_eq!(rig.members("web").len(), 1200);
}

#[test]
fn an_emptied_backend_is_refilled_after_twenty_failures() {
    let mut rig = Rig::serving(Limits::default(), [1]);
    rig.world.balancer.0.clear();
    assert_eq!(rig.run_failing(120, "inspect", 20), NOTHING);
    assert_eq!(rig.standing("web"), (texts(&["x", "y"]), Some("SyncFailed".into())));
    assert_eq!(rig.events(), ["a: SyncFailed: cannot inspect group web: server error: no"]);

    let writes = rig.run_failing(1500, "inspect", 20);
    assert_eq!(writes, ["create group web, zone x", "create group web, zone y", ATTACH_1]);
    assert_eq!((rig.standing("web").1, rig.advert("a")), (None, "80=web x y".into()));
}

#[test]
fn the_group_empties_when_the_last_slice_is_deleted() {
    let mut rig = Rig::serving(Limits::default(), [1]);
    rig.put(Observation::Gone(View::Slices, key("a-1")));
    assert_eq!(rig.run(0), [DETACH_1]);
    assert_eq!((rig.members("web"), rig.advert("a")), (vec![], "80=web x y".into()));
}

#[test]
fn a_terminating_endpoint_drains_until_it_has_no_connections() {
    let mut rig = Rig::serving(draining(), [1]);
    rig.set_conditions(&[ENDED]);
    assert_eq!(rig.run(30), [DRAIN_1]);
    rig.set_memberships(Membership::Drained);
    assert_eq!(rig.run(1), [DETACH_1]);
}

#[test]
fn draining_ends_at_its_timeout_or_when_the_endpoint_returns() {
    let mut rig = Rig::serving(draining(), [1]);
    rig.set_pods([]);
    assert_eq!(rig.run(30), [DRAIN_1]);
    rig.set_pods([1]);
    assert_eq!(rig.run(90), [ATTACH_1]);

    rig.set_pods([]);
    assert_eq!(rig.run(59), [DRAIN_1]);
    assert_eq!(rig.run(1), [DETACH_1]);
}

#[test]
fn drift_is_repaired_within_the_period() {
    let mut rig = Rig::serving(Limits::default(), [1]);
    let members = rig.world.balancer.0.get_mut("web").unwrap().1.values_mut().next().unwrap();
    *members =
        [(Endpoint::new(address(9), Some(1), "n"), Membership::Attached(Health::Healthy))].into();
    assert_eq!(rig.run(30), [ATTACH_1, "detach 10.0.0.9:1 on n in group web, zone x"]);
    assert_eq!(rig.run(600), NOTHING);
}

#[test]
fn each_endpoint_has_its_own_outcome() {
    let mut rig = Rig::serving(Limits::default(), []);
    rig.set_pods([1, 2, 3, 4]);
    let lost = || Outcome::Unknown(failure(FailureKind::Timeout));
    rig.world.run_for(Duration::ZERO, |pending, balancer| {
        let mut fates = [
            None,
            Some((Outcome::Failed(failure(FailureKind::Server)), false)),
            Some((lost(), true)),
            Some((lost(), false)),
        ];
        if !batch(pending).is_empty() {
            pending.result = Some(balancer.perform(&pending.request, |at| fates[at].take()));
        }
        true
    });
    assert_eq!(
        rig.events(),
        [
            "a: SyncFailed: cannot attach 10.0.0.2:8080 on node0 and 2 more in group web: server error: no"
        ]
    );
    rig.writes();
    // The listing shows that the third got through.
    assert_eq!(rig.run(2), ["attach 2 endpoints in group web, zone x"]);
    assert_eq!((rig.members("web").len(), rig.standing("web").1), (4, None));
}

#[test]
fn an_attach_with_an_unknown_outcome_is_undone_if_it_is_no_longer_wanted() {
    let mut rig = Rig::serving(Limits::default(), []);
    rig.set_pods([1]);
    rig.run_holding(0, "attach");
    let request = rig.world.pending[0].request.clone();
    rig.world.perform(&request).unwrap();
    rig.set_pods([]);
    assert_eq!(rig.run_holding(60, "attach"), [DETACH_1]);
    assert!(rig.world.trace.iter().any(|it| matches!(it, Output::Cancel(_))));
}

#[test]
fn a_rejected_batch_is_split_until_the_endpoint_at_fault_is_alone() {
    let mut rig = Rig::serving(Limits::default(), []);
    rig.set_pods(1..=64);
    let writes = rig.run_with(0, |pending| {
        if batch(pending).iter().any(|it| it.address() == address(20)) {
            pending.result = Some(Err(Failure::new(FailureKind::Rejected, "bad address")));
        }
        true
    });
    assert_eq!((rig.members("web").len(), writes.len()), (63, 13));
    assert_eq!(
        rig.events(),
        [
            "a: SyncFailed: cannot attach 10.0.0.20:8080 on node0 in group web: rejected: bad address"
        ]
    );
}

#[test]
fn a_listing_that_overlaps_an_operation_is_not_believed_about_it() {
    let mut rig = Rig::serving(Limits::default(), [1]);
    rig.run_holding(30, "inspect");
    let request = rig.world.pending[0].request.clone();
    rig.world.pending[0].result = Some(rig.world.perform(&request));
    rig.put(Observation::Gone(View::Pods, key("p1")));
    rig.set_pods([2]);
    assert_eq!(rig.run_holding(0, "inspect").len(), 2);
    assert_eq!(rig.run(60), NOTHING);
}

#[test]
fn replies_of_the_wrong_shape_count_as_unknown() {
    for reply in [Reply::Done, Reply::Outcomes(vec![]), Reply::Outcomes(vec![Outcome::Done; 2])] {
        let mut rig = Rig::serving(Limits::default(), []);
        rig.set_pods([1]);
        rig.run_with(0, |pending| {
            pending.result = (!batch(pending).is_empty()).then(|| Ok(reply.clone()));
            true
        });
        assert!(rig.events()[0].contains("malformed response"), "{:?}", rig.events());
        assert_eq!(rig.run(2), [ATTACH_1]);
    }
}

#[test]
fn a_zone_that_cannot_be_made_holds_up_no_other() {
    let mut rig = Rig::serving(Limits::default(), []);
    let mut wider = service("a", &[(80, "web")]);
    wider.ask.iter_mut().flatten().for_each(|ask| ask.zones = texts(&["*", "nowhere"]));
    rig.put_service(wider);
    rig.set_pods([1]);
    rig.run_failing(100, "create", usize::MAX);
    assert_eq!((rig.members("web").len(), rig.advert("a")), (1, "80=web x y".into()));
    assert_eq!(
        rig.events(),
        ["a: SyncFailed: cannot create group web, zone nowhere: server error: no"]
    );
}

#[test]
fn nothing_leaves_while_an_object_of_the_namespace_cannot_be_read() {
    let mut rig = Rig::serving(Limits::default(), [1]);
    let garbled = |name| {
        Observation::Unreadable(
            View::Slices,
            vec![Unreadable::new(Some(key(name)), None, "garbled")],
        )
    };
    rig.put(garbled("a-2"));
    rig.set_pods([2]);
    assert_eq!(rig.run(100), ["attach 10.0.0.2:8080 on node0 in group web, zone x"]);
    rig.put(garbled("elsewhere/a-2"));
    assert_eq!(rig.run(0), [DETACH_1]);
}

#[test]
fn nothing_is_done_until_every_view_has_synced() {
    let mut rig = Rig::serving(Limits::default(), [1]);
    rig.world.stalled.insert(View::Pods);
    rig.world.restart();
    let before = rig.world.trace.len();
    rig.run(600);
    assert_eq!((rig.world.trace.len(), rig.world.controller.deadline()), (before, None));
    let awaited = rig.world.controller.status(rig.world.now).awaited;
    assert!(awaited.iter().map(ToString::to_string).eq(["Pods: not listed yet"]));

    // A restart writes nothing that is already so.
    rig.world.stalled.clear();
    rig.run(5);
    let requests = rig.world.trace[before..].iter().map(|it| match it {
        Output::Request(_, request) => request.to_string(),
        other => panic!("{other:?}"),
    });
    assert_eq!(Vec::from_iter(requests), ["ensure record n/web", "inspect group web"]);
}

#[test]
fn an_unreadable_pod_or_node_spares_only_the_endpoints_that_need_it() {
    for (view, gone) in [(View::Pods, key("p1")), (View::Nodes, Key::cluster_scoped("node1"))] {
        let mut rig = Rig::serving(Limits::default(), [1, 2]);
        rig.put(Observation::Pod(pod(1, 1)));
        rig.run(1);
        rig.put(Observation::Gone(view, gone.clone()));
        rig.put(Observation::Unreadable(view, vec![Unreadable::new(Some(gone), None, "garbled")]));
        rig.set_pods([]);
        rig.put(Observation::Slice(slice("a-1", "a", [1])));
        rig.run(100);
        assert_eq!(rig.members("web"), ["y 10.0.0.1:8080 on node1"]);
    }
}

#[test]
fn an_unreadable_pod_is_spared_only_while_its_slice_says_that_it_may_serve() {
    for (conditions, members) in [(READY, 1), (ENDING, 1), (ENDED, 0), (UNREADY, 0)] {
        let mut rig = Rig::serving(Limits::default(), [1]);
        rig.set_conditions(&[conditions]);
        let garbled = Unreadable::new(Some(key("p1")), None, "garbled");
        rig.put(Observation::Gone(View::Pods, key("p1")));
        rig.put(Observation::Unreadable(View::Pods, vec![garbled]));
        rig.run(100);
        assert_eq!(rig.members("web").len(), members, "{conditions:?}");
    }
}

#[test]
fn an_unreadable_pod_spares_no_endpoint_that_is_invalid_for_another_reason() {
    let mut rig = Rig::serving(Limits::default(), [1, 2]);
    let garbled = Unreadable::new(Some(key("p9")), None, "garbled");
    rig.put(Observation::Unreadable(View::Pods, vec![garbled]));
    rig.put_pod(2, |pod| pod.finished = true);
    rig.run(100);
    assert_eq!(rig.attached(), [1]);
}

#[test]
fn an_endpoint_that_changes_zone_has_one_operation_at_a_time() {
    let mut rig = Rig::serving(Limits::default(), [1]);
    rig.put(Observation::Node(node(0, "y")));
    assert_eq!(rig.run_holding(10, "attach"), [ATTACH_1.replace("zone x", "zone y")]);
    assert_eq!(rig.run(0), [DETACH_1]);
}

#[test]
fn a_service_whose_calls_hang_leaves_room_for_others() {
    let mut rig = Rig::serving(Limits::default(), [1]);
    let mut greedy = service("m/b", &[(80, "api"), (443, "tls")]);
    greedy
        .ask
        .iter_mut()
        .flatten()
        .for_each(|ask| ask.zones.extend((0..64).map(|it| it.to_string())));
    rig.put_service(greedy);
    rig.run_holding(1, "create");
    rig.set_pods([]);
    assert_eq!(rig.run_holding(0, "create"), [DETACH_1]);
    assert_eq!(rig.run(0).len(), 2 * 66 - 8);
}

#[test]
fn a_failure_whose_wording_keeps_changing_is_reported_twice_a_minute() {
    let (mut rig, mut numbers) = (Rig::serving(Limits::default(), []), 0..);
    rig.set_pods(1..=20);
    let before = rig.world.trace.len();
    rig.run_with(59, |pending| {
        if !batch(pending).is_empty() {
            let message = format!("over quota, request {}", numbers.next().unwrap());
            pending.result = Some(Err(Failure::new(FailureKind::Rejected, message)));
        }
        true
    });
    let is_report = |it: &&Output| matches!(it, Output::Request(_, Request::ReportRecord(..)));
    assert_eq!(
        (rig.world.trace[before..].iter().filter(is_report).count(), rig.events().len()),
        (2, 2 * 11)
    );
}
