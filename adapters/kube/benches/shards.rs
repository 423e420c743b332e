//! What more replicas bring on a real server, and what many cost in the simulator.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use k8s_openapi::api::core::v1::ConfigMap;
use keelwatch_kube::{Action, Controller, Informers, Key, Sharding, Shards};
use keelwatch_sim::Cluster;
use keelwatch_testbed::{ControlPlane, User};
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::runtime::Builder;
use tokio::sync::broadcast;
use tokio::time::{Instant, sleep};

const OBJECTS: usize = 4000;
/// What each reconciliation waits for.
const LATENCY: Duration = Duration::from_millis(100);
const ROUNDS: usize = 3;
const MOMENT: Duration = Duration::from_millis(10);

fn main() {
    let runtime = || {
        let mut builder = Builder::new_current_thread();
        builder.enable_all();
        builder
    };
    runtime().start_paused(true).build().unwrap().block_on(async {
        for (replicas, buckets) in [(3, 16), (50, 256)] {
            settle(replicas, buckets).await;
        }
    });
    runtime().build().unwrap().block_on(async {
        let plane = ControlPlane::start(&[]).await;
        let admin = plane.admin();
        let maps = admin.namespace("work").await;
        let create = async |number| drop(admin.create_named(&maps, &format!("map-{number}")).await);
        stream::iter(0..OBJECTS).for_each_concurrent(8, create).await;
        let [one, four] = [rate(&plane, 1).await, rate(&plane, 4).await];
        println!(
            "reconciles a second: {one:.0} on one replica, {four:.0} on four; ratio {:.2}",
            four / one
        );
    });
}

async fn settle(replicas: usize, buckets: u32) {
    let (cluster, began) = (Cluster::new(1), Instant::now());
    let all = Vec::from_iter((0..replicas as u64).map(|seed| {
        let shards =
            Sharding::new(cluster.client(), "default", "set").buckets(buckets).seed(seed).start();
        shards.holds(&Key::cluster_scoped("any"));
        shards
    }));
    until_settled(&all).await;
    let (took, before) = (began.elapsed(), cluster.revision());
    sleep(Duration::from_secs(20)).await;
    assert!(all.iter().all(|shards| is_settled(shards, replicas)));
    let writes = (cluster.revision() - before) as f64 / 20.0;
    println!(
        "{replicas} replicas, {buckets} buckets: settled after {took:.1?}, then {writes:.1} writes a second"
    );
}

fn is_settled(shards: &Shards, replicas: usize) -> bool {
    let status = shards.status();
    status.members.len() == replicas
        && status.buckets.iter().all(|bucket| bucket.holder == bucket.assignee)
}

async fn until_settled(all: &[Shards]) {
    for _ in 0..600 {
        if all.iter().all(|shards| is_settled(shards, all.len())) {
            return;
        }
        sleep(10 * MOMENT).await;
    }
    panic!("the shards do not settle");
}

/// The median of the rounds, in each of which every object is reconciled once.
async fn rate(plane: &ControlPlane, replicas: usize) -> f64 {
    let (done, (trigger, _)) = (Arc::new(Mutex::new(Vec::new())), broadcast::channel(1));
    let all = Vec::from_iter((0..replicas).map(|_| {
        let client = plane.client(&User::admin());
        let shards = Sharding::new(client.clone(), "work", format!("of-{replicas}")).start();
        let informers = Informers::new(client);
        informers.start();
        let rounds =
            stream::unfold(trigger.subscribe(), async |mut it| Some((it.recv().await.ok()?, it)));
        let reconcile = async |map: Arc<ConfigMap>, done: Arc<Mutex<Vec<String>>>| {
            sleep(LATENCY).await;
            done.lock().push(map.name_any());
            Ok::<_, Infallible>(Action::await_change())
        };
        let controller =
            Controller::new(informers.select::<ConfigMap>().namespace("work").informer());
        tokio::spawn(
            controller.sharded(&shards).reconcile_all_on(rounds).run(reconcile, done.clone()),
        );
        shards
    }));
    until_settled(&all).await;
    while {
        sleep(Duration::from_secs(1)).await;
        !std::mem::take(&mut *done.lock()).is_empty()
    } {}

    let mut rates = Vec::new();
    for _ in 0..ROUNDS {
        let began = Instant::now();
        trigger.send(()).unwrap();
        while done.lock().len() < OBJECTS {
            sleep(MOMENT).await;
        }
        rates.push(OBJECTS as f64 / began.elapsed().as_secs_f64());
        assert_eq!(BTreeSet::from_iter(std::mem::take(&mut *done.lock())).len(), OBJECTS);
    }
    for shards in all {
        shards.release().await;
    }
    rates.sort_by(f64::total_cmp);
    rates[ROUNDS / 2]
}
