//! Faults that write to the cluster: rivals, lost Pods and writes that land late.

use std::sync::Arc;

use bytes::Bytes;
use http::{Method, Request};
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::Network;
use crate::cluster::{Cluster, finalizers, is_deleting, meta};
use crate::harness::{Origin, Role};

/// The finalizer or annotation that a rival leaves.
pub(crate) const RIVAL: &str = "sim.keelwatch.dev/rival";
/// Each further try needs another write to come between a read and its patch.
const MOST_TRIES: u32 = 100;

pub(crate) fn is_held_by_rival(object: &Value) -> bool {
    finalizers(object).iter().any(|finalizer| finalizer == RIVAL)
}

pub(crate) enum Errand {
    /// `has_written` is dropped once the rival has had its turn.
    Rival {
        path: String,
        has_written: oneshot::Sender<()>,
    },
    LosePod {
        pod: Value,
        is_evicted: bool,
    },
    Land {
        due: Instant,
        origin: Origin,
        request: Box<Request<Bytes>>,
    },
}

impl Errand {
    pub(crate) async fn run(self, network: Arc<Network>) {
        match self {
            Self::Rival { path, has_written } => {
                let is_marked = add_mark(&network, &path).await;
                drop(has_written);
                if is_marked {
                    remove_mark(&network, &path).await;
                }
            }
            Self::LosePod { pod, is_evicted } => {
                let Some(path) = network.cluster.path_of(&pod) else { return };
                let (method, path, body) = if is_evicted {
                    (Method::DELETE, path, json!({}))
                } else {
                    let status = json!({ "phase": "Failed", "reason": "Evicted" });
                    (Method::PATCH, path + "/status", json!({ "status": status }))
                };
                _ = network.request(Role::Rival, method, &path, &body).await;
            }
            Self::Land { due, origin, request } => {
                network.hold(due).await;
                network.deliver(origin, *request).await;
            }
        }
    }
}

/// Has a rival put its finalizer on an object, or its annotation on one that is being deleted.
pub(crate) async fn add_mark(network: &Network, path: &str) -> bool {
    set_mark(network, path, true).await
}

pub(crate) async fn remove_mark(network: &Network, path: &str) -> bool {
    for _ in 0..MOST_TRIES {
        if set_mark(network, path, false).await {
            return true;
        }
    }
    false
}

/// Whether that is done, or needless because the object is gone.
async fn set_mark(network: &Network, path: &str, is_marked: bool) -> bool {
    let Ok(object) = network.request(Role::Rival, Method::GET, path, &Value::Null).await else {
        return !is_marked;
    };
    let others = finalizers(&object).iter().filter(|finalizer| *finalizer != RIVAL).cloned();
    let own = (is_marked && !is_deleting(&object)).then(|| RIVAL.into());
    let mut metadata = json!({
        "resourceVersion": meta(&object, "resourceVersion"),
        // In front, where it also meets a patch that removes the first without testing it.
        "finalizers": Vec::from_iter(own.into_iter().chain(others)),
    });
    if is_marked && is_deleting(&object) || object["metadata"]["annotations"][RIVAL].is_string() {
        metadata["annotations"] = json!({ RIVAL: is_marked.then_some("") });
    }
    network
        .request(Role::Rival, Method::PATCH, path, &json!({ "metadata": metadata }))
        .await
        .is_ok()
}

/// A running Pod that is meant to keep running. Losing any other would change what a run achieves.
pub(super) fn victim(cluster: &Cluster, index: u32) -> Option<Value> {
    cluster.workloads_slot().get()?;
    let mut pods = cluster.list_json("", "pods");
    pods.retain(|pod| {
        pod["status"]["phase"] == "Running"
            && pod["spec"]["restartPolicy"] == "Always"
            && !is_deleting(pod)
    });
    let index = (index as usize).checked_rem(pods.len())?;
    Some(pods.swap_remove(index))
}
