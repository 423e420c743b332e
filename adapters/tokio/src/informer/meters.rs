//! One informer's metrics. They go nowhere unless the embedder has installed a recorder.

use std::time::Duration;

use keelwatch_core::factory::Identity;
use keelwatch_core::informer::{Health, Informer, Notice};
use keelwatch_wire::{Object, Observer};
use metrics::{Counter, Gauge, counter, gauge};

pub(super) struct Meters {
    objects: Gauge,
    stale: Gauge,
    lists: Counter,
    failures: Counter,
}

/// What the gauges count of an informer at one moment.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Levels {
    objects: f64,
    stale: f64,
}

impl Levels {
    pub(super) fn of(machine: &Informer<Object>) -> Self {
        match machine.health() {
            Health::Stopped => Self { objects: 0.0, stale: 0.0 },
            health => Self {
                objects: machine.count() as f64,
                stale: matches!(health, Health::Stale { .. }).into(),
            },
        }
    }
}

impl Meters {
    pub(super) fn new(identity: &Identity) -> Self {
        let labels = [("informer", identity.to_string())];
        Self {
            objects: gauge!("keelwatch_informer_objects", &labels),
            stale: gauge!("keelwatch_informer_stale", &labels),
            lists: counter!("keelwatch_informer_lists_total", &labels),
            failures: counter!("keelwatch_informer_failures_total", &labels),
        }
    }

    /// By difference, since informers of different clusters or transforms share a label.
    pub(super) fn record(&self, before: Levels, after: Levels, notices: &[Notice]) {
        if before != after {
            self.objects.increment(after.objects - before.objects);
            self.stale.increment(after.stale - before.stale);
        }
        for notice in notices {
            match notice {
                Notice::Listed { .. } => self.lists.increment(1),
                Notice::Failed { .. } | Notice::VerifyFailed { .. } => self.failures.increment(1),
                _ => {}
            }
        }
    }
}

pub(super) struct CacheMeters {
    bytes: Gauge,
    hits: Counter,
    decodes: Counter,
    nanoseconds: Counter,
}

impl CacheMeters {
    pub(super) fn new(identity: &Identity) -> Self {
        let labels = [("informer", identity.to_string())];
        Self {
            bytes: gauge!("keelwatch_informer_decoded_bytes", &labels),
            hits: counter!("keelwatch_informer_decoded_hits_total", &labels),
            decodes: counter!("keelwatch_informer_decodes_total", &labels),
            nanoseconds: counter!("keelwatch_informer_decode_nanoseconds_total", &labels),
        }
    }
}

impl Observer for CacheMeters {
    fn hit(&self) {
        self.hits.increment(1);
    }

    fn decoded(&self, time: Duration) {
        self.decodes.increment(1);
        self.nanoseconds.increment(time.as_nanos() as u64);
    }

    fn resized(&self, growth: f64) {
        self.bytes.increment(growth);
    }
}
