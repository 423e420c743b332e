//! Finding bugs, shrinking them and replaying them.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::process::Command;

use k8s_openapi::api::core::v1::Secret;
use keelwatch_sim::{Fault, FaultKind, Faults, Replay, Report, Simulation};
use kube::api::{Api, Patch, PatchParams};
use serde_json::json;
use tokio::time::sleep;

use super::copier::{self, Bug};
use super::{maps, millis, put, secs};

fn first_report(simulation: &Simulation) -> Report {
    simulation.search(0..200).expect("no seed found the bug")
}

fn kinds(report: &Report) -> Vec<FaultKind> {
    report.faults().iter().map(Fault::kind).collect()
}

fn needs_a_crash() -> Simulation {
    let interrupting = [
        FaultKind::LostReply,
        FaultKind::Throttled,
        FaultKind::ServerError,
        FaultKind::ServerRestart,
        FaultKind::Forbidden,
    ];
    copier::simulation(Bug::TrustsFirstWrite).faults(Faults::all().without(interrupting))
}

#[test]
fn a_correct_controller_survives_every_kind_of_fault() {
    let simulation = copier::simulation(Bug::None).faults(Faults::all());
    let mut seen = BTreeSet::new();
    for seed in 0..60 {
        let run = simulation
            .run(seed)
            .unwrap_or_else(|failure| panic!("{failure}\n{}", failure.run().timeline()));
        assert!(run.simulated() >= secs(1140));
        seen.extend(run.injected().map(|fault| fault.kind()));
    }
    // It has no Pods and no Lease, and does not listen for graceful restarts.
    assert_eq!(seen.len(), 18, "{seen:?}");
}

#[test]
fn only_the_chosen_kinds_strike_and_the_rate_scales_them() {
    let count = |rate| -> usize {
        let simulation =
            copier::simulation(Bug::None).faults(Faults::only([FaultKind::CutWatch]).rate(rate));
        let faults: Vec<_> = (0..5)
            .flat_map(|seed| simulation.run(seed).unwrap().injected().collect::<Vec<_>>())
            .collect();
        assert!(faults.iter().all(|fault| fault.kind() == FaultKind::CutWatch));
        faults.len()
    };
    assert_eq!(count(0.0), 0);
    assert!(count(4.0) > 2 * count(1.0));
}

#[test]
fn a_crash_between_two_writes_is_found_and_shrunk_to_the_crash() {
    let simulation = needs_a_crash();
    let report = first_report(&simulation);
    assert_eq!((report.check(), kinds(&report)), ("copied", vec![FaultKind::Crash]), "{report}");
    assert!(report.divergence().is_none());

    let replayed = simulation.replay(&report.replay().to_string().parse().unwrap()).unwrap_err();
    assert_eq!(replayed.run().timeline().to_string(), report.timeline().to_string());
    let scripted = needs_a_crash()
        .faults(Faults::script(report.faults().to_vec()))
        .run(report.seed())
        .unwrap_err();
    assert_eq!(scripted.check(), "copied");
    assert!(
        report.to_string().contains("Writes of the workload that matter (1 of 8):"),
        "{report}"
    );
}

#[test]
fn a_change_missed_in_a_gap_is_found() {
    let report = first_report(&copier::simulation(Bug::IgnoresRelist));
    assert!(report.faults().len() <= 2, "{report}");
    let expires =
        |kind: &FaultKind| matches!(kind, FaultKind::ExpiredHistory | FaultKind::ServerRestart);
    assert!(kinds(&report).iter().any(expires), "{report}");
}

#[test]
fn a_test_that_does_not_repeat_is_reported_with_its_first_divergence() {
    let runs = Cell::new(0);
    let report = Simulation::new(move |env| {
        let name = format!("run-{}", runs.replace(runs.get() + 1));
        async move {
            maps(&env).get_opt(&name).await.unwrap();
            std::future::pending().await
        }
    })
    .faults(Faults::none())
    .eventually("never", |_| Err("no".into()))
    .diagnose(1)
    .unwrap();
    let divergence = report.divergence().unwrap();
    assert!(
        divergence.first().contains("run-0") && divergence.second().contains("run-1"),
        "{report}"
    );
    assert!(report.to_string().contains("not deterministic"));
}

#[test]
fn secrets_stay_out_of_reports() {
    let simulation = Simulation::new(|env| async move {
        use futures_util::TryStreamExt;
        let secrets = Api::<Secret>::default_namespaced(env.client());
        let events = secrets.watch(&Default::default(), "0").await.unwrap();
        events.try_for_each(|_| async { Ok(()) }).await.unwrap();
    })
    .actor(|env| async move {
        let secrets = Api::<Secret>::default_namespaced(env.client());
        for turn in 0.. {
            let secret = json!({
                "apiVersion": "v1",
                "kind": "Secret",
                "metadata": { "name": "login", "annotations": { "copy": format!("hunter{turn}") } },
                // "hunter", then three bytes that change.
                "data": { "password": format!("aHVudGVy{turn:04}") },
            });
            secrets
                .patch("login", &PatchParams::apply("test"), &Patch::Apply(secret))
                .await
                .unwrap();
            sleep(secs(50)).await;
        }
    })
    .faults(Faults::script([Fault::lag(millis(100), secs(100))]));

    let failure = simulation.run(0).unwrap_err();
    let text =
        format!("{failure:?} {} {}", failure.run().timeline(), simulation.diagnose(0).unwrap());
    assert!(
        text.contains("data.password changed") && text.contains("arrives 100ms late"),
        "{text}"
    );
    assert!(!text.contains("hunter") && !text.contains("aHVudGVy"), "{text}");
}

#[test]
fn a_long_timeline_is_abridged_in_the_report() {
    let simulation =
        super::idle().eventually("never", |_| Err("no".into())).workload(|env| async move {
            for step in 0..200 {
                put(&maps(&env), "a", "source", &step.to_string()).await?;
            }
            Ok(())
        });
    let report = simulation.diagnose(0).unwrap();
    assert!(report.timeline().to_string().lines().count() > 400);
    assert!(report.to_string().lines().count() < 100, "{report}");
}

#[test]
fn malformed_replays_are_refused() {
    for text in ["", "x", "1:", "1:2,", "1:all", "-1", "1:2:", "1:2:3:4"] {
        assert!(text.parse::<Replay>().is_err(), "{text}");
    }
    for text in ["1", "1:none", "1:0,7", "1:none:2,3"] {
        assert_eq!(text.parse::<Replay>().unwrap().to_string(), text);
    }
}

#[test]
#[should_panic(expected = "1:0,2 names fault 2, but this test draws only 2 for that seed")]
fn a_replay_of_a_fault_that_does_not_exist_is_refused() {
    let simulation = super::idle().faults(Faults::script([Fault::expire_history(); 2]));
    let _ = simulation.replay(&"1:0,2".parse().unwrap());
}

#[test]
#[should_panic(expected = "was given no seeds")]
fn asserting_on_no_seeds_is_refused() {
    super::idle().assert_seeds([]);
}

#[test]
fn a_report_keeps_the_first_message_if_shrinking_led_to_another() {
    let simulation = Simulation::new(|env| async move {
        maps(&env).get_opt("a").await.expect("the first bug");
        panic!("the second bug");
    });
    let report = simulation.faults(Faults::script([Fault::reject(500)])).diagnose(0).unwrap();
    assert_eq!(super::placeless(report.message()), "panicked: the second bug");
    assert!(report.to_string().contains("Before shrinking: panicked: the first bug"), "{report}");
}

/// Passes alone. The test below runs it in other processes with a replay set.
#[test]
fn subject_of_replays() {
    let is_replay = std::env::var_os("KEELWATCH_SEED").is_some();
    if is_replay { needs_a_crash() } else { copier::simulation(Bug::None) }.assert_seeds([0]);
}

#[test]
fn the_variable_replays_a_run_exactly_in_another_process() {
    let in_child = |replay: &str| {
        let output = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", "harness::reports::subject_of_replays", "--nocapture"])
            .env("KEELWATCH_SEED", replay)
            .output()
            .unwrap();
        (output.status.success(), String::from_utf8(output.stderr).unwrap())
    };
    let simulation = needs_a_crash();
    let report = first_report(&simulation);

    let (passed, printed) = in_child(&report.replay().to_string());
    assert!(!passed && printed.contains(&report.timeline().to_string()), "{printed}");
    assert!(
        printed.contains(&format!("Replay with KEELWATCH_SEED={}", report.replay())),
        "{printed}"
    );

    let whole = simulation.run(report.seed());
    let whole = whole.as_ref().unwrap_or_else(|failure| failure.run());
    assert!(in_child(&report.seed().to_string()).1.contains(&whole.timeline().to_string()));
    assert!(in_child(&format!("{}:none", report.seed())).0);
    assert!(in_child("seven").1.contains("is not a replay"));

    let later = simulation.search(50..100).unwrap();
    assert!(in_child("50..100").1.contains(&format!("KEELWATCH_SEED={}\n", later.replay())));
    for range in ["7..7", "7..", "0..=7"] {
        assert!(in_child(range).1.contains("is not a range with seeds in it"), "{range}");
    }
}
