use std::iter;
use std::time::Duration;

use keelwatch_core::factory::{Config, Factory, Hold, Identity, InformerId, Input, Output, Phase};
use keelwatch_core::{Instant, Machine, ResourceType, informer};

type Source = &'static str;

fn pods() -> Identity {
    Identity::new(ResourceType::new("", "v1", "Pod", "pods"))
}

fn roles(version: &str) -> Identity {
    Identity::new(ResourceType::new("rbac.authorization.k8s.io", version, "Role", "roles"))
}

fn outputs(factory: &mut Factory<Source>) -> Vec<Output<Source>> {
    factory.check_invariants().unwrap();
    iter::from_fn(|| factory.poll_output()).collect()
}

fn started(factory: &mut Factory<Source>) -> Vec<InformerId> {
    let start = |output| if let Output::Start(id) = output { Some(id) } else { None };
    outputs(factory).into_iter().filter_map(start).collect()
}

fn acquire(factory: &mut Factory<Source>, identity: Identity, phase: Phase) -> InformerId {
    factory.acquire(identity, phase).unwrap().informer()
}

#[test]
fn every_part_of_an_identity_separates_informers() {
    let mut factory = Factory::new(Config::new("api"), 1);
    let identities = [
        pods(),
        pods().with_namespace("a"),
        pods().with_labels("a=b"),
        pods().with_fields("a=b"),
        pods().with_metadata_only(true),
        pods().with_transform(Some(1)),
        pods().with_transform(Some(2)),
        roles("v1"),
        roles("v2"),
    ];
    for identity in identities.iter().chain(&identities).chain(&[pods().with_labels(" ")]) {
        acquire(&mut factory, identity.clone(), Phase::Ordinary);
    }
    assert_eq!(factory.informers().count(), identities.len());
}

#[test]
fn an_overridden_core_informer_syncs_without_the_api_server_being_touched() {
    let config = Config::new("api").source_for("rbac.authorization.k8s.io", "roles", "etcd");
    let mut factory = Factory::new(config.gated(true), 1);
    let core = acquire(&mut factory, roles("v1"), Phase::Core);
    let ordinary = acquire(&mut factory, pods(), Phase::Ordinary);
    assert!(matches!(
        outputs(&mut factory)[..],
        [Output::Create { source: "etcd", .. }, Output::Create { source: "api", .. }]
    ));

    factory.start(Phase::Ordinary);
    assert_eq!(factory.status(ordinary).unwrap().hold, Some(Hold::NotStarted(Phase::Core)));
    factory.start(Phase::Core);
    factory.start(Phase::Core);
    assert_eq!(started(&mut factory), [core]);
    assert_eq!(factory.status(ordinary).unwrap().hold, Some(Hold::Gate));

    factory.handle(Instant::ORIGIN, Input::Synced(core));
    assert_eq!(started(&mut factory), [ordinary]);
}

#[test]
fn an_informer_asked_for_in_both_phases_is_core() {
    let mut factory = Factory::new(Config::new("api"), 1);
    let informer = acquire(&mut factory, pods(), Phase::Ordinary);
    acquire(&mut factory, pods(), Phase::Core);
    factory.start(Phase::Ordinary);
    assert_eq!(started(&mut factory), []);
    factory.start(Phase::Core);
    assert_eq!(started(&mut factory), [informer]);
}

#[test]
fn late_informers_start_at_once_and_a_late_core_one_does_not_close_the_gate() {
    let mut factory = Factory::new(Config::new("api").gated(true), 1);
    factory.start(Phase::Core);
    factory.start(Phase::Ordinary);
    let core = acquire(&mut factory, roles("v1"), Phase::Core);
    let ordinary = acquire(&mut factory, pods(), Phase::Ordinary);
    assert_eq!(started(&mut factory), [core, ordinary]);
}

#[test]
fn a_late_report_from_a_stopped_informer_does_not_count_for_its_successor() {
    let mut factory = Factory::new(Config::new("api").gated(true), 1);
    factory.start(Phase::Core);
    let first = factory.acquire(roles("v1"), Phase::Core).unwrap();
    factory.release(first);
    acquire(&mut factory, roles("v1"), Phase::Core);
    let ordinary = acquire(&mut factory, pods(), Phase::Ordinary);
    factory.start(Phase::Ordinary);
    factory.handle(Instant::ORIGIN, Input::Synced(first.informer()));
    assert_eq!(factory.status(ordinary).unwrap().hold, Some(Hold::Gate));
}

#[test]
fn a_resources_resync_period_replaces_the_default() {
    let every = |seconds| informer::Config::default().resync(Duration::from_secs(seconds));
    let config = Config::new("api").informer(every(600)).resync_for("", "pods", Duration::ZERO);
    let mut factory = Factory::new(config, 1);
    for (identity, expected) in [(pods(), every(0)), (roles("v1"), every(600))] {
        acquire(&mut factory, identity, Phase::Ordinary);
        let Some(Output::Create { config, .. }) = factory.poll_output() else { panic!() };
        assert_eq!(*config, expected);
    }
}

#[test]
fn stopping_stops_every_informer_and_refuses_new_claims() {
    let mut factory = Factory::new(Config::new("api"), 1);
    let claim = factory.acquire(pods(), Phase::Ordinary).unwrap();
    outputs(&mut factory);
    factory.stop();
    factory.release(claim);
    assert_eq!(outputs(&mut factory), [Output::Stop(claim.informer())]);
    assert!(factory.acquire(pods(), Phase::Ordinary).is_err());
}

#[test]
fn an_identity_adds_up_its_selectors_and_shows_every_part() {
    let narrow = (pods().with_namespace("n\n").with_labels("a=b").with_labels("c"))
        .with_fields("d=e")
        .with_metadata_only(true);
    let parts = (narrow.namespace(), narrow.labels(), narrow.fields());
    assert_eq!(parts, (Some("n\n"), Some("a=b,c"), Some("d=e")));
    assert_eq!([&narrow, &pods()].map(Identity::is_metadata_only), [true, false]);
    assert_eq!(
        [narrow, pods()].map(|it| it.to_string()),
        [r"pods in n\n with labels a=b,c with fields d=e (metadata only)", "pods"]
    );
}

#[test]
fn the_status_says_what_holds_an_informer_back() {
    let mut factory = Factory::new(Config::new("api").gated(true), 1);
    let core = acquire(&mut factory, roles("v1"), Phase::Core);
    let [ordinary, _] = [0; 2].map(|_| acquire(&mut factory, pods(), Phase::Ordinary));
    let holds = |factory: &Factory<_>| {
        [core, ordinary].map(|it| factory.status(it).unwrap().hold.map(|hold| hold.to_string()))
    };
    let unstarted = |phase| Some(format!("the {phase} phase has not been started"));
    assert_eq!(holds(&factory), [unstarted("core"), unstarted("ordinary")]);
    [Phase::Core, Phase::Ordinary].into_iter().for_each(|phase| factory.start(phase));
    assert_eq!(holds(&factory), [None, Some("waiting for the core informers to sync".into())]);
    assert_eq!((factory.status(ordinary).unwrap().users, factory.deadline()), (2, None));

    assert!(factory.is_running());
    factory.stop();
    assert!(!factory.is_running() && factory.status(core).is_none());
}
