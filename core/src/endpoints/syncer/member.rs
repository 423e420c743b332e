//! One row of the in-flight table: an endpoint that is wanted, or that the group may have.

use crate::Instant;
use crate::attempts::Attempts;
use crate::endpoints::calculate::Occupant;
use crate::endpoints::{Action, Membership, Reference};
use crate::time::earliest;

#[derive(Debug, Default)]
pub(super) struct Member {
    pub(super) wanted: bool,
    /// The Pod that it was last wanted for.
    pub(super) occupant: Option<Occupant>,
    /// Its health is that of an earlier Pod at this address, so it must be attached afresh.
    pub(super) is_inherited: bool,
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
    /// Says whether a new gate now waits for it.
    pub(super) fn set_goal(&mut self, wanted: Option<Option<Occupant>>) -> bool {
        let (stayed, earlier) = (self.stays(), self.gated().cloned());
        self.wanted = wanted.is_some();
        if let Some(new) = wanted {
            let is_successor = self.occupant.iter().zip(&new).any(|(old, new)| old.pod != new.pod);
            let may_be_there = self.known != Known::Absent || self.progress.attempts.in_flight;
            self.is_inherited |= is_successor && may_be_there;
            self.is_inherited &= new.as_ref().is_some_and(|it| it.waits);
            self.occupant = new;
        }
        if stayed != self.stays() {
            self.forget_failures();
        }
        self.gated().is_some_and(|pod| Some(pod) != earlier.as_ref())
    }

    /// Whether it is to be attached, as opposed to removed.
    pub(super) fn stays(&self) -> bool {
        self.wanted && !self.is_inherited
    }

    /// The Pod whose gate waits for its health.
    pub(super) fn gated(&self) -> Option<&Reference> {
        self.occupant.as_ref().filter(|it| it.waits && self.stays()).map(|it| &it.pod)
    }

    pub(super) fn set_known(&mut self, known: Known) {
        self.is_inherited &= known != Known::Absent;
        self.known = known;
    }

    /// What closes the gap between what is wanted and what is known, if anything does now.
    pub(super) fn action(&self, drains: bool, is_spared: bool) -> Option<Action> {
        match (self.wanted, self.known) {
            (_, Known::Unknown) | (false, Known::Absent | Known::Draining(_)) => None,
            (true, Known::Absent) => Some(Action::Attach),
            (true, _) if self.is_inherited => Some(Action::Detach),
            (true, Known::Attached) => None,
            (true, _) => Some(Action::Attach),
            (false, Known::Attached) if is_spared => None,
            (false, Known::Attached) if drains => Some(Action::Drain),
            (false, _) => Some(Action::Detach),
        }
    }

    /// Whether there is something to wait for that only a listing can show.
    pub(super) fn needs_polling(&self) -> bool {
        match self.known {
            Known::Attached => self.gated().is_some(),
            Known::Draining(_) => !self.wanted,
            _ => false,
        }
    }

    pub(super) fn learn(&mut self, listed: Option<Membership>, drain_until: Instant) {
        self.set_known(match (listed, self.known) {
            (None, _) => Known::Absent,
            (Some(Membership::Attached(_)), _) => Known::Attached,
            (Some(Membership::Draining), Known::Draining(_) | Known::Drained) => self.known,
            (Some(Membership::Draining), _) => Known::Draining(drain_until),
            (Some(Membership::Drained), _) => Known::Drained,
        });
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
