//! Which Pods or nodes a group gets.

use std::collections::{BTreeMap, BTreeSet};

use keelwatch_core::endpoints::{Family, Slice};
use keelwatch_core::syncer::{Mode, Reach};
use keelwatch_models::endpoints::objects::address;

use super::*;

/// A Service `a` with an L4 group, over zones of these sizes, whose Pods are on the first nodes.
fn l4(mode: Mode, zones: &[u32], pods: u32) -> Rig {
    let (mut rig, mut numbers) = (Rig::with(Config::default(), Limits::default()), 0..);
    for (zone, size) in ["v", "w", "x", "y", "z"].into_iter().zip(zones) {
        numbers
            .by_ref()
            .take(*size as usize)
            .for_each(|it| rig.put(Observation::Node(node(it, zone))));
    }
    (0..pods).for_each(|number| rig.put(Observation::Pod(pod(number, number % numbers.start))));
    let mut service = service("a", &[]);
    (service.ask, service.l4) = (None, Some(mode));
    rig.put_service(service);
    rig.set_pods(0..pods);
    rig.run(5);
    rig
}

fn nodes(rig: &Rig) -> BTreeSet<String> {
    let members = rig.members(rig.world.balancer.0.keys().next().unwrap());
    members.iter().map(|it| it.rsplit(' ').next().unwrap().into()).collect()
}

fn sizes(rig: &Rig) -> Vec<usize> {
    rig.world.balancer.0.values().flat_map(|(_, zones)| zones.values().map(BTreeMap::len)).collect()
}

#[test]
fn an_invalid_endpoint_is_left_out_and_reported_on_its_own() {
    type Damage = fn(&mut Pod, &mut Slice);
    let cases: [(Damage, &str); 9] = [
        (
            |_, it| it.endpoints[1].address = "host\n".into(),
            r"endpoint host\n is left out: it is not an IP address",
        ),
        (|_, it| it.endpoints[1].pod = None, "it refers to no Pod"),
        (|_, it| it.endpoints[1].pod = Some(key("p9")), "its Pod n/p9 does not exist"),
        (|_, it| it.endpoints[1].pod = Some(key("m/p2")), "its Pod m/p2 is in another namespace"),
        (|it, _| it.finished = true, "has finished"),
        (|it, _| it.addresses = vec![address(7)], "does not have that address"),
        (|it, _| it.labels.clear(), "does not match the Service's selector"),
        (|it, _| it.node = "gone".into(), "is on node \"gone\", which does not exist"),
        (|it, _| it.node = "".into(), "is on node \"\", which does not exist"),
    ];
    for (damage, why) in cases {
        let (mut rig, mut pod, mut slice) =
            (Rig::serving(Limits::default(), [1, 2]), pod(2, 0), slice("a-1", "a", [1, 2]));
        damage(&mut pod, &mut slice);
        rig.put(Observation::Pod(pod));
        rig.put(Observation::Slice(slice));
        rig.run(9);
        assert_eq!(
            (rig.members("web"), rig.events()),
            (texts(&["x 10.0.0.1:8080 on node0"]), vec![]),
            "{why}"
        );
        rig.run(100);
        let [event] = &rig.events()[..] else { panic!("{:?}", rig.events()) };
        assert!(event.starts_with("a: InvalidEndpoint: ") && event.ends_with(why), "{event}");
        assert_eq!(rig.standing("web").1.unwrap(), "InvalidEndpoint");
    }
}

#[test]
fn a_flood_of_invalid_endpoints_makes_few_events() {
    let mut rig = Rig::serving(Limits::default(), []);
    let mut numberless = slice("a-2", "a", [1]);
    numberless.ports[0].number = None;
    rig.add_pods([1]);
    rig.put(Observation::Slice(numberless));
    rig.put(Observation::Slice(slice("a-1", "a", 100..1100)));
    rig.run(60);
    let events = rig.events();
    assert_eq!((events.len(), &*events[10]), (11, "a: InvalidEndpoint: 991 more like those"));
    let words = "10.0.0.1 is left out: its EndpointSlice has no number for port \"http\"";
    assert!(events.iter().any(|event| event.ends_with(words)), "{events:?}");
}

#[test]
fn addresses_are_canonical_and_the_first_pod_wins_a_duplicate() {
    let mut rig = Rig::serving(Limits::default(), []);
    rig.world.checks_members = false;
    let (mut twin, mut slice) = (pod(3, 1), slice("a-1", "a", [3, 2, 4, 5]));
    twin.addresses = vec![address(2)];
    rig.put(Observation::Pod(twin));
    rig.put_pod(2, |_| {});
    rig.put_pod(4, |pod| pod.terminating = true);
    rig.put_pod(5, |pod| pod.addresses = vec!["fd00::5".parse().unwrap()]);
    for (at, written) in [(0, "::ffff:10.0.0.2"), (1, "010.000.0.02"), (3, "FD00:0::5")] {
        slice.endpoints[at].address = written.into();
    }
    rig.put(Observation::Slice(slice));
    rig.run(60);
    assert_eq!(rig.members("web"), ["x 10.0.0.2:8080 on node0", "x [fd00::5]:8080 on node0"]);

    let mut dual = service("a", &[(80, "web")]);
    dual.family = Some(Family::V6);
    rig.put_service(dual);
    rig.run(60);
    assert_eq!((rig.members("web"), rig.events()), (texts(&["x [fd00::5]:8080 on node0"]), vec![]));
}

#[test]
fn pod_ranges_are_checked_only_on_request() {
    for (checks, expected) in [(false, 3), (true, 2)] {
        let mut rig = Rig::with(Config::default().check_pod_ranges(checks), Limits::default());
        let mut ranged = node(0, "x");
        ranged.pod_ranges = vec![("fd00::".parse().unwrap(), 0), (address(0), 24)];
        rig.put(Observation::Node(ranged));
        rig.put_service(service("a", &[(80, "web")]));
        rig.put_pod(257, |pod| pod.host_network = true);
        rig.set_pods([255, 256, 257]);
        rig.run(1);
        assert_eq!(rig.members("web").len(), expected);
    }
}

#[test]
fn a_node_that_comes_late_or_moves_takes_its_endpoints_along() {
    let mut rig = Rig::serving(Limits::default(), []);
    rig.put(Observation::Pod(pod(1, 2)));
    rig.set_pods([1]);
    assert_eq!(rig.run(1), NOTHING);
    for zone in ["x", "y", "z"] {
        rig.put(Observation::Node(node(2, zone)));
        rig.run(0);
        assert_eq!(rig.members("web"), [format!("{zone} 10.0.0.1:8080 on node2")]);
    }
    assert_eq!(rig.advert("a"), "80=web x y z");
}

#[test]
fn local_takes_the_eligible_nodes_that_host_endpoints_up_to_a_limit() {
    let mut rig = l4(Mode::L4Local(Reach::Internal), &[2, 2], 3);
    assert_eq!(Vec::from_iter(nodes(&rig)), ["node0", "node1", "node2"]);
    let mut leaving = node(1, "v");
    leaving.excluded = true;
    rig.put(Observation::Node(leaving));
    assert!(rig.run(0)[0].starts_with("detach 10.128.0.1 on node1 in group k8s1-01234567-n-a-0-"));

    assert_eq!(sizes(&l4(Mode::L4Local(Reach::Internal), &[20, 300], 320)), [20, 230]);
    assert_eq!(sizes(&l4(Mode::L4Local(Reach::External), &[1600, 1600], 3200)), [1500, 1500]);
}

#[test]
fn an_internal_cluster_subset_is_spread_over_the_zones() {
    let sizes_of = |zones: &[u32]| sizes(&l4(Mode::L4Cluster(Reach::Internal), zones, 0));
    assert_eq!(sizes_of(&[50]), [24]);
    assert_eq!(sizes_of(&[50, 50, 50]), [8, 8, 8]);
    assert_eq!(sizes_of(&[50, 50, 50, 50, 50]), [5; 5]);
    assert_eq!(sizes_of(&[50, 1, 40]), [12, 1, 11]);
    assert_eq!(sizes_of(&[3, 2]), [3, 2]);
}

#[test]
fn an_external_cluster_subset_follows_the_pods_and_never_shrinks() {
    let external = Mode::L4Cluster(Reach::External);
    assert_eq!(sizes(&l4(external, &[50, 50], 1)), [3, 3]);
    assert_eq!(sizes(&l4(external, &[200, 200], 400)), [125, 125]);

    let mut rig = l4(external, &[50, 50], 20);
    assert_eq!(sizes(&rig), [10, 10]);
    rig.set_pods(0..2);
    assert_eq!(rig.run(60), NOTHING);
}

#[test]
fn a_subset_fills_in_hash_order_and_then_keeps_its_members() {
    let mut rig = l4(Mode::L4Cluster(Reach::External), &[10], 0);
    // The three lowest of SHA-256("nodeN:a/n").
    assert_eq!(Vec::from_iter(nodes(&rig)), ["node1", "node2", "node5"]);

    (10..200).for_each(|number| rig.put(Observation::Node(node(number, "v"))));
    assert_eq!(rig.run(60), NOTHING);
    rig.world.restart();
    assert_eq!(rig.run(60).len(), 1, "only its record is ensured");

    let before = nodes(&rig);
    rig.put(Observation::Gone(View::Nodes, Key::cluster_scoped(&**before.first().unwrap())));
    rig.run(0);
    assert_eq!((nodes(&rig).len(), nodes(&rig).intersection(&before).count()), (3, 2));
}

#[test]
fn a_pod_that_two_slices_list_is_one_member_and_no_problem() {
    let mut rig = Rig::serving(Limits::default(), [1]);
    rig.put_pod(1, |pod| pod.gate_is_closed = true);
    rig.put(Observation::Slice(slice("a-2", "a", [1])));
    assert_eq!((rig.run(20), rig.events()), (vec![], vec![]));
}

#[test]
fn the_first_pod_wins_an_address_in_either_order() {
    for order in [[1, 2], [2, 1]] {
        let (mut rig, mut slice) = (Rig::serving(Limits::default(), [1]), slice("a-1", "a", order));
        rig.world.checks_members = false;
        rig.put_pod(2, |it| (it.addresses, it.node) = (vec![address(1)], "node1".into()));
        slice.endpoints.iter_mut().for_each(|it| it.address = "10.0.0.1".into());
        rig.put(Observation::Slice(slice));
        assert_eq!(rig.run(60), NOTHING, "{order:?}");
    }
}

#[test]
fn an_ipv6_range_is_checked_to_the_bit() {
    for (written, members) in [("fd00::ff", 1), ("fd00::100", 0)] {
        let mut rig = Rig::with(Config::default().check_pod_ranges(true), Limits::default());
        let (mut ranged, mut slice) = (node(0, "x"), slice("a-1", "a", [1]));
        ranged.pod_ranges = vec![("fd00::".parse().unwrap(), 120)];
        slice.endpoints[0].address = written.into();
        rig.put_pod(1, |pod| pod.addresses = vec![written.parse().unwrap()]);
        [Observation::Node(ranged), Observation::Slice(slice)]
            .into_iter()
            .for_each(|it| rig.put(it));
        rig.put_service(service("a", &[(80, "web")]));
        rig.run(1);
        assert_eq!(rig.members("web").len(), members, "{written}");
    }
}

#[test]
fn a_node_without_an_address_is_left_out_and_reported() {
    let (mut rig, mut bare) = (l4(Mode::L4Cluster(Reach::Internal), &[2], 0), node(1, "v"));
    bare.addresses.clear();
    rig.put(Observation::Node(bare));
    rig.run(10);
    assert_eq!(Vec::from_iter(nodes(&rig)), ["node0"]);
    assert!(rig.events()[0].contains("node node1 is left out: it has no internal address"));
}

#[test]
fn a_member_of_a_subset_gives_way_when_its_node_is_unready() {
    let mut rig = l4(Mode::L4Cluster(Reach::External), &[4], 0);
    let (before, mut unready) = (nodes(&rig), node(1, "v"));
    assert!(before.len() == 3 && before.contains("node1"));
    unready.unready = true;
    rig.put(Observation::Node(unready));
    rig.run(60);
    assert_eq!(Vec::from_iter(nodes(&rig)), ["node0", "node2", "node3"]);
}
