//! Real watches that refuse to stop at first, since nothing else makes one dangle.

use std::collections::BTreeSet;
use std::sync::Arc;

use keelwatch_kube::registrar::{InformerWatches, Outlet, WatchId, Watches, async_trait};
use keelwatch_kube::{Errors, Failure, FailureKind, Gvk};
use parking_lot::Mutex;

use crate::demo::journal::Journal;

/// The watches that the latest process has started and not stopped.
pub(super) type Running = Arc<Mutex<BTreeSet<WatchId>>>;

pub(super) struct Stubborn {
    inner: InformerWatches,
    refusals_left: Mutex<u64>,
    running: Running,
    journal: Journal,
}

impl Stubborn {
    pub(super) fn new(
        inner: InformerWatches,
        refusals: u64,
        running: Running,
        journal: Journal,
    ) -> Self {
        running.lock().clear();
        Self { inner, refusals_left: refusals.into(), running, journal }
    }

    fn refuses(&self) -> bool {
        let mut left = self.refusals_left.lock();
        let refuses = *left > 0 && self.journal.admit_fault("refused stop");
        *left -= u64::from(refuses);
        refuses
    }
}

#[async_trait]
impl Watches for Stubborn {
    async fn replace(&self, stop: Vec<WatchId>, start: Vec<Outlet>) -> Result<(), Errors<Gvk>> {
        let (refused, stop): (Vec<_>, Vec<_>) = stop.into_iter().partition(|_| self.refuses());
        self.running.lock().retain(|watch| !stop.contains(watch));
        self.running.lock().extend(start.iter().map(|outlet| outlet.watch().clone()));
        self.inner.replace(stop, start).await?;
        self.journal.stir();
        let failure = Failure::new(FailureKind::Server, "it refuses");
        Errors::each(refused.iter().map(|watch| (watch.kind().clone(), failure.clone())))
    }
}
