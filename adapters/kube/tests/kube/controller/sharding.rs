use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;

use keelwatch_kube::ops::Report;
use keelwatch_kube::{Key, LeaderElection, Sharding, Shards};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::leading::severable;
use super::*;

const NAMES: usize = 40;

fn sharding(client: kube::Client, identity: &str) -> Sharding {
    Sharding::new(client, "default", "maps")
        .identity(identity)
        .seed(identity.len() as u64)
        .buckets(4)
}

fn key(name: &str) -> Key {
    Key::namespaced("default", name)
}

fn names() -> impl Iterator<Item = String> {
    (0..NAMES).map(|number| format!("map-{number}"))
}

fn held_by(shards: &Shards) -> BTreeSet<String> {
    names().filter(|name| shards.holds(&key(name))).collect()
}

/// One process.
struct Replica {
    stage: Stage,
    shards: Shards,
}

impl Replica {
    async fn first() -> Self {
        let replica = Self::on(&Cluster::new(1), "first");
        for name in names() {
            replica.stage.set::<ConfigMap>(&name, json!({})).await;
        }
        replica
    }

    fn on(cluster: &Cluster, identity: &str) -> Self {
        Self {
            stage: Stage::on(cluster.clone()),
            shards: sharding(cluster.client(), identity).start(),
        }
    }

    fn peer(&self, identity: &str) -> Self {
        Self::on(&self.stage.cluster, identity)
    }

    /// It shuts down when the sender is dropped.
    fn controller(&self) -> (Controller<ConfigMap>, oneshot::Sender<()>) {
        let (stop, stopped) = oneshot::channel();
        let controller = Controller::new(&self.stage.maps).sharded(&self.shards);
        (controller.graceful_shutdown_on(async { _ = stopped.await }), stop)
    }

    fn run(&self) -> oneshot::Sender<()> {
        let (controller, stop) = self.controller();
        self.stage.run(controller);
        stop
    }

    /// Each that has been logged, which must have been only once.
    async fn reconciled(&self) -> BTreeSet<String> {
        let log = self.stage.log.take().await;
        let names = BTreeSet::from_iter(log.iter().cloned());
        assert_eq!(names.len(), log.len(), "{log:?}");
        names
    }
}

#[tokio::test(start_paused = true)]
async fn each_object_has_one_replica_and_a_move_reconciles_only_what_moved() {
    let first = Replica::first().await;
    let stop_first = first.run();
    assert_eq!(first.reconciled().await, names().collect());

    let second = first.peer("the second");
    let _running = second.run();
    let moved = second.reconciled().await;
    assert_eq!((&moved, first.reconciled().await.len()), (&held_by(&second.shards), 0));
    let stayed = held_by(&first.shards);
    assert!(moved.is_disjoint(&stayed) && moved.len() + stayed.len() == NAMES && moved.len() > 10);

    for name in names() {
        first.stage.label::<ConfigMap>(&name, "all").await;
    }
    assert_eq!((&first.reconciled().await, &second.reconciled().await), (&stayed, &moved));
    let report = second.shards.report();
    assert_eq!(report["members"].as_array().unwrap().len(), 2);
    let bucket = second.shards.bucket_of(&key(stayed.first().unwrap())) as usize;
    assert_eq!(
        report["buckets"][bucket],
        json!({ "holder": "first", "assignee": "first", "running": 0 })
    );

    drop(stop_first);
    assert_eq!(second.reconciled().await, stayed);
    assert_eq!(second.shards.status().members, ["the second"]);
}

#[tokio::test(start_paused = true)]
async fn a_replica_takes_nothing_until_all_its_controllers_are_ready_and_keeps_it_until_all_stop() {
    let first = Replica::first().await;
    let unstarted = Informers::new(first.stage.cluster.client());
    let (early, late) = (first.run(), first.controller());
    first.stage.run(late.0.reads(unstarted.typed::<Secret>()));
    assert_eq!(first.stage.log.take().await.len(), 0);
    unstarted.start();
    assert_eq!(first.stage.log.take().await.len(), 2 * NAMES);

    drop(early);
    sleep(SECOND).await;
    assert_eq!(held_by(&first.shards).len(), NAMES);
    drop(late.1);
    sleep(SECOND).await;
    assert!(first.shards.is_released() && held_by(&first.shards).is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_running_reconcile_finishes_before_its_bucket_moves_also_if_its_object_is_recreated() {
    let first = Replica::first().await;
    let (controller, stop) = first.controller();
    let slow = async |map: Arc<ConfigMap>, log: Arc<Log>| {
        if map.name_any() == "map-0" {
            sleep(SECOND * 60).await;
            log.push("finished");
        }
        Ok::<_, String>(Action::await_change())
    };
    let running = tokio::spawn(controller.run(slow, first.stage.log.clone()));
    sleep(SECOND).await;
    let second = first.peer("the second");
    let _running = second.run();
    drop(stop);
    first.stage.delete::<ConfigMap>("map-0").await;
    first.stage.set::<ConfigMap>("map-0", json!({})).await;

    sleep(SECOND * 50).await;
    let bucket_of = |name: &str| second.shards.bucket_of(&key(name));
    let (neighbours, others) = names().partition(|name| bucket_of(name) == bucket_of("map-0"));
    assert_eq!(second.reconciled().await, others);
    running.await.unwrap().unwrap();
    assert_eq!(first.stage.log.take().await, ["finished"]);
    assert_eq!(second.reconciled().await, neighbours);
}

#[tokio::test(start_paused = true)]
async fn a_successor_whose_watch_lags_waits_for_it() {
    let first = Replica::first().await;
    let second = first.peer("the second");
    let (stop_first, (controller, _stop)) = (first.run(), second.controller());
    let handle = controller.handle();
    second.stage.run(controller.reads(second.stage.informers.typed::<Secret>()));
    sleep(SECOND * 5).await;
    let moving = held_by(&first.shards);
    second.stage.log.take().await;

    second.stage.tap.stalls.store(true, Relaxed);
    first.stage.set::<Secret>("child", json!({})).await;
    drop(stop_first);
    sleep(SECOND * 2).await;
    assert_eq!((held_by(&second.shards).len(), second.reconciled().await.len()), (NAMES, 0));
    assert_eq!(handle.status().catching_up.len(), 1);
    second.stage.tap.stalls.store(false, Relaxed);
    sleep(SECOND).await;
    assert_eq!(second.reconciled().await, moving);
}

#[tokio::test(start_paused = true)]
async fn a_deletion_during_a_move_is_reported_and_a_move_is_none() {
    let first = Replica::first().await;
    let second = first.peer("the second");
    let start = |replica: &Replica| {
        let (controller, stop) = replica.controller();
        let idle = async |_, _| Ok::<_, String>(Action::await_change());
        let forget = async |map: Arc<ConfigMap>, log: Arc<Log>| {
            log.push(map.name_any());
            Ok(())
        };
        (tokio::spawn(controller.run(idle, replica.stage.log.clone()).on_delete(forget)), stop)
    };
    let (first_running, _second_running) = (start(&first), start(&second));
    sleep(SECOND * 5).await;
    let [long_before, during, ..] = &Vec::from_iter(held_by(&first.shards))[..] else { panic!() };
    first.stage.delete::<ConfigMap>(long_before).await;
    assert_eq!(first.stage.log.take().await, [&**long_before]);
    sleep(SECOND * 120).await;

    // It dies without releasing anything.
    first_running.0.abort();
    let Replica { stage, shards } = first;
    drop(shards);
    stage.delete::<ConfigMap>(during).await;
    sleep(SECOND * 19).await;
    assert_eq!(second.stage.log.take().await, [&**during]);
    assert_eq!((held_by(&second.shards).len(), stage.log.take().await.len()), (NAMES, 0));
}

#[tokio::test(start_paused = true)]
async fn a_deletion_that_the_old_holder_could_not_report_is_reported_by_the_new_one() {
    let first = Replica::first().await;
    let second = first.peer("the second");
    let idle = async |_, _| Ok::<_, String>(Action::await_change());
    let ((failing, stop_first), (working, _stop)) = (first.controller(), second.controller());
    tokio::spawn(
        failing.run(idle, Arc::new(Log::default())).on_delete(async |_, _| Err("no".into())),
    );
    let forget = async |map: Arc<ConfigMap>, log: Arc<Log>| {
        log.push(map.uid().unwrap());
        Ok(())
    };
    tokio::spawn(working.run(idle, second.stage.log.clone()).on_delete(forget));
    sleep(SECOND * 5).await;

    let (name, mut uids) = (held_by(&first.shards).pop_first().unwrap(), Vec::new());
    for _ in 0..2 {
        uids.extend(first.stage.set::<ConfigMap>(&name, json!({})).await.uid());
        sleep(SECOND).await;
        first.stage.delete::<ConfigMap>(&name).await;
    }
    sleep(SECOND * 60).await;
    assert_eq!(second.stage.log.take().await.len(), 0);
    drop(stop_first);
    assert_eq!(second.stage.log.take().await, uids);
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_is_cut_off_cancels_its_work_before_another_begins() {
    let stage = Stage::new().await;
    let (client, severed) = severable(stage.cluster.client());
    let (shards, ends) = (sharding(client, "first").start(), Arc::new(Mutex::new(Vec::new())));
    let mut running = Controller::new(&stage.maps).sharded(&shards).run(endless, ends.clone());
    // From here on nobody polls the controller, and its work must stop all the same.
    assert!(tokio::time::timeout(SECOND * 5, running.next()).await.is_err());

    let (other, cut_at) = (sharding(stage.cluster.client(), "the second").start(), Instant::now());
    severed.store(true, Relaxed);
    let took_over = other.while_holding(&key("a"), async { Instant::now() }).await.unwrap();
    assert!(matches!(ends.lock()[..], [first, last] if first.max(last) + SECOND * 4 <= took_over));
    assert!(took_over <= cut_at + SECOND * 20);
}

#[tokio::test(start_paused = true)]
async fn other_work_is_dropped_when_its_key_moves_and_a_key_function_keeps_objects_together() {
    let cluster = Cluster::new(1);
    let by_namespace = |identity| {
        let sharding = sharding(cluster.client(), identity);
        sharding.key("namespace", |key| key.namespace().expect("it is namespaced").into()).start()
    };
    let (first, second) = (by_namespace("first"), by_namespace("the second"));
    assert_eq!(BTreeSet::from_iter(names().map(|name| first.bucket_of(&key(&name)))).len(), 1);
    let node = Key::cluster_scoped("node");
    assert_eq!(first.bucket_of(&node), second.bucket_of(&node));

    let key = key("a");
    let for_ever = first.while_holding(&key, std::future::pending::<()>());
    let take_over = async {
        sleep(SECOND).await;
        assert!(first.holds(&key));
        first.release().await;
        second.while_holding(&key, async { "done" }).await
    };
    assert_eq!(tokio::join!(for_ever, take_over), (None, Some("done")));
}

#[tokio::test(start_paused = true)]
async fn a_leader_or_other_settings_keep_a_replica_from_working_and_it_says_which() {
    let first = Replica::first().await;
    let client = first.stage.cluster.client();
    let leader = LeaderElection::new(client.clone(), "default", "maps").identity("old").start();
    sleep(SECOND).await;
    let _running = first.run();
    sleep(SECOND * 60).await;
    assert_eq!(first.reconciled().await.len(), 0);
    assert_eq!(first.shards.waiting_for(), ["the Lease is held by old"]);
    leader.release().await;
    sleep(SECOND * 4).await;
    assert_eq!((first.reconciled().await.len(), first.shards.waiting_for().len()), (NAMES, 0));

    let odd =
        Replica { shards: sharding(client, "odd").buckets(5).start(), ..first.peer("unused") };
    let _running = odd.run();
    sleep(SECOND * 60).await;
    assert_eq!(odd.reconciled().await.len(), 0);
    assert_eq!(odd.shards.report()["refusedBy"], "shards v1: 4 buckets by namespace/name, for 15s");
    assert_eq!(held_by(&first.shards).len(), NAMES);
}
