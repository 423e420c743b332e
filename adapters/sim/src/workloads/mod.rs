//! What kube-controller-manager, kube-scheduler and the kubelets do.
//!
//! Each controller is a plain function from the stored objects to a [plan](plan::Plan). The
//! [engine] calls it a short while after a change that concerns it, and sends its requests.

mod activity;
mod budget;
mod container;
mod controls;
mod daemon_set;
mod deployment;
mod deployment_status;
mod engine;
mod history;
mod job;
mod kubelet;
mod node;
mod object;
mod placement;
mod plan;
mod pod;
mod replica_set;
mod send;
mod slices;
mod stateful_set;
mod triggers;
mod volumes;
mod world;

use std::fmt;
use std::sync::{Arc, OnceLock};

use futures_util::FutureExt;

pub(crate) use self::activity::headline;
pub use self::controls::Image;
use self::controls::Shared;
pub(crate) use self::volumes::newest_class;
use crate::{Cluster, Simulation};

/// Where a cluster keeps its workloads, once they are on.
pub(crate) type Slot = OnceLock<Arc<Shared>>;

/// The running workloads of a [`Cluster`], for a test that wants something to go wrong with them.
///
/// Whatever the API can do is done through the API: create a Node to add one, delete it to lose it
/// with its Pods, cordon or taint it, or write a Pod's `status.phase` to end it.
///
/// ```
/// use std::time::Duration;
///
/// use k8s_openapi::api::core::v1::Pod;
/// use keelwatch_sim::{Cluster, Image};
/// use kube::Api;
/// use serde_json::json;
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let cluster = Cluster::new(7);
/// cluster.workloads().set_image("web:2", Image::Missing);
///
/// let pods = Api::<Pod>::default_namespaced(cluster.client());
/// for (name, image) in [("good", "web:1"), ("bad", "web:2")] {
///     let spec = json!({ "containers": [{ "name": "web", "image": image }] });
///     let pod = json!({ "metadata": { "name": name }, "spec": spec });
///     pods.create(&Default::default(), &serde_json::from_value(pod)?).await?;
/// }
/// tokio::time::sleep(Duration::from_secs(30)).await;
///
/// let phase = |pod: Pod| pod.status?.phase;
/// assert_eq!(phase(pods.get("good").await?).as_deref(), Some("Running"));
/// assert_eq!(phase(pods.get("bad").await?).as_deref(), Some("Pending"));
/// # Ok(()) }
/// ```
///
/// # What runs
///
/// Each node has a zone of its own. Status comes in separate writes, after seeded delays: a controller reacts
/// within 0.3 s, and a Pod is ready within about 8 s. Hooks and webhooks see these writes, but faults and RBAC
/// do not stop them. A refused write is retried, and leaves a warning Event. A timeline shows only milestones,
/// such as `Pod default/db-0 @31 is ready`. Template hashes differ from a real cluster's.
///
/// | Part | Modelled | Left out |
/// |---|---|---|
/// | Deployment, ReplicaSet | Both strategies, pausing, the progress deadline, history, adoption | |
/// | StatefulSet | Both Pod policies, partitions, `OnDelete`, revisions, claims and their retention | `maxUnavailable` |
/// | DaemonSet | Both strategies, surge, revisions | |
/// | Job | Completions, indexes, backoff, deadline, suspension, time to live | CronJobs, failure and success policies, limits for each index |
/// | Scheduler | Node selectors, taints, cordons, gates, required affinity and anti-affinity. Replicas are spread | Resources, preferences, spread constraints, preemption |
/// | Kubelet | Init containers, sidecars, restarts, readiness gates, graceful deletion. A Pod waits for the ConfigMaps, Secrets and keys that it needs | Liveness probes, `activeDeadlineSeconds`, ephemeral volumes |
/// | Volumes | Provisioning for any class that exists, static volumes, late binding, expansion, claim protection, reclaiming | Zones, snapshots |
/// | Service | EndpointSlices | Endpoints, load-balancer status |
/// | PodDisruptionBudget | Status | The scale of a custom resource |
#[derive(Clone)]
pub struct Workloads {
    cluster: Cluster,
    shared: Arc<Shared>,
}

impl Cluster {
    /// Turns workloads on, unless they are on already, and returns their controls.
    ///
    /// The cluster gets the nodes `node-1` to `node-3` and the default StorageClass `standard`.
    /// From then on it runs Deployments, ReplicaSets, StatefulSets, DaemonSets, Jobs and Pods,
    /// binds claims, and keeps EndpointSlices and disruption budgets up to date, for as long as
    /// the runtime lives. It runs at most 1,000 Pods.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn workloads(&self) -> Workloads {
        let mut first = false;
        let shared = self.workloads_slot().get_or_init(|| {
            first = true;
            Arc::default()
        });
        let workloads = Workloads { cluster: self.clone(), shared: shared.clone() };
        if first {
            workloads.clone().start();
        }
        workloads
    }
}

impl Workloads {
    fn start(self) {
        self.cluster.admit(|write| {
            volumes::protect(write);
            Ok(())
        });
        let mut task =
            Box::pin(async move { activity::observe(&self.cluster, &self.shared).await });
        // Its first steps are taken here, so that the caller finds the nodes in place.
        if task.as_mut().now_or_never().is_none() {
            tokio::spawn(task);
        }
    }
}

impl Simulation {
    /// Turns on [workloads](Cluster::workloads) in each run, before the setup.
    ///
    /// Their writes meet no faults, count towards no limit and never disturb the quiet period.
    /// The convergence period starts again after each of them, for an hour at most, so the
    /// controller has time to answer a missed deadline or the last retry of a Job.
    pub fn workloads(mut self) -> Self {
        self.workloads = true;
        self
    }
}

impl fmt::Debug for Workloads {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Workloads").finish_non_exhaustive()
    }
}
