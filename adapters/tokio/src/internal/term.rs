//! A machine that lasts for one term of leadership.

use std::sync::Arc;
use std::time::Duration;

use futures_util::Stream;
use keelwatch_core::{Instant, Machine};
use parking_lot::Mutex;
use tokio::time::{Interval, MissedTickBehavior};

use super::{Driven, Driver};

/// Gauges come from a walk over all that a machine holds.
const GAUGE_PERIOD: Duration = Duration::from_secs(5);

/// Where handles find the machine of the current term.
#[derive(Debug)]
pub(crate) struct Slot<M>(Mutex<Option<Arc<Driven<M>>>>);

impl<M> Default for Slot<M> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<M: Machine> Slot<M> {
    pub(crate) fn read<T>(&self, look: impl FnOnce(&M, Instant) -> T) -> Option<T> {
        let driven = self.0.lock().clone()?;
        Some(driven.read(look))
    }
}

type Gauges<'a, M> = Box<dyn Fn(Option<&Driven<M>>) + Send + Sync + 'a>;

/// Holds a machine in a slot, and keeps its gauges. What it reported ends with it.
pub(crate) struct Term<'a, M> {
    slot: &'a Slot<M>,
    driven: &'a Driven<M>,
    ticks: Interval,
    record_gauges: Gauges<'a, M>,
}

impl<'a, M: Machine> Term<'a, M> {
    /// `record_gauges` is called now and then, and at the end without a machine.
    pub(crate) fn begin(
        slot: &'a Slot<M>,
        driven: &'a Arc<Driven<M>>,
        record_gauges: impl Fn(Option<&Driven<M>>) + Send + Sync + 'a,
    ) -> Self {
        *slot.0.lock() = Some(driven.clone());
        let mut ticks = tokio::time::interval(GAUGE_PERIOD);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self { slot, driven, ticks, record_gauges: Box::new(record_gauges) }
    }

    /// [`Driver::wait_with`], recording the gauges when they are due.
    pub(crate) async fn wait(
        &mut self,
        driver: &mut Driver<'_, M>,
        news: &mut (impl Stream<Item = M::Input> + Unpin),
    ) -> bool {
        tokio::select! {
            biased;
            _ = self.ticks.tick() => {
                (self.record_gauges)(Some(self.driven));
                true
            }
            goes_on = driver.wait_with(news) => goes_on,
        }
    }
}

impl<M> Drop for Term<'_, M> {
    fn drop(&mut self) {
        *self.slot.0.lock() = None;
        (self.record_gauges)(None);
    }
}
