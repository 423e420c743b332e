//! The decoded values of one informer's objects. The core's [`Shelf`] decides which are kept.
//!
//! Decoding and dropping a value run the user's code, so neither happens under its lock.

mod budget;
mod weigh;

use std::any::{Any, TypeId};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use keelwatch_core::internal::shelf::Shelf;
use parking_lot::RwLock;

pub use self::budget::Budget;
pub(crate) use self::weigh::weigh;
use crate::Config;

/// What a cache that has no budget holds, unless the [`Config`] says otherwise.
const JSON_BYTES: usize = 4 << 20;
/// A value's place on the shelf.
const ENTRY_BYTES: usize = 80;

/// How long a decoded value is kept for the next reader.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Retention {
    /// While the informer's cache has a use and room for it.
    #[default]
    Bounded,
    /// For as long as the object.
    Forever,
}

/// Is told what a cache does, for metrics.
pub trait Observer: Send + Sync {
    /// A read found its value.
    fn hit(&self) {}
    /// A read had to decode, which took this long.
    fn decoded(&self, _: Duration) {}
    /// The values take so many bytes more.
    fn resized(&self, _: f64) {}
}

impl Observer for () {}

type Value = Arc<dyn Any + Send + Sync>;

/// Tells an object from all others of its cache.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Serial(u64);

/// A value that has just been decoded.
pub(crate) struct Fresh<T> {
    pub(crate) value: T,
    pub(crate) heap_bytes: usize,
    pub(crate) json_bytes: usize,
}

/// The decoded values of one informer.
pub struct Cache {
    state: RwLock<State>,
    /// Without one, its size is fixed and counts bytes of JSON.
    budget: Option<Arc<Budget>>,
    observer: Box<dyn Observer>,
    serials: AtomicU64,
}

struct State {
    shelf: Shelf<(Serial, TypeId), Value>,
    /// All that any object has been read as.
    types: Vec<TypeId>,
}

impl Cache {
    /// One of a fixed size, which needs no ageing.
    pub(crate) fn fixed(config: &Config, observer: impl Observer + 'static) -> Arc<Self> {
        Self::of(Shelf::fixed(config.decoded_cache_bytes.unwrap_or(JSON_BYTES)), None, observer)
    }

    /// One that grows within `budget`, unless `config` fixes its size. It is for one of an informer's
    /// so many `watches`. The caller must go on calling [`age`](Self::age).
    pub fn growing(
        config: &Config,
        budget: &Arc<Budget>,
        watches: usize,
        observer: impl Observer + 'static,
    ) -> Arc<Self> {
        if config.decoded_cache_bytes.is_some() {
            return Self::fixed(config, observer);
        }
        let cache = Self::of(Shelf::growing(watches), Some(budget.clone()), observer);
        budget.enrol(&cache);
        cache
    }

    fn of(
        shelf: Shelf<(Serial, TypeId), Value>,
        budget: Option<Arc<Budget>>,
        observer: impl Observer + 'static,
    ) -> Arc<Self> {
        let state = RwLock::new(State { shelf, types: Vec::new() });
        Arc::new(Self { state, budget, observer: Box::new(observer), serials: AtomicU64::new(0) })
    }

    /// Ends one of the shelf's periods, and hands over the values that are no longer read.
    pub fn age(&self) -> Vec<impl Send + use<>> {
        self.change(|state| state.shelf.age())
    }

    /// For a new object. What was in demand of its `predecessor` will be of it too.
    pub(crate) fn enrol(&self, predecessor: Option<Serial>) -> Serial {
        let serial = Serial(self.serials.fetch_add(1, Relaxed));
        if let Some(predecessor) = predecessor {
            let State { shelf, types } = &mut *self.state.write();
            for &kind in &*types {
                if shelf.is_in_demand(&(predecessor, kind)) {
                    shelf.expect((serial, kind));
                }
            }
        }
        serial
    }

    pub(crate) fn forget(&self, serial: Serial) {
        let _values: Vec<_> = self.change(|State { shelf, types }| {
            types.iter().filter_map(|&kind| shelf.forget(&(serial, kind))).collect()
        });
    }

    #[inline]
    pub(crate) fn recall<T: Any + Send + Sync>(
        &self,
        serial: Serial,
        retention: Retention,
    ) -> Option<Arc<T>> {
        let key = (serial, TypeId::of::<T>());
        let value = self.state.read().shelf.get(&key, retention == Retention::Forever)?.clone();
        self.observer.hit();
        value.downcast().ok()
    }

    /// For a read that [`recall`](Self::recall) has no answer to. `decode` is told whether its value
    /// may stay for long.
    #[cold]
    pub(crate) fn fill<T: Any + Send + Sync, E>(
        &self,
        serial: Serial,
        retention: Retention,
        decode: impl FnOnce(bool) -> Result<Fresh<T>, E>,
    ) -> Result<Arc<T>, E> {
        let key = (serial, TypeId::of::<T>());
        if retention == Retention::Forever
            && self.change(|state| state.shelf.pin(&key).is_some())
            && let Some(value) = self.recall(serial, retention)
        {
            return Ok(value);
        }
        let may_stay = retention == Retention::Forever || self.state.read().shelf.may_keep(&key);
        let began = Instant::now();
        let decoded = decode(may_stay);
        self.observer.decoded(began.elapsed());
        let Fresh { value, heap_bytes, json_bytes } = decoded?;
        let value = Arc::new(value);
        let bytes = if self.budget.is_some() { heap_bytes + ENTRY_BYTES } else { json_bytes };
        self.offer(key, value.clone(), bytes, retention);
        Ok(value)
    }

    fn offer(&self, key: (Serial, TypeId), value: Value, bytes: usize, retention: Retention) {
        let (room, limit) = (self.budget.as_ref())
            .map_or((usize::MAX, usize::MAX), |budget| (budget.room(), budget.limit()));
        let _released = self.change(|State { shelf, types }| {
            if !types.contains(&key.1) {
                types.push(key.1);
            }
            match retention {
                Retention::Bounded if bytes > limit => Vec::from([value]),
                Retention::Bounded => shelf.offer(key, value, bytes, room),
                Retention::Forever => Vec::from_iter(shelf.offer_pinned(key, value, bytes)),
            }
        });
        self.budget.iter().for_each(|budget| budget.enforce());
    }

    /// Keeps the budget and the observer up to date.
    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.write();
        let (bytes, charged) = (state.shelf.bytes(), state.shelf.unpinned_bytes());
        let result = change(&mut state);
        if let Some(budget) = &self.budget {
            budget.recharge(charged, state.shelf.unpinned_bytes());
        }
        let growth = state.shelf.bytes() as f64 - bytes as f64;
        drop(state);
        if growth != 0.0 {
            self.observer.resized(growth);
        }
        result
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bytes = self.state.read().shelf.bytes();
        f.debug_struct("Cache").field("bytes", &bytes).finish_non_exhaustive()
    }
}
