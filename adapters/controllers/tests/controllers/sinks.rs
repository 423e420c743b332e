//! Sinks that stall, hang and panic, in virtual time.

use std::fs;
use std::time::Duration;

use keelwatch_controllers::mirror::Directory;
use keelwatch_kube::ObjectConfig;
use keelwatch_kube::ops::Report;
use keelwatch_kube::registrar::{Config, Sink};
use keelwatch_sim::Cluster;
use keelwatch_testbed::{Admin, eventually};
use serde_json::json;
use tokio::runtime::Handle;
use tokio::time::{sleep, timeout};

use super::*;

const MAPS: &str = "/api/v1/namespaces/default/configmaps";
const SECOND: Duration = Duration::from_secs(1);

async fn with_maps(count: usize) -> (Admin, Process) {
    let client = Cluster::new(1).client();
    let admin = Admin::new(client.clone());
    for number in 0..count {
        admin.create_named(MAPS, &format!("m{number}")).await;
    }
    (admin, Process::new(client, 1))
}

#[tokio::test(start_paused = true)]
async fn a_stalled_registrar_and_one_that_leaves_mid_replay_harm_no_other() {
    let (admin, process) = with_maps(10).await;
    let [(_healthy, healthy_sink), (stalled, stalled_sink)] =
        [(); 2].map(|()| process.registrar(&[&core("ConfigMap")]));
    sleep(SECOND).await;
    stalled_sink.take_log();
    let stall = stalled_sink.keeper.turnstile.lock().await;

    let leaving_sink = Arc::new(Memory::default());
    let replay = leaving_sink.keeper.turnstile.lock().await;
    let one_by_one = Config::default().batch_size(1);
    let leaving = started(
        Registrar::builder(process.watches(), leaving_sink.clone()).config(one_by_one),
        &[&core("ConfigMap")],
    );
    sleep(SECOND).await;
    leaving.remove_source("a");
    drop(replay);

    for edit in 0..500 {
        admin.label(&format!("{MAPS}/m{}", edit % 2), "edit", &edit.to_string()).await;
        sleep(Duration::from_millis(10)).await;
    }
    assert_eq!(leaving_sink.take_log(), ["+ConfigMap default/m0", "-ConfigMap default/m0"]);
    assert_eq!(healthy_sink.take_log().len(), 510);
    let pending = stalled.status().counts[&core("ConfigMap")].pending;
    assert_eq!((pending, process.informers.status()[0].backlog()), (2, 0), "one entry per object");

    drop(stall);
    sleep(SECOND).await;
    assert_eq!(stalled_sink.take_log().len(), 3);
    assert_eq!(*stalled_sink.objects.lock(), *healthy_sink.objects.lock());
}

#[tokio::test(start_paused = true)]
async fn a_sink_that_hangs_or_panics_is_tried_again() {
    let (_, process) = with_maps(1).await;
    let (registrar, sink) = process.registrar(&[&core("ConfigMap")]);
    let failure = || registrar.status().sink_failure.map(|failure| failure.to_string());
    let hang = sink.keeper.turnstile.lock().await;
    sleep(SECOND * 61).await;
    assert_eq!(failure().unwrap(), "timed out: no answer within 60s");

    *sink.keeper.script.lock() = Some(Box::new(|_| panic!("on purpose")));
    drop(hang);
    sleep(SECOND * 5).await;
    assert_eq!(failure().unwrap(), "internal error: the sink panicked");

    *sink.keeper.script.lock() = None;
    registrar.ready().await.unwrap();
    assert_eq!((failure(), sink.take_log()), (None, vec!["+ConfigMap default/m0".into()]));
}

#[tokio::test(start_paused = true)]
async fn shutdown_finishes_the_batch_under_way_and_begins_no_other() {
    let (_, process) = with_maps(2).await;
    let (sink, one_by_one) = (Arc::new(Memory::default()), Config::default().batch_size(1));
    let stall = sink.keeper.turnstile.lock().await;
    let registrar = started(
        Registrar::builder(process.watches(), sink.clone()).config(one_by_one),
        &[&core("ConfigMap")],
    );
    sleep(SECOND).await;

    assert!(timeout(SECOND, registrar.shutdown()).await.is_err());
    drop(stall);
    registrar.shutdown().await;
    sleep(SECOND).await;
    assert_eq!((sink.names().len(), process.informers.status().len()), (1, 0));
    assert!(registrar.ready().await.is_err());
}

#[tokio::test(start_paused = true)]
async fn dropping_the_last_handle_ends_every_task() {
    let (_, process) = with_maps(1).await;
    sleep(SECOND).await;
    let tasks = || Handle::current().metrics().num_alive_tasks();
    let baseline = tasks();
    let (registrar, sink) = process.registrar(&[&core("ConfigMap"), &widgets("absent.example.io")]);
    registrar.ready().await.unwrap();
    assert!(tasks() > baseline);

    drop(registrar);
    sleep(SECOND).await;
    assert_eq!((tasks(), sink.names().len()), (baseline, 1));
}

#[tokio::test(start_paused = true)]
async fn what_is_held_of_an_unreadable_object_stays_until_it_is_readable_or_gone() {
    let (admin, process) = with_maps(2).await;
    let (first, sink) = process.registrar(&[&core("ConfigMap")]);
    first.ready().await.unwrap();
    first.shutdown().await;
    for name in ["m0", "m1"] {
        admin
            .patch(&format!("{MAPS}/{name}"), json!({ "data": { "text": "x".repeat(5000) } }))
            .await;
    }
    sink.take_log();

    let limit = ObjectConfig::default().max_object_bytes(2000);
    let informers = Informers::builder(admin.client()).object_config(limit).build();
    informers.start();
    let watches = InformerWatches::new(&informers, &process.discovery);
    let second = started(Registrar::builder(watches, sink.clone()), &[&core("ConfigMap")]);
    second.caught_up().await.unwrap();
    assert_eq!((sink.take_log().len(), second.status().errors.len()), (0, 2));

    admin.patch(&format!("{MAPS}/m0"), json!({ "data": null })).await;
    admin.delete(&format!("{MAPS}/m1")).await;
    sleep(SECOND * 31).await;
    assert_eq!(sink.take_log(), ["+ConfigMap default/m0", "-ConfigMap default/m1"]);
    assert_eq!(second.status().errors, []);
}

#[tokio::test(start_paused = true)]
async fn a_folder_of_many_files_is_whole_again_within_minutes() {
    let ((_, process), folder) = (with_maps(600).await, tempfile::tempdir().unwrap());
    let builder = Registrar::builder(process.watches(), Directory::open(folder.path()).unwrap());
    let registrar = started(builder, &[&core("ConfigMap")]);
    registrar.caught_up().await.unwrap();
    let last = folder.path().join("ConfigMap.v1/default/m99.json");
    let contents = fs::read(&last).unwrap();

    fs::write(&last, "edited").unwrap();
    sleep(SECOND * 120).await;
    assert_eq!(fs::read(&last).unwrap(), contents);

    fs::remove_dir_all(folder.path()).unwrap();
    eventually("the probe to fail", async || !registrar.waiting_for().is_empty()).await;
    registrar.caught_up().await.unwrap();
    assert_eq!(fs::read_dir(last.parent().unwrap()).unwrap().count(), 600);
    assert_eq!(registrar.waiting_for(), [""; 0]);
}

#[tokio::test]
async fn a_folder_is_not_mended_while_it_is_being_removed() {
    let ((_, process), folder) = (with_maps(2).await, tempfile::tempdir().unwrap());
    let directory = Arc::new(Directory::open(folder.path()).unwrap());
    let builder = Registrar::builder(process.watches(), directory.clone());
    let registrar = started(builder, &[&core("ConfigMap")]);
    registrar.caught_up().await.unwrap();
    registrar.shutdown().await;

    let journal = ".keelwatch-mirror";
    for file in [journal, "ConfigMap.v1/default/m0.json"] {
        fs::remove_file(folder.path().join(file)).unwrap();
        assert!(directory.inventory().await.is_err() && !folder.path().join(journal).exists());
    }
    let left = directory.inventory().await.unwrap();
    assert!(left.iter().map(|held| held.key().name()).eq(["m1"]));
    assert!(folder.path().join(journal).exists());
}
