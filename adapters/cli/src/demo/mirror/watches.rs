//! Real watches that refuse to stop at first, since nothing else makes one dangle.

use std::collections::BTreeSet;
use std::sync::Arc;

use keelwatch_kube::registrar::{InformerWatches, Outlet, WatchId, Watches, async_trait};
use keelwatch_kube::{Errors, Gvk};
use parking_lot::Mutex;

use crate::demo::journal::Journal;
use crate::demo::stand_ins::{FlakyWatches, Slip};

/// The watches that the latest process has started and not stopped.
pub(super) type Running = Arc<Mutex<BTreeSet<WatchId>>>;

pub(super) fn stubborn(
    inner: InformerWatches,
    refusals: u64,
    running: Running,
    journal: Journal,
) -> impl Watches {
    running.lock().clear();
    let (inner, refusals_left) =
        (Tracked { inner, running, journal: journal.clone() }, Mutex::new(refusals));
    let slips = move |slip: Slip| {
        let mut left = refusals_left.lock();
        let refuses = slip == Slip::Stop && *left > 0 && journal.admit_fault("refused stop");
        *left -= u64::from(refuses);
        refuses
    };
    FlakyWatches { inner, slips }
}

struct Tracked {
    inner: InformerWatches,
    running: Running,
    journal: Journal,
}

#[async_trait]
impl Watches for Tracked {
    async fn replace(&self, stop: Vec<WatchId>, start: Vec<Outlet>) -> Result<(), Errors<Gvk>> {
        self.running.lock().retain(|watch| !stop.contains(watch));
        self.running.lock().extend(start.iter().map(|outlet| outlet.watch().clone()));
        self.inner.replace(stop, start).await.inspect(|()| self.journal.stir())
    }
}
