//! Each job as a user of kube-rs would write it.

use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::BoxStream;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use keelwatch_bench::{Contender, Figure, Gadget, Job, gadget_kind};
use kube::runtime::controller::Action;
use kube::runtime::reflector::Store;
use kube::runtime::reflector::store::Writer;
use kube::runtime::watcher::{Config, Event};
use kube::runtime::{Controller, WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};

use crate::Meter;
use crate::operation::Operation;
use crate::work::{self, Kind, Rounds, Seen, Targets, node_of};

struct Reflector<K: Kind> {
    store: Store<K>,
    events: BoxStream<'static, watcher::Result<Event<K>>>,
}

impl<K: Kind> Reflector<K> {
    async fn synced(client: &Client, contender: Contender, kind: K::DynamicType) -> Self {
        let (api, writer) = (Api::<K>::all_with(client.clone(), &kind), Writer::new(kind));
        let store = writer.as_reader();
        let mut events = watcher(api, Config::default())
            .modify(move |object| {
                if contender == Contender::KubeRsLean {
                    object.meta_mut().managed_fields = None;
                }
            })
            .reflect(writer)
            .boxed();
        while !matches!(events.next().await.unwrap().unwrap(), Event::InitDone) {}
        Self { store, events }
    }

    async fn follow(mut self, client: &Client, meter: &mut Meter) {
        let seen = self.events.by_ref().filter_map(|event| {
            ready(match event {
                Ok(Event::Apply(it) | Event::InitApply(it) | Event::Delete(it)) => {
                    it.meta().name.as_deref().map(Seen::of)
                }
                _ => None,
            })
        });
        work::follow(client, meter, seen).await;
        self.finish(meter);
    }

    fn finish(self, meter: &mut Meter) {
        meter.report.contents.add::<K>(self.store.state());
        std::mem::forget(self);
    }
}

pub(crate) async fn run(client: Client, contender: Contender, job: Job, meter: &mut Meter) {
    let pods = Reflector::<Pod>::synced(&client, contender, ());
    match job {
        Job::SyncPods => sync::<Pod>(&client, contender, [()], meter).await,
        Job::SyncSecrets => sync::<Secret>(&client, contender, [()], meter).await,
        Job::SyncGadgets(kinds) => {
            sync::<Gadget>(&client, contender, (0..kinds).map(gadget_kind), meter).await;
        }
        Job::FollowPods => pods.await.follow(&client, meter).await,
        Job::FollowConfigMaps => {
            Reflector::<ConfigMap>::synced(&client, contender, ())
                .await
                .follow(&client, meter)
                .await;
        }
        Job::ReadPods(span) => read(pods.await, Duration::from_millis(span), meter),
        Job::ScanPods(span) => scan(pods.await, Duration::from_millis(span), meter),
        Job::Operate { objects, rounds, changes } => {
            operate(&client, pods.await, Operation::new(objects, rounds, changes), meter).await;
        }
        Job::SyncManyPods(_) | Job::RestAfterScans(_) => unreachable!("only keelwatch does that"),
        Job::Reconcile { objects, rounds } => reconcile(&client, (objects, rounds), meter).await,
    }
}

async fn sync<K: Kind>(
    client: &Client,
    contender: Contender,
    kinds: impl IntoIterator<Item = K::DynamicType>,
    meter: &mut Meter,
) {
    // Each goes on to open its watch, as it would in a program.
    let follow = async |kind| {
        let Reflector::<K> { store, events } = Reflector::synced(client, contender, kind).await;
        tokio::spawn(events.for_each(async |_| {}));
        store
    };
    let stores = join_all(kinds.into_iter().map(follow)).await;
    meter.note_synced();
    work::settle().await;
    meter.stop();
    stores.iter().for_each(|store| meter.report.contents.add::<K>(store.state()));
}

fn read(pods: Reflector<Pod>, span: Duration, meter: &mut Meter) {
    let (store, targets) = (&pods.store, Targets::among(pods.store.state()));
    let on_node = |node: &str| store.state_filter(|pod| node_of(pod) == Some(node)).len();
    let get = |number| store.get(targets.pod(number)).unwrap();
    meter.time(Figure::HotGet, (span, 1), |_| get(0));
    meter.time(Figure::EachGet, (span, targets.pods.len()), get);
    meter.time(Figure::Scan, (span, 1), |number| targets.count_on_node(number, on_node));
    pods.finish(meter);
}

fn scan(pods: Reflector<Pod>, span: Duration, meter: &mut Meter) {
    meter.scans(span, |node| pods.store.state_filter(|pod| node_of(pod) == Some(node)).len());
    pods.finish(meter);
}

/// One watch of Pods feeds both the store and the controller.
async fn operate(client: &Client, pods: Reflector<Pod>, operation: Operation, meter: &mut Meter) {
    let (Reflector { store, events }, tally) = (pods, operation.tally());
    let reconcile = move |map: Arc<ConfigMap>, pods: Arc<Store<Pod>>| {
        let uid = map.metadata.uid.as_deref().unwrap();
        tally(&map, pods.state_filter(|pod| pod.owner_references()[0].uid == uid));
        ready(Ok::<_, Infallible>(Action::await_change()))
    };
    let outcomes = Controller::new(Api::<ConfigMap>::all(client.clone()), Config::default())
        .owns_stream(events.touched_objects())
        .run(reconcile, |_, _, _| Action::await_change(), Arc::new(store.clone()));
    operation.measure(client, meter, outcomes.map(|outcome| drop(outcome.unwrap()))).await;
    meter.report.contents.add::<Pod>(store.state());
    std::mem::forget(store);
}

async fn reconcile(client: &Client, size: (usize, usize), meter: &mut Meter) {
    let rounds = Rounds::default();
    let controller = Controller::new(Api::<ConfigMap>::all(client.clone()), Config::default());
    let store = controller.store();
    let outcomes = controller.reconcile_all_on(rounds.trigger()).run(
        async |_, _| Ok::<_, Infallible>(Action::await_change()),
        |_, _, _| Action::await_change(),
        Arc::new(()),
    );
    let mut successes = outcomes.map(|outcome| outcome.unwrap().0.name).boxed();
    rounds.measure(meter, size, &mut successes).await;
    meter.report.contents.add::<ConfigMap>(store.state());
}
