use alloc::collections::{BTreeMap, VecDeque};
use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;

use super::config::hash;
use super::door::Door;
use super::requests::Request;
use super::view::View;
use super::{BucketStatus, Config, Input, Name, Output, Status};
use crate::lease::Lease;
use crate::machine::{Counter, ensure};
use crate::random::Random;
use crate::time::earliest;
use crate::timers::Timers;
use crate::{BrokenInvariant, Failure, FailureKind, Instant, Machine, Ticket};

/// One replica's part in a set of shards. The [module](super) has an example.
#[derive(Debug)]
pub struct Shards {
    pub(super) identity: String,
    /// The hash of its identity.
    pub(super) own: u64,
    pub(super) config: Config,
    pub(super) random: Random,
    pub(super) numbers: Counter,
    pub(super) phase: Phase,
    pub(super) view: View,

    /// A candidate for each Lease that it holds, wants or is releasing.
    pub(super) candidates: BTreeMap<Name, Lease>,
    /// When each of those, or its door, is due.
    pub(super) timers: Timers<Name>,
    /// When to free or delete each Lease that has been abandoned.
    pub(super) chores: Timers<Name>,
    pub(super) requests: BTreeMap<Ticket, Request>,
    pub(super) failures: BTreeMap<Name, Failure>,
    pub(super) refused_by: Option<String>,

    /// Whether a member or a holder has changed since `assignees` was worked out.
    pub(super) is_outdated: bool,
    pub(super) member_count: usize,
    pub(super) assignees: Vec<Option<u64>>,
    pub(super) doors: BTreeMap<u32, Door>,
    pub(super) changes: u64,
    pub(super) outputs: VecDeque<Output>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Phase {
    Apart,
    Joined,
    /// Until when it tries to delete its member's Lease. `None` once that is over.
    Leaving(Option<Instant>),
    Finished,
}

impl Shards {
    /// A replica that only looks on until it [joins](Self::join). No other may have its `identity`.
    pub fn new(identity: impl Into<String>, config: Config, seed: u64) -> Self {
        let (identity, buckets) = (identity.into(), config.buckets as usize);
        let (numbers, view, candidates, timers, chores, requests) = Default::default();
        let (failures, refused_by, doors, changes, outputs) = Default::default();
        Self {
            own: hash(&identity),
            identity,
            config,
            random: Random::new(seed),
            numbers,
            phase: Phase::Apart,
            view,
            candidates,
            timers,
            chores,
            requests,
            failures,
            refused_by,
            is_outdated: false,
            member_count: 0,
            assignees: vec![None; buckets],
            doors,
            changes,
            outputs,
        }
    }

    /// Asks for a share of the buckets. Call it once the work could begin at once.
    pub fn join(&mut self, now: Instant) {
        if self.phase == Phase::Apart {
            self.phase = Phase::Joined;
            let (layout, timings) = (self.config.layout(), &self.config.lease);
            let candidate = Lease::shared(layout, timings, self.random.next());
            self.enter(now, Name::Set, candidate);
        }
    }

    /// Hands each bucket over as soon as its work has ended, and then [finishes](Output::Finished).
    pub fn leave(&mut self, now: Instant) {
        if self.is_leaving() {
            return;
        }
        let member = Name::Member(self.own);
        let was_member = self.dismiss(member);
        self.phase = Phase::Leaving(was_member.then(|| now + self.config.lease.renew_deadline));
        self.chores.set(&member, was_member.then_some(now));
        self.is_outdated = true;
        self.handle_timeout(now);
    }

    /// Whether [`leave`](Self::leave) has been called.
    pub fn is_leaving(&self) -> bool {
        matches!(self.phase, Phase::Leaving(_) | Phase::Finished)
    }

    /// Whether [`Output::Finished`] has been issued.
    pub fn is_finished(&self) -> bool {
        self.phase == Phase::Finished
    }

    /// Its own name.
    pub fn identity(&self) -> &str {
        &self.identity
    }

    /// A full report.
    pub fn status(&self, now: Instant) -> Status {
        let members = self.members(now);
        let buckets = self.assignees.iter().zip(0..).map(|(assignee, bucket)| BucketStatus {
            holder: self.holder(now, bucket).map(Into::into),
            assignee: assignee.and_then(|hash| members.get(&hash).copied()).map(Into::into),
            running: self.doors.get(&bucket).map_or(0, |door| door.permits.len()),
        });
        Status {
            buckets: buckets.collect(),
            members: members.into_values().map(Into::into).collect(),
            refused_by: self.refused_by.clone(),
            failure: self.failures.values().next().cloned(),
        }
    }

    pub(super) fn term_of(&self, now: Instant, name: Name) -> Option<u64> {
        self.candidates.get(&name)?.term(now)
    }

    /// Of itself it knows better than the watch does.
    pub(super) fn members(&self, now: Instant) -> BTreeMap<u64, &str> {
        let own = self.term_of(now, Name::Member(self.own)).map(|_| (self.own, &*self.identity));
        self.view.members().filter(|(hash, _)| *hash != self.own).chain(own).collect()
    }

    pub(super) fn holder(&self, now: Instant, bucket: u32) -> Option<&str> {
        let own = self.term_of(now, Name::Bucket(bucket)).map(|_| &*self.identity);
        own.or_else(|| self.view.holder(Name::Bucket(bucket)))
    }

    /// Applies news of one Lease to the view.
    pub(super) fn look(&mut self, now: Instant, name: Name, change: impl FnOnce(&mut View)) {
        let standing = |view: &View| (view.holder(name).map(hash), view.is_claimed(name));
        let before = standing(&self.view);
        change(&mut self.view);
        self.is_outdated |= standing(&self.view) != before;
        self.plan_chore(now, name);
    }

    pub(super) fn note_failure(&mut self, name: Name, failure: Option<Failure>) {
        // Losing a race for a Lease is how an election works.
        let Some(failure) = failure.filter(|failure| failure.kind() != FailureKind::Conflict)
        else {
            self.failures.remove(&name);
            return;
        };
        if self.failures.values().all(|known| known.kind() != failure.kind()) {
            self.outputs.push_back(Output::Failing(failure.clone()));
        }
        self.failures.insert(name, failure);
    }

    /// Derives what else must happen from the state that an input left behind.
    pub(super) fn settle(&mut self, now: Instant) {
        while core::mem::take(&mut self.is_outdated) {
            self.review_membership(now);
            self.reassign(now);
        }
        if self.phase == Phase::Leaving(None) && self.doors.is_empty() {
            self.dismiss(Name::Set);
            let requests = core::mem::take(&mut self.requests).into_keys();
            self.outputs.extend(requests.map(Output::Cancel).chain([Output::Finished]));
            self.phase = Phase::Finished;
        }
    }

    fn review_membership(&mut self, now: Instant) {
        let member = Name::Member(self.own);
        let is_admitted = self.term_of(now, Name::Set).is_some();
        if self.phase != Phase::Joined || !is_admitted || !self.view.is_synced {
            self.dismiss(member);
        } else if !self.candidates.contains_key(&member) {
            self.contend(now, member);
        }
    }
}

impl crate::machine::Sealed for Shards {}

impl Machine for Shards {
    type Input = Input;
    type Output = Output;

    fn handle(&mut self, now: Instant, input: Input) {
        self.handle_timeout(now);
        match input {
            _ if self.is_finished() => return,
            Input::Seen(Name::Set, _) | Input::Gone(Name::Set) => {}
            Input::Seen(name, record) => self.look(now, name, |view| view.see(now, name, record)),
            Input::Gone(name) => self.look(now, name, |view| view.see_deletion(now, name)),
            Input::Synced => (self.view.is_synced, self.is_outdated) = (true, true),
            Input::Reply(reply) => self.hear_reply(now, reply),
        }
        self.settle(now);
    }

    fn handle_timeout(&mut self, now: Instant) {
        if self.is_finished() {
            return;
        }
        while let Some(name) = self.view.pop_expired(now) {
            self.is_outdated = true;
            self.plan_chore(now, name);
        }
        while let Some(name) = self.timers.pop_due(now) {
            self.drive(now, name, |candidate| candidate.handle_timeout(now));
        }
        self.settle(now);
        while let Some(name) = self.chores.pop_due(now).filter(|_| !self.is_finished()) {
            self.do_chore(now, name);
            self.settle(now);
        }
    }

    fn poll_output(&mut self) -> Option<Output> {
        self.outputs.pop_front()
    }

    fn deadline(&self) -> Option<Instant> {
        let next = earliest([self.view.deadline(), self.timers.next(), self.chores.next()]);
        next.filter(|_| !self.is_finished())
    }

    fn check_invariants(&self) -> Result<(), BrokenInvariant> {
        self.candidates.values().try_for_each(Lease::check_invariants)?;
        let buckets = self.candidates.keys().filter(|name| matches!(name, Name::Bucket(_)));
        let doors = self.doors.keys().map(|bucket| Name::Bucket(*bucket));
        ensure(buckets.copied().eq(doors), "each bucket that it contends for has a door")?;
        for (bucket, door) in &self.doors {
            let is_releasing = self.candidates[&Name::Bucket(*bucket)].is_releasing();
            ensure(!is_releasing || door.is_idle(), "only an idle bucket is released")?;
        }
        ensure(self.timers.len() == self.candidates.len(), "each candidate has a deadline")?;
        ensure(!self.is_finished() || self.candidates.is_empty(), "one that has left holds nothing")
    }
}
