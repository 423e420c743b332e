//! Names that stay reserved after their groups have gone.

use keelwatch_core::Unreadable;

use super::*;

const DAY: u64 = 24 * 60 * 60;

/// `n/a` has had the name `web` and is deleted, while `m/a` asks for it.
fn coveted() -> Rig {
    let mut rig = Rig::serving_with(
        Config::default().repair_period(Duration::from_secs(DAY)),
        Limits::default(),
        [],
    );
    rig.put_service(service("m/a", &[(80, "web")]));
    rig.run(1);
    rig.put(Observation::Gone(View::Services, key("a")));
    rig
}

fn owner(rig: &Rig) -> Option<String> {
    rig.world.balancer.0.get("web").map(|(group, _)| group.service().to_string())
}

#[test]
fn a_freed_name_waits_a_day_for_its_namespace_across_restarts() {
    let mut rig = coveted();
    assert_eq!(
        rig.run(DAY / 2),
        ["delete group web", "reserve the name web", "delete record n/web"]
    );
    assert!(rig.events().last().unwrap().contains(
        "NameConflict: port 80 cannot have group web: it stays reserved for namespace n "
    ));
    rig.world.restart();
    assert_eq!(rig.run(DAY / 2 - 1), NOTHING);
    rig.run(1);
    assert_eq!((owner(&rig).as_deref(), rig.world.reservations.len()), (Some("m/a"), 0));
}

#[test]
fn any_service_of_the_namespace_can_take_the_name_back() {
    for heir in ["n/a", "n/b"] {
        let mut rig = coveted();
        rig.run(5);
        rig.put_service(service(heir, &[(80, "web")]));
        rig.run(DAY + 60);
        assert_eq!((owner(&rig).as_deref(), rig.world.reservations.len()), (Some(heir), 0));
    }
}

#[test]
fn a_released_name_is_given_out_at_once() {
    let mut rig = coveted();
    rig.run(600);
    rig.world.release(&"web".parse().unwrap());
    rig.run(0);
    assert_eq!(owner(&rig).as_deref(), Some("m/a"));
}

#[test]
fn no_failure_crash_or_late_view_leaves_the_name_free() {
    for step in ["delete group", "reserve", "delete record"] {
        let mut rig = coveted();
        rig.run_failing(100, step, usize::MAX);
        rig.world.restart();
        rig.run(100);
        assert_eq!((owner(&rig), rig.world.reservations.len()), (None, 1), "{step}");
    }
    let mut rig = coveted();
    rig.world.stalled.insert(View::Records);
    rig.run(100);
    assert_eq!((owner(&rig), rig.world.objects.records.len()), (None, 0));
}

#[test]
fn a_reservation_takes_no_group_away() {
    let mut rig = Rig::serving(Limits::default(), [1]);
    let until = rig.world.now + Duration::from_secs(DAY);
    rig.world.set_reservation(&"web".parse().unwrap(), Some(("m".into(), until)));
    rig.world.restart();
    rig.set_pods([]);
    assert_eq!(rig.run(1), ["ensure record n/web", DETACH_1]);
}

#[test]
fn a_generated_name_needs_no_reservation() {
    let mut rig = Rig::serving(Limits::default(), []);
    for ports in [&[(80, "")][..], &[]] {
        rig.put_service(service("b", ports));
        rig.run(1);
    }
    assert_eq!((rig.count("delete record"), rig.count("reserve")), (1, 0));
}

#[test]
fn a_reservation_that_cannot_be_read_is_not_taken_for_none() {
    let mut rig = Rig::serving(Limits::default(), []);
    let garbled = Unreadable::new(Some(key("kube-system/api.reserved.x")), None, "garbled");
    rig.put(Observation::Unreadable(View::Records, vec![garbled]));
    rig.put_service(service("b", &[(80, "api")]));
    assert_eq!(rig.run(600), NOTHING);
    rig.put(Observation::Unreadable(View::Records, vec![]));
    assert_eq!(rig.run(60)[0], "ensure record n/api");
}

#[test]
fn a_service_that_was_refused_a_name_does_not_reserve_it() {
    for holder_leaves in [false, true] {
        let mut rig = Rig::serving(Limits::default(), []);
        rig.put_service(service("m/a", &[(80, "web")]));
        rig.run(5);
        if holder_leaves {
            rig.put(Observation::Gone(View::Services, key("a")));
            rig.run(5);
        }
        rig.put(Observation::Gone(View::Services, key("m/a")));
        rig.run(600);
        let holders = Vec::from_iter(rig.world.reservations.values().map(|(holder, _)| &**holder));
        assert_eq!(holders, ["n"][..usize::from(holder_leaves)]);
    }
}
