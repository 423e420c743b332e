//! The part of the operator's job that is the same whoever does it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use futures_util::{Stream, StreamExt};
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use keelwatch_bench::{PODS_EACH, release_events};
use kube::{Client, ResourceExt};

use crate::Meter;

pub(crate) struct Operation {
    objects: usize,
    rounds: usize,
    changes: usize,
    progress: Arc<Mutex<Progress>>,
}

#[derive(Default)]
struct Progress {
    /// The highest restart count among each object's Pods. Each change sets a higher one.
    restarts: BTreeMap<String, i32>,
    /// How many reconciliations were an object's first, or found a change.
    news: usize,
}

impl Operation {
    pub(crate) fn new(objects: usize, rounds: usize, changes: usize) -> Self {
        Self { objects, rounds, changes, progress: Arc::default() }
    }

    /// What a reconciler does with an object's Pods.
    pub(crate) fn tally(&self) -> impl Fn(&ConfigMap, Vec<Arc<Pod>>) + Send + Sync + use<> {
        let progress = self.progress.clone();
        move |map, pods| {
            assert_eq!(pods.len(), PODS_EACH);
            let containers =
                pods.iter().flat_map(|pod| pod.status.as_ref()?.container_statuses.as_ref());
            let restarts = containers.flatten().map(|status| status.restart_count).max().unwrap();
            let progress = &mut *progress.lock().unwrap();
            let before = progress.restarts.insert(map.name_any(), restarts);
            progress.news += usize::from(before != Some(restarts));
        }
    }

    /// Each round begins when the last is complete, so that no contender can merge changes. The
    /// sync is measured too.
    pub(crate) async fn measure(
        &self,
        client: &Client,
        meter: &mut Meter,
        outcomes: impl Stream<Item = ()>,
    ) {
        let mut outcomes = Box::pin(outcomes);
        for round in 0..=self.rounds {
            if round > 0 {
                release_events(client).await;
            }
            while self.progress.lock().unwrap().news < self.objects + round * self.changes {
                outcomes.next().await.unwrap();
            }
        }
        meter.stop();
    }
}
