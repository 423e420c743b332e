//! One row of the in-flight table: an endpoint that is wanted, or that the group may have.

use crate::Instant;
use crate::attempts::Attempts;
use crate::endpoints::{Action, Membership, Reference};
use crate::time::earliest;

#[derive(Debug, Default)]
pub(super) struct Member {
    pub(super) wanted: bool,
    /// The Pod whose gate waits for this member's health.
    pub(super) gated: Option<Reference>,
    pub(super) known: Known,
    pub(super) progress: Progress,
    /// The action that has failed, while there is a failure.
    pub(super) tried: Option<Action>,
    /// The size of the batches that it may join, after a larger one was rejected.
    pub(super) batch_limit: Option<usize>,
}

/// What the load balancer has last confirmed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Known {
    #[default]
    Absent,
    Attached,
    /// To be detached at this time at the latest.
    Draining(Instant),
    Drained,
    Unknown,
}

/// The calls for one endpoint or one zone, and which listings can be believed about it.
#[derive(Debug, Default)]
pub(super) struct Progress {
    pub(super) attempts: Attempts,
    /// Inspections up to this number began before its last call had ended.
    pub(super) after: u64,
    /// A call has failed, so the next waits for a listing.
    pub(super) needs_listing: bool,
}

impl Progress {
    pub(super) fn may_begin(&self) -> bool {
        self.attempts.may_begin() && !self.needs_listing
    }

    pub(super) fn wants_inspection(&self) -> bool {
        self.attempts.may_begin() && self.needs_listing
    }

    /// Says whether the listing of this number shows how it stands.
    pub(super) fn take_listing(&mut self, number: u64) -> bool {
        let is_current = !self.attempts.in_flight && self.after < number;
        self.needs_listing &= !is_current;
        is_current
    }

    /// Whether forgetting it could let a call overlap, or a listing mislead.
    pub(super) fn is_needed(&self, inspection: Option<u64>) -> bool {
        self.attempts.in_flight || inspection.is_some_and(|number| self.after >= number)
    }
}

impl Member {
    /// What closes the gap between what is wanted and what is known, if anything does now.
    pub(super) fn action(&self, drains: bool, may_remove: bool) -> Option<Action> {
        match (self.wanted, self.known) {
            (true, Known::Absent | Known::Draining(_) | Known::Drained) => Some(Action::Attach),
            (false, Known::Attached) if may_remove => {
                Some(if drains { Action::Drain } else { Action::Detach })
            }
            (false, Known::Drained) => Some(Action::Detach),
            _ => None,
        }
    }

    /// Whether there is something to wait for that only a listing can show.
    pub(super) fn needs_polling(&self) -> bool {
        match self.known {
            Known::Attached => self.gated.is_some(),
            Known::Draining(_) => !self.wanted,
            _ => false,
        }
    }

    pub(super) fn learn(&mut self, listed: Option<Membership>, drain_until: Instant) {
        self.known = match (listed, self.known) {
            (None, _) => Known::Absent,
            (Some(Membership::Attached(_)), _) => Known::Attached,
            (Some(Membership::Draining), Known::Draining(_) | Known::Drained) => self.known,
            (Some(Membership::Draining), _) => Known::Draining(drain_until),
            (Some(Membership::Drained), _) => Known::Drained,
        };
        let has_worked = matches!(
            (self.tried, self.known),
            (Some(Action::Attach), Known::Attached)
                | (Some(Action::Drain), Known::Draining(_) | Known::Drained | Known::Absent)
                | (Some(Action::Detach), Known::Absent)
        );
        if has_worked {
            self.forget_failures();
        }
    }

    pub(super) fn forget_failures(&mut self) {
        self.progress.attempts.reset();
        (self.tried, self.batch_limit) = (None, None);
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        let drain = match self.known {
            Known::Draining(until) => Some(until),
            _ => None,
        };
        earliest([drain, self.progress.attempts.retry_at])
    }

    pub(super) fn wake(&mut self, now: Instant) {
        self.progress.attempts.wake(now);
        if matches!(self.known, Known::Draining(until) if until <= now) {
            self.known = Known::Drained;
        }
    }
}
