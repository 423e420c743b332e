use std::time::Duration;

/// When to reconcile an object again, besides whenever it changes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Action {
    requeue_after: Option<Duration>,
}

impl Action {
    /// After `delay` at the latest.
    pub fn requeue(delay: Duration) -> Self {
        Self { requeue_after: Some(delay) }
    }

    /// Only when it changes.
    pub fn await_change() -> Self {
        Self { requeue_after: None }
    }

    /// The delay that was asked for, if any.
    pub fn requeue_after(&self) -> Option<Duration> {
        self.requeue_after
    }
}
