//! What the status, the records and the log say.

use keelwatch_core::Machine;
use keelwatch_core::Unreadable;
use keelwatch_core::endpoints::{GroupStatus, Input};
use keelwatch_core::syncer::State;

use super::*;

impl Rig {
    fn group_status(&self) -> GroupStatus {
        self.world.controller.status(self.world.now).services[0].groups[0].clone()
    }

    /// Attached, attaching, leaving and invalid.
    fn counts(&self) -> [usize; 4] {
        let it = self.group_status().endpoints;
        [it.attached, it.attaching, it.leaving, it.invalid]
    }
}

#[test]
fn the_status_counts_endpoints_by_how_far_they_are() {
    let mut rig = Rig::serving(draining(), 1..=5);
    let status = rig.group_status();
    assert_eq!(
        (status.state, texts(&Vec::from_iter(status.zones))),
        (State::Running, texts(&["x", "y"]))
    );
    assert!(status.inspected_ago.is_some_and(|it| it <= Duration::from_secs(5)));

    rig.set_pods(3..=10);
    rig.put_pod(10, |pod| pod.finished = true);
    rig.run_holding(0, "attach");
    assert_eq!(rig.counts(), [3, 4, 2, 1]);
    rig.run(60);
    assert_eq!(rig.counts(), [7, 0, 0, 1]);
}

#[test]
fn a_view_that_fails_before_its_list_is_named_with_its_cause() {
    let mut rig = Rig::with(Config::default(), Limits::default());
    rig.world.stalled.insert(View::Slices);
    rig.run(0);
    for view in [View::Slices, View::Pods] {
        let failing = Observation::Failing(view, Some(failure(FailureKind::Forbidden)));
        rig.world.controller.handle(rig.world.now, Input::Saw(failing));
    }
    let awaited = rig.world.controller.status(rig.world.now).awaited;
    assert_eq!(texts(&awaited), ["EndpointSlices: forbidden: no"]);
}

#[test]
fn a_record_has_no_status_until_its_group_has_first_caught_up() {
    for slow in ["create group web, zone y", "attach"] {
        let mut rig = Rig::serving(Limits::default(), [1]);
        rig.put_service(service("a", &[]));
        rig.run(1);
        rig.put_service(service("a", &[(80, "web")]));
        rig.run_holding(1, slow);
        assert_eq!(rig.world.objects.records[&key("web")].1, None, "{slow}");
        rig.run(0);
        assert_eq!(rig.standing("web"), (texts(&["x", "y"]), None));
    }
}

#[test]
fn a_status_that_someone_clears_is_written_again() {
    let mut rig = Rig::serving(Limits::default(), [1]);
    for _ in 0..2 {
        let (record, _) = rig.world.objects.records[&key("web")].clone();
        rig.put(Observation::Record(record, None));
        rig.run(0);
        assert_eq!(rig.standing("web"), (texts(&["x", "y"]), None));
    }
}

#[test]
fn a_problem_is_written_to_its_record_once_and_a_new_reason_at_once() {
    let mut rig = Rig::serving(Limits::default(), []);
    let before = rig.count("update record");
    rig.set_pods([1]);
    rig.run_failing(600, "attach", usize::MAX);
    assert_eq!(rig.count("update record"), before + 1);

    let mut rig = Rig::serving(Limits::default(), []);
    rig.set_pods([1]);
    rig.run_failing(0, "attach", 1);
    assert_eq!(rig.standing("web").1.unwrap(), "SyncFailed");
    rig.put_service(service("a", &[]));
    rig.run_failing(0, "delete group", 1);
    assert_eq!(rig.standing("web"), (texts(&["x", "y"]), Some("CleanupFailed".into())));
}

#[test]
fn a_record_that_cannot_be_made_is_an_event_and_one_line_of_the_log() {
    let mut rig = Rig::serving(Limits::default(), []);
    rig.put_service(service("b", &[(80, "api")]));
    rig.run_failing(2000, "ensure record n/api", usize::MAX);
    let words = "cannot record group api of n/b:80: server error: no";
    assert_eq!(rig.events(), vec![format!("b: RecordFailed: {words}"); 2]);
    assert_eq!(rig.troubles(), [format!("n/b: {words}")]);
    assert_eq!(rig.world.controller.status(rig.world.now).services[1].warnings[0].topic(), "api");
}

#[test]
fn trouble_with_the_group_of_a_deleted_service_is_logged() {
    let mut rig = Rig::serving(Limits::default(), [1]);
    rig.put(Observation::Gone(View::Services, key("a")));
    rig.run_failing(60, "delete group", 3);
    assert_eq!(rig.troubles(), ["n/a: cannot delete group web of n/a:80: server error: no"]);
    assert!(rig.world.objects.records.is_empty() && rig.events().is_empty());
}

#[test]
fn a_write_to_the_cluster_that_keeps_failing_is_logged_once_and_backs_off() {
    let mut rig = Rig::serving(Limits::default(), []);
    let before = rig.count("annotate");
    rig.put(Observation::Service(service("a", &[(80, "web")])));
    rig.run_failing(0, "annotate", usize::MAX);
    rig.put(Observation::Service(service("a", &[(80, "web")])));
    rig.run_failing(0, "annotate", usize::MAX);
    assert_eq!(rig.count("annotate"), before + 1);

    rig.run_failing(60, "annotate", 3);
    assert_eq!(rig.troubles(), ["n/a: cannot annotate Service n/a: server error: no"]);
    assert_eq!(rig.advert("a"), "80=web x y");
}

#[test]
fn an_unreadable_object_is_logged_once() {
    let mut rig = Rig::serving(Limits::default(), []);
    let [named, nameless] = [Some(key("p1")), None].map(|key| Unreadable::new(key, None, "cut"));
    rig.put(Observation::Unreadable(View::Pods, vec![named.clone()]));
    rig.put(Observation::Unreadable(View::Pods, vec![named, nameless]));
    rig.run(0);
    assert_eq!(
        rig.troubles(),
        ["n/p1", "Pods"].map(|it| format!("{it}: one of the Pods cannot be read: cut"))
    );
}

#[test]
fn each_new_mistake_in_a_request_is_reported_at_once() {
    let mut rig = Rig::serving(Limits::default(), []);
    for (events, port) in [(1, 81), (2, 82)] {
        rig.put_service(service("a", &[(port, "")]));
        rig.run(0);
        assert_eq!(rig.events().len(), events);
    }
}

#[test]
fn a_zone_that_is_no_longer_wanted_is_no_longer_a_problem() {
    let mut rig = Rig::serving(Limits::default(), []);
    rig.put(Observation::Node(node(2, "z")));
    rig.run_failing(0, "create", usize::MAX);
    assert_eq!(rig.standing("web").1.unwrap(), "SyncFailed");
    rig.put(Observation::Gone(View::Nodes, Key::cluster_scoped("node2")));
    assert_eq!((rig.run(600), rig.standing("web").1), (vec![], None));
}

#[test]
fn a_zone_that_takes_the_place_of_another_gets_the_group() {
    let mut rig = Rig::serving(Limits::default(), []);
    rig.put(Observation::Node(node(1, "z")));
    assert_eq!(rig.run(0), ["create group web, zone z"]);
}
