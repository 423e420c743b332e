use std::process::Command;

use keelwatch_kube::{Informers, LeaderElection};
use keelwatch_sim::Env;

use super::simulation::{run_operator, simulation};
use super::{operator, sweeper};

async fn run_elected(env: Env) {
    let leadership = LeaderElection::new(env.client(), "default", "sites").start();
    let informers = Informers::new(env.client());
    let (controller, context) = operator::controller(&informers).unwrap();
    let (sweeper, for_sweeper) = sweeper::controller(&informers);
    informers.start();
    let controller = controller.shutdown_on_signal().graceful_shutdown_on(env.shutdown_requested());
    let sweeper = sweeper.graceful_shutdown_on(env.shutdown_requested());
    tokio::try_join!(
        controller.leader(&leadership).run(operator::reconcile, context),
        sweeper.leader(&leadership).run(sweeper::reconcile, for_sweeper)
    )
    .unwrap();
}

#[test]
fn the_example_converges_under_every_kind_of_fault() {
    simulation(run_operator).assert_seeds(0..30);
}

#[test]
fn it_converges_under_leader_election_too() {
    simulation(run_elected).assert_seeds(1..8);
}

#[test]
fn it_converges_with_a_rival_replica() {
    simulation(run_elected).replicas(2).assert_seeds(1..6);
}

#[test]
fn equal_seeds_give_equal_timelines_in_another_process() {
    const CHILD: &str = "KEELWATCH_TEST_PRINTS_TIMELINES";
    let simulation = simulation(run_elected).replicas(2);
    let timelines: Vec<_> =
        (1..4).map(|seed| simulation.run(seed).unwrap().timeline().to_string()).collect();
    if std::env::var_os(CHILD).is_some() {
        return println!("{timelines:?}");
    }
    let mut child = Command::new(std::env::current_exe().unwrap());
    child
        .args(["equal_seeds_give_equal_timelines_in_another_process", "--nocapture"])
        .env(CHILD, "1");
    let printed = String::from_utf8(child.output().unwrap().stdout).unwrap();
    assert!(printed.contains(&format!("{timelines:?}")));
    assert_ne!(timelines[0], timelines[1]);
}
