//! One registrar's metrics. They go nowhere unless the embedder has installed a recorder.

use std::collections::BTreeMap;
use std::sync::Arc;

use keelwatch_core::Gvk;
use keelwatch_core::registrar::Counts;
use keelwatch_core::watch_set::WatchSet;
use metrics::{Counter, Gauge, Histogram, counter, gauge, histogram};
use tokio::time::Instant;

pub(super) struct Meters {
    name: Arc<str>,
    kinds: [Gauge; 4],
    objects: BTreeMap<Gvk, [Gauge; 3]>,
    writes: Counter,
    batch_duration: Histogram,
}

impl Meters {
    pub(super) fn new(name: Arc<str>) -> Self {
        let labels = [("registrar", name.clone())];
        let kinds = ["wanted", "running", "dangling", "pending_purge"].map(
            |state| gauge!("keelwatch_registrar_kinds", "registrar" => name.clone(), "state" => state),
        );
        Self {
            kinds,
            objects: BTreeMap::new(),
            writes: counter!("keelwatch_registrar_writes_total", &labels),
            batch_duration: histogram!("keelwatch_registrar_batch_duration_seconds", &labels),
            name,
        }
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    /// For [`record_kinds`](Self::record_kinds), which must not run under a lock.
    pub(super) fn sizes_of(set: &WatchSet) -> [usize; 4] {
        [set.wanted(), set.running(), set.dangling(), set.pending_purge()].map(|kinds| kinds.len())
    }

    pub(super) fn record_kinds(&self, sizes: [usize; 4]) {
        self.kinds.iter().zip(sizes).for_each(|(gauge, size)| gauge.set(size as f64));
    }

    pub(super) fn record_objects(&mut self, kind: Gvk, counts: Counts) {
        let gauges = self.objects.entry(kind.clone()).or_insert_with(|| {
            ["active", "error", "pending"].map(|status| {
                let (name, kind) = (self.name.clone(), kind.to_string());
                gauge!("keelwatch_registrar_objects", "registrar" => name, "kind" => kind, "status" => status)
            })
        });
        let levels = [counts.active, counts.errors, counts.pending];
        gauges.iter().zip(levels).for_each(|(gauge, level)| gauge.set(level as f64));
        if counts == Counts::default() {
            self.objects.remove(&kind);
        }
    }

    /// Returns what to call when the batch has been answered.
    pub(super) fn time_batch(&self, writes: usize) -> impl FnOnce() + use<> {
        let (began, total, duration) =
            (Instant::now(), self.writes.clone(), self.batch_duration.clone());
        move || {
            total.increment(writes as u64);
            duration.record(began.elapsed());
        }
    }
}

impl Drop for Meters {
    fn drop(&mut self) {
        self.objects.values().flatten().chain(&self.kinds).for_each(|gauge| gauge.set(0));
    }
}
