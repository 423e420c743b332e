//! The checks that nobody writes: what they let pass, and how a case is accepted.

use std::error::Error;
use std::sync::Arc;
use std::time::SystemTime;

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use keelwatch_sim::{Check, Env, Fault, FaultKind, Faults, RequestClass, Simulation};
use kube::Resource;
use kube::api::{Api, Patch, PatchParams};
use kube::runtime::controller::{Action, Controller};
use kube::runtime::watcher::Config;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{maps, put, secs, value};

/// Reconciles the sources, and watches the Secrets that they own if it `owns`.
fn operator<F: Future<Output = kube::Result<Action>> + Send + 'static>(
    owns: bool,
    reconcile: fn(Arc<ConfigMap>, Env) -> F,
) -> Simulation {
    Simulation::new(move |env: Env| async move {
        let mut controller = Controller::new(maps(&env), Config::default().labels("role=source"));
        if owns {
            controller = controller.owns(secrets(&env), Config::default());
        }
        let reconcile = move |source, env: Arc<Env>| reconcile(source, Env::clone(&env));
        let runs = controller.run(reconcile, |_, _, _| Action::requeue(secs(5)), Arc::new(env));
        runs.for_each(async |_| {}).await;
    })
    .workload(three_values)
}

async fn three_values(env: Env) -> Result<(), Box<dyn Error + Send + Sync>> {
    for value in ["one", "two", "three"] {
        put(&maps(&env), "a", "source", value).await?;
        sleep(secs(10)).await;
    }
    Ok(())
}

fn secrets(env: &Env) -> Api<Secret> {
    Api::default_namespaced(env.client())
}

async fn create_once(env: &Env, source: &ConfigMap, name: &str, data: Value) -> kube::Result<()> {
    if secrets(env).get_opt(name).await?.is_none() {
        let metadata =
            json!({ "name": name, "ownerReferences": [source.controller_owner_ref(&())] });
        let secret = serde_json::from_value(json!({ "metadata": metadata, "stringData": data }));
        secrets(env).create(&Default::default(), &secret.unwrap()).await?;
    }
    Ok(())
}

async fn keep_login(source: Arc<ConfigMap>, env: Env) -> kube::Result<Action> {
    let made = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap().as_millis();
    let data =
        json!({ "password": getrandom::u64().unwrap().to_string(), "made": made.to_string() });
    create_once(&env, &source, "login", data).await?;
    Ok(Action::requeue(secs(300)))
}

/// Makes a Secret for each value, and removes none.
async fn hoard(source: Arc<ConfigMap>, env: Env) -> kube::Result<Action> {
    create_once(&env, &source, &value(&source), json!({})).await?;
    Ok(Action::await_change())
}

fn down_for(seconds: u64) -> Faults {
    Faults::script([Fault::crash(secs(seconds)).at(secs(5))])
}

fn acceptance(simulation: &Simulation, seed: u64) -> (String, String) {
    let report = simulation.diagnose(seed).expect("it fails");
    let text = report.to_string();
    let line = text.lines().find_map(|line| line.strip_prefix("If this is intended, add "));
    (report.check().into(), line.expect(&text).into())
}

#[test]
fn chance_and_time_are_no_differences() {
    let late_start = Faults::script([Fault::crash(secs(7)).on(RequestClass::Write, 1)]);
    let run = operator(true, keep_login).faults(late_start).run(1).unwrap();
    assert!(!run.timeline().to_string().contains("not compared"));
}

#[test]
fn a_name_that_the_operator_draws_is_no_difference() {
    async fn keep_any(source: Arc<ConfigMap>, env: Env) -> kube::Result<Action> {
        if secrets(&env).list(&Default::default()).await?.items.is_empty() {
            create_once(&env, &source, &format!("s{}", env.random_below(1 << 40)), json!({}))
                .await?;
        }
        Ok(Action::await_change())
    }
    let crash = Fault::crash(secs(1)).on(RequestClass::Write, 1);
    let simulation = operator(true, keep_any).accept(Check::Drift, "*");
    simulation.faults(Faults::script([crash])).run(1).unwrap();
}

#[test]
fn a_state_that_was_skipped_matters_only_to_a_fresh_install() {
    let simulation = || operator(true, hoard).faults(down_for(10));
    simulation().run(1).unwrap();

    let failure = simulation().compare_with_fresh_install().run(1).unwrap_err();
    assert_eq!(failure.check(), "fresh install");
    assert!(failure.message().starts_with("Secret default/one is left over"), "{failure}");
    simulation().compare_with_fresh_install().accept(Check::FreshInstall, "Secret").run(1).unwrap();
    operator(true, keep_login).faults(down_for(10)).compare_with_fresh_install().run(1).unwrap();
}

#[test]
fn a_field_that_a_fault_leaves_otherwise_is_shown_and_can_be_accepted() {
    async fn count_errors(source: Arc<ConfigMap>, env: Env) -> kube::Result<Action> {
        if create_once(&env, &source, "login", json!({})).await.is_err() {
            let patch = Patch::Merge(json!({ "data": { "failed": "yes" } }));
            maps(&env).patch("a", &PatchParams::default(), &patch).await?;
        }
        Ok(Action::await_change())
    }
    let error = Fault::reject(500).on(RequestClass::Write, 1);
    let simulation = || operator(true, count_errors).faults(Faults::script([error]));
    let report = simulation().diagnose(1).unwrap().to_string();
    assert!(report.contains(r#"ConfigMap default/a: data.failed is "yes", not unset"#), "{report}");
    assert!(
        report.contains(r#"@3 data.failed: unset -> "yes" (PATCH, having seen @2)"#),
        "{report}"
    );
    assert!(report.contains("secrets -> 500 InternalError\n"), "{report}");
    assert!(report.contains("Writes of the workload that matter (1 of 3):"), "{report}");
    let line = r#".accept(Check::EndState, "ConfigMap:data.failed")"#;
    assert_eq!(acceptance(&simulation(), 1), ("end state".into(), line.into()));
    simulation().accept(Check::EndState, "ConfigMap:data.failed").run(1).unwrap();
    simulation().ignore_field("data.failed").run(1).unwrap();
    simulation().accept(Check::EndState, "Secret").accept(Check::Drift, "*").run(1).unwrap_err();
}

#[test]
fn runs_whose_workloads_differ_are_not_compared() {
    let simulation = operator(true, hoard).faults(down_for(200)).workload(async |env| {
        let count = secrets(&env).list(&Default::default()).await?.items.len();
        Ok(put(&maps(&env), "b", "source", &format!("saw{count}")).await.map(drop)?)
    });
    assert!(simulation.run(1).unwrap().timeline().to_string().contains("not compared"));
}

#[test]
fn a_missed_watch_is_found_with_a_requeue_and_without() {
    let unwatched = || operator(false, keep_login).faults(Faults::none());
    let message = |simulation: Simulation| {
        let failure = (0..20).find_map(|seed| simulation.run(seed).err()).unwrap();
        (failure.run().seed(), failure.message().to_owned())
    };
    let (seed, with_requeue) = message(unwatched());
    assert!(with_requeue.ends_with("by a periodic requeue"), "{with_requeue}");
    assert_eq!(acceptance(&unwatched(), seed).1, r#".accept(Check::Drift, "Secret")"#);
    unwatched().accept(Check::Drift, "Secret").assert_seeds(0..8);
    let (_, without) = message(operator(false, hoard).faults(Faults::none()));
    assert_eq!(without, "Secret default/three was deleted, and put right only by a restart");
}

#[test]
fn a_write_once_an_hour_breaks_the_quiet() {
    async fn stamp(_: Arc<ConfigMap>, env: Env) -> kube::Result<Action> {
        put(&maps(&env), "stamp", "copy", &format!("{:?}", env.now())).await?;
        Ok(Action::requeue(secs(3600)))
    }
    let simulation = || operator(true, stamp).faults(Faults::none()).accept(Check::Drift, "*");
    assert_eq!(acceptance(&simulation(), 0).1, r#".accept(Check::Quiet, "ConfigMap:data.value")"#);
    simulation().accept(Check::Quiet, "ConfigMap:data.value").run(0).unwrap();
}

#[test]
fn a_controller_that_is_backing_off_gets_longer_unless_the_period_is_set() {
    let simulation = || {
        Simulation::new(async |env: Env| {
            while put(&maps(&env), "b", "copy", "done").await.is_err() {
                sleep(secs(25 * 60)).await;
            }
            std::future::pending().await
        })
        .faults(Faults::script([Fault::reject(500)]))
    };
    let is_done = |cluster: &keelwatch_sim::Cluster| {
        cluster.get::<ConfigMap>(Some("default"), "b").map(drop).ok_or("absent".into())
    };
    simulation().run(1).unwrap();
    simulation().eventually("done", is_done).run(1).unwrap();
    let strict = simulation().convergence_period(secs(360)).eventually("done", is_done);
    assert_eq!(strict.run(1).unwrap_err().check(), "done");
}

#[test]
fn so_does_one_whose_watch_is_accepted_and_then_expires() {
    let run = Simulation::new(async |env: Env| {
        put(&maps(&env), "a", "copy", "first").await.unwrap();
        env.cluster().expire_history();
        drop(maps(&env).watch(&Default::default(), "1").await.unwrap());
        sleep(secs(15 * 60)).await;
        put(&maps(&env), "b", "copy", "late").await.unwrap();
        std::future::pending().await
    });
    let run = run.faults(Faults::none()).run(1).unwrap();
    assert!(run.timeline().to_string().contains("-> 410 Expired"), "{}", run.timeline());
}

#[test]
fn a_panic_is_heard_wherever_it_is_caught() {
    let hiding_places: [fn(); 3] = [
        || drop(tokio::spawn(async { panic!("hidden") })),
        || drop(tokio::task::spawn_blocking(|| panic!("hidden"))),
        || drop(std::panic::catch_unwind(|| panic!("hidden"))),
    ];
    for hide in hiding_places {
        let simulation = || {
            let controller = move |_| async move {
                hide();
                std::future::pending().await
            };
            Simulation::new(controller).faults(Faults::none())
        };
        let failure = simulation().run(1).unwrap_err();
        let start = format!("controller 1 panicked: hidden (at {}:", file!());
        assert!(failure.message().starts_with(&start), "{failure}");
        assert_eq!(acceptance(&simulation(), 1).1, r#".accept(Check::Panic, "hidden")"#);
        simulation().accept(Check::Panic, "hidden").run(1).unwrap();
        super::idle().actor(move |_| async move { hide() }).run(1).unwrap();
    }
    let spawning = Simulation::new(async |_| {
        _ = tokio::spawn(async { panic!("hidden") }).await;
        std::future::pending().await
    });
    assert_eq!(spawning.real_os().run(1).unwrap_err().check(), "panic");
}

#[test]
fn an_aimed_fault_finds_what_few_random_ones_do_and_replays() {
    async fn trust_first(source: Arc<ConfigMap>, env: Env) -> kube::Result<Action> {
        if secrets(&env).get_opt("first").await?.is_none() {
            create_once(&env, &source, "first", json!({})).await?;
            create_once(&env, &source, "second", json!({})).await?;
        }
        Ok(Action::await_change())
    }
    for kind in [FaultKind::Crash, FaultKind::LostReply] {
        let simulation = operator(true, trust_first).faults(Faults::only([kind]).rate(1e-9));
        assert!(simulation.diagnose(1).is_none());
        let report = simulation.search([1]).unwrap();
        assert!(report.message().starts_with("Secret default/second is missing"), "{report}");
        assert_eq!(Vec::from_iter(report.faults().iter().map(Fault::kind)), [kind]);
        let replayed = simulation.replay(&report.replay().to_string().parse().unwrap());
        assert_eq!(
            replayed.unwrap_err().run().timeline().to_string(),
            report.timeline().to_string()
        );
    }
}

#[test]
fn all_cores_give_the_report_of_the_first_seed_that_fails() {
    let simulation = || operator(false, hoard).faults(Faults::none());
    let expected = simulation().search(0..20).unwrap().to_string();
    let panic =
        std::panic::catch_unwind(|| Simulation::assert_seeds_in_parallel(simulation, 0..20));
    let printed = panic.unwrap_err().downcast::<String>().unwrap();
    assert!(printed.starts_with(&expected), "{printed}");
}

#[test]
fn text_from_the_cluster_cannot_steer_a_terminal() {
    let simulation = super::idle().actor(async |env| {
        _ = maps(&env).list(&kube::api::ListParams::default().labels("\x1b[2J\n")).await;
    });
    let report = simulation.eventually("never", |_| Err("\x1b[2J".into())).diagnose(1).unwrap();
    let text = format!("{report}{}", report.timeline());
    assert!(text.contains(r"labelSelector=\u{1b}[2J\n") && !text.contains('\x1b'), "{text}");
}

#[test]
fn a_hot_loop_names_its_request_and_why_that_is_refused() {
    let simulation =
        Simulation::new(
            async |env| {
                while put(&maps(&env), "Capital", "copy", "").await.is_err() {}
            },
        );
    let failure = simulation.faults(Faults::none()).request_limit(50).run(1).unwrap_err();
    let start = "controller 1 keeps sending PATCH /api/v1/namespaces/default/configmaps/Capital \
                 (422 Invalid: ConfigMap \"Capital\" is invalid: metadata.name";
    assert!(failure.message().starts_with(start), "{failure}");
}

/// Writes a ConfigMap if it `writes`, and makes one request about a kind that has no CRD.
fn lacking_a_crd(method: &'static str, writes: bool) -> Simulation {
    Simulation::new(move |env: Env| async move {
        let request = http::Request::builder().method(method).uri("/apis/example.io/v1/widgets");
        _ = env.client().request_text(request.body(b"{}".to_vec()).unwrap()).await;
        if writes {
            put(&maps(&env), "a", "copy", "").await.unwrap();
        }
        std::future::pending().await
    })
    .faults(Faults::none())
}

#[test]
fn a_missing_crd_is_reported_if_it_keeps_the_operator_from_its_work() {
    for (method, writes) in [("GET", false), ("POST", true)] {
        let failure = lacking_a_crd(method, writes).diagnose(0).unwrap();
        assert_eq!(failure.message(), format!("the server refused every {method} of widgets"));
        assert!(failure.to_string().contains("No CRD serves that"), "{failure}");
        lacking_a_crd(method, writes).accept(Check::Refused, "widgets").run(0).unwrap();
    }
    lacking_a_crd("GET", true).run(0).unwrap();
    lacking_a_crd("DELETE", false).run(0).unwrap();
    lacking_a_crd("GET", false).eventually("it has other effects", |_| Ok(())).run(0).unwrap();
}
