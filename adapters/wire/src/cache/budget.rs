use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::Cache;

/// The memory that several caches may spend on decoded values between them.
#[derive(Debug, Default)]
pub struct Budget {
    limit: AtomicUsize,
    used: AtomicUsize,
    caches: Mutex<Vec<Weak<Cache>>>,
}

impl Budget {
    /// One of `limit` bytes.
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit: limit.into(), ..Self::default() })
    }

    /// Its size in bytes.
    pub fn limit(&self) -> usize {
        self.limit.load(Relaxed)
    }

    /// Changes its size, and drops what no longer fits.
    pub fn set_limit(&self, limit: usize) {
        self.limit.store(limit, Relaxed);
        self.enforce();
    }

    pub(super) fn enrol(&self, cache: &Arc<Cache>) {
        let mut caches = self.caches.lock();
        if caches.len() == caches.capacity() {
            caches.retain(|cache| cache.strong_count() > 0);
        }
        caches.push(Arc::downgrade(cache));
    }

    pub(super) fn room(&self) -> usize {
        self.limit().saturating_sub(self.used.load(Relaxed))
    }

    pub(super) fn recharge(&self, before: usize, after: usize) {
        if before != after {
            self.used.fetch_add(after.wrapping_sub(before), Relaxed);
        }
    }

    /// Takes from the largest cache, so that a scan of one kind cannot starve the others.
    pub(super) fn enforce(&self) {
        while self.used.load(Relaxed) > self.limit() {
            let caches = Vec::from_iter(self.caches.lock().iter().filter_map(Weak::upgrade));
            let largest =
                caches.iter().max_by_key(|cache| cache.state.read().shelf.unpinned_bytes());
            if largest.and_then(|cache| cache.change(|state| state.shelf.give_way())).is_none() {
                return;
            }
        }
    }
}
