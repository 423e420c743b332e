//! The order of records, starts, stops and collections.

use super::*;

#[test]
fn every_part_of_a_port_but_its_gate_is_its_identity() {
    let old = PortMap::from_iter((1..=6).map(|number| (number, port("a"))));
    let new = PortMap::from_iter([
        (1, port("a").with_gated(true)),
        (2, port("b")),
        (3, port("a").with_name("http")),
        (4, port("a").with_target("8080")),
        (5, port("a").with_mode(Mode::L4Local(Reach::Internal))),
        (7, port("a")),
    ]);
    let diff = old.diff(&new);
    assert_eq!(
        (diff.kept, diff.removed, diff.added),
        (vec![1], vec![2, 3, 4, 5, 6], vec![2, 3, 4, 5, 7])
    );
}

#[test]
fn a_group_name_is_one_harmless_word() {
    assert!("a".repeat(63).parse::<GroupName>().is_ok());
    for bad in [
        "",
        "A",
        "1a",
        "a-",
        "a b",
        "a;b",
        "a\nb",
        "a/b",
        "..",
        "a.cfg",
        "#1",
        "é",
        &"a".repeat(64),
    ] {
        let error = bad.parse::<GroupName>().expect_err(bad).to_string();
        assert!(error.contains("is not a group name") && !error.contains('\n'), "{error}");
    }
}

#[test]
fn a_port_whose_record_fails_is_counted_and_retried_alone() {
    let mut rig = Rig::running(&[]);
    rig.want("a", &[(80, "web"), (443, "tls")]);
    assert_eq!(rig.asks(), ["record a web", "record a tls"]);
    assert_eq!(rig.counts("a"), [0, 0, 2]);
    assert_eq!(rig.fail("record a tls"), NOTHING);
    assert_eq!(rig.obey(), ["record a web", "start a web"]);
    assert_eq!(rig.counts("a"), [1, 1, 0]);
    assert_eq!(rig.troubles("a"), ["cannot record group tls of n/a:443: server error: no"]);

    rig.wait();
    assert_eq!(rig.obey(), ["record a tls", "start a tls"]);
    assert_eq!((rig.counts("a"), rig.troubles("a")), ([2, 0, 0], vec![]));
    assert_eq!(rig.manager.state(&claim("a", 443, "tls")), State::Running);
}

#[test]
fn a_flip_of_the_gate_disturbs_nothing() {
    let mut rig = Rig::running(&[("a", &[(80, "web")])]);
    rig.manager.ensure(
        rig.now,
        &service("a"),
        "uid",
        PortMap::from_iter([(80, port("web").with_gated(true))]),
    );
    assert_eq!((rig.asks(), rig.manager.deadline()), (vec![], None));
    assert!(rig.manager.ports(&service("a")).unwrap().get(80).unwrap().is_gated());
}

#[test]
fn the_records_of_kept_ports_are_ensured_again() {
    let mut rig = Rig::running(&[("a", &[(80, "web")])]);
    rig.want("a", &[(80, "web"), (443, "tls")]);
    assert_eq!(rig.obey(), ["record a web", "record a tls", "start a tls"]);

    rig.manager.see_record(rig.now, Record::damaged(claim("a", 80, "web")));
    assert_eq!(rig.obey(), ["record a web"]);
    rig.manager.forget_record(rig.now, &claim("a", 80, "web").record_key());
    assert_eq!(rig.obey(), ["record a web"]);

    // Nothing would tell of the loss of a record that the view has not shown.
    rig.manager.see_record(rig.now, Record::new(claim("a", 80, "web"), "uid"));
    assert_eq!(rig.wait(), ["record a tls"]);
}

#[test]
fn a_record_that_cannot_be_deleted_is_retried_until_it_is_gone() {
    let mut rig = Rig::running(&[("a", &[(80, "web"), (443, "tls")])]);
    rig.want("a", &[(80, "web")]);
    assert_eq!(rig.asks(), ["stop a tls", "record a web"]);
    rig.answer("record a web", Ok(()));
    assert_eq!(rig.answer("stop a tls", Ok(())), ["collect a tls"]);
    assert_eq!(rig.answer("collect a tls", Ok(())), ["release a tls"]);
    for _ in 0..30 {
        rig.fail("release a tls");
        assert_eq!((rig.counts("a"), rig.troubles("a").len()), ([1, 0, 0], 1));
        assert_eq!(rig.wait(), ["release a tls"]);
    }
    rig.obey();
    assert_eq!((rig.troubles("a"), rig.manager.deadline()), (vec![], None));
}

#[test]
fn a_port_that_returns_during_the_stop_starts_afterwards() {
    let mut rig = Rig::running(&[("a", &[(80, "web")])]);
    rig.manager.stop(rig.now, &service("a"));
    assert_eq!(rig.asks(), ["stop a web"]);
    rig.want("a", &[(80, "web")]);
    assert_eq!(rig.asks(), ["record a web"]);
    assert_eq!(rig.answer("record a web", Ok(())), NOTHING);
    assert_eq!(rig.manager.state(&claim("a", 80, "web")), State::Stopping);

    assert_eq!(rig.fail("stop a web"), NOTHING);
    assert_eq!(rig.wait(), ["stop a web"]);
    assert_eq!(rig.obey(), ["stop a web", "start a web"]);
    assert_ne!(rig.workers[0], rig.workers[1]);
}

#[test]
fn a_group_that_is_wanted_again_during_its_collection_keeps_its_record() {
    let mut rig = Rig::running(&[("a", &[(80, "web")])]);
    rig.want("a", &[]);
    rig.asks();
    assert_eq!(rig.answer("stop a web", Ok(())), ["collect a web"]);
    rig.want("a", &[(80, "web")]);
    assert_eq!(rig.asks(), NOTHING);
    assert_eq!(rig.obey(), ["collect a web", "record a web", "start a web"]);

    rig.want("a", &[]);
    assert_eq!(rig.obey(), ["stop a web", "collect a web", "release a web"]);
}

#[test]
fn a_name_that_is_taken_is_reported_and_its_owner_untouched() {
    for rival in ["b", "m/b"] {
        let mut rig = Rig::running(&[("a", &[(80, "web")])]);
        rig.want(rival, &[(80, "web")]);
        assert_eq!((rig.asks(), rig.counts(rival)), (vec![], [0, 1, 0]));
        assert!(rig.troubles(rival)[0].ends_with("name taken: it belongs to port 80 of n/a"));

        rig.want(rival, &[]);
        assert_eq!((rig.asks(), rig.counts("a")), (vec![], [1, 0, 0]));
    }
}

#[test]
fn a_name_that_is_released_is_collected_and_then_served() {
    for rival in ["b", "m/b"] {
        let mut rig = Rig::running(&[("a", &[(80, "web")])]);
        rig.want(rival, &[(80, "web")]);
        rig.want("a", &[]);
        assert_eq!(
            rig.obey(),
            ["stop a web", "collect a web", "release a web", "record b web", "start b web"]
        );
    }
}

#[test]
fn a_service_keeps_its_old_group_while_its_new_name_is_taken() {
    let mut rig = Rig::running(&[("a", &[(80, "web")]), ("b", &[(80, "api")])]);
    rig.want("b", &[(443, "web")]);
    assert_eq!(rig.asks(), NOTHING);

    // Only the worker can tell that the backend has this name already.
    rig.want("b", &[(443, "theirs")]);
    rig.asks();
    assert_eq!(rig.answer("record b theirs", Ok(())), ["start b theirs"]);
    assert_eq!(rig.answer("start b theirs", Err(failure(FailureKind::Foreign))), NOTHING);
    assert_eq!(rig.manager.state(&claim("b", 80, "api")), State::Running);

    rig.wait();
    assert_eq!(rig.obey(), ["start b theirs", "stop b api", "collect b api", "release b api"]);
}

#[test]
fn two_services_can_swap_names() {
    let mut rig = Rig::running(&[("a", &[(80, "web")]), ("b", &[(80, "api")])]);
    rig.want("a", &[(80, "api")]);
    assert_eq!(rig.asks(), NOTHING);
    rig.want("b", &[(80, "web")]);
    rig.obey();
    assert_eq!([rig.counts("a"), rig.counts("b")], [[1, 0, 0]; 2]);
}

#[test]
fn nothing_is_collected_on_a_partial_view_or_from_a_service_in_doubt() {
    let mut rig = Rig::with(Config::default());
    rig.manager.see_record(rig.now, Record::new(claim("a", 80, "web"), "uid"));
    rig.manager.see_record(rig.now, Record::new(claim("b", 80, "api"), "uid"));
    rig.manager.doubt(rig.now, &service("a"));
    assert_eq!(rig.asks(), NOTHING);

    rig.manager.set_complete(rig.now, true);
    rig.want("c", &[(80, "web")]);
    assert_eq!(rig.obey(), ["collect b api", "release b api"]);
    assert_eq!(rig.counts("c"), [0, 1, 0]);
}

#[test]
fn a_start_without_an_answer_is_stopped_before_the_next() {
    let mut rig = Rig::with(Config::default().recheck(Duration::MAX));
    rig.want("a", &[(80, "web")]);
    rig.asks();
    assert_eq!(rig.answer("record a web", Ok(())), ["start a web"]);
    assert_eq!(rig.wait(), ["cancel start a web", "stop a web"]);
    assert_eq!((rig.wait(), rig.counts("a")), (vec![], [0, 1, 0]));
    assert_eq!(rig.obey(), ["stop a web", "start a web"]);
}

#[test]
fn a_worker_that_keeps_ending_backs_off_further_each_time() {
    let mut rig = Rig::running(&[("a", &[(80, "web")])]);
    for least in [800, 1600, 3200, 6400] {
        let (worker, ended) = (rig.workers.pop().unwrap(), rig.now);
        rig.manager.handle(rig.now, Input::Ended(worker, failure(FailureKind::Internal)));
        assert_eq!((rig.asks(), rig.counts("a")), (vec![], [0, 1, 0]));
        assert_eq!(rig.wait(), ["start a web"]);
        assert!((least..=2 * least).contains(&rig.now.since(ended).as_millis()));
        rig.obey();
    }
}

#[test]
fn a_worker_whose_record_turns_out_foreign_is_stopped() {
    let mut rig = Rig::running(&[("a", &[(80, "web")])]);
    rig.manager.forget_record(rig.now, &claim("a", 80, "web").record_key());
    rig.asks();
    assert_eq!(rig.answer("record a web", Err(failure(FailureKind::Foreign))), ["stop a web"]);
}

#[test]
fn a_worker_goes_on_if_its_record_fails_in_any_other_way() {
    let mut rig = Rig::running(&[("a", &[(80, "web")])]);
    rig.manager.forget_record(rig.now, &claim("a", 80, "web").record_key());
    rig.asks();
    assert_eq!(rig.fail("record a web"), NOTHING);
    assert_eq!(rig.manager.state(&claim("a", 80, "web")), State::Running);
}

#[test]
fn stuck_collections_hold_up_no_record() {
    let mut rig = Rig::with(Config::default().concurrency(2));
    for name in ["x", "y", "z"] {
        rig.manager.see_record(rig.now, Record::new(claim("gone", 80, name), "uid"));
    }
    rig.manager.set_complete(rig.now, true);
    rig.want("a", &[(80, "web")]);
    assert_eq!(rig.asks(), ["collect gone x", "collect gone y", "record a web"]);
    assert_eq!(rig.fail("collect gone x"), ["collect gone z"]);
}

#[test]
fn a_record_that_is_lost_while_it_is_being_ensured_is_ensured_again_before_the_start() {
    let mut rig = Rig::running(&[]);
    rig.want("a", &[(80, "web")]);
    rig.asks();
    rig.manager.forget_record(rig.now, &claim("a", 80, "web").record_key());
    assert_eq!(rig.obey(), ["record a web", "record a web", "start a web"]);
}
