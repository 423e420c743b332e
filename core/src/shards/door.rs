//! Whether work may begin in a bucket whose Lease this replica holds.

use alloc::collections::BTreeSet;
use core::time::Duration;

use crate::Instant;
use crate::machine::Counter;

/// How long all keys of a bucket wait for its running work, before the rest go on without a move. It
/// doubles with each attempt, so that the move comes however slow the work is.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(super) struct Door {
    /// The terms of the set's Lease and of the bucket's, which must both go on for a permit to.
    pub(super) tenure: Option<(u64, u64)>,
    /// Permits with lower numbers are of an earlier tenure.
    pub(super) first_permit: u64,
    pub(super) permits: BTreeSet<u64>,
    state: State,
    patience: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Shut,
    Open(u64),
    /// Shut for a handover, but only until then.
    Closing(Instant),
    /// Open again, until the slow work that held up the handover is done.
    Lingering(u64),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wish {
    Keep,
    HandOver,
    Leave,
}

impl Door {
    pub(super) fn new() -> Self {
        let (tenure, first_permit, permits) = Default::default();
        Self { tenure, first_permit, permits, state: State::Shut, patience: PATIENCE }
    }

    /// Its term, if it is open.
    pub(super) fn term(&self) -> Option<u64> {
        match self.state {
            State::Open(term) | State::Lingering(term) => Some(term),
            State::Shut | State::Closing(_) => None,
        }
    }

    /// Terms and permits take their numbers from `numbers`, so that they are in order of time.
    pub(super) fn review(
        &mut self,
        now: Instant,
        tenure: Option<(u64, u64)>,
        wish: Wish,
        numbers: &mut Counter,
    ) {
        if self.tenure != tenure {
            (self.tenure, self.first_permit, self.state) = (tenure, numbers.next(), State::Shut);
        }
        let oldest_work = self.permits.first().copied();
        self.state = match (self.state, wish) {
            _ if tenure.is_none() => State::Shut,
            (_, Wish::Keep) => State::Open(self.term().unwrap_or_else(|| numbers.next())),
            _ if wish == Wish::Leave || oldest_work.is_none() => State::Shut,
            (State::Open(_), _) => self.closing(now, PATIENCE),
            (State::Closing(until), _) if until <= now => State::Lingering(numbers.next()),
            (State::Lingering(term), _) if oldest_work > Some(term) => {
                self.closing(now, self.patience.saturating_mul(2))
            }
            (state, _) => state,
        };
    }

    fn closing(&mut self, now: Instant, patience: Duration) -> State {
        self.patience = patience;
        State::Closing(now + patience)
    }

    pub(super) fn is_idle(&self) -> bool {
        self.state == State::Shut && self.permits.is_empty()
    }

    /// Whether the end of some work can change anything.
    pub(super) fn awaits_work(&self) -> bool {
        !matches!(self.state, State::Open(_))
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        if let State::Closing(until) = self.state { Some(until) } else { None }
    }
}
