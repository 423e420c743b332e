use std::iter;
use std::time::Duration;

use keelwatch_core::discovery::{Catalog, Discovery, Input, Kind, KindName, Output, Unresolved};
use keelwatch_core::{Failure, FailureKind, Instant, Machine, ResourceType, Ticket};

fn catalog() -> Catalog {
    let kind = |group, version, kind, plural| {
        Kind::new(ResourceType::new(group, version, kind, plural), true)
    };
    let mut catalog = Catalog::default();
    for kind in [
        kind("", "v1", "Pod", "pods").with_short_names(["po"]).with_categories(["all"]),
        kind("", "v1", "Event", "events"),
        kind("", "v1", "Binding", "bindings").with_verbs(&["create"]).with_categories(["all"]),
        kind("apps", "v1", "Deployment", "deployments").with_short_names(["widget"]),
        kind("events.k8s.io", "v1", "Event", "events"),
        kind("example.io", "v2", "Widget", "widgets").with_categories(["all"]),
        kind("example.io", "v1", "Widget", "widgets").with_categories(["all"]),
    ] {
        catalog.add(kind);
    }
    catalog
}

fn describe(catalog: &Catalog, name: &str) -> String {
    match catalog.resolve(&name.parse().unwrap()) {
        Ok(kind) => kind.resource().to_string(),
        Err(unresolved) => unresolved.to_string(),
    }
}

#[test]
fn names_resolve_as_they_do_for_kubectl() {
    for (name, expected) in [
        ("pods", "pods"),
        ("po", "pods"),
        ("Pod", "pods"),
        ("PODS", "pods"),
        ("pods.", "pods"),
        ("pods.v1.", "pods"),
        ("events", "events"),
        ("events.events.k8s.io", "events.v1.events.k8s.io"),
        ("events.events", "events.v1.events.k8s.io"),
        ("deployments.apps", "deployments.v1.apps"),
        ("Deployment.v1.apps", "deployments.v1.apps"),
        ("widget", "widgets.v2.example.io"),
        ("widgets.v1.example.io", "widgets.v1.example.io"),
        ("bindings", "bindings cannot be listed and watched"),
        ("all", "it is a category of 2 kinds"),
        ("gizmos", "the server has no such kind"),
        ("pdos", "the server has no such kind (did you mean pods?)"),
        ("deploymnts.aps", "the server has no such kind (did you mean deployments.apps?)"),
    ] {
        assert_eq!(describe(&catalog(), name), expected, "{name}");
    }
}

#[test]
fn an_exact_name_takes_no_liberties() {
    let found = |group, version, kind| catalog().resolve(&KindName::exact(group, version, kind));
    assert_eq!(found("example.io", "v1", "Widget").unwrap().resource().version(), "v1");
    for result in [found("example", "v1", "Widget"), found("", "v1", "pod"), found("", "", "Pod")] {
        assert!(matches!(result, Err(Unresolved::Unknown { .. })));
    }
}

#[test]
fn a_silent_group_makes_only_the_names_that_it_might_hold_unavailable() {
    let mut catalog = catalog();
    catalog.add_unavailable("metrics.k8s.io", "v1beta1");
    assert_eq!(describe(&catalog, "pods"), "pods");
    assert_eq!(describe(&catalog, "gizmos.example.io"), "the server has no such kind");
    for name in ["gizmos", "pods.metrics.k8s.io"] {
        assert!(describe(&catalog, name).contains("no answer from metrics.k8s.io/v1beta1"));
    }
}

#[test]
fn text_that_names_no_kind_is_refused() {
    for text in ["", ".apps", "pods/web", "apps/v1", "po ds", "pods\n", &"a".repeat(400)] {
        assert!(text.parse::<KindName>().is_err(), "{text:?}");
    }
}

/// Jumps to the next fetch, and says how long that took.
fn next_fetch(discovery: &mut Discovery, now: &mut Instant) -> (Ticket, Duration) {
    let before = *now;
    loop {
        for output in iter::from_fn(|| discovery.poll_output()) {
            if let Output::Fetch { ticket, .. } = output {
                return (ticket, now.since(before));
            }
        }
        *now = discovery.deadline().unwrap();
        discovery.handle_timeout(*now);
    }
}

#[test]
fn an_awaited_kind_is_polled_for_often_and_a_served_one_rarely() {
    let (mut discovery, mut now) = (Discovery::new(1), Instant::ORIGIN);
    let want = discovery.want(now, "widgets".parse().unwrap());
    let (mut ticket, mut pause) = next_fetch(&mut discovery, &mut now);
    assert_eq!(pause, Duration::ZERO);
    for (served, seconds) in [(Catalog::default(), 1..2), (catalog(), 30..60)] {
        discovery.handle(now, Input::Fetched(ticket, served));
        (ticket, pause) = next_fetch(&mut discovery, &mut now);
        assert!(seconds.contains(&pause.as_secs()), "{pause:?}");
    }
    discovery.forget(want);
    assert_eq!(discovery.poll_output(), Some(Output::Cancel(ticket)));
    assert_eq!(discovery.deadline(), None);
}

#[test]
fn an_outage_keeps_found_kinds_and_makes_the_others_unavailable() {
    let (mut discovery, mut now) = (Discovery::new(1), Instant::ORIGIN);
    let [pods, gizmos] = ["pods", "gizmos"].map(|name| discovery.want(now, name.parse().unwrap()));
    let (ticket, _) = next_fetch(&mut discovery, &mut now);
    discovery.handle(now, Input::Fetched(ticket, catalog()));
    let (ticket, _) = next_fetch(&mut discovery, &mut now);
    discovery.handle(now, Input::Failed(ticket, Failure::new(FailureKind::Connection, "refused")));
    assert!(matches!(discovery.answer(pods), Some(Ok(_))));
    assert!(matches!(discovery.answer(gizmos), Some(Err(Unresolved::Unavailable { .. }))));
}

#[test]
fn a_fetch_that_began_before_a_name_was_wanted_cannot_call_it_unknown() {
    let (mut discovery, mut now) = (Discovery::new(1), Instant::ORIGIN);
    discovery.want(now, "pods".parse().unwrap());
    let (early, _) = next_fetch(&mut discovery, &mut now);
    let widgets = discovery.want(now, "widgets".parse().unwrap());
    discovery.handle(now, Input::Fetched(early, Catalog::default()));
    assert_eq!(discovery.answer(widgets), None);

    let (ticket, pause) = next_fetch(&mut discovery, &mut now);
    discovery.handle(now, Input::Fetched(ticket, catalog()));
    assert_eq!(pause, Duration::from_millis(250));
    assert!(matches!(discovery.answer(widgets), Some(Ok(_))));
}

#[test]
fn a_name_stays_with_its_group_until_that_group_says_it_is_gone() {
    let (mut discovery, mut now) = (Discovery::new(1), Instant::ORIGIN);
    let want = discovery.want(now, "gateways".parse().unwrap());
    for (served, silent, expected) in [
        (&["a.io", "b.io"][..], None, "a.io"),
        (&["b.io"], Some("a.io"), "a.io"),
        (&["b.io", "a.io"], None, "a.io"),
        (&["b.io"], None, "b.io"),
    ] {
        let mut catalog = Catalog::default();
        for group in served {
            catalog.add(Kind::new(ResourceType::new(*group, "v1", "Gateway", "gateways"), true));
        }
        silent.into_iter().for_each(|group| catalog.add_unavailable(group, "v1"));
        let (ticket, _) = next_fetch(&mut discovery, &mut now);
        discovery.handle(now, Input::Fetched(ticket, catalog));
        assert_eq!(discovery.answer(want).unwrap().as_ref().unwrap().resource().group(), expected);
    }
}

#[test]
fn no_namesake_stands_in_for_a_silent_core_group() {
    let mut catalog = Catalog::default();
    catalog.add_unavailable("", "v1");
    catalog.add(Kind::new(ResourceType::new("metrics.k8s.io", "v1", "PodMetrics", "pods"), true));
    assert!(describe(&catalog, "pods").contains("no answer from"));
    assert_eq!(describe(&catalog, "pods.metrics.k8s.io"), "pods.v1.metrics.k8s.io");
}

#[test]
fn a_slow_fetch_is_repeated_less_often() {
    let (mut discovery, mut now) = (Discovery::new(1), Instant::ORIGIN);
    discovery.want(now, "gizmos".parse().unwrap());
    let (ticket, _) = next_fetch(&mut discovery, &mut now);
    now = now + Duration::from_secs(1);
    discovery.handle(now, Input::Fetched(ticket, catalog()));
    assert!((10..20).contains(&next_fetch(&mut discovery, &mut now).1.as_secs()));
}
