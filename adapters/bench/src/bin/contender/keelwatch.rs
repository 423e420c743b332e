//! Each job as a user of keelwatch would write it.

use std::convert::Infallible;
use std::future::ready;
use std::hint::black_box;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use keelwatch_bench::{Contender, Figure, Gadget, Job, gadget_kind, is_sampled};
use keelwatch_kube::{
    Action, Change, Controller, Index, Informer, InformerConfig, Informers, Metadata, Subscribe,
};
use kube::Client;
use serde::Deserialize;

use crate::Meter;
use crate::operation::Operation;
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
    let config = InformerConfig::default().protobuf(contender != Contender::Json);
    let informers = Informers::builder(client.clone()).informer_config(config).build();
    informers.start();
    if let Contender::Budgeted(bytes) = contender {
        keelwatch_kube::set_decoded_budget(bytes);
    }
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
        Job::SyncManyPods(count) => {
            let pods = informers.typed::<Pod>();
            pods.wait_for_sync(PATIENCE).await.unwrap();
            meter.stop();
            assert_eq!(pods.state().unwrap().len(), count);
            let all = pods.state().unwrap().cached().map(Result::unwrap);
            let sample = all.filter(|pod| is_sampled(pod.metadata().uid()));
            meter.report.contents.add::<Pod>(sample.map(|pod| pod.read().unwrap()));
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
        Job::ScanPods(span) => {
            scan(informers.typed(), contender, Duration::from_millis(span), meter).await;
        }
        Job::Operate { objects, rounds, changes } => {
            operate(&informers, Operation::new(objects, rounds, changes), meter).await;
        }
        Job::RestAfterScans(_) => unreachable!("that is for `weighed`"),
        Job::Reconcile { objects, rounds } => {
            reconcile(informers.typed(), (objects, rounds), meter).await;
        }
    }
}

async fn sync<K: Kind>(informers: &Informers, each: &[Informer<K>], meter: &mut Meter) {
    informers.wait_for_sync(PATIENCE).await.unwrap();
    meter.note_synced();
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
    let index = by_node(&pods);
    pods.wait_for_sync(PATIENCE).await.unwrap();
    let targets = Targets::among(pods.state().unwrap().flatten());
    let get = |number| pods.get(targets.pod(number)).unwrap().unwrap();
    meter.time(Figure::HotGet, (span, 1), |_| get(0));
    meter.time(Figure::EachGet, (span, targets.pods.len()), get);
    meter.time(Figure::EachNode, (span, targets.nodes.len()), |number| {
        targets.count_on_node(number, |node| index.get(node).unwrap().flatten().count());
    });
    finish(&pods, meter);
}

async fn scan(pods: Informer<Pod>, who: Contender, span: Duration, meter: &mut Meter) {
    pods.wait_for_sync(PATIENCE).await.unwrap();
    let view = pods.view::<Placement>();
    meter.scans(span, |node| match who {
        Contender::Narrow => {
            let placements = view.state().unwrap().flatten();
            placements.filter(|pod| pod.spec.node_name.as_deref() == Some(node)).count()
        }
        _ => pods.state().unwrap().flatten().filter(|pod| node_of(pod) == Some(node)).count(),
    });
    finish(&pods, meter);
}

async fn operate(informers: &Informers, operation: Operation, meter: &mut Meter) {
    let pods = informers.typed::<Pod>();
    let owner = |pod: &Metadata| pod.owners().first().map(|owner| owner.uid().to_owned());
    let (by_owner, tally) = (pods.index_metadata("owner", owner).unwrap(), operation.tally());
    let reconcile = move |map: Arc<ConfigMap>, _| {
        let owned = by_owner.get(map.metadata.uid.as_deref().unwrap()).unwrap();
        tally(&map, owned.map(Result::unwrap).collect());
        ready(Ok::<_, Infallible>(Action::await_change()))
    };
    let controller = Controller::new(informers.typed::<ConfigMap>()).owns(&pods);
    let outcomes = controller.run(reconcile, Arc::new(())).map(|outcome| drop(outcome.unwrap()));
    operation.measure(&informers.client(), meter, outcomes).await;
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
