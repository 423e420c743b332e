//! Sharing the values that repeat across objects.

use std::borrow::Borrow;
use std::collections::HashSet;
use std::hash::Hash;
use std::sync::Arc;

use foldhash::fast::RandomState;

use crate::metadata::Common;

#[derive(Default)]
pub(crate) struct Pools {
    pub(crate) namespaces: Pool<str>,
    pub(crate) common: Pool<Common>,
}

pub(crate) struct Pool<T: ?Sized> {
    values: HashSet<Arc<T>, RandomState>,
    sweep_at: usize,
}

impl<T: ?Sized> Default for Pool<T> {
    fn default() -> Self {
        Self { values: HashSet::default(), sweep_at: 0 }
    }
}

impl<T: ?Sized + Eq + Hash> Pool<T> {
    pub(crate) fn share(&mut self, value: impl Borrow<T> + Into<Arc<T>>) -> Arc<T> {
        if let Some(shared) = self.values.get(value.borrow()) {
            return shared.clone();
        }
        // Sweeping at each doubling keeps the pool in proportion to the live objects.
        if self.values.len() >= self.sweep_at {
            self.values.retain(|value| Arc::strong_count(value) > 1);
            self.sweep_at = self.values.len() * 2 + 32;
            self.values.shrink_to(self.sweep_at);
        }
        let shared = value.into();
        self.values.insert(Arc::clone(&shared));
        shared
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pool_keeps_what_is_in_use_and_forgets_the_rest() {
        let mut pool = Pool::<str>::default();
        let kept = pool.share("kept");
        (0..10_000).for_each(|n| drop(pool.share(n.to_string())));
        assert!(pool.values.len() < 100);
        assert!(Arc::ptr_eq(&kept, &pool.share("kept")));
    }
}
