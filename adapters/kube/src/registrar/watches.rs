use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::StreamExt;
use kube::core::DynamicObject;
use parking_lot::Mutex;
use tokio::task::JoinSet;

use super::{Events, Outlet, WatchId, Watches};
use crate::{Discovery, Errors, Gvk, Informer, Informers, Kind, Select};

type Narrow = dyn Fn(&Kind, Select<DynamicObject>) -> Select<DynamicObject> + Send + Sync;

/// Watches that subscribe to shared informers. The [module](super) has an example.
///
/// A start never waits or fails. A kind that is unknown, forbidden or unwatchable is reported by its
/// watch, which fills when that changes.
#[must_use]
pub struct InformerWatches {
    opener: Opener,
    /// One task each, in a set so that it ends when dropped.
    running: Mutex<BTreeMap<WatchId, JoinSet<()>>>,
}

/// What it takes to get from a kind's name to its informer.
#[derive(Clone)]
pub(super) struct Opener {
    informers: Informers,
    pub(super) discovery: Discovery,
    narrow: Arc<Narrow>,
}

impl Opener {
    pub(super) fn informer(&self, kind: &Kind) -> Informer<DynamicObject> {
        (self.narrow)(kind, self.informers.select_resource(kind.resource())).informer()
    }
}

impl InformerWatches {
    /// Watches of whole objects in all namespaces. They wait for `informers` to be started.
    pub fn new(informers: &Informers, discovery: &Discovery) -> Self {
        let (informers, discovery) = (informers.clone(), discovery.clone());
        let opener = Opener { informers, discovery, narrow: Arc::new(|_, all| all) };
        Self { opener, running: Mutex::default() }
    }

    /// Chooses the namespaces, selectors and transform of each kind's informer.
    ///
    /// ```no_run
    /// # use keelwatch_kube::{registrar::InformerWatches, Transform};
    /// # fn example(watches: InformerWatches) {
    /// let watches = watches.select(|_kind, all| all.transform(Transform::drop_managed_fields()));
    /// # }
    /// ```
    pub fn select(
        mut self,
        narrow: impl Fn(&Kind, Select<DynamicObject>) -> Select<DynamicObject> + Send + Sync + 'static,
    ) -> Self {
        self.opener.narrow = Arc::new(narrow);
        self
    }

    /// One watch, without a registrar. This suits the resources that your sources come from, when
    /// their CRDs may be absent.
    pub fn events(&self, kind: &Gvk) -> Events {
        Events::new(self.opener.clone(), kind)
    }
}

#[async_trait]
impl Watches for InformerWatches {
    async fn replace(&self, stop: Vec<WatchId>, start: Vec<Outlet>) -> Result<(), Errors<Gvk>> {
        let stopping: Vec<_> =
            stop.iter().filter_map(|it| self.running.lock().remove(it)).collect();
        for outlet in start {
            let (opener, watch, mut task) =
                (self.opener.clone(), outlet.watch().clone(), JoinSet::new());
            task.spawn(async move {
                let mut events = Events::new(opener, outlet.watch().kind());
                while let Some(event) = events.next().await {
                    outlet.send(event);
                }
            });
            self.running.lock().insert(watch, task);
        }
        for mut task in stopping {
            task.shutdown().await;
        }
        Ok(())
    }
}

impl fmt::Debug for InformerWatches {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InformerWatches").finish_non_exhaustive()
    }
}
