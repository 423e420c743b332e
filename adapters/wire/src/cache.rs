//! The decoded values of one informer's objects.
//!
//! Values live inside their objects, so a hit costs one uncontended lock, and a superseded
//! object takes its values with it. The cache only keeps count, and evicts by second chance.

use std::any::Any;
use std::collections::VecDeque;
use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::Object;
use crate::object::Inner;

/// How long a decoded value is kept for the next reader.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Retention {
    /// While it fits in the informer's [bounded cache](crate::Config::decoded_cache_bytes).
    #[default]
    Bounded,
    /// For as long as the object.
    Forever,
}

type Value = Arc<dyn Any + Send + Sync>;

/// One object's decoded values, one per type.
#[derive(Default)]
pub(crate) struct Decoded {
    values: Vec<(Value, Retention)>,
    /// What the bounded ones count for against the budget.
    charge: usize,
    in_ring: bool,
    used_lately: bool,
    was_evicted: bool,
}

impl Decoded {
    #[inline]
    pub(crate) fn find<T: Any + Send + Sync>(&mut self, wanted: Retention) -> Option<Arc<T>> {
        let mut values = self.values.iter_mut();
        let (value, retention) =
            values.find_map(|(value, kept)| Some((value.clone().downcast().ok()?, kept)))?;
        if wanted == Retention::Forever {
            *retention = wanted;
        }
        self.used_lately = true;
        Some(value)
    }
}

pub(crate) struct Cache {
    budget: usize,
    charged: AtomicUsize,
    ring: Mutex<Ring>,
    thrash_reported: AtomicBool,
}

#[derive(Default)]
struct Ring {
    objects: VecDeque<Weak<Inner>>,
    sweep_at: usize,
}

impl Cache {
    pub(crate) fn new(budget: usize) -> Self {
        let (charged, ring, thrash_reported) = Default::default();
        Self { budget, charged, ring, thrash_reported }
    }

    /// `decode` runs under no lock.
    pub(crate) fn get_or_decode<T: Any + Send + Sync, E>(
        &self,
        object: &Arc<Inner>,
        retention: Retention,
        decode: impl FnOnce() -> Result<T, E>,
    ) -> Result<Arc<T>, E> {
        if let Some(value) = object.decoded.lock().find(retention) {
            return Ok(value);
        }
        let value = Arc::new(decode()?);
        let charge = if retention == Retention::Bounded { object.body.json_len() } else { 0 };
        let mut decoded = object.decoded.lock();
        if charge > self.budget {
            decoded.was_evicted = true;
        } else if decoded.find::<T>(retention).is_none() {
            decoded.values.reserve_exact(1);
            decoded.values.push((value.clone(), retention));
            decoded.charge += charge;
            self.charged.fetch_add(charge, Relaxed);
            if charge > 0 {
                let joins_ring = !mem::replace(&mut decoded.in_ring, true);
                drop(decoded);
                self.make_room(joins_ring.then(|| Arc::downgrade(object)));
            }
        }
        Ok(value)
    }

    pub(crate) fn forget(&self, decoded: &Decoded) {
        self.charged.fetch_sub(decoded.charge, Relaxed);
    }

    fn make_room(&self, newcomer: Option<Weak<Inner>>) {
        // Declared before the lock so as to be dropped after it: these run the user's `Drop`.
        let (mut evicted, mut visited) = (Vec::new(), Vec::new());
        let mut ring = self.ring.lock();
        if ring.objects.len() >= ring.sweep_at {
            ring.objects.retain(|object| object.strong_count() > 0);
            ring.sweep_at = ring.objects.len() * 2 + 32;
        }
        ring.objects.extend(newcomer);

        let mut second_chances = ring.objects.len();
        while self.charged.load(Relaxed) > self.budget
            && let Some(oldest) = ring.objects.pop_front()
        {
            let Some(object) = oldest.upgrade() else { continue };
            let mut decoded = object.decoded.lock();
            if mem::take(&mut decoded.used_lately) && second_chances > 0 {
                second_chances -= 1;
                ring.objects.push_back(oldest);
            } else {
                evicted
                    .extend(decoded.values.extract_if(.., |(_, kept)| *kept == Retention::Bounded));
                decoded.values.shrink_to_fit();
                self.charged.fetch_sub(mem::take(&mut decoded.charge), Relaxed);
                decoded.in_ring = false;
                decoded.was_evicted = true;
            }
            drop(decoded);
            visited.push(object);
        }
    }
}

/// Notices when a pass over many objects is decoding again what an earlier pass decoded.
#[derive(Debug, Default)]
#[doc(hidden)]
pub struct Scan {
    redecoded_bytes: usize,
}

impl Scan {
    /// Call this before reading each object. It returns true at most once per informer: when
    /// this scan has had to decode again more than the whole cache holds.
    pub fn starts_thrashing(&mut self, object: &Object) -> bool {
        let Inner { decoded, body, shared, .. } = &*object.0;
        let decoded = decoded.lock();
        if decoded.was_evicted && !decoded.in_ring {
            self.redecoded_bytes += body.json_len();
        }
        self.redecoded_bytes > shared.cache.budget
            && !shared.cache.thrash_reported.swap(true, Relaxed)
    }
}
