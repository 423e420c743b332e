//! The clocks, randomness, signals and sockets that code sees inside a run.
#![cfg(all(target_os = "linux", target_env = "gnu"))]

use std::collections::{HashMap, HashSet};
use std::future::pending;
use std::io::{BufRead, BufReader, ErrorKind};
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::sync::{Arc, OnceLock};
use std::time::{Instant, SystemTime};

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use keelwatch_sim::{Env, Faults, Simulation};
use kube::runtime::controller::{Action, Controller};
use kube::{Api, ResourceExt};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::sleep;

use super::{Log, idle, maps, millis, put, secs};

const CHILD: &str = "KEELWATCH_TEST_IS_CHILD";

fn this_test_in_a_child(name: &str) -> Command {
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args(["--exact", &format!("harness::os::{name}"), "--nocapture"]).env(CHILD, "1");
    child
}

#[test]
fn the_system_clocks_follow_virtual_time_inside_a_run_only() {
    let (seen, before) = (Log::new(), SystemTime::now());
    Simulation::new(seen.with(|env, seen| async move {
        let started = Instant::now();
        sleep(secs(90)).await;
        assert_eq!(SystemTime::now(), env.cluster().now());
        let elsewhere = std::thread::spawn(SystemTime::now).join().unwrap();
        seen.push((started.elapsed(), jiff::Timestamp::now().to_string(), elsewhere));
        pending().await
    }))
    .faults(Faults::none())
    .run(0)
    .unwrap();
    let [(elapsed, now, elsewhere)] = &seen.take()[..] else { panic!("one start") };
    assert_eq!((*elapsed, &**now), (secs(90), "2030-01-01T00:01:30.000000001Z"));
    assert!((before..=SystemTime::now()).contains(elsewhere));
}

/// A number from each source of chance.
async fn draw() -> [String; 5] {
    thread_local!(static KEPT: u64 = getrandom::u64().unwrap());
    let mut old = [0; 9];
    getrandom_old::getrandom(&mut old).unwrap();
    let mut branches = String::new();
    for _ in 0..64 {
        branches.push(tokio::select! { () = async {} => 'a', () = async {} => 'b' });
    }
    [
        format!("{:?}", HashSet::<u8>::from_iter(0..32)),
        getrandom::u64().unwrap().to_string(),
        KEPT.with(u64::to_string),
        format!("{old:?}"),
        branches,
    ]
}

#[test]
fn chance_repeats_with_the_seed_whatever_ran_before() {
    let draws = Log::new();
    let simulation = Simulation::new(draws.with(|_, draws| async move {
        draws.push(draw().await);
        pending().await
    }))
    .faults(Faults::none());
    for seed in [1, 2, 1] {
        simulation.run(seed).unwrap();
    }
    let draws = draws.take();
    assert_eq!(draws[0], draws[2]);
    for (first, second) in draws[0].iter().zip(&draws[1]) {
        assert_ne!(first, second);
    }
    let outside = || std::thread::spawn(|| getrandom::u64().unwrap()).join().unwrap();
    assert_ne!(outside(), outside());
}

/// Reconciles many objects at once, and all again in the order of its store.
async fn on_kube_rs(env: Env) {
    let reconcile = async |map: Arc<ConfigMap>, maps: Arc<Api<ConfigMap>>| {
        let name = format!("{}-copy", map.name_any());
        put(&maps, &name, "copy", &super::value(&map)).await.map(|_| Action::await_change())
    };
    let later = futures_util::stream::once(sleep(secs(40)));
    Controller::new(maps(&env), kube::runtime::watcher::Config::default().labels("role=source"))
        .reconcile_all_on(later)
        .shutdown_on_signal()
        .run(reconcile, |_, _, _| Action::requeue(secs(1)), Arc::new(maps(&env)))
        .for_each(async |_| {})
        .await;
}

#[test]
fn a_seed_of_kube_rs_is_the_same_alone_in_another_process_as_after_other_seeds() {
    const NAME: &str =
        "a_seed_of_kube_rs_is_the_same_alone_in_another_process_as_after_other_seeds";
    let simulation = super::one_run(Simulation::new(on_kube_rs)).setup(|env| async move {
        for number in 0..12 {
            put(&maps(&env), &format!("map-{number}"), "source", "1").await?;
        }
        Ok(())
    });
    let timeline = |seed| simulation.run(seed).unwrap().timeline().to_string();
    if std::env::var_os(CHILD).is_some() {
        return println!("{}", timeline(3));
    }
    let last = (0..=3).map(timeline).collect::<Vec<_>>().pop().unwrap();
    let printed = String::from_utf8(this_test_in_a_child(NAME).output().unwrap().stdout).unwrap();
    assert!(last.contains("map-11-copy") && printed.contains(&last), "{last}\n{printed}");
}

#[test]
fn a_static_that_the_first_run_initialises_is_not_taken_for_nondeterminism() {
    static TABLE: OnceLock<HashMap<u8, u8>> = OnceLock::new();
    let simulation = Simulation::new(|env| async move {
        TABLE.get_or_init(HashMap::new);
        for number in HashSet::<u8>::from_iter(0..16) {
            maps(&env).get_opt(&format!("map-{number}")).await.unwrap();
        }
        panic!("a bug");
    });
    let report = simulation.faults(Faults::none()).diagnose(0).unwrap();
    assert!(report.divergence().is_none(), "{report}");
}

#[test]
fn listening_for_signals_works_and_ctrl_c_still_ends_the_tests() {
    const NAME: &str = "listening_for_signals_works_and_ctrl_c_still_ends_the_tests";
    if std::env::var_os(CHILD).is_some() {
        let listening = Simulation::new(|_| async {
            let mut terminate = signal(SignalKind::terminate()).unwrap();
            tokio::select! {
                interrupted = tokio::signal::ctrl_c() => panic!("{interrupted:?}"),
                _ = terminate.recv() => panic!("terminated"),
            }
        });
        listening.assert_seeds(0..2);
        println!("passed");
        return std::thread::sleep(secs(20));
    }
    // A shell's background jobs ignore SIGINT, and so would the child.
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:")).unwrap();
    let ignored = u64::from_str_radix(ignored.trim(), 16).unwrap();
    let mut child = this_test_in_a_child(NAME).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().ends_with("passed")));

    let (interrupt, terminate) = (SignalKind::interrupt(), SignalKind::terminate());
    let is_ignored = ignored & (1 << (interrupt.as_raw_value() - 1)) != 0;
    let signal = if is_ignored { terminate } else { interrupt }.as_raw_value();
    Command::new("kill").args([format!("-{signal}"), child.id().to_string()]).status().unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(signal));
}

#[test]
fn a_real_connection_fails_the_run_and_is_never_made() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let address = listener.local_addr().unwrap();
    let by_controller = Simulation::new(move |_| async move {
        tokio::spawn(tokio::net::TcpStream::connect(address));
        pending().await
    });
    let by_setup = idle().setup(move |_| async move { Ok(TcpStream::connect(address).map(drop)?) });
    for (simulation, who) in [(by_controller, "controller 1"), (by_setup, "a task of the test")] {
        let failure = simulation.run(0).unwrap_err();
        assert_eq!(failure.check(), "real I/O");
        let expected = format!("{who} tried to connect to {address}, but");
        assert!(failure.message().starts_with(&expected), "{failure}");
    }
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);

    let allowed = idle().setup(move |_| async move { Ok(TcpStream::connect(address).map(drop)?) });
    allowed.real_os().run(0).unwrap();
    listener.accept().unwrap();
}

#[test]
fn a_blocking_wait_takes_its_own_time_and_no_more() {
    let waiting = idle().workload(async |_| {
        sleep(secs(100)).await;
        let (began, (_sender, receiver)) = (Instant::now(), std::sync::mpsc::channel::<()>());
        assert!(receiver.recv_timeout(millis(10)).is_err());
        assert_eq!(began.elapsed(), millis(10));
        Ok(())
    });
    waiting.run(0).unwrap();
}

#[test]
fn a_controller_that_exits_fails_the_tests_and_says_so() {
    if std::env::var_os(CHILD).is_some() {
        return Simulation::new(|_| async { std::process::exit(0) }).assert_seeds(0..1);
    }
    let ended = this_test_in_a_child("a_controller_that_exits_fails_the_tests_and_says_so")
        .output()
        .unwrap();
    assert_eq!(ended.status.code(), Some(101));
    assert!(String::from_utf8_lossy(&ended.stderr).contains("a simulation called exit(0)"));
}

#[test]
fn other_real_io_fails_the_run_instead_of_hanging() {
    let datagrams =
        idle().actor(|_| async { _ = tokio::net::UdpSocket::bind("127.0.0.1:0").await });
    let pipes = idle().actor(|_| async { _ = tokio::net::unix::pipe::pipe() });
    let names =
        idle().actor(|_| async { _ = tokio::net::TcpStream::connect("db.invalid:1").await });
    let cases =
        [(datagrams, "datagram socket"), (pipes, "pipe"), (names, "look up \"db.invalid\"")];
    for (simulation, attempt) in cases {
        let failure = simulation.run(0).unwrap_err();
        assert!(failure.check() == "real I/O" && failure.message().contains(attempt), "{failure}");
    }
}

#[test]
fn every_replica_can_listen_on_a_port_that_is_taken() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    Simulation::new(move |_| async move {
        let listener = tokio::net::TcpListener::bind(address).await.unwrap();
        panic!("{:?}", listener.accept().await);
    })
    .replicas(2)
    .assert_seeds(0..2);
}

#[test]
fn time_waits_for_blocking_work() {
    let waits = Log::new();
    Simulation::new(waits.with(|_, waits| async move {
        let started = Instant::now();
        for _ in 0..3 {
            tokio::task::spawn_blocking(|| std::thread::sleep(millis(20))).await.unwrap();
        }
        waits.push(started.elapsed());
        pending().await
    }))
    .faults(Faults::none())
    .run(0)
    .unwrap();
    assert_eq!(waits.take(), [secs(0)]);
}

#[test]
fn a_spawned_task_that_only_yields_is_a_hot_loop() {
    let failure = Simulation::new(|_| async {
        tokio::spawn(async {
            loop {
                tokio::task::yield_now().await;
            }
        });
        pending().await
    })
    .faults(Faults::none())
    .run(0)
    .unwrap_err();
    assert_eq!(failure.message(), "controller 1 keeps running without letting time pass");
}

#[test]
fn a_report_says_when_the_operating_system_was_real() {
    let failing = || idle().eventually("never", |_| Err("no".into()));
    let says_so = |simulation: Simulation| {
        simulation.diagnose(0).unwrap().to_string().contains("system was not simulated")
    };
    assert_eq!((says_so(failing()), says_so(failing().real_os())), (false, true));
}
