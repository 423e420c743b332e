//! The conversation with the server: which request to make next, and when to give up on one.
//!
//! It deals only in versions. What becomes of the objects is the store's business.

mod failures;
mod lists;
mod requests;
mod stream;

use alloc::borrow::ToOwned;
use alloc::format;
use alloc::string::String;
use core::cmp::Ordering;
use core::mem;
use core::time::Duration;

use super::paging::Paging;
use super::protocol::Outbox;
use super::verifier::Doubt;
use super::{Activity, Config, Health, Output};
use crate::random::Random;
use crate::time::earliest;
use crate::{Failure, FailureKind, Instant, Ticket};
use stream::Stream;

/// A server refuses some watches just after accepting them, so opening alone proves nothing.
const WATCH_SETTLES_AFTER: Duration = Duration::from_secs(1);
/// A server that closes every watch after one event gets at most one request in this time.
const RESUME_INTERVAL: Duration = Duration::from_millis(250);
/// How long a watch goes on after a change that only a list can make good.
const RELIST_DELAY: Duration = Duration::from_secs(5);
const LONGEST_RELIST_DELAY: Duration = Duration::from_secs(60);
/// How long an open streaming list may go without progress before pages are used instead.
const STREAM_PATIENCE: Duration = Duration::from_secs(30);
/// A bookmark this late in a watch shows that the server sends them unprompted.
const PERIODIC_BOOKMARKS_AFTER: Duration = Duration::from_secs(30);
const FAILED_STREAMS_BEFORE_PAGING: u32 = 2;

#[derive(Debug)]
pub(super) struct Link {
    config: Config,
    random: Random,
    state: State,
    health: Health,
    cursor: Option<String>,
    /// False if the last list had no version. A watch then starts at the present, and its
    /// versions come in any order.
    has_history: bool,
    need: Need,
    /// Why the store may have missed a change, until the verifier takes note.
    pub(super) doubt: Option<Doubt>,
    sends_bookmarks: bool,
    /// Counts the lists begun, so that the objects of an abandoned one can be told apart.
    lists_begun: u64,
    failures: u32,
    choked_watches: u32,
    failed_streams: u32,
    lists_in_one_piece: bool,
    /// How many unusable events in a row have each forced a list, and when the last came.
    last_forced_relist: (u32, Instant),
    /// Whether time has passed since the last list, so that another at once is no hot loop.
    rested: bool,
    next_resume_at: Instant,
}

/// What must come next, in increasing order of distrust in the cursor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    Watch,
    Probe,
    List,
}

#[derive(Debug)]
enum State {
    Idle,
    Requesting(Flight),
    BackingOff { until: Instant, not_before: Instant, resume: Option<Paging> },
}

#[derive(Debug)]
struct Flight {
    ticket: Ticket,
    /// When the request will have been quiet for too long.
    quiet_until: Instant,
    /// When a watch should have been closed by the server.
    overdue_at: Option<Instant>,
    opened_at: Option<Instant>,
    allows_protobuf: bool,
    request: Request,
}

#[derive(Debug)]
enum Request {
    Page(Paging),
    Stream(Stream),
    Probe,
    Watch { advanced: bool },
}

/// What the replies to the current request are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Page,
    Stream,
    Probe,
    Watch,
}

impl Link {
    pub(super) fn new(config: Config, seed: u64) -> Self {
        Self {
            config,
            random: Random::new(seed),
            state: State::Idle,
            health: Health::Starting,
            cursor: None,
            has_history: true,
            need: Need::List,
            doubt: None,
            sends_bookmarks: false,
            lists_begun: 0,
            failures: 0,
            choked_watches: 0,
            failed_streams: 0,
            lists_in_one_piece: false,
            last_forced_relist: (0, Instant::ORIGIN),
            rested: false,
            next_resume_at: Instant::ORIGIN,
        }
    }

    pub(super) fn config(&self) -> &Config {
        &self.config
    }

    pub(super) fn health(&self) -> &Health {
        &self.health
    }

    pub(super) fn cursor(&self) -> Option<&str> {
        self.cursor.as_deref()
    }

    pub(super) fn has_history(&self) -> bool {
        self.has_history
    }

    /// `None` for a request that is over or was never made.
    pub(super) fn role(&self, ticket: Ticket) -> Option<Role> {
        let State::Requesting(flight) = &self.state else { return None };
        (flight.ticket == ticket).then_some(match flight.request {
            Request::Page(_) => Role::Page,
            Request::Stream(_) => Role::Stream,
            Request::Probe => Role::Probe,
            Request::Watch { .. } => Role::Watch,
        })
    }

    /// Since when it has been live, if a watch is open at the moment.
    pub(super) fn following_since(&self) -> Option<Instant> {
        match (&self.state, &self.health) {
            (
                State::Requesting(Flight {
                    request: Request::Watch { .. },
                    opened_at: Some(_),
                    ..
                }),
                Health::Live { since },
            ) => Some(*since),
            _ => None,
        }
    }

    /// Identifies the list that is under way, if one is.
    pub(super) fn current_list(&self) -> Option<u64> {
        matches!(
            self.state,
            State::Requesting(Flight { request: Request::Page(_) | Request::Stream(_), .. })
                | State::BackingOff { resume: Some(_), .. }
        )
        .then_some(self.lists_begun)
    }

    pub(super) fn activity(&self, received: usize) -> Activity {
        match &self.state {
            State::Idle => Activity::Idle,
            State::BackingOff { until, .. } => Activity::BackingOff { until: *until },
            State::Requesting(flight) => match flight.request {
                Request::Page(_) | Request::Stream(_) => Activity::Listing { received },
                Request::Probe => Activity::Probing,
                Request::Watch { .. } => Activity::Watching,
            },
        }
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        match &self.state {
            State::Idle => None,
            State::BackingOff { until, .. } => Some(*until),
            State::Requesting(flight) => {
                earliest([Some(flight.quiet_until), flight.overdue_at, self.settles_at()])
            }
        }
    }

    fn settles_at(&self) -> Option<Instant> {
        match (&self.state, &self.health) {
            (
                State::Requesting(Flight { request: Request::Watch { .. }, opened_at, .. }),
                Health::Stale { .. },
            ) => opened_at.map(|opened_at| opened_at + WATCH_SETTLES_AFTER),
            _ => None,
        }
    }

    pub(super) fn start<O>(&mut self, now: Instant, out: &mut Outbox<O>) {
        if matches!(self.state, State::Idle) && self.health != Health::Stopped {
            self.proceed(now, out);
        }
    }

    pub(super) fn stop<O>(&mut self, out: &mut Outbox<O>) {
        self.cancel(out);
        self.state = State::Idle;
        self.health = Health::Stopped;
    }

    pub(super) fn retry_now(&mut self, now: Instant) {
        if let State::BackingOff { until, not_before, .. } = &mut self.state {
            *until = now.max(*not_before).min(*until);
            self.failures = 0;
        }
    }

    pub(super) fn handle_timeout<O>(&mut self, now: Instant, out: &mut Outbox<O>) {
        if self.settles_at().is_some_and(|settles_at| settles_at <= now) {
            self.health.mark_live(now, out);
        }
        if self.deadline().is_none_or(|deadline| now < deadline) {
            return;
        }
        match &mut self.state {
            State::Idle => {}
            State::BackingOff { resume, .. } => {
                self.rested = true;
                match resume.take() {
                    Some(paging) => self.request_page(now, paging, out),
                    None => self.proceed(now, out),
                }
            }
            State::Requesting(Flight {
                request: Request::Watch { .. },
                opened_at: Some(_),
                quiet_until,
                ..
            }) => {
                // Silence is no failure: a quiet resource and a dead connection look alike,
                // unless the server sends bookmarks or should have ended the watch by now. The
                // probe tells whether it is there.
                let is_lost = now < *quiet_until || mem::take(&mut self.sends_bookmarks);
                let doubt = if is_lost { Doubt::Outage } else { Doubt::LossyWatch };
                self.doubt = self.doubt.max(Some(doubt));
                self.cancel(out);
                self.require(Need::Probe);
                self.proceed(now, out);
            }
            State::Requesting(Flight {
                request: Request::Stream(_), opened_at: Some(_), ..
            }) => {
                self.cancel(out);
                self.give_up_streaming(now, out);
            }
            State::Requesting(_) => {
                let waited = self.config.response_timeout;
                let message = format!("the server made no progress for {waited:?}");
                self.abandon(now, Failure::new(FailureKind::Timeout, message), out);
            }
        }
    }

    pub(super) fn opened(&mut self, now: Instant) {
        let State::Requesting(flight) = &mut self.state else { return };
        if flight.opened_at.is_none() {
            flight.opened_at = Some(now);
            if matches!(flight.request, Request::Watch { .. }) && !self.has_history {
                self.doubt = Some(Doubt::Gap);
            }
            self.heard(now);
        }
    }

    /// The current request made progress, which earns it more time.
    fn heard(&mut self, now: Instant) {
        let State::Requesting(flight) = &mut self.state else { return };
        let patience = match flight.request {
            Request::Watch { .. } => self.config.silence_timeout,
            Request::Stream(_) => self.config.response_timeout.min(STREAM_PATIENCE),
            Request::Page(_) | Request::Probe => self.config.response_timeout,
        };
        flight.quiet_until = now + patience;
    }

    /// Moves the cursor to a watch event. Returns false if the event must not be applied.
    pub(super) fn event<O>(&mut self, now: Instant, version: &str, out: &mut Outbox<O>) -> bool {
        match self.rewound_to(version) {
            Some(failure) => {
                self.abandon(now, failure, out);
                false
            }
            None => {
                self.advance(now, version, out);
                true
            }
        }
    }

    pub(super) fn bookmark<O>(&mut self, now: Instant, version: &str, out: &mut Outbox<O>) {
        if let State::Requesting(Flight { opened_at: Some(opened_at), .. }) = self.state {
            self.sends_bookmarks |= opened_at + PERIODIC_BOOKMARKS_AFTER <= now;
        }
        if self.rewound_to(version).is_none() {
            self.advance(now, version, out);
        }
    }

    fn advance<O>(&mut self, now: Instant, version: &str, out: &mut Outbox<O>) {
        self.opened(now);
        self.heard(now);
        if version.is_empty() || self.cursor() == Some(version) || self.is_past(version) {
            return;
        }
        version.clone_into(self.cursor.get_or_insert_default());
        self.choked_watches = 0;
        if let State::Requesting(flight) = &mut self.state {
            flight.request = Request::Watch { advanced: true };
        }
        self.health.mark_live(now, out);
    }

    /// A change could not be applied, so only a list can make the store right again.
    pub(super) fn relist_soon(&mut self, now: Instant) {
        if mem::replace(&mut self.need, Need::List) == Need::List {
            return;
        }
        // A server that does this in every watch must not be listed every few seconds.
        let (earlier, at) = self.last_forced_relist;
        let in_a_row = if now.since(at) < 2 * LONGEST_RELIST_DELAY { earlier } else { 0 };
        self.last_forced_relist = (in_a_row.saturating_add(1), now);
        let delay = RELIST_DELAY.saturating_mul(2u32.saturating_pow(in_a_row));
        if let State::Requesting(flight) = &mut self.state {
            flight.overdue_at =
                earliest([flight.overdue_at, Some(now + delay.min(LONGEST_RELIST_DELAY))]);
        }
    }

    /// The store has been shown to be wrong, so it is listed again at once.
    pub(super) fn relist<O>(&mut self, now: Instant, why: Failure, out: &mut Outbox<O>) {
        self.rested = true;
        self.abandon(now, why, out);
    }

    pub(super) fn probed<O>(&mut self, now: Instant, version: &str, out: &mut Outbox<O>) {
        match self.rewound_to(version) {
            Some(failure) => self.fail(now, failure, out),
            None => {
                self.need = Need::Watch;
                self.proceed(now, out);
            }
        }
    }

    pub(super) fn closed<O>(&mut self, now: Instant, out: &mut Outbox<O>) {
        let State::Requesting(flight) = &self.state else { return };
        let settled = flight.opened_at.is_some_and(|at| at + WATCH_SETTLES_AFTER <= now);
        let message = match flight.request {
            Request::Watch { advanced } if advanced || settled => {
                if !advanced {
                    // A watch from a version that the server has yet to reach is silent too.
                    self.require(Need::Probe);
                }
                return self.resume(now, out);
            }
            Request::Watch { .. } => "the server closed the watch at once",
            _ => "the server closed the connection before the list was complete",
        };
        self.fail(now, Failure::new(FailureKind::Connection, message), out);
    }

    fn resume<O>(&mut self, now: Instant, out: &mut Outbox<O>) {
        let until = self.next_resume_at.max(now);
        self.next_resume_at = until + RESUME_INTERVAL;
        if until == now {
            return self.proceed(now, out);
        }
        self.state = State::BackingOff { until, not_before: until, resume: None };
    }

    fn require(&mut self, need: Need) {
        self.need = self.need.max(need);
    }

    fn cancel<O>(&self, out: &mut Outbox<O>) {
        if let State::Requesting(flight) = &self.state {
            out.push(Output::Cancel(flight.ticket));
        }
    }

    fn rewound_to(&self, version: &str) -> Option<Failure> {
        let cursor = self.cursor().filter(|_| self.has_history && self.is_past(version))?;
        let message = format!("it is at version {version}, but had reached {cursor}");
        Some(Failure::new(FailureKind::Rewound, message))
    }

    fn is_past(&self, version: &str) -> bool {
        self.compare_cursor(version).is_some_and(Ordering::is_gt)
    }

    /// Whether the watch has delivered every change up to `version`.
    pub(super) fn has_reached(&self, version: &str) -> bool {
        self.has_history && self.compare_cursor(version).is_some_and(Ordering::is_ge)
    }

    /// Versions that are not numbers, as from some aggregated servers, have no known order.
    fn compare_cursor(&self, version: &str) -> Option<Ordering> {
        Some(self.cursor()?.parse::<u128>().ok()?.cmp(&version.parse().ok()?))
    }
}
