//! Several processes, and the faults that strike a whole one.

use std::collections::BTreeSet;
use std::future::pending;
use std::time::Duration;

use futures_util::TryStreamExt;
use keelwatch_sim::{Env, Fault, FaultKind, Faults, RequestClass, Run, Simulation};
use kube::api::WatchParams;
use tokio::time::{Instant, sleep};

use super::{Log, idle, maps, one_run, put, secs};

/// The lines of the timeline that hold `text`, with single spaces.
fn lines(run: &Run, text: &str) -> Vec<String> {
    let timeline = run.timeline().to_string();
    let lines = timeline.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" "));
    lines.filter(|line| line.contains(text)).collect()
}

/// The seconds at which a task that the controller spawned ticks, three times a life.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn ticks(fault: Fault) -> Vec<u64> {
    let (sender, ticks) = std::sync::mpsc::channel();
    one_run(Simulation::new(move |env| {
        let (sender, clock) = (sender.clone(), env.clock());
        tokio::spawn(async move {
            for _ in 0..3 {
                sleep(secs(10)).await;
                sender.send(clock.now().duration_since(std::time::UNIX_EPOCH).unwrap()).unwrap();
            }
        });
        pending()
    }))
    .faults(Faults::script([fault.at(secs(15))]))
    .run(0)
    .unwrap();
    ticks.try_iter().map(|time| time.as_secs() % 3600).collect()
}

#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn spawned_tasks_end_in_a_crash_freeze_in_a_pause_and_run_on_in_a_partition() {
    assert_eq!(ticks(Fault::crash(secs(1))), [10, 26, 36, 46]);
    assert_eq!(ticks(Fault::pause(secs(40))), [10, 55, 65]);
    assert_eq!(ticks(Fault::partition(secs(40))), [10, 20, 30]);
}

#[test]
fn each_process_has_its_own_name_seed_and_life() {
    let starts = Log::new();
    let start = || {
        starts.with(|env, starts| async move {
            starts.push((env.name(), env.seed()));
            pending().await
        })
    };
    let crash = |process| Fault::crash(secs(1)).in_process(process).at(secs(10));
    let simulation = Simulation::new(start()).replicas(2).operator("backups", start());
    let run = one_run(simulation).faults(Faults::script([crash(1), crash(5)])).run(0).unwrap();
    let (names, seeds): (Vec<_>, BTreeSet<_>) = starts.take().into_iter().unzip();
    assert_eq!(names, ["controller-0", "controller-1", "backups", "controller-1", "backups"]);
    assert_eq!(seeds.len(), 5);
    assert_eq!(
        lines(&run, "crashes"),
        ["10.000 controller-1 1 crashes", "10.000 backups 1 crashes"]
    );
}

#[test]
fn a_fault_counts_and_strikes_only_the_requests_of_its_process() {
    let run = Simulation::new(|env| async move {
        for _ in 0..3 {
            _ = maps(&env).get_opt("a").await;
        }
        pending().await
    })
    .replicas(2)
    .faults(Faults::script([Fault::reject(503).on(RequestClass::Get, 2).in_process(1)]))
    .run(0)
    .unwrap();
    let statuses = |who| -> Vec<_> {
        lines(&run, who)
            .iter()
            .map(|line| line.split_once("-> ").unwrap().1[..3].to_owned())
            .collect()
    };
    assert_eq!(statuses("controller-0 1 GET"), ["404", "404", "404"]);
    assert_eq!(statuses("controller-1 1 GET"), ["404", "503", "404"]);
}

#[test]
fn the_default_has_the_kinds_that_the_standard_lacks() {
    let pauses = |simulation: Simulation| {
        let timeline = |seed| simulation.run(seed).unwrap().timeline().to_string();
        (0..20).map(timeline).any(|timeline| timeline.contains("pause"))
    };
    let default = || Simulation::new(|_| std::future::pending());
    assert_eq!([default().faults(Faults::standard()), default()].map(pauses), [false, true]);
}

#[test]
fn drawn_faults_reach_every_replica_and_repeat() {
    let simulation = idle().replicas(3).faults(Faults::only([FaultKind::Crash]).rate(10.0));
    let run = simulation.run(0).unwrap();
    let crashes = [0, 1, 2].map(|replica| lines(&run, &format!("controller-{replica} 1 crashes")));
    assert!(crashes.iter().all(|lines| lines.len() == 1), "{}", run.timeline());
    assert_eq!(run.timeline().to_string(), simulation.run(0).unwrap().timeline().to_string());
}

#[test]
fn a_partition_holds_the_watches_of_one_process_and_a_pause_does_too() {
    for fault in [Fault::partition(secs(30)), Fault::pause(secs(30))] {
        let seen = Log::new();
        one_run(Simulation::new(seen.with(|env, seen| async move {
            let started = Instant::now();
            let changes = WatchParams::default().disable_bookmarks();
            let events = maps(&env).watch(&changes, "0").await.unwrap();
            std::pin::pin!(events).try_next().await.unwrap();
            seen.push(format!("{} at {}", env.name(), started.elapsed().as_secs()));
            pending().await
        })))
        .replicas(2)
        .workload(|env| async move {
            sleep(secs(10)).await;
            Ok(put(&maps(&env), "a", "source", "1").await.map(drop)?)
        })
        .faults(Faults::script([fault.at(secs(5))]))
        .run(0)
        .unwrap();
        assert_eq!(seen.take(), ["controller-1 at 10", "controller-0 at 35"], "{fault}");
    }
}

#[test]
fn a_held_write_lands_late_and_at_the_latest_when_faults_stop() {
    let stored = |fault: Fault, simulation: fn(Simulation) -> Simulation| {
        let writer = Simulation::new(|env| async move {
            put(&maps(&env), "a", "source", "1").await.unwrap();
            pending().await
        });
        let faults = Faults::script([fault.on(RequestClass::Write, 1)]);
        let run = simulation(writer).faults(faults).run(0).unwrap();
        lines(&run, "stored ConfigMap")[0].split('.').next().unwrap().to_owned()
    };
    for simulation in [std::convert::identity, Simulation::real_os] {
        for fault in [Fault::partition, Fault::pause] {
            assert_eq!(stored(fault(secs(30)), simulation), "30");
            assert_eq!(stored(fault(Duration::MAX), simulation), "120");
        }
    }
}

#[test]
fn a_graceful_restart_asks_first_and_kills_after_the_grace_period() {
    let life = |cleanup: Option<Duration>| {
        let simulation = Simulation::new(move |env: Env| async move {
            let Some(cleanup) = cleanup else { return pending().await };
            env.shutdown_requested().await;
            sleep(cleanup).await;
        });
        let restart = Fault::restart_gracefully(secs(30)).at(secs(10));
        lines(&simulation.faults(Faults::script([restart])).run(0).unwrap(), "controller")
            .split_off(1)
    };
    assert_eq!(life(Some(secs(2))), ["12.000 controller 1 returns", "17.000 controller 2 starts"]);
    assert_eq!(life(Some(secs(50))), ["40.000 controller 1 crashes", "45.000 controller 2 starts"]);
    assert_eq!(life(None), [""; 0]);
}

#[test]
#[should_panic(expected = "1 to 16 replicas, not 0")]
fn an_operator_has_at_least_one_replica() {
    let _ = idle().replicas(0);
}

#[test]
#[should_panic(expected = "already an operator named \"controller\"")]
fn operators_have_different_names() {
    let _ = idle().operator("controller", |_| pending());
}
