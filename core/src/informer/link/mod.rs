//! The conversation with the server: which request to make next, and when to give up on one.
//!
//! It deals only in versions. What becomes of the objects is the store's business.

mod failures;
mod requests;

use alloc::borrow::ToOwned;
use alloc::format;
use alloc::string::String;
use core::time::Duration;

use super::protocol::Outbox;
use super::{Activity, Config, Health, Output};
use crate::random::Random;
use crate::time::earliest;
use crate::{Failure, FailureKind, Instant, Ticket};

/// A server refuses some watches just after accepting them, so opening alone proves nothing.
const WATCH_SETTLES_AFTER: Duration = Duration::from_secs(1);
/// A server that closes every watch after one event gets at most one request in this time.
const RESUME_INTERVAL: Duration = Duration::from_millis(250);
/// How long a watch goes on after a change that only a list can make good.
const RELIST_DELAY: Duration = Duration::from_secs(5);
const FAILED_STREAMS_BEFORE_PAGING: u32 = 2;

#[derive(Debug)]
pub(super) struct Link {
    config: Config,
    random: Random,
    state: State,
    health: Health,
    cursor: Option<String>,
    need: Need,
    /// Counts the lists begun, so that the objects of an abandoned one can be told apart.
    lists_begun: u64,
    failures: u32,
    choked_watches: u32,
    failed_streams: u32,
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
    request: Request,
}

#[derive(Debug)]
enum Request {
    Page(Paging),
    Stream,
    Probe,
    Watch { advanced: bool },
}

#[derive(Debug, Default)]
struct Paging {
    version: Option<String>,
    token: Option<String>,
    pages: usize,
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
            need: Need::List,
            lists_begun: 0,
            failures: 0,
            choked_watches: 0,
            failed_streams: 0,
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

    /// `None` for a request that is over or was never made.
    pub(super) fn role(&self, ticket: Ticket) -> Option<Role> {
        let State::Requesting(flight) = &self.state else { return None };
        (flight.ticket == ticket).then_some(match flight.request {
            Request::Page(_) => Role::Page,
            Request::Stream => Role::Stream,
            Request::Probe => Role::Probe,
            Request::Watch { .. } => Role::Watch,
        })
    }

    /// Identifies the list that is under way, if one is.
    pub(super) fn current_list(&self) -> Option<u64> {
        matches!(
            self.state,
            State::Requesting(Flight { request: Request::Page(_) | Request::Stream, .. })
                | State::BackingOff { resume: Some(_), .. }
        )
        .then_some(self.lists_begun)
    }

    pub(super) fn activity(&self, received: usize) -> Activity {
        match &self.state {
            State::Idle => Activity::Idle,
            State::BackingOff { until, .. } => Activity::BackingOff { until: *until },
            State::Requesting(flight) => match flight.request {
                Request::Page(_) | Request::Stream => Activity::Listing { received },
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
                ..
            }) => {
                // Silence is no failure: a quiet resource and a dead connection look alike.
                // The probe tells them apart.
                self.cancel(out);
                self.require(Need::Probe);
                self.proceed(now, out);
            }
            State::Requesting(flight) => {
                if matches!(flight.request, Request::Stream) && flight.opened_at.is_some() {
                    // A server that ignores the request for initial events never ends them.
                    self.config.streaming = false;
                }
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
            self.heard(now);
        }
    }

    /// The current request made progress, which earns it more time.
    pub(super) fn heard(&mut self, now: Instant) {
        let State::Requesting(flight) = &mut self.state else { return };
        let patience = match flight.request {
            Request::Watch { .. } => self.config.silence_timeout,
            _ => self.config.response_timeout,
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
                self.bookmark(now, version, out);
                true
            }
        }
    }

    pub(super) fn bookmark<O>(&mut self, now: Instant, version: &str, out: &mut Outbox<O>) {
        if self.rewound_to(version).is_some() {
            return;
        }
        self.opened(now);
        self.heard(now);
        if version.is_empty() || self.cursor() == Some(version) {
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
        self.require(Need::List);
        if let State::Requesting(flight) = &mut self.state {
            flight.overdue_at = earliest([flight.overdue_at, Some(now + RELIST_DELAY)]);
        }
    }

    /// Returns true if this was the last page, so that the list must be stored.
    pub(super) fn page_end<O>(
        &mut self,
        now: Instant,
        version: String,
        next: Option<String>,
        out: &mut Outbox<O>,
    ) -> bool {
        let max_pages = self.config.max_pages();
        let State::Requesting(Flight { request: Request::Page(paging), .. }) = &mut self.state
        else {
            return false;
        };
        let version = paging.version.take().unwrap_or(version);
        let pages = paging.pages + 1;
        let failure = match next.filter(|token| !token.is_empty()) {
            _ if version.is_empty() => missing_version(),
            None => {
                self.listed(now, version, out);
                self.proceed(now, out);
                return true;
            }
            token if token == paging.token => {
                Failure::new(FailureKind::Malformed, "a page leads back to itself")
            }
            _ if pages >= max_pages => {
                Failure::new(FailureKind::OverLimit, format!("no end after {pages} pages"))
            }
            token => {
                self.request_page(now, Paging { version: Some(version), token, pages }, out);
                return false;
            }
        };
        self.fail(now, failure, out);
        false
    }

    /// Returns true if the streamed list must be stored. Its connection becomes the watch.
    pub(super) fn stream_end<O>(
        &mut self,
        now: Instant,
        version: String,
        out: &mut Outbox<O>,
    ) -> bool {
        if version.is_empty() {
            self.abandon(now, missing_version(), out);
            return false;
        }
        let State::Requesting(flight) = &mut self.state else { return false };
        flight.request = Request::Watch { advanced: false };
        flight.opened_at = Some(now);
        self.heard(now);
        self.listed(now, version, out);
        true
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

    fn listed<O>(&mut self, now: Instant, version: String, out: &mut Outbox<O>) {
        self.cursor = Some(version);
        self.need = Need::Watch;
        self.choked_watches = 0;
        self.failed_streams = 0;
        self.rested = false;
        self.health.mark_live(now, out);
    }

    /// Versions that are not numbers, as from some aggregated servers, have no known order.
    fn rewound_to(&self, version: &str) -> Option<Failure> {
        let cursor: u128 = self.cursor()?.parse().ok()?;
        let version: u128 = version.parse().ok()?;
        (version < cursor).then(|| {
            let message = format!("it is at version {version}, but had reached {cursor}");
            Failure::new(FailureKind::Rewound, message)
        })
    }
}

fn missing_version() -> Failure {
    Failure::new(FailureKind::Malformed, "the list has no resourceVersion to watch from")
}
