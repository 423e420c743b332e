//! The controller's task, and the handle to it.

use std::sync::Arc;

use futures_util::StreamExt;
use keelwatch_kube::registrar::{Event, InformerWatches};
use keelwatch_kube::{Change, Discovery, Gvk, Informers, Leadership};
use keelwatch_tokio::endpoints::{Driver, Monitor};
use parking_lot::Mutex;
use tokio::task::JoinSet;

use super::{Names, Status, news};

/// A running controller. Clones are the same one, and it stops when the last is dropped. The
/// [module](super) has an example.
#[derive(Clone, Debug)]
#[must_use = "the controller stops when its last handle is dropped"]
pub struct Endpoints {
    monitor: Monitor,
    obstacle: Arc<Mutex<Option<String>>>,
    task: Arc<tokio::sync::Mutex<JoinSet<()>>>,
}

pub(super) struct Task {
    pub(super) driver: Driver,
    pub(super) names: Arc<Names>,
    pub(super) informers: Informers,
    pub(super) discovery: Discovery,
    pub(super) cluster_id: Option<String>,
    /// Why there is no machine, unless this is merely a standby.
    pub(super) obstacle: Arc<Mutex<Option<String>>>,
}

impl Endpoints {
    pub(super) fn spawn(task: Task, leadership: Option<Leadership>) -> Self {
        let (monitor, obstacle, mut set) =
            (task.driver.monitor(), task.obstacle.clone(), JoinSet::new());
        *obstacle.lock() = Some("starting".into());
        set.spawn(task.run(leadership));
        Self { monitor, obstacle, task: Arc::new(set.into()) }
    }

    /// A report on every Service, unless it is not at work, as on a standby.
    pub fn status(&self) -> Option<Status> {
        self.monitor.status()
    }

    /// A line for each thing that keeps it from starting its work. Another's lease is not one.
    pub fn waiting_for(&self) -> Vec<String> {
        let views =
            self.status().unwrap_or_default().awaited.into_iter().map(
                |(view, cause)| match cause {
                    Some(cause) => format!("{view}: {cause}"),
                    None => format!("{view}: not listed yet"),
                },
            );
        self.obstacle.lock().clone().into_iter().chain(views).collect()
    }

    /// Drops the calls under way, and stops. The groups stay as they are. A lease can be
    /// [released](Leadership::release) once this has returned.
    pub async fn shutdown(&self) {
        self.task.lock().await.shutdown().await;
    }
}

impl Task {
    async fn run(mut self, leadership: Option<Leadership>) {
        let Some(cluster_id) = self.find_cluster_id().await else { return };
        *self.obstacle.lock() = None;
        let watches = InformerWatches::new(&self.informers, &self.discovery);
        let Some(leadership) = leadership else {
            return self.driver.run(&cluster_id, news::follow(&watches, &self.names)).await;
        };
        // Each term begins with a new machine, as another leader may have changed anything.
        while !leadership.is_released() {
            let term =
                async { self.driver.run(&cluster_id, news::follow(&watches, &self.names)).await };
            if leadership.while_leading(term).await.is_some() {
                return;
            }
        }
    }

    async fn find_cluster_id(&mut self) -> Option<String> {
        if self.cluster_id.is_some() {
            return self.cluster_id.take();
        }
        let watches = InformerWatches::new(&self.informers, &self.discovery);
        let watches = watches.select(|_, all| all.fields("metadata.name=kube-system"));
        let mut events = watches.events(&Gvk::new("", "v1", "Namespace"));
        loop {
            let why = match events.next().await? {
                Event::Change(Change::Added(it)) => return Some(it.metadata().uid().into()),
                Event::Change(Change::Synced) => "it does not exist".into(),
                Event::Failing(failure) | Event::Unserved(failure) => failure.to_string(),
                _ => continue,
            };
            *self.obstacle.lock() =
                Some(format!("the namespace kube-system, whose UID identifies the cluster: {why}"));
        }
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        *self.obstacle.lock() = Some("it has stopped".into());
    }
}
