//! Registrars on a real API server. Each test has API groups of its own.

use std::time::Duration;

use futures_util::future::join_all;
use keelwatch_kube::registrar::{InformerWatches, State};
use keelwatch_testbed::{Admin, ControlPlane, Proxy, User, eventually, patiently};
use serde_json::json;
use tokio::runtime::Handle;
use tokio::time::sleep;

use super::fakes::{Dice, flaky};
use super::*;

/// Defines the widgets of `group`, with some of these names.
async fn stock(admin: &Admin, group: &str, names: &[&str]) -> Gvk {
    admin.define_widgets(group).await;
    for name in names {
        admin.create_widget(group, name, json!({})).await;
    }
    widgets(group)
}

async fn as_admin() -> (Admin, Process) {
    let plane = ControlPlane::shared().await;
    (plane.admin(), Process::new(plane.client(&User::admin()), 1))
}

async fn ready(registrar: &Registrar) {
    patiently("readiness", registrar.ready()).await.unwrap();
}

async fn watches_come_to(admin: &Admin, group: &str, count: usize) {
    eventually("the server's count of watches", async || admin.open_watches(group).await == count)
        .await;
}

/// Waits until exactly `count` kinds are known, and all have synced.
async fn settled(registrar: &Registrar, count: usize) {
    let polling = async {
        while let kinds = registrar.status().watch_set.kinds
            && (kinds.len() != count || kinds.iter().any(|kind| kind.state != State::Synced))
        {
            sleep(Duration::from_millis(1)).await;
        }
    };
    patiently("the registrar to settle", polling).await;
}

fn in_namespaces(watches: InformerWatches, namespaces: &'static [&str]) -> InformerWatches {
    watches.select(|kind, all| {
        if kind.is_namespaced() { all.namespaces(namespaces.iter().copied()) } else { all }
    })
}

#[tokio::test]
async fn dropping_one_kind_among_fifty_touches_no_other() {
    let plane = ControlPlane::start(&[]).await;
    let (admin, proxy) = (plane.admin(), Proxy::start(&plane, &User::admin()).await);
    let groups: Vec<_> = (0..50).map(|number| format!("g{number}.example.io")).collect();
    let kinds = join_all(groups.iter().map(|group| stock(&admin, group, &["w"]))).await;
    let (registrar, sink) =
        Process::new(proxy.client(), 1).registrar(&kinds.iter().collect::<Vec<_>>());
    registrar.set_source("b", kinds[1..].iter().cloned());
    eventually("all fifty", async || sink.names().len() == 50).await;
    let requests = || proxy.log().into_iter().filter(|it| it.uri.contains("/widgets"));
    // Only an open watch can bring these.
    join_all(groups.iter().map(|group| admin.create_widget(group, "x", json!({})))).await;
    eventually("every watch", async || sink.names().len() == 100).await;
    let (before, _) = (requests().count(), sink.take_log());

    registrar.remove_source("a");
    watches_come_to(&admin, &groups[0], 0).await;
    settled(&registrar, 49).await;
    admin.create_widget(&groups[1], "later", json!({})).await;
    eventually("a later change", async || sink.names().len() == 99).await;
    assert_eq!(sink.take_log(), ["+Widget later", "-Widget w", "-Widget x"]);
    assert_eq!(requests().count(), before);
}

#[tokio::test]
async fn a_thousand_cycles_leave_no_watch_and_no_task() {
    let ((admin, process), group) = (as_admin().await, "cycles.example.io");
    let (kind, steady) =
        (stock(&admin, group, &["w"]).await, stock(&admin, "steady.example.io", &[]).await);
    let (registrar, sink) = process.registrar(&[&steady]);
    settled(&registrar, 1).await;
    let tasks = || Handle::current().metrics().num_alive_tasks();
    let baseline = tasks();

    for cycle in 0..1000 {
        registrar.set_source("passing", [kind.clone()]);
        settled(&registrar, 2).await;
        if cycle == 0 {
            watches_come_to(&admin, group, 1).await;
        }
        registrar.remove_source("passing");
        settled(&registrar, 1).await;
    }
    watches_come_to(&admin, group, 0).await;
    assert_eq!(
        (sink.take_log().len(), sink.names().len(), process.informers.status().len()),
        (2000, 0, 1)
    );
    // The client keeps a task for each idle connection, and has had up to three at once.
    eventually("the tasks to end", async || tasks() <= baseline + 3).await;
}

#[tokio::test]
async fn a_late_registrar_shares_the_watch_and_alone_gets_a_replay() {
    let ((admin, process), group) = (as_admin().await, "late.example.io");
    let kind = stock(&admin, group, &["busy", "still"]).await;
    let (first, first_sink) = process.registrar(&[&kind]);
    ready(&first).await;
    first_sink.take_log();

    let (path, mut second) = (format!("/apis/{group}/v1/widgets/busy"), None);
    let mut last = json!(null);
    for edit in 0..20 {
        last = admin.label(&path, "edit", &edit.to_string()).await;
        if edit == 10 {
            second = Some(process.registrar(&[&kind]));
        }
    }
    let (_second, second_sink) = second.unwrap();
    for sink in [&first_sink, &second_sink] {
        let version = || sink.objects.lock().values().next().cloned().unwrap_or_default();
        eventually("the last edit", async || last["metadata"]["resourceVersion"] == version())
            .await;
    }
    second_sink.comes_to_hold(&["Widget busy", "Widget still"]).await;
    assert!(first_sink.take_log().iter().all(|write| write == "+Widget busy"));
    assert_eq!(admin.open_watches(group).await, 1);
}

#[tokio::test]
async fn an_unknown_kind_is_an_error_on_its_source_until_its_crd_comes() {
    let (admin, process) = as_admin().await;
    let (known, group) = (stock(&admin, "known.example.io", &["k"]).await, "unknown.example.io");
    let (registrar, sink) = process.registrar(&[&known, &widgets(group), &core("Binding")]);
    registrar.set_source("b", [known]);
    ready(&registrar).await;
    assert_eq!(
        errors(registrar.status()),
        ["a: Binding.v1: Rejected", "a: Widget.v1.unknown.example.io: NotFound"]
    );
    assert_eq!(
        (sink.names(), registrar.status().watch_set.waived.len()),
        (vec!["Widget k".into()], 2)
    );

    stock(&admin, group, &["l"]).await;
    sink.comes_to_hold(&["Widget k", "Widget l"]).await;
    assert_eq!(errors(registrar.status()), ["a: Binding.v1: Rejected"]);
}

#[tokio::test]
async fn a_kind_leaves_and_returns_with_its_definition() {
    let ((admin, process), group) = (as_admin().await, "returning.example.io");
    let (registrar, sink) = process.registrar(&[&stock(&admin, group, &["old"]).await]);
    sink.comes_to_hold(&["Widget old"]).await;
    let is_unserved = async || registrar.status().watch_set.kinds[0].state == State::Unserved;

    // No deletion is sent for the objects of a version that is no longer served.
    admin.serve_widgets_at(group, &["v2"]).await;
    sink.comes_to_hold(&[]).await;
    admin.serve_widgets_at(group, &["v1"]).await;
    sink.comes_to_hold(&["Widget old"]).await;

    admin.undefine_widgets(group).await;
    eventually("the kind to be reported", is_unserved).await;
    assert_eq!(
        (errors(registrar.status()), sink.names()),
        (vec![format!("a: Widget.v1.{group}: NotFound")], vec![])
    );
    assert!(process.informers.status().is_empty(), "a deleted kind is not polled");

    stock(&admin, group, &["new"]).await;
    sink.comes_to_hold(&["Widget new"]).await;
    assert_eq!(errors(registrar.status()), [""; 0]);
}

#[tokio::test]
async fn a_deletion_that_only_a_relist_finds_leaves_the_sink() {
    let plane = ControlPlane::start(&[]).await;
    let (admin, proxy) = (plane.admin(), Proxy::start(&plane, &User::admin()).await);
    let maps = admin.namespace("relist").await;
    for name in ["gone", "kept"] {
        admin.create_named(&maps, name).await;
    }
    let (watches, sink) = (Process::new(proxy.client(), 1).watches(), Arc::new(Memory::default()));
    let registrar = started(
        Registrar::builder(in_namespaces(watches, &["relist"]), sink.clone()),
        &[&core("ConfigMap")],
    );
    ready(&registrar).await;
    eventually("the watch", async || proxy.log().iter().any(|it| it.uri.contains("watch=true")))
        .await;
    let is_list = |uri: &str| uri.contains("sendInitialEvents") || uri.contains("limit=500");
    let lists = || proxy.log().iter().filter(|exchange| is_list(&exchange.uri)).count();
    let (first_lists, _) = (lists(), sink.take_log());

    let gate = proxy.disconnect().await;
    admin.delete(&format!("{maps}/gone")).await;
    admin.namespace("moves-history-on").await;
    plane.etcd().compact().await;
    proxy.heal();
    gate.open();
    sink.comes_to_hold(&["ConfigMap relist/kept"]).await;
    assert_eq!(sink.take_log(), ["-ConfigMap relist/gone"]);
    assert!(lists() > first_lists, "it listed again");
}

#[tokio::test]
async fn a_forbidden_kind_holds_up_no_other_and_no_edit() {
    let plane = ControlPlane::shared().await;
    let (admin, user) = (plane.admin(), plane.new_user());
    let groups = ["kept", "dropped", "forbidden"].map(|name| format!("{name}.rbac.example.io"));
    let mut kinds = Vec::new();
    for group in &groups {
        kinds.push(stock(&admin, group, &[group.split('.').next().unwrap()]).await);
    }
    admin.grant_group(&user, &groups[0]).await;
    admin.grant_group(&user, &groups[1]).await;
    let process = Process::new(plane.client(&user), 1);
    let (registrar, sink) = process.registrar(&[&kinds[0], &kinds[2]]);
    registrar.set_source("b", [kinds[1].clone()]);

    sink.comes_to_hold(&["Widget dropped", "Widget kept"]).await;
    eventually("the error", async || {
        errors(registrar.status()) == [format!("a: {}: Forbidden", kinds[2])]
    })
    .await;
    registrar.remove_source("b");
    sink.comes_to_hold(&["Widget kept"]).await;
    let awaited = registrar.status().watch_set.awaited;
    assert!(awaited.len() == 1 && awaited[0].to_string().contains("forbidden"), "{awaited:?}");

    registrar.set_source("a", [kinds[0].clone()]);
    ready(&registrar).await;
    settled(&registrar, 1).await;
    assert_eq!((errors(registrar.status()).len(), process.informers.status().len()), (0, 1));
}

#[tokio::test]
async fn a_forbidden_kind_is_waived_once_its_definition_is_gone() {
    let (plane, group) = (ControlPlane::shared().await, "forbidden-and-gone.example.io");
    let kind = stock(&plane.admin(), group, &[]).await;
    let process = Process::new(plane.client(&plane.new_user()), 1);
    let (registrar, _) = process.registrar(&[&kind]);
    eventually("the error", async || {
        errors(registrar.status()) == [format!("a: {kind}: Forbidden")]
    })
    .await;

    // The server goes on answering 403, so only discovery can tell.
    plane.admin().undefine_widgets(group).await;
    eventually("the waiver", async || {
        process.discovery.refresh();
        registrar.status().watch_set.ready
    })
    .await;
}

#[tokio::test]
async fn a_dangling_watch_stays_open_unheard_until_its_stop_succeeds() {
    let ((admin, process), group) = (as_admin().await, "dangling.example.io");
    let (kind, dice, sink) =
        (stock(&admin, group, &["a"]).await, Dice::new(1, 0), Arc::new(Memory::default()));
    let watches = flaky(process.watches(), dice.clone());
    let registrar = started(Registrar::builder(watches, sink.clone()), &[&kind]);
    let (witness, witness_sink) = process.registrar(&[&kind]);
    ready(&registrar).await;

    *dice.percent.lock() = 100;
    registrar.remove_source("a");
    sink.comes_to_hold(&[]).await;
    admin.create_widget(group, "b", json!({})).await;
    witness_sink.comes_to_hold(&["Widget a", "Widget b"]).await;
    drop(witness);
    assert_eq!(registrar.status().watch_set.kinds[0].state, State::Dangling);
    assert_eq!(
        (admin.open_watches(group).await, sink.take_log()),
        (1, vec!["+Widget a".into(), "-Widget a".into()])
    );

    *dice.percent.lock() = 0;
    watches_come_to(&admin, group, 0).await;
    settled(&registrar, 0).await;
}

#[tokio::test]
async fn the_gauges_tell_namesakes_and_errors_apart() {
    let recorder = metrics_exporter_prometheus::PrometheusBuilder::new().build_recorder();
    let _on_this_thread = metrics::set_default_local_recorder(&recorder);
    let (admin, process) = as_admin().await;
    let maps = admin.namespace("gauges").await;
    for collection in [&maps, "/api/v1/namespaces/gauges/secrets"] {
        admin.create_named(collection, "twin").await;
    }
    admin.create_named(&maps, "bad").await;
    let sink = Arc::new(Memory::default());
    *sink.keeper.script.lock() = Some(Box::new(|writes| {
        let bad = writes.iter().position(|write| write.key().name() == "bad");
        keelwatch_kube::Errors::each(bad.map(|at| (at, fakes::injected())))
    }));
    let builder =
        Registrar::builder(in_namespaces(process.watches(), &["gauges"]), sink).named("r");
    let _registrar = started(builder, &[&core("ConfigMap"), &core("Secret")]);
    let shows = async |levels: [(&str, &str, u8); 3]| {
        let lines = levels.map(|(kind, status, level)| {
            format!(r#"keelwatch_registrar_objects{{registrar="r",kind="{kind}.v1",status="{status}"}} {level}"#)
        });
        eventually("the gauges", async || {
            lines.iter().all(|line| recorder.handle().render().contains(line))
        })
        .await;
    };

    shows([("ConfigMap", "active", 1), ("ConfigMap", "error", 1), ("Secret", "active", 1)]).await;
    admin.delete(&format!("{maps}/twin")).await;
    shows([("ConfigMap", "active", 0), ("ConfigMap", "error", 1), ("Secret", "active", 1)]).await;
}
