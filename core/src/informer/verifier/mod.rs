//! Checking the store against a fresh list, beside the watch, when it may have missed changes.
//!
//! A server that was restored from a backup gives out its versions a second time. Once it has
//! passed the cursor again, a watch resumes as if nothing had happened, and only a list can tell.

mod comparison;

use alloc::format;
use alloc::string::String;
use core::time::Duration;

use super::link::Link;
use super::paging::{Paging, Turn};
use super::protocol::Outbox;
use super::store::Store;
use super::{Config, ListRequest, Notice, Output, Reply};
use crate::random::Random;
use crate::{Backoff, Failure, FailureKind, Instant, Key, Object, Ticket};
use comparison::Comparison;

/// With its jitter, this spreads the lists of all clients that come back from one outage.
const DELAY_AFTER_OUTAGE: Duration = Duration::from_secs(10);
/// However bad the connection, it costs one list in this time.
const INTERVAL: Duration = Duration::from_secs(600);
/// The same for a server without history, where any new watch may have missed a change.
const INTERVAL_WITHOUT_HISTORY: Duration = Duration::from_secs(5);
/// A list can be ahead of the watch, which gets this long to explain the differences.
const CATCH_UP: Duration = Duration::from_secs(5);
const FIRST_RETRY: Duration = Duration::from_secs(2);

/// Why the store may be wrong, in increasing order of haste.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Doubt {
    /// The source may have dropped an event, or a quiet connection may have been a dead one.
    LossyWatch,
    /// The server may have been restored while we were not connected.
    Outage,
    /// The server has no history, so the watch did not start where the store stood.
    Gap,
}

#[derive(Debug)]
pub(super) struct Verifier {
    config: Config,
    random: Random,
    /// What no list has been begun for. It is given a time once the watch is live.
    owed: Option<Doubt>,
    due: Option<Instant>,
    run: Option<Run>,
    /// When an outage or a gap was last found to be harmless, or not.
    last_verdict: Option<Instant>,
    failures: u32,
    lists_in_one_piece: bool,
}

#[derive(Debug)]
struct Run {
    doubt: Doubt,
    comparison: Comparison,
    paging: Paging,
    step: Step,
    /// When the step ends, if nothing else ends it.
    until: Instant,
}

#[derive(Debug, PartialEq, Eq)]
enum Step {
    Fetching(Ticket),
    Pausing,
    /// Waiting for the watch to reach the version of the list.
    CatchingUp(String),
}

impl Verifier {
    pub(super) fn new(config: Config, seed: u64) -> Self {
        let (owed, due, run, last_verdict, failures, lists_in_one_piece) = Default::default();
        let random = Random::new(seed).fork();
        Self { config, random, owed, due, run, last_verdict, failures, lists_in_one_piece }
    }

    pub(super) fn doubt(&mut self, doubt: Doubt) {
        if Some(doubt) > self.owed {
            (self.owed, self.due) = (Some(doubt), None);
        }
    }

    pub(super) fn has_doubt(&self) -> bool {
        self.owed.is_some() || self.run.is_some()
    }

    /// Drops every doubt, as the store is about to be replaced.
    pub(super) fn reset<O>(&mut self, out: &mut Outbox<O>) {
        self.end_run(out);
        (self.owed, self.due, self.failures) = (None, None, 0);
    }

    pub(super) fn hear_event(&mut self, key: &Key) {
        if let Some(run) = &mut self.run {
            run.comparison.hear_event(key);
        }
    }

    pub(super) fn handle<O: Object>(
        &mut self,
        now: Instant,
        (ticket, reply): (Ticket, Reply<O>),
        store: &Store<O>,
        out: &mut Outbox<O>,
    ) {
        let is_awaited = |run: &&mut Run| run.step == Step::Fetching(ticket);
        let Some(run) = self.run.as_mut().filter(is_awaited) else { return };
        let outcome = match reply {
            Reply::PageEnd { version, next } => {
                run.paging.turn(version, next, run.comparison.listed)
            }
            Reply::Failed(failure) => Err(failure),
            Reply::Closed => Err(Failure::new(FailureKind::Connection, "the list was cut short")),
            item => {
                if run.comparison.hear_item(&item, store) {
                    run.until = now + self.config.response_timeout;
                }
                if run.comparison.listed > self.config.max_objects {
                    self.fail(now, self.config.too_many_objects(), out);
                }
                return;
            }
        };
        (run.step, run.until) = match outcome {
            Ok(Turn::Next(pause)) => (Step::Pausing, now + pause),
            Ok(Turn::End(version)) => (Step::CatchingUp(version), now + CATCH_UP),
            Err(failure) => {
                run.step = Step::Pausing;
                return self.fail(now, failure, out);
            }
        };
    }

    pub(super) fn deadline(&self, link: &Link) -> Option<Instant> {
        match &self.run {
            Some(Run { step: Step::CatchingUp(_), until, .. }) => {
                Some((*until).max(link.following_since()? + CATCH_UP))
            }
            Some(run) => Some(run.until),
            None => self.due.filter(|_| link.following_since().is_some()),
        }
    }

    /// Does what is due. Returns a failure if the store is wrong, so that it must be listed again.
    pub(super) fn advance<O: Object>(
        &mut self,
        now: Instant,
        link: &Link,
        store: &Store<O>,
        out: &mut Outbox<O>,
    ) -> Option<Failure> {
        let is_due = self.deadline(link).is_some_and(|deadline| deadline <= now);
        let is_following = link.following_since().is_some();
        match self.run.as_ref().map(|run| (&run.step, run.comparison.differences())) {
            Some((Step::Fetching(_), _)) if is_due => {
                self.fail(now, Failure::unanswered(self.config.response_timeout), out);
            }
            Some((Step::Pausing, _)) if is_due => self.request_page(now, out),
            Some((Step::CatchingUp(_), 0)) => _ = self.conclude(now),
            Some((Step::CatchingUp(version), differences))
                if is_due || is_following && link.has_reached(version) =>
            {
                return self.conclude(now).map(|doubt| mismatch(doubt, differences));
            }
            _ => {}
        }
        if is_following && self.run.is_none() {
            self.begin_if_due(now, store, out);
        }
        None
    }

    fn begin_if_due<O: Object>(&mut self, now: Instant, store: &Store<O>, out: &mut Outbox<O>) {
        let Some(doubt) = self.owed else { return };
        let rested = |interval| self.last_verdict.map_or(now, |verdict| verdict + interval);
        let due = *self.due.get_or_insert_with(|| match doubt {
            Doubt::LossyWatch => now + INTERVAL,
            Doubt::Outage => rested(INTERVAL).max(now + self.random.jitter(DELAY_AFTER_OUTAGE)),
            Doubt::Gap => rested(INTERVAL_WITHOUT_HISTORY),
        });
        if due <= now {
            let paging = Paging::new(&self.config, self.lists_in_one_piece);
            let comparison = Comparison::new(store);
            self.run = Some(Run { doubt, comparison, paging, step: Step::Pausing, until: now });
            (self.owed, self.due) = (None, None);
            self.request_page(now, out);
        }
    }

    fn request_page<O>(&mut self, now: Instant, out: &mut Outbox<O>) {
        let Some(run) = &mut self.run else { return };
        let ticket = out.tickets.ticket();
        (run.step, run.until) = (Step::Fetching(ticket), now + self.config.response_timeout);
        let versions_only = !run.comparison.needs_contents;
        let request = ListRequest { versions_only, ..run.paging.request(out.allows_protobuf) };
        out.push(Output::Verify { ticket, request });
    }

    fn conclude(&mut self, now: Instant) -> Option<Doubt> {
        let doubt = self.run.take()?.doubt;
        (self.failures, self.lists_in_one_piece) = (0, false);
        // A routine check must not make a later outage wait.
        if doubt != Doubt::LossyWatch {
            self.last_verdict = Some(now);
        }
        Some(doubt)
    }

    /// The watch goes on undisturbed, and the list is begun again later.
    fn fail<O>(&mut self, now: Instant, failure: Failure, out: &mut Outbox<O>) {
        let Some(run) = self.end_run(out) else { return };
        let delay = Backoff::new(FIRST_RETRY, INTERVAL / 2).delay(self.failures, &mut self.random);
        self.owed = self.owed.max(Some(run.doubt));
        self.due = Some(now + failure.stretch(delay));
        self.lists_in_one_piece = run.paging.blames_pages(failure.kind());
        if !out.switch_to_json(&failure) {
            out.notice(Notice::VerifyFailed { failure, repeated: self.failures > 0 });
        }
        self.failures = self.failures.saturating_add(1);
    }

    fn end_run<O>(&mut self, out: &mut Outbox<O>) -> Option<Run> {
        let run = self.run.take()?;
        if let Step::Fetching(ticket) = run.step {
            out.push(Output::CancelVerify(ticket));
        }
        Some(run)
    }
}

fn mismatch(doubt: Doubt, differences: usize) -> Failure {
    let (kind, cause) = match doubt {
        Doubt::Outage => (FailureKind::Rewound, "as after a restore from a backup"),
        Doubt::LossyWatch | Doubt::Gap => (FailureKind::Expired, "so the watch missed changes"),
    };
    Failure::new(kind, format!("a fresh list differs in {differences} of its objects, {cause}"))
}
