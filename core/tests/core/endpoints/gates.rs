//! Readiness gates.

use keelwatch_core::Reference;
use keelwatch_core::endpoints::Opening;

use super::*;

const OPEN: &str = "open the gate of Pod n/p1";

/// The gated Pod 1 is attached, and has had no check.
fn waiting() -> Rig {
    let mut rig = Rig::serving(Limits::default(), []);
    rig.put_pod(1, |pod| pod.gate_is_closed = true);
    rig.set_pods([1]);
    rig.run(1);
    rig
}

fn reasons(rig: &Rig) -> Vec<&'static str> {
    Vec::from_iter(rig.world.trace.iter().filter_map(|output| match output {
        Output::Request(_, Request::OpenGate(_, opening)) => Some(Opening::reason(opening)),
        _ => None,
    }))
}

#[test]
fn a_gate_opens_on_the_retry_after_its_check_has_passed_and_never_earlier() {
    let mut rig = waiting();
    assert_eq!(rig.run(3600), NOTHING);
    assert!((360..500).contains(&rig.world.trace.len()), "the polling slows down to every 10 s");
    rig.set_memberships(Membership::Attached(Health::Unhealthy));
    assert_eq!((rig.run(60), rig.world.controller.status(rig.world.now).closed_gates), (vec![], 1));

    rig.set_memberships(Membership::Attached(Health::Healthy));
    assert_eq!(rig.run_failing(12, "open", 1), [OPEN, OPEN]);
    assert!(!rig.world.objects.pods[&key("p1")].gate_is_closed);

    // With no gate to wait for, the polling ends.
    let before = rig.world.trace.len();
    assert_eq!((rig.run(60), reasons(&rig)), (vec![], vec!["Healthy"; 2]));
    assert!(rig.world.trace.len() - before <= 5);
}

#[test]
fn a_group_without_a_check_opens_the_gate_and_says_so() {
    let mut rig = waiting();
    rig.set_memberships(Membership::Attached(Health::Unchecked));
    rig.run(1);
    assert_eq!(reasons(&rig), ["NoHealthCheck"]);
}

#[test]
fn the_health_of_one_pod_does_not_open_the_gate_of_its_successor() {
    let mut rig = waiting();
    rig.set_memberships(Membership::Attached(Health::Healthy));
    assert_eq!(rig.run(1), [OPEN]);
    rig.put_pod(1, |pod| {
        (pod.reference, pod.gate_is_closed) = (Reference::new(key("p1"), "new"), true)
    });
    let anew = ["detach", "detach", "attach"]
        .map(|it| format!("{it} 10.0.0.1:8080 on node0 in group web, zone x"));
    assert_eq!(rig.run_failing(60, "detach", 1), anew);
    rig.set_memberships(Membership::Attached(Health::Healthy));
    assert_eq!(rig.run(2), [OPEN]);
}

#[test]
fn a_gate_waits_for_a_slice_a_malformed_request_and_a_restart() {
    let mut rig = Rig::serving(Limits::default(), []);
    rig.put_pod(1, |pod| pod.gate_is_closed = true);
    assert_eq!(rig.run(600), NOTHING);

    let mut malformed = service("a", &[]);
    malformed.ask = Some(Err("no".into()));
    rig.put_service(malformed);
    rig.world.restart();
    rig.run(600);
    assert_eq!(reasons(&rig), NOTHING);
}

#[test]
fn a_gate_with_no_group_to_wait_for_opens_once_the_server_confirms_that() {
    let mut rig = Rig::with(Config::default(), Limits::default());
    rig.put_pod(1, |pod| (pod.gate_is_closed, pod.addresses) = (true, vec![]));
    assert_eq!(rig.run(60), NOTHING);

    rig.world.stalled.insert(View::Services);
    rig.put_service(service("a", &[(80, "web")]));
    rig.put_pod(1, |pod| pod.gate_is_closed = true);
    assert_eq!(rig.run(600), NOTHING);

    rig.world.stalled.clear();
    rig.run(600);
    assert_eq!(reasons(&rig), NOTHING);
    rig.put_service(service("a", &[]));
    rig.run(0);
    assert_eq!(reasons(&rig), ["NotInAnyGroup"]);
}

#[test]
fn the_pods_of_a_namespace_share_one_reading_of_its_services() {
    let mut rig = Rig::with(Config::default(), Limits::default());
    (1..=300).for_each(|number| rig.put_pod(number, |pod| pod.gate_is_closed = true));
    rig.run(0);
    assert_eq!((reasons(&rig).len(), rig.world.trace.len()), (300, 301));
}

#[test]
fn a_pod_that_can_never_be_a_member_is_reported_while_it_waits() {
    let mut rig = Rig::serving(Limits::default(), [1]);
    rig.world.checks_members = false;
    let (mut portless, mut twins) = (slice("a-2", "a", [2]), slice("a-1", "a", [1, 3]));
    portless.ports.remove(0);
    twins.endpoints[1].address = "10.0.0.1".into();
    rig.put_pod(2, |pod| pod.gate_is_closed = true);
    rig.put_pod(3, |it| (it.gate_is_closed, it.addresses) = (true, pod(1, 0).addresses));
    [portless, twins].into_iter().for_each(|it| rig.put(Observation::Slice(it)));
    assert_eq!(rig.run(60), NOTHING);
    let events = rig.events();
    assert!(
        events[0].ends_with("n/p3, which waits for its gate, shares its address with another"),
        "{events:?}"
    );
    assert!(
        events[1].ends_with("n/p2, which waits for its gate, has no port for \"http\""),
        "{events:?}"
    );
}

#[test]
fn a_pod_that_is_ending_does_not_wait() {
    let endings: [fn(&mut Pod); 2] = [|it| it.terminating = true, |it| it.finished = true];
    for end in endings {
        let mut rig = Rig::with(Config::default(), Limits::default());
        rig.put_pod(1, |pod| {
            pod.gate_is_closed = true;
            end(pod);
        });
        assert_eq!(rig.run(60), NOTHING);
        assert_eq!(rig.world.controller.status(rig.world.now).closed_gates, 0);
    }
}

#[test]
fn an_opening_that_is_being_retried_ends_when_a_service_asks_for_a_group() {
    let mut rig = Rig::with(Config::default(), Limits::default());
    rig.put_pod(1, |pod| pod.gate_is_closed = true);
    assert_eq!(rig.run_failing(0, "open", 1), [OPEN]);
    rig.put_service(service("a", &[(80, "web")]));
    assert_eq!(rig.run(600), ["ensure record n/web"]);
}

#[test]
fn a_service_gates_only_the_pods_that_its_whole_selector_matches() {
    let mut rig = Rig::with(Config::default(), Limits::default());
    let (mut narrow, mut manual) = (service("a", &[(80, "web")]), service("b", &[(80, "api")]));
    narrow.selector.insert("tier".into(), "front".into());
    manual.selector.clear();
    [narrow, manual].into_iter().for_each(|it| rig.put_service(it));
    rig.put_pod(1, |pod| pod.gate_is_closed = true);
    rig.put_pod(2, |pod| {
        pod.gate_is_closed = true;
        pod.labels.insert("tier".into(), "front".into());
    });
    assert!(rig.run(600).contains(&OPEN.into()));
    assert_eq!((reasons(&rig).len(), rig.count("read")), (1, 1));
}

#[test]
fn a_gate_stays_closed_while_a_service_nearby_cannot_be_read() {
    let mut rig = Rig::with(Config::default(), Limits::default());
    let garbled = keelwatch_core::Unreadable::new(Some(key("a")), None, "garbled");
    rig.put(Observation::Unreadable(View::Services, vec![garbled]));
    rig.put_pod(1, |pod| pod.gate_is_closed = true);
    assert_eq!(rig.run(600), NOTHING);
    rig.put(Observation::Unreadable(View::Services, vec![]));
    assert_eq!(rig.run(0), [OPEN]);
}

#[test]
fn a_successor_without_a_gate_keeps_the_member() {
    let mut rig = Rig::serving(Limits::default(), [1]);
    rig.put_pod(1, |pod| pod.reference = Reference::new(key("p1"), "new"));
    assert_eq!(rig.run(60), NOTHING);
}

fn message(rig: &Rig) -> &str {
    &rig.world.objects.pods[&key("p1")].gate_message
}

#[test]
fn a_gate_that_stays_closed_is_an_event_and_a_false_condition() {
    for (in_slice, why) in [
        (true, "no group has found it healthy"),
        (false, "no EndpointSlice of the Service names it"),
    ] {
        let mut rig = Rig::serving(Limits::default(), []);
        rig.put_pod(1, |pod| (pod.gate_is_closed, pod.containers_unready) = (true, true));
        rig.set_conditions(&[UNREADY][..usize::from(in_slice)]);
        assert_eq!((rig.run(600), rig.events()), (vec![], vec![]));

        rig.put_pod(1, |pod| pod.gate_is_closed = true);
        rig.run(29);
        assert_eq!((rig.events(), message(&rig)), (vec![], ""));
        rig.run(1);
        assert_eq!(
            rig.events(),
            [format!("a: GateClosed: Pod n/p1 has waited over 30s for its gate: {why}")]
        );
        assert!(message(&rig).contains("has not found it healthy"));
        rig.world.restart();
        rig.run(60);
        assert_eq!(rig.count("explain"), 1);

        rig.put(Observation::Gone(View::Pods, key("p1")));
        rig.run(0);
        assert_eq!(rig.world.controller.status(rig.world.now).services[0].warnings, []);
    }
}

#[test]
fn a_pod_that_waits_for_another_gate_too_says_so_at_once_and_gets_no_traffic() {
    let mut rig = Rig::serving(Limits::default(), []);
    rig.put_pod(1, |pod| (pod.gate_is_closed, pod.other_gate_is_closed) = (true, true));
    rig.set_conditions(&[UNREADY]);
    assert_eq!(rig.run(0), NOTHING);
    assert!(message(&rig).contains("its other readiness gates"));
    rig.put_pod(1, |pod| pod.gate_is_closed = true);
    assert_eq!(rig.run(0), [ATTACH_1]);
}

#[test]
fn traffic_without_a_finished_check_opens_no_gate() {
    let mut rig = waiting();
    rig.set_health(1, Health::Presumed);
    assert_eq!(rig.run(60), NOTHING);
}

#[test]
fn a_flood_of_closed_gates_makes_few_events() {
    let mut rig = Rig::serving(Limits::default(), []);
    (1..=25).for_each(|number| rig.put_pod(number, |pod| pod.gate_is_closed = true));
    rig.set_pods(1..=25);
    rig.run(600);
    let counted = "a: GateClosed: 15 more like those".to_owned();
    assert!(rig.events().contains(&counted), "{:?}", rig.events());
}

#[test]
fn a_reading_of_services_opens_no_gate_of_a_pod_that_came_later() {
    let mut rig = Rig::with(Config::default(), Limits::default());
    rig.put_pod(1, |pod| pod.gate_is_closed = true);
    rig.run_holding(1, "read");
    rig.put_pod(1, |pod| {
        (pod.reference, pod.gate_is_closed) = (Reference::new(key("p1"), "new"), true)
    });
    rig.run_holding(0, "read");
    assert_eq!((rig.run(60), rig.count("read")), (texts(&[OPEN]), 2));
}
