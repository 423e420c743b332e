use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use keelwatch_core::fanout::{self, Config, Status};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Cluster, Sources, driver};
use crate::internal::{Slot, random_seed};

/// Keeps copies of some [`Sources`] in the [`Cluster`]s that have joined, while it is [run](Self::run).
///
/// Clones are the same fan-out.
#[must_use = "it does nothing until it is run"]
pub struct Fanout<C>(Arc<Shared<C>>);

pub(super) struct Shared<C> {
    pub(super) settings: Builder<C>,
    pub(super) clusters: Mutex<Clusters<C>>,
    pub(super) machine: Slot<fanout::Fanout<C>>,
    /// Tells the driver that clusters have joined or left.
    pub(super) changed: Notify,
    turn: tokio::sync::Mutex<()>,
}

pub(super) struct Clusters<C> {
    pub(super) all: BTreeMap<Arc<str>, Arc<dyn Cluster<C>>>,
    /// The names that the driver has yet to catch up with.
    pub(super) changed: BTreeSet<Arc<str>>,
}

/// The settings of a [`Fanout`].
#[must_use]
pub struct Builder<C> {
    pub(super) sources: Arc<dyn Sources<C>>,
    pub(super) name: Arc<str>,
    pub(super) config: Config,
    pub(super) dry_run: bool,
    pub(super) seed: u64,
}

impl<C> Builder<C> {
    /// Names it in metrics. The default is `default`.
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: name.into().into(), ..self }
    }

    /// Sets its limits, backoffs and timeouts.
    pub fn config(self, config: Config) -> Self {
        Self { config, ..self }
    }

    /// Whether to log its writes instead of making them.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }

    /// Fixes all jitter, so that runs repeat. By default the seed is random.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// A fan-out without clusters.
    pub fn build(mut self) -> Fanout<C> {
        if self.dry_run {
            // No view will ever show what it pretends to write.
            self.config = self.config.recheck(Duration::MAX);
        }
        let clusters = Mutex::new(Clusters { all: BTreeMap::new(), changed: BTreeSet::new() });
        let (machine, changed, turn) = Default::default();
        Fanout(Arc::new(Shared { settings: self, clusters, machine, changed, turn }))
    }
}

impl<C: Clone + PartialEq + Send + Sync + 'static> Fanout<C> {
    /// Begins a fan-out of `sources`.
    pub fn builder(sources: impl Sources<C>) -> Builder<C> {
        let (name, seed) = ("default".into(), random_seed());
        Builder {
            sources: Arc::new(sources),
            name,
            config: Config::default(),
            dry_run: false,
            seed,
        }
    }

    /// Adds the cluster that targets know by `name`, or replaces it.
    ///
    /// Finalizers wait only for clusters that have joined, so add all that may have copies before
    /// the first [run](Self::run).
    pub fn join(&self, name: &str, cluster: impl Cluster<C>) {
        self.set_cluster(name, Some(Arc::new(cluster)));
    }

    /// Forgets a cluster. Its copies stay there, and no finalizer waits for them. To withdraw them,
    /// first stop targeting it and wait until its [status](Self::status) shows none.
    pub fn leave(&self, name: &str) {
        self.set_cluster(name, None);
    }

    /// A report on every cluster and source, while it runs.
    pub fn status(&self) -> Option<Status> {
        self.0.machine.read(|machine, _| machine.status())
    }

    /// Watches and works until the view of the sources ends. A second call waits for the first.
    ///
    /// Dropping the future drops every call under way, which is as safe as a crash. Each run begins
    /// from nothing, so it suits `Leadership::while_leading`.
    pub async fn run(&self) {
        let _turn = self.0.turn.lock().await;
        driver::run(&self.0).await;
    }

    fn set_cluster(&self, name: &str, cluster: Option<Arc<dyn Cluster<C>>>) {
        let mut clusters = self.0.clusters.lock();
        clusters.all.remove(name);
        clusters.all.extend(cluster.map(|cluster| (name.into(), cluster)));
        clusters.changed.insert(name.into());
        self.0.changed.notify_one();
    }
}

impl<C> Clone for Fanout<C> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<C> fmt::Debug for Fanout<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Fanout").field(&self.0.settings.name).finish()
    }
}

impl<C> fmt::Debug for Builder<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("name", &self.name).finish_non_exhaustive()
    }
}
