//! What the manager tells of its Services.

use super::*;

#[test]
fn the_parts_of_a_port_and_a_record_can_be_read_back() {
    let mode = Mode::L4Local(Reach::External);
    let full = port("web").with_name("http").with_target("8080").with_mode(mode);
    assert_eq!((full.name(), full.target(), full.mode()), ("http", "8080", mode));
    assert!(!full.is_gated());
    let records =
        [Record::new(claim("a", 80, "web"), "uid"), Record::damaged(claim("a", 80, "web"))];
    assert_eq!(records.each_ref().map(Record::service_uid), [Some("uid"), None]);
}

#[test]
fn a_worker_goes_through_each_state_and_its_service_is_listed_until_nothing_is_left() {
    let mut rig = Rig::running(&[]);
    let mut states = Vec::new();
    for (groups, requests) in [
        (&[(80, "web")][..], &["record a web", "start a web"][..]),
        (&[], &["stop a web", "collect a web", "release a web"]),
    ] {
        states.push(rig.manager.state(&claim("a", 80, "web")));
        rig.want("a", groups);
        rig.asks();
        assert_eq!(rig.manager.ports(&service("a")).is_some(), !groups.is_empty());
        for request in requests {
            assert!(rig.manager.services().eq([&service("a")]));
            states.push(rig.manager.state(&claim("a", 80, "web")));
            rig.answer(request, Ok(()));
        }
    }
    assert_eq!(
        texts(&states).join(" "),
        "stopped stopped starting running stopping stopped stopped"
    );
    assert_eq!(rig.manager.services().count(), 0);
}

#[test]
fn a_failure_of_each_step_is_worded_as_that_step() {
    let mut rig = Rig::running(&[]);
    rig.want("a", &[(80, "web")]);
    rig.manager.see_record(rig.now, Record::new(claim("a", 80, "web"), "uid"));
    for (verb, words) in [
        ("record", "record"),
        ("start", "sync"),
        ("stop", "stop syncing"),
        ("collect", "delete"),
        ("release", "delete the record of"),
    ] {
        if verb == "stop" {
            rig.want("a", &[]);
        }
        let request = format!("{verb} a web");
        rig.asks();
        rig.fail(&request);
        assert_eq!(
            rig.troubles("a"),
            [format!("cannot {words} group web of n/a:80: server error: no")]
        );
        rig.wait();
        rig.answer(&request, Ok(()));
        assert_eq!(rig.troubles("a"), NOTHING);
    }
}

#[test]
fn a_port_whose_worker_is_being_replaced_is_pending() {
    let mut rig = Rig::running(&[("a", &[(80, "web")])]);
    let moved = PortMap::from_iter([(80, port("web").with_target("9090"))]);
    rig.manager.ensure(rig.now, &service("a"), "uid", moved);
    assert_eq!(rig.counts("a"), [0, 0, 1]);
    rig.obey();
    assert_eq!((rig.counts("a"), rig.workers[1].port().target()), ([1, 0, 0], "9090"));
}

#[test]
fn a_service_that_is_made_anew_has_its_record_ensured_again() {
    let mut rig = Rig::running(&[("a", &[(80, "web")])]);
    let gated = PortMap::from_iter([(80, port("web").with_gated(true))]);
    rig.manager.ensure(rig.now, &service("a"), "another", gated);
    assert_eq!(rig.obey(), ["record a web"]);
}

#[test]
fn asking_for_the_same_ports_again_ensures_their_records() {
    let mut rig = Rig::running(&[("a", &[(80, "web")])]);
    rig.want("a", &[(80, "web")]);
    assert_eq!(rig.obey(), ["record a web"]);
}
