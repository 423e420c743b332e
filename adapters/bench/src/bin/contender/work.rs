//! The parts of the jobs that are the same whoever does them.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;

use futures_util::{Stream, StreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use keelwatch_bench::{END, Figure, TENTH, release_events};
use kube::runtime::reflector::ObjectRef;
use kube::{Client, Resource};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::Notify;

use crate::Meter;

pub(crate) trait Kind:
    Resource<DynamicType: Clone + Eq + std::hash::Hash + Send + Sync>
    + Clone
    + std::fmt::Debug
    + Serialize
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
}

impl<K> Kind for K where
    K: Resource<DynamicType: Clone + Eq + std::hash::Hash + Send + Sync>
        + Clone
        + std::fmt::Debug
        + Serialize
        + DeserializeOwned
        + Send
        + Sync
        + 'static
{
}

/// What the consumer of a stream makes of an object.
pub(crate) enum Seen {
    Object,
    Tenth,
    End,
}

impl Seen {
    pub(crate) fn of(name: &str) -> Self {
        match name {
            TENTH => Self::Tenth,
            END => Self::End,
            _ => Self::Object,
        }
    }
}

/// Lets the server's events flow, and measures up to their end.
pub(crate) async fn follow(client: &Client, meter: &mut Meter, events: impl Stream<Item = Seen>) {
    let (mut events, mut notified) = (pin!(events), 0.0);
    meter.restart();
    release_events(client).await;
    loop {
        match events.next().await.unwrap() {
            Seen::Object => notified += 1.0,
            Seen::Tenth => meter.note_rss(Figure::Early),
            Seen::End => break,
        }
    }
    meter.stop();
    meter.note(Figure::Notified, notified);
}

/// Asks for each round of reconciliations when the one before is complete.
#[derive(Default)]
pub(crate) struct Rounds(Arc<Notify>);

impl Rounds {
    pub(crate) fn trigger(&self) -> impl Stream<Item = ()> + Send + Sync + use<> {
        stream::unfold(self.0.clone(), async |next| {
            next.notified().await;
            Some(((), next))
        })
    }

    /// The first round, which includes the sync, is not measured.
    pub(crate) async fn measure(
        &self,
        meter: &mut Meter,
        (objects, rounds): (usize, usize),
        reconciled: impl Stream<Item = String>,
    ) {
        let mut reconciled = pin!(reconciled);
        let mut last_round = vec![None; objects];
        for round in 0..=rounds {
            if round == 1 {
                meter.restart();
            }
            if round > 0 {
                self.0.notify_one();
            }
            for _ in 0..objects {
                let name = reconciled.next().await.unwrap();
                let number: usize = name.trim_start_matches("map-").parse().unwrap();
                assert_ne!(last_round[number].replace(round), Some(round), "{name} ran twice");
            }
        }
        meter.stop();
    }
}

pub(crate) fn node_of(pod: &Pod) -> Option<&str> {
    pod.spec.as_ref()?.node_name.as_deref()
}

/// What to read, in an order that is the same for every contender.
pub(crate) struct Targets {
    pub(crate) pods: Vec<ObjectRef<Pod>>,
    /// With how many Pods each has, which every read must find.
    pub(crate) nodes: Vec<(String, usize)>,
}

impl Targets {
    pub(crate) fn among(all: impl IntoIterator<Item = Arc<Pod>>) -> Self {
        let (mut pods, mut nodes) = (BTreeMap::new(), BTreeMap::<_, usize>::new());
        for pod in all {
            pods.insert(pod.metadata.uid.clone(), ObjectRef::from_obj(&*pod));
            *nodes.entry(node_of(&pod).unwrap().to_owned()).or_default() += 1;
        }
        Self { pods: pods.into_values().collect(), nodes: nodes.into_iter().collect() }
    }

    pub(crate) fn pod(&self, number: usize) -> &ObjectRef<Pod> {
        &self.pods[number % self.pods.len()]
    }

    pub(crate) fn count_on_each_node(&self, count: impl Fn(&str) -> usize) {
        (0..self.nodes.len()).for_each(|number| self.count_on_node(number, &count));
    }

    pub(crate) fn count_on_node(&self, number: usize, count: impl Fn(&str) -> usize) {
        let (node, expected) = &self.nodes[number % self.nodes.len()];
        assert_eq!(count(node), *expected);
    }
}

/// Waits, without using CPU, for the watches that follow a sync to open.
pub(crate) async fn settle() {
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
}
