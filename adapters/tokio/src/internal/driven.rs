use std::future::poll_fn;
use std::pin::pin;
use std::task::{Poll, ready};

use keelwatch_core::{Instant, Machine};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Clock;

/// A machine that is shared between its [`Driver`](super::Driver) and its handles.
#[derive(Debug)]
pub struct Driven<M> {
    pub(super) machine: Mutex<M>,
    pub(super) clock: Clock,
    /// Tells the driver that there may be outputs or another deadline.
    pub(super) work: Notify,
    /// Tells waiters that the machine may have changed.
    pub(super) news: Notify,
}

impl<M: Machine> Driven<M> {
    /// Starts the machine's clock.
    pub fn new(machine: M) -> Self {
        let (work, news) = Default::default();
        Self { machine: Mutex::new(machine), clock: Clock::start(), work, news }
    }

    /// Looks at the machine.
    pub fn read<T>(&self, look: impl FnOnce(&M, Instant) -> T) -> T {
        look(&self.machine.lock(), self.clock.now())
    }

    /// Commands the machine.
    pub fn update<T>(&self, change: impl FnOnce(&mut M, Instant) -> T) -> T {
        let result = change(&mut self.machine.lock(), self.clock.now());
        self.work.notify_one();
        result
    }

    /// The same for a frequent command, which says whether the driver has to hear of it.
    pub fn update_and_maybe_wake<T>(&self, change: impl FnOnce(&mut M, Instant) -> (T, bool)) -> T {
        let (result, must_wake) = change(&mut self.machine.lock(), self.clock.now());
        if must_wake {
            self.work.notify_one();
        }
        result
    }

    /// Tells the machine of something that happened.
    pub fn handle(&self, input: M::Input) {
        self.update(|machine, now| machine.handle(now, input));
    }

    /// The same for its driver, which is about to take the outputs and needs no waking.
    pub fn tell(&self, input: M::Input) {
        self.machine.lock().handle(self.clock.now(), input);
    }

    /// Checks on every poll, not only on news. After the process was frozen, the caller may be
    /// woken before the driver has noticed the time.
    pub async fn wait_until(&self, holds: impl Fn(&M, Instant) -> bool) {
        let mut news = pin!(self.news.notified());
        poll_fn(|cx| {
            while !self.read(&holds) {
                ready!(news.as_mut().poll(cx));
                news.set(self.news.notified());
            }
            Poll::Ready(())
        })
        .await;
    }
}
