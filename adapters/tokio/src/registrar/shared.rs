//! One registrar machine, shared between its driver, its watches and its handles.

use keelwatch_core::registrar::{Input, Registrar};
use keelwatch_core::{Instant, Machine};
use keelwatch_wire::Object;
use parking_lot::Mutex;
use tokio::sync::{Notify, SetOnce};

use crate::Clock;

pub(super) struct Shared {
    pub(super) machine: Mutex<Registrar<Object>>,
    pub(super) clock: Clock,
    /// Tells the driver that there may be outputs.
    pub(super) work: Notify,
    /// Tells waiters that the status may have changed.
    pub(super) news: Notify,
    pub(super) stopping: SetOnce<()>,
    pub(super) stopped: SetOnce<()>,
}

impl Shared {
    pub(super) fn new(machine: Registrar<Object>) -> Self {
        let (work, news, stopping, stopped) = Default::default();
        Self { machine: Mutex::new(machine), clock: Clock::start(), work, news, stopping, stopped }
    }

    pub(super) fn update(&self, change: impl FnOnce(&mut Registrar<Object>, Instant)) {
        change(&mut self.machine.lock(), self.clock.now());
        self.work.notify_one();
    }

    pub(super) fn handle(&self, input: Input<Object>) {
        self.update(|machine, now| machine.handle(now, input));
    }
}
