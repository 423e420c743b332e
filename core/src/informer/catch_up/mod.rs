//! Waiting for the store to show a write that may never cause an event.
//!
//! A write outside the selectors causes none, and after a lost reply there is no version to wait for.
//! So if no event settles it soon, the server is asked what the informer should have.

mod survey;

use alloc::collections::{BTreeMap, VecDeque};
use alloc::string::String;
use alloc::vec::Vec;
use core::hash::BuildHasher;
use core::time::Duration;

use super::link::Link;
use super::protocol::Outbox;
use super::store::Store;
use super::write::{Effect, Scope, Write};
use super::{Config, Health, Notice, Output, Reply};
use crate::attempts::Attempts;
use crate::collections::Hasher;
use crate::random::Random;
use crate::time::earliest;
use crate::timers::Timers;
use crate::{Backoff, Failure, FailureKind, Instant, Object, Ticket};
use survey::Survey;

/// How long to wait for an event that may not come, and for one that must.
const IF_UNCERTAIN: Duration = Duration::from_millis(100);
const IF_CERTAIN: Duration = Duration::from_secs(10);
/// A server may still be at a request whose reply was lost.
const IF_UNKNOWN: Duration = Duration::from_secs(1);
/// The most surveys that ask the server at once, and that exist at once.
const FETCHING: usize = 4;
const SURVEYS: usize = 64;
/// A survey of more than one name can cost the server a scan of the whole kind.
const WIDE_INTERVAL: Duration = Duration::from_millis(250);
/// When more writes than this are due, one wider survey serves them all.
const NARROW_UP_TO: usize = 16;
/// An event can overtake the reply to its write.
const REMEMBERED_DELETIONS: usize = 64;

#[derive(Debug)]
pub(super) struct CatchUp {
    random: Random,
    writes: BTreeMap<Ticket, Write>,
    /// The versions of those that must cause an event.
    certain: BTreeMap<Ticket, u128>,
    /// Those that wait for an event, with when to stop relying on that, and those that then wait for a survey.
    patient: Timers<Ticket>,
    due: VecDeque<Ticket>,
    surveys: Vec<Survey>,
    wide_paused_until: Option<Instant>,
    attempts: Attempts,
    deletions: BTreeMap<String, Vec<Ticket>>,
    /// The hashes of the UIDs.
    recently_deleted: VecDeque<u64>,
}

impl CatchUp {
    pub(super) fn new(seed: u64) -> Self {
        let (writes, patient, due, surveys, attempts, deletions, recently_deleted) =
            Default::default();
        let (certain, wide_paused_until) = Default::default();
        let random = Random::new(seed).fork().fork();
        Self {
            random,
            writes,
            certain,
            patient,
            due,
            surveys,
            wide_paused_until,
            attempts,
            deletions,
            recently_deleted,
        }
    }

    pub(super) fn add<O: Object>(
        &mut self,
        now: Instant,
        (ticket, write): (Ticket, Write),
        may_be_unselected: bool,
        store: &Store<O>,
        out: &mut Outbox<O>,
    ) {
        let stored = write.scope.key().and_then(|key| store.object(&key));
        let patience = match &write.effect {
            Effect::Deleted(uid) if stored.is_some_and(|object| object.uid() == uid) => IF_CERTAIN,
            Effect::Deleted(uid) if self.recently_deleted.contains(&hash(uid)) => {
                return out.push(Output::Reached(ticket));
            }
            Effect::Stored(version) if !may_be_unselected => {
                self.certain.insert(ticket, version.parse().unwrap_or_default());
                IF_CERTAIN
            }
            Effect::Stored(_) | Effect::Deleted(_) => IF_UNCERTAIN,
            Effect::Done => Duration::ZERO,
            Effect::Unknown => IF_UNKNOWN,
        };
        if let Effect::Deleted(uid) = &write.effect {
            self.deletions.entry(uid.clone()).or_default().push(ticket);
        }
        self.patient.set(&ticket, Some(now + patience));
        self.writes.insert(ticket, write);
    }

    /// Says whether it was still awaited.
    pub(super) fn forget(&mut self, ticket: Ticket) -> bool {
        let Some(write) = self.writes.remove(&ticket) else { return false };
        self.patient.set(&ticket, None);
        self.certain.remove(&ticket);
        if let Effect::Deleted(uid) = &write.effect
            && let Some(tickets) = self.deletions.get_mut(uid)
        {
            tickets.retain(|other| *other != ticket);
            tickets.is_empty().then(|| self.deletions.remove(uid));
        }
        true
    }

    /// Returns the writes that it settles.
    pub(super) fn hear_deletion(&mut self, uid: &str) -> Vec<Ticket> {
        self.recently_deleted.truncate(REMEMBERED_DELETIONS - 1);
        self.recently_deleted.push_front(hash(uid));
        self.deletions.remove(uid).unwrap_or_default()
    }

    pub(super) fn is_asking(&self, ticket: Ticket) -> bool {
        self.surveys.iter().any(|survey| survey.request == Some(ticket))
    }

    /// Returns the writes that it gives up on.
    pub(super) fn handle<O: Object>(
        &mut self,
        now: Instant,
        (ticket, reply): (Ticket, Reply<O>),
        config: &Config,
        out: &mut Outbox<O>,
    ) -> Vec<Ticket> {
        let Some(at) = self.surveys.iter().position(|survey| survey.request == Some(ticket)) else {
            return Vec::new();
        };
        match self.surveys[at].hear(now, reply, config) {
            Ok(()) => Vec::new(),
            Err(failure) => self.fail(now, at, failure, out),
        }
    }

    fn fail<O>(
        &mut self,
        now: Instant,
        at: usize,
        failure: Failure,
        out: &mut Outbox<O>,
    ) -> Vec<Ticket> {
        use FailureKind::{Forbidden, NotFound, Rejected};
        let writes = self.surveys.remove(at).end(out);
        if failure.kind() == NotFound {
            return writes;
        }
        // No waiting would bring an answer. A version can still be reached by the watch.
        if matches!(failure.kind(), Forbidden | Rejected) {
            let has_version = |ticket: &Ticket| {
                self.writes
                    .get(ticket)
                    .is_some_and(|write| matches!(write.effect, Effect::Stored(_)))
            };
            return writes.into_iter().filter(|ticket| !has_version(ticket)).collect();
        }
        self.due.extend(writes);
        if out.switch_to_json(&failure) {
            return Vec::new();
        }
        let is_new =
            self.attempts.fail(now, failure.clone(), &Backoff::default(), &mut self.random);
        out.notice(Notice::VerifyFailed { failure, repeated: !is_new });
        Vec::new()
    }

    /// Does what is due, and returns the writes that the store now shows.
    pub(super) fn advance<O: Object>(
        &mut self,
        now: Instant,
        link: &Link,
        store: &Store<O>,
        out: &mut Outbox<O>,
    ) -> Vec<Ticket> {
        self.wide_paused_until.take_if(|until| *until <= now);
        if self.writes.is_empty() && self.surveys.is_empty() {
            self.due.clear();
            self.attempts.reset();
            return Vec::new();
        }
        // A first list that begins later will have them all, and one without a version has no order.
        let is_unsynced = link.cursor().is_none();
        let is_moot = if is_unsynced { link.current_list().is_none() } else { !link.has_history() };
        if is_moot || *link.health() == Health::Stopped {
            self.surveys.drain(..).for_each(|survey| _ = survey.end(out));
            return self.writes.keys().copied().collect();
        }
        self.attempts.wake(now);
        self.due.extend(core::iter::from_fn(|| self.patient.pop_due(now)));
        if is_unsynced {
            return Vec::new();
        }

        let mut shown = Vec::new();
        for at in (0..self.surveys.len()).rev() {
            let survey = &mut self.surveys[at];
            while survey.writes.pop_if(|ticket| !self.writes.contains_key(ticket)).is_some() {}
            match survey.advance(now, link, store, out) {
                Ok(is_done) if is_done || survey.writes.is_empty() => {
                    self.attempts.reset();
                    shown.extend(self.surveys.remove(at).end(out));
                }
                Ok(_) => {}
                Err(failure) => shown.extend(self.fail(now, at, failure, out)),
            }
        }
        while self.has_room()
            && let Some((scope, writes)) = self.next_survey()
        {
            if scope.name.is_none() {
                self.wide_paused_until = Some(now + WIDE_INTERVAL);
            }
            // An object that was made and deleted again is in no list, but its events will come.
            let is_within = |ticket| scope.join(&self.writes[ticket].scope) == scope;
            let awaited = self
                .certain
                .iter()
                .filter(|(ticket, _)| is_within(*ticket) && !writes.contains(ticket));
            let newest = awaited.map(|(_, version)| *version).max().unwrap_or_default();
            self.surveys
                .push(Survey::begin(now, scope, writes, link.config(), out).awaiting(newest));
        }
        shown
    }

    fn has_room(&self) -> bool {
        self.attempts.may_begin()
            && self.surveys.len() < SURVEYS
            && self.surveys.iter().filter(|survey| !survey.is_listed()).count() < FETCHING
    }

    fn next_survey(&mut self) -> Option<(Scope, Vec<Ticket>)> {
        self.due.retain(|ticket| self.writes.contains_key(ticket));
        let may_be_wide = self.wide_paused_until.is_none()
            && !self.surveys.iter().any(Survey::is_fetching_widely);
        let mut scopes = self.due.iter().map(|ticket| &self.writes[ticket].scope);
        let mut scope = scopes.find(|scope| may_be_wide || scope.name.is_some())?.clone();
        if may_be_wide && self.due.len() > NARROW_UP_TO {
            scope = scopes.fold(scope, |widest, next| widest.join(next));
        }
        let is_covered = |ticket: &Ticket| scope.join(&self.writes[ticket].scope) == scope;
        let (covered, others): (Vec<_>, Vec<_>) = self.due.drain(..).partition(is_covered);
        self.due = others.into();
        Some((scope, covered))
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        let surveys = self.surveys.iter().map(|survey| Some(survey.until));
        let is_paused = !self.due.is_empty() && self.attempts.retry_at.is_none();
        let resumes = self.wide_paused_until.filter(|_| is_paused);
        earliest(surveys.chain([self.patient.next(), self.attempts.retry_at, resumes]))
    }
}

fn hash(uid: &str) -> u64 {
    Hasher::with_seed(0).hash_one(uid)
}
