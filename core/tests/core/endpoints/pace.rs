//! What goes first when the load balancer is slow.

use keelwatch_core::endpoints::Input;
use keelwatch_core::{Instant, Machine};

use super::*;

/// Services `s0` and on, each with the group `g0` and on, and two Pods that are attached.
fn settled(services: u32, limits: Limits) -> Rig {
    let mut rig = Rig::with(Config::default(), limits);
    (rig.world.checks_members, rig.world.checks_invariants) = (false, false);
    rig.put(Observation::Node(node(0, "x")));
    rig.add_pods(0..2 * services);
    for number in 0..services {
        let name = format!("s{number}");
        rig.put_service(service(&name, &[(80, &format!("g{number}"))]));
        rig.put(Observation::Slice(slice(&name, &name, [2 * number, 2 * number + 1])));
    }
    rig.run(0);
    rig.set_memberships(Membership::Attached(Health::Healthy));
    rig
}

fn is_call(pending: &Pending) -> bool {
    matches!(pending.request, Request::Inspect(_) | Request::Change { .. })
}

impl Rig {
    /// Serves the oldest call after a fifth of a second, as a backend that allows five a second would.
    fn serve_one(&mut self) -> String {
        self.world.run_for(Duration::from_millis(200), |pending, _| !is_call(pending));
        let request = self.world.pending.first().map(|call| call.request.to_string());
        request.inspect(|_| _ = self.world.answer(0)).unwrap_or_default()
    }

    fn calls_until(&mut self, verb: &str) -> usize {
        (1..5000).find(|_| self.serve_one().starts_with(verb)).expect("it comes")
    }
}

#[test]
fn a_change_overtakes_the_checks_of_a_thousand_groups_and_starves_none() {
    let mut rig = settled(1000, Limits::default());
    let end = |rig: &mut Rig, number: u32| {
        let name = format!("s{number}");
        let mut ending = slice(&name, &name, [2 * number, 2 * number + 1]);
        ending.endpoints[0].terminating = true;
        rig.put(Observation::Slice(ending));
    };
    rig.world.restart();
    let restarted = rig.world.now;
    for number in [999, 500, 0] {
        (0..25).for_each(|_| _ = rig.serve_one());
        end(&mut rig, number);
        let calls = rig.calls_until("detach");
        assert!(calls <= 12, "{calls} calls for s{number}");
    }

    // More changes than it can ever make.
    let looked_at = |rig: &Rig, since: Instant| {
        let status = rig.world.controller.status(rig.world.now);
        let ages = status.services.iter().filter_map(|service| service.groups[0].inspected_ago);
        ages.filter(|age| *age < rig.world.now.since(since)).count()
    };
    let before = looked_at(&rig, restarted);
    for round in 0..400 {
        let name = format!("s{}", round % 50);
        rig.add_pods([5000 + round]);
        rig.put(Observation::Slice(slice(&name, &name, [5000 + round])));
        rig.serve_one();
    }
    assert!(looked_at(&rig, restarted) >= before + 20);
}

#[test]
fn a_changed_service_gets_its_record_first_after_a_restart() {
    let mut rig = settled(100, Limits::default());
    rig.world.restart();
    rig.run_holding(0, "ensure");
    rig.put(Observation::Slice(slice("s99", "s99", [])));
    rig.run_holding(0, "ensure");
    let first = rig.world.pending.remove(0);
    let result = rig.world.perform(&first.request);
    rig.world.controller.handle(rig.world.now, Input::Answered(first.ticket, result));
    assert_eq!(rig.run_holding(0, "ensure"), ["ensure record n/g99"]);
}

#[test]
fn inspections_that_hang_hold_up_no_other_for_long() {
    let mut rig = settled(30, Limits::default());
    rig.world.restart();
    let (before, hangs) = (rig.count("inspect"), "inspect group g1");
    rig.run_holding(10, hangs);
    assert_eq!(rig.count("inspect") - before, 30);
}

#[test]
fn deleted_services_lose_their_members_at_once_and_are_deleted_together() {
    let mut rig = settled(100, draining().with_calls(1024));
    (0..100)
        .for_each(|number| rig.put(Observation::Gone(View::Services, key(&format!("s{number}")))));
    rig.run_holding(0, "delete group");
    assert_eq!((rig.attached(), rig.world.pending.len()), (vec![], 100));
}

#[test]
fn slow_deletions_leave_room_for_changes() {
    let mut rig = settled(100, Limits::default());
    (1..100)
        .for_each(|number| rig.put(Observation::Gone(View::Services, key(&format!("s{number}")))));
    rig.run_holding(0, "delete group");
    assert_eq!(rig.attached(), [0, 1]);
    rig.put(Observation::Slice(slice("s0", "s0", [0])));
    rig.run_holding(0, "delete group");
    assert_eq!(rig.attached(), [0]);
}

#[test]
fn a_pod_that_has_turned_unready_during_a_restart_is_found_early() {
    let (mut rig, mut failing) = (settled(100, Limits::default()), slice("s99", "s99", [198, 199]));
    failing.endpoints[0].ready = Some(false);
    rig.put(Observation::Slice(failing));
    rig.world.restart();
    assert!(rig.calls_until("detach") <= 20);
}

#[test]
fn deletions_take_three_quarters_of_the_calls_at_most() {
    let mut rig = settled(20, Limits::default().with_calls(8));
    (0..20)
        .for_each(|number| rig.put(Observation::Gone(View::Services, key(&format!("s{number}")))));
    rig.run_holding(0, "delete group");
    assert_eq!(rig.world.pending.len(), 6);
}

#[test]
fn endless_changes_do_not_starve_a_deletion() {
    let mut rig = settled(21, Limits::default().with_calls(1));
    rig.put(Observation::Gone(View::Services, key("s20")));
    for round in 0..400 {
        let name = format!("s{}", round % 20);
        rig.add_pods([5000 + round]);
        rig.put(Observation::Slice(slice(&name, &name, [5000 + round])));
        rig.serve_one();
    }
    assert_eq!(rig.count("delete group"), 1);
}
