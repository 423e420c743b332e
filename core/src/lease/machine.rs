use alloc::collections::VecDeque;
use alloc::format;
use alloc::string::String;
use core::time::Duration;

use super::{Config, Input, Output, Record, Write};
use crate::machine::{Counter, ensure};
use crate::random::Random;
use crate::time::earliest;
use crate::{BrokenInvariant, Failure, FailureKind, Instant, Machine, Ticket};

/// One candidate in an election. The [module](super) has an example.
#[derive(Debug)]
pub struct Lease {
    identity: String,
    config: Config,
    random: Random,
    tickets: Counter,
    /// Whether other candidates have the same identity, and so hold the Lease together with it.
    is_shared: bool,
    seen: Option<Seen>,
    /// When the request was sent whose answer was `seen`.
    asked_at: Option<Instant>,
    step: Step,
    leads_until: Option<Instant>,
    terms: u64,
    /// Set once it is releasing: when to stop trying.
    gives_up_at: Option<Instant>,
    failure: Option<Failure>,
    outputs: VecDeque<Output>,
}

#[derive(Debug)]
struct Seen {
    record: Record,
    /// When the record was first seen like this.
    since: Instant,
    deleted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    /// `renews` skips the read, as the last write says what the Lease holds.
    Waiting {
        until: Instant,
        renews: bool,
    },
    Asking {
        ticket: Ticket,
        sent: Instant,
        writes: bool,
    },
    Finished,
}

impl Lease {
    /// A candidate, whose first request is due at once. No other may have the same `identity`.
    pub fn new(identity: impl Into<String>, config: Config, seed: u64) -> Self {
        Self {
            identity: identity.into(),
            config,
            random: Random::new(seed),
            tickets: Counter::default(),
            is_shared: false,
            seen: None,
            asked_at: None,
            step: Step::Waiting { until: Instant::ORIGIN, renews: false },
            leads_until: None,
            terms: 0,
            gives_up_at: None,
            failure: None,
            outputs: VecDeque::new(),
        }
    }

    /// One of several candidates with one `identity`, which all lead at once and never release.
    ///
    /// Each counts the others' renewals as its own, or they would do nothing but conflict. It learns
    /// of those late, so the Lease lasts twice as long.
    pub(crate) fn shared(identity: String, config: &Config, seed: u64) -> Self {
        let duration = (config.duration * 2).min(Duration::from_secs(i32::MAX as u64));
        let renew_deadline = duration - (config.duration - config.renew_deadline);
        let config = Config { duration, renew_deadline, ..*config };
        Self { is_shared: true, ..Self::new(identity, config, seed) }
    }

    /// Which of its unbroken spells as leader this is, if it leads at `now`. The answer is right
    /// even if a deadline has not been handled yet.
    pub fn term(&self, now: Instant) -> Option<u64> {
        self.leads_until.filter(|until| now < *until).map(|_| self.terms)
    }

    /// Its own name.
    pub fn identity(&self) -> &str {
        &self.identity
    }

    /// Who held the Lease when it was last seen.
    pub fn holder(&self) -> Option<&str> {
        self.seen.as_ref()?.record.holder.as_deref()
    }

    /// Why the latest request failed, if it did.
    pub fn failure(&self) -> Option<&Failure> {
        self.failure.as_ref()
    }

    /// Whether [`release`](Self::release) has been called.
    pub fn is_releasing(&self) -> bool {
        self.gives_up_at.is_some()
    }

    /// Whether [`Output::Finished`] has been issued.
    pub fn is_finished(&self) -> bool {
        self.step == Step::Finished
    }

    /// Leaves the election for good, and frees the Lease for the next candidate if it is ours.
    /// Call it only once the work has stopped.
    pub fn release(&mut self, now: Instant) {
        if self.gives_up_at.is_some() {
            return;
        }
        self.gives_up_at = Some(now + self.config.renew_deadline);
        self.step_down();
        match self.step {
            // The write's answer will say whether there is anything to free.
            Step::Asking { writes: true, .. } => {}
            _ if self.is_holder() => {
                self.cancel();
                self.read(now);
            }
            _ => self.finish(),
        }
    }

    fn is_holder(&self) -> bool {
        self.holder() == Some(&self.identity)
    }

    fn observe(&mut self, now: Instant, record: Option<Record>) {
        self.failure = None;
        match (record, &mut self.seen) {
            (Some(record), Some(seen)) if seen.record == record && !seen.deleted => {}
            (Some(record), seen) => *seen = Some(Seen { record, since: now, deleted: false }),
            // Its holder may not know yet, so a deleted Lease has to run out like any other.
            (None, Some(seen)) if !seen.deleted => (seen.since, seen.deleted) = (now, true),
            (None, _) => {}
        }
        if !self.is_holder() {
            self.step_down();
        }
    }

    /// When another's claim runs out, if there is one.
    fn claimed_until(&self) -> Option<Instant> {
        let seen = self.seen.as_ref().filter(|seen| seen.record.holder.is_some())?;
        (!self.is_holder()).then(|| seen.since + seen.record.duration)
    }

    /// Acts on a record that has just been read or written.
    fn decide(&mut self, now: Instant) {
        let stored = self.stored();
        match (self.gives_up_at, self.claimed_until()) {
            (Some(_), _) if let Some(record) = stored.filter(|_| self.is_holder()) => {
                self.send(now, Write::freeing(record));
            }
            (Some(_), _) => self.finish(),
            (None, Some(expiry)) if now < expiry => {
                let until = (now + self.random.jitter(self.config.retry_period)).min(expiry);
                self.step = Step::Waiting { until, renews: false };
            }
            (None, _) => self.claim(now),
        }
    }

    fn written(&mut self, now: Instant, sent: Instant) {
        let until = sent + self.config.renew_deadline;
        if self.gives_up_at.is_some() {
            return self.decide(now);
        }
        let leads = self.is_holder() && now < until;
        if leads && self.leads_until.replace(until).is_none() {
            self.terms += 1;
            self.outputs.push_back(Output::Acquired);
        }
        let renews = leads && !self.is_shared;
        self.step = Step::Waiting { until: now + self.config.retry_period, renews };
    }

    fn failed(&mut self, now: Instant, failure: Failure) {
        let is_news = self.failure.as_ref().map(Failure::kind) != Some(failure.kind());
        // Losing a race for the Lease is how an election works.
        if is_news && failure.kind() != FailureKind::Conflict {
            self.outputs.push_back(Output::Failing(failure.clone()));
        }
        let pause = self.random.jitter(self.config.retry_period / 2);
        let until = now + failure.stretch(pause);
        self.step = Step::Waiting { until, renews: false };
        self.failure = Some(failure);
    }

    fn read(&mut self, now: Instant) {
        let ticket = self.tickets.ticket();
        self.step = Step::Asking { ticket, sent: now, writes: false };
        self.outputs.push_back(Output::Read(ticket));
    }

    fn stored(&self) -> Option<&Record> {
        self.seen.as_ref().filter(|seen| !seen.deleted).map(|seen| &seen.record)
    }

    /// A time after which a fellow holder must have written `record`, if that is recent enough to use.
    fn renewed_by_another(&self, now: Instant, record: &Record) -> Option<Instant> {
        let is_renewal = self.stored().is_some_and(|known| known.version != record.version)
            && record.holder.as_ref() == Some(&self.identity);
        let is_recent = |at: &Instant| now < *at + self.config.renew_deadline / 2;
        self.asked_at.filter(|at| self.is_shared && is_renewal && is_recent(at))
    }

    fn claim(&mut self, now: Instant) {
        let (stored, takes_over) = (self.stored(), !self.is_holder());
        let write = Write {
            replaces: stored.map(|record| record.version.clone()),
            holder: Some(self.identity.clone()),
            duration: self.config.duration,
            transitions: stored.map_or(0, |it| it.transitions.saturating_add(takes_over.into())),
            changes_hands: takes_over || stored.is_none(),
        };
        self.send(now, write);
    }

    fn send(&mut self, now: Instant, write: Write) {
        let ticket = self.tickets.ticket();
        self.step = Step::Asking { ticket, sent: now, writes: true };
        self.outputs.push_back(Output::Write(ticket, write));
    }

    fn step_down(&mut self) {
        self.outputs.extend(self.leads_until.take().map(|_| Output::Lost));
    }

    fn step_down_if_overdue(&mut self, now: Instant) {
        if self.term(now).is_none() {
            self.step_down();
        }
    }

    fn cancel(&mut self) {
        if let Step::Asking { ticket, .. } = self.step {
            self.outputs.push_back(Output::Cancel(ticket));
        }
    }

    fn finish(&mut self) {
        self.cancel();
        self.step = Step::Finished;
        self.outputs.push_back(Output::Finished);
    }
}

impl crate::machine::Sealed for Lease {}

impl Machine for Lease {
    type Input = Input;
    type Output = Output;

    fn handle(&mut self, now: Instant, input: Input) {
        self.step_down_if_overdue(now);
        let (Input::Stored(answered, _) | Input::Absent(answered) | Input::Failed(answered, _)) =
            input;
        let Step::Asking { ticket, sent, writes } = self.step else { return };
        if ticket != answered {
            return;
        }
        self.step = Step::Waiting { until: now, renews: false };
        match input {
            Input::Failed(_, failure) => self.failed(now, failure),
            Input::Absent(_) if writes => {
                self.failed(now, Failure::new(FailureKind::NotFound, "the Lease is gone"));
            }
            Input::Absent(_) => {
                self.observe(now, None);
                self.decide(now);
            }
            Input::Stored(_, record) => {
                let renewed =
                    if writes { Some(sent) } else { self.renewed_by_another(now, &record) };
                self.asked_at = Some(sent);
                self.observe(now, Some(record));
                match renewed {
                    Some(after) => self.written(now, after),
                    None => self.decide(now),
                }
            }
        }
    }

    fn handle_timeout(&mut self, now: Instant) {
        self.step_down_if_overdue(now);
        let timeout = self.config.request_timeout();
        match self.step {
            Step::Finished => {}
            _ if self.gives_up_at.is_some_and(|at| at <= now) => self.finish(),
            Step::Waiting { until, .. } if now < until => {}
            Step::Waiting { renews: true, .. } => self.claim(now),
            Step::Waiting { renews: false, .. } => self.read(now),
            Step::Asking { sent, .. } if now < sent + timeout => {}
            Step::Asking { .. } => {
                self.cancel();
                let message = format!("no answer within {timeout:.1?}");
                self.failed(now, Failure::new(FailureKind::Timeout, message));
            }
        }
    }

    fn poll_output(&mut self) -> Option<Output> {
        self.outputs.pop_front()
    }

    fn deadline(&self) -> Option<Instant> {
        let step = match self.step {
            Step::Waiting { until, .. } => until,
            Step::Asking { sent, .. } => sent + self.config.request_timeout(),
            Step::Finished => return None,
        };
        earliest([Some(step), self.leads_until, self.gives_up_at])
    }

    fn check_invariants(&self) -> Result<(), BrokenInvariant> {
        let leads = self.leads_until.is_some();
        ensure(!leads || self.is_holder(), "a leader is the holder that it last saw")?;
        ensure(!leads || self.gives_up_at.is_none(), "a candidate that is releasing does not lead")
    }
}
