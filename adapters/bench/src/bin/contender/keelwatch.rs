//! Each job as a user of keelwatch would write it.

use std::convert::Infallible;
use std::future::ready;
use std::hint::black_box;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use keelwatch_bench::{Contender, Figure, Gadget, Job, gadget_kind};
use keelwatch_kube::{Action, Change, Controller, Index, Informer, Informers, Subscribe};
use kube::Client;
use serde::Deserialize;

use crate::Meter;
use crate::work::{self, Kind, Rounds, Seen, Targets, node_of};

const PATIENCE: Duration = Duration::from_secs(600);

#[derive(Deserialize)]
struct Placement {
    spec: Spec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    node_name: Option<String>,
}

fn by_node(pods: &Informer<Pod>) -> Index<Pod> {
    pods.index("node", |pod: &Placement| pod.spec.node_name.clone()).unwrap()
}

pub(crate) async fn run(client: Client, contender: Contender, job: Job, meter: &mut Meter) {
    let informers = Informers::new(client.clone());
    informers.start();
    match job {
        Job::SyncPods => {
            let pods = informers.typed::<Pod>();
            let index = (contender == Contender::Indexed).then(|| by_node(&pods));
            if contender == Contender::Decoding {
                pods.wait_for_sync(PATIENCE).await.unwrap();
                pods.state().unwrap().for_each(|pod| drop(black_box(pod.unwrap())));
            }
            sync(&informers, std::slice::from_ref(&pods), meter).await;
            if let Some(index) = index {
                let targets = Targets::among(pods.state().unwrap().flatten());
                targets.count_on_each_node(|node| index.get(node).unwrap().flatten().count());
            }
        }
        Job::SyncSecrets => sync(&informers, &[informers.typed::<Secret>()], meter).await,
        Job::SyncGadgets(kinds) => {
            let informer = |n| informers.select_with::<Gadget>(&gadget_kind(n)).informer();
            sync(&informers, &Vec::from_iter((0..kinds).map(informer)), meter).await;
        }
        Job::FollowPods => follow(&client, contender, informers.typed::<Pod>(), meter).await,
        Job::FollowConfigMaps => {
            follow(&client, contender, informers.typed::<ConfigMap>(), meter).await;
        }
        Job::ReadPods(span) => read(informers.typed(), Duration::from_millis(span), meter).await,
        Job::Reconcile { objects, rounds } => {
            reconcile(informers.typed(), (objects, rounds), meter).await;
        }
    }
}

async fn sync<K: Kind>(informers: &Informers, each: &[Informer<K>], meter: &mut Meter) {
    informers.wait_for_sync(PATIENCE).await.unwrap();
    work::settle().await;
    meter.stop();
    each.iter().for_each(|informer| finish(informer, meter));
}

async fn follow<K: Kind>(
    client: &Client,
    who: Contender,
    informer: Informer<K>,
    meter: &mut Meter,
) {
    let _stalled = (who == Contender::Stalled).then(|| informer.subscribe().unwrap());
    // Events that were merged on the way would be work not done.
    let mut changes = informer.subscribe_with(Subscribe::default().every_state()).unwrap();
    while !matches!(changes.next().await.unwrap(), Change::Synced) {}
    let seen = changes.filter_map(|change| {
        ready(change.object().map(|object| {
            if who == Contender::Decoding {
                black_box(object.read().unwrap());
            }
            Seen::of(object.metadata().name())
        }))
    });
    work::follow(client, meter, seen).await;
    finish(&informer, meter);
}

async fn read(pods: Informer<Pod>, span: Duration, meter: &mut Meter) {
    let (kept, view) = (pods.clone().keep_decoded(), pods.view::<Placement>());
    let indexes = [by_node(&pods), by_node(&kept)];
    pods.wait_for_sync(PATIENCE).await.unwrap();
    let targets = Targets::among(pods.state().unwrap().flatten());
    let look_up = |index: &Index<Pod>, number| {
        targets.count_on_node(number, |node| index.get(node).unwrap().flatten().count());
    };
    let scan = |pods: &Informer<Pod>, number| {
        targets.count_on_node(number, |node| {
            pods.state().unwrap().flatten().filter(|pod| node_of(pod) == Some(node)).count()
        });
    };
    let scan_view = |node: &str| {
        let placements = view.state().unwrap().flatten();
        placements.filter(|pod| pod.spec.node_name.as_deref() == Some(node)).count()
    };
    meter.time(Figure::HotGet, span, |_| pods.get(targets.pod(0)).unwrap().unwrap());
    meter.time(Figure::ColdGet, span, |n| pods.get(targets.pod(n)).unwrap().unwrap());
    meter.time(Figure::HotNode, span, |_| look_up(&indexes[0], 0));
    meter.time(Figure::ColdNode, span, |n| look_up(&indexes[0], n));
    meter.time(Figure::Scan, span, |n| scan(&pods, n));
    meter.time(Figure::ViewScan, span, |n| targets.count_on_node(n, scan_view));
    meter.time(Figure::KeptScan, span, |n| scan(&kept, n));
    meter.time(Figure::KeptNode, span, |n| look_up(&indexes[1], n));
    finish(&pods, meter);
}

async fn reconcile(maps: Informer<ConfigMap>, size: (usize, usize), meter: &mut Meter) {
    let rounds = Rounds::default();
    let outcomes = Controller::new(maps.clone())
        .reconcile_all_on(rounds.trigger())
        .run(async |_, _| Ok::<_, Infallible>(Action::await_change()), Arc::new(()));
    let mut successes = outcomes.map(|outcome| outcome.unwrap().0.name).boxed();
    rounds.measure(meter, size, &mut successes).await;
    finish(&maps, meter);
}

fn finish<K: Kind>(informer: &Informer<K>, meter: &mut Meter) {
    meter.report.contents.add::<K>(informer.state().unwrap().map(Result::unwrap));
}
