//! The conversation with etcd: which request to make next, to whom, and when to give up.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;

use super::pipeline::Pipeline;
use super::protocol::Outbox;
use super::revisions::Revisions;
use super::{Change, Config, Entry, Event, Output, Range, Read, Reply, token};
use crate::random::Random;
use crate::{Failure, FailureKind, Instant, Ticket};

/// A watch that lasted this long worked, even if it had nothing to tell.
const WATCH_SETTLES_AFTER: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Link {
    config: Config,
    random: Random,
    range: Range,
    need: Need,
    state: State,
    /// The revision of the contents, and later the last one that was received whole.
    pub(super) revision: Option<u64>,
    pub(super) member: usize,
    pub(super) failure: Option<Failure>,
    failures: usize,
    is_one_page: bool,
    pub(super) next_page: Option<String>,
}

/// What the next request is, or the current one.
#[derive(Debug)]
enum Need {
    Page(Range),
    /// etcd accepts a watch from a revision that it has not reached, and stays silent.
    Check,
    Watch,
}

#[derive(Debug)]
enum State {
    Unstarted,
    AwaitingRoom,
    Requesting { ticket: Ticket, deadline: Instant },
    Following { ticket: Ticket, since: Instant, start: u64, revisions: Revisions },
    BackingOff { until: Instant },
    Ended,
}

impl Link {
    pub(super) fn new(range: Range, config: Config, seed: u64) -> Self {
        Self {
            need: if config.reads_contents() { Need::Page(range.clone()) } else { Need::Check },
            random: Random::new(seed),
            range,
            state: State::Unstarted,
            revision: None,
            member: config.first_member,
            failure: None,
            failures: 0,
            is_one_page: false,
            next_page: None,
            config,
        }
    }

    /// Makes it read only the page that `token` leads to. `None` if that is no token of ours.
    pub(super) fn for_one_page(mut self, token: Option<&str>) -> Option<Self> {
        let mut rest = self.range.clone();
        if let Some(token) = token {
            let (revision, last_key) = token::read(token)?;
            (self.revision, rest) = (Some(revision), rest.after(&last_key)?);
        }
        Some(Self { need: Need::Page(rest), is_one_page: true, ..self })
    }

    pub(super) fn has_ended(&self) -> bool {
        matches!(self.state, State::Ended)
    }

    pub(super) fn start(&mut self) {
        if matches!(self.state, State::Unstarted) {
            self.state = State::AwaitingRoom;
        }
    }

    pub(super) fn end(&mut self, out: &mut Outbox) {
        self.cancel(out);
        self.state = State::Ended;
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        match self.state {
            State::Requesting { deadline: at, .. } | State::BackingOff { until: at } => Some(at),
            _ => None,
        }
    }

    /// Makes the request that is needed, if it has been waiting for room.
    pub(super) fn proceed(&mut self, now: Instant, out: &mut Outbox) {
        if !matches!(self.state, State::AwaitingRoom) {
            return;
        }
        let (ticket, member) = (out.tickets.ticket(), self.member);
        let read = |range, revision, limit| Output::Read {
            ticket,
            member,
            read: Read { range, revision, limit },
        };
        out.push(match (&self.need, self.revision) {
            (Need::Page(rest), pinned) => read(rest.clone(), pinned, Some(self.config.page_size)),
            // Not the revision after: if etcd compacts exactly there, it drops a delete in silence.
            (Need::Watch, Some(revision)) => {
                Output::Watch { ticket, member, range: self.range.clone(), revision }
            }
            _ => read(self.range.first_key(), None, None),
        });
        self.state = State::Requesting { ticket, deadline: now + self.config.response_timeout };
    }

    pub(super) fn handle_timeout<O>(
        &mut self,
        now: Instant,
        pipeline: &mut Pipeline<O>,
        out: &mut Outbox,
    ) {
        match self.state {
            State::BackingOff { until } if until <= now => self.state = State::AwaitingRoom,
            State::Requesting { deadline, .. } if deadline <= now => {
                self.fail(now, Failure::unanswered(self.config.response_timeout), pipeline, out);
            }
            _ => {}
        }
    }

    pub(super) fn handle<O>(
        &mut self,
        now: Instant,
        (ticket, reply): (Ticket, Reply),
        pipeline: &mut Pipeline<O>,
        out: &mut Outbox,
    ) {
        if self.ticket() != Some(ticket) {
            return;
        }
        if let (Need::Watch, State::Requesting { .. }, Some(start)) =
            (&self.need, &self.state, self.revision)
            && !matches!(reply, Reply::Failed(_))
        {
            let revisions = Revisions::default();
            self.state = State::Following { ticket, since: now, start, revisions };
            self.failure = None;
        }
        let outcome = match (&self.need, reply) {
            (_, Reply::Failed(failure)) => Err(failure),
            (Need::Page(rest), Reply::Page { revision, entries, more }) => {
                self.page(&rest.clone(), revision, entries, more, pipeline)
            }
            (Need::Check, Reply::Page { revision, .. }) => self.checked(revision, pipeline),
            (Need::Watch, Reply::Changes { changes, fragment }) => {
                self.changes(changes, fragment, pipeline, out)
            }
            (Need::Watch, Reply::Progress(revision)) => return self.progress(revision, pipeline),
            _ => return,
        };
        if let Err(failure) = outcome {
            self.fail(now, failure, pipeline, out);
        }
    }

    fn page<O>(
        &mut self,
        asked: &Range,
        current: u64,
        entries: Vec<Entry>,
        more: bool,
        pipeline: &mut Pipeline<O>,
    ) -> Result<(), Failure> {
        self.require_reached(current)?;
        let last_key = entries.last().map(|entry| entry.key.clone());
        if more && last_key.is_none() {
            return Err(malformed("an empty page claims that there is more"));
        }
        let is_ordered = entries.is_sorted_by(|one, next| one.key < next.key);
        if !is_ordered || !entries.iter().all(|entry| asked.contains(&entry.key)) {
            return Err(malformed("a page has keys that are out of order or range"));
        }

        let revision = *self.revision.get_or_insert(current);
        for entry in entries {
            let created = entry.revision;
            pipeline.push_change(Change::put(entry, created, None));
        }
        let rest = last_key.filter(|_| more).and_then(|key| Some((asked.after(&key)?, key)));
        (self.state, self.failures, self.failure) = (State::AwaitingRoom, 0, None);
        match rest {
            _ if self.is_one_page => {
                self.next_page = rest.map(|(_, last_key)| token::write(revision, &last_key));
                self.state = State::Ended;
            }
            Some((rest, _)) => self.need = Need::Page(rest),
            None => {
                if self.config.marks_end_of_contents() {
                    pipeline.push_event(Ok(Event::InitialEventsEnd(revision)));
                }
                pipeline.complete(revision);
                self.need = Need::Watch;
            }
        }
        Ok(())
    }

    fn checked<O>(&mut self, current: u64, pipeline: &mut Pipeline<O>) -> Result<(), Failure> {
        self.require_reached(current)?;
        let first = if self.config.revision == 0 { current } else { self.config.revision };
        pipeline.complete(*self.revision.get_or_insert(first));
        (self.need, self.state) = (Need::Watch, State::AwaitingRoom);
        Ok(())
    }

    fn require_reached(&self, current: u64) -> Result<(), Failure> {
        let needed = self.revision.unwrap_or(self.config.revision);
        if current == 0 {
            Err(malformed("a response has no revision"))
        } else if current < needed {
            let message = format!("revision {needed} is too large: etcd is at {current}");
            Err(Failure::new(FailureKind::Rewound, message))
        } else {
            Ok(())
        }
    }

    fn changes<O>(
        &mut self,
        changes: Vec<Change>,
        fragment: bool,
        pipeline: &mut Pipeline<O>,
        out: &mut Outbox,
    ) -> Result<(), Failure> {
        let State::Following { start, revisions, .. } = &mut self.state else { return Ok(()) };
        let mut whole = |revision, changes: Vec<Change>| {
            self.revision = Some(revision);
            self.failures = 0;
            changes.into_iter().for_each(|change| pipeline.push_change(change));
            pipeline.complete(revision);
        };
        for change in changes {
            let wanted = (&self.range, *start);
            revisions.add(change, wanted, self.config.max_revision_bytes, &mut whole)?;
        }
        // etcd would go on from the next revision, where a compaction can hide a delete too.
        if !fragment && revisions.end_response(whole) {
            self.cancel(out);
            self.state = State::AwaitingRoom;
        }
        Ok(())
    }

    fn progress<O>(&mut self, revision: u64, pipeline: &mut Pipeline<O>) {
        let State::Following { revisions, .. } = &mut self.state else { return };
        if Some(revision) < self.revision || !revisions.pass(revision) {
            return;
        }
        self.revision = Some(revision);
        if self.config.bookmarks {
            pipeline.push_event(Ok(Event::Bookmark(revision)));
        }
        pipeline.complete(revision);
    }

    fn fail<O>(
        &mut self,
        now: Instant,
        failure: Failure,
        pipeline: &mut Pipeline<O>,
        out: &mut Outbox,
    ) {
        use FailureKind::{Connection, OverLimit, Server, Throttled, Timeout};
        self.cancel(out);
        if matches!(self.state, State::Following { since, .. } if since + WATCH_SETTLES_AFTER <= now)
        {
            self.failures = 0;
        }
        let retry_in = match (failure.kind(), &self.need) {
            (OverLimit, Need::Page(_)) if self.config.page_size > 1 => {
                self.config.page_size /= 2;
                self.state = State::AwaitingRoom;
                return;
            }
            (Connection | Timeout | Server | Throttled, _) => self.turn_to_next_member(),
            _ => None,
        };
        let Some(retry_in) = retry_in else {
            pipeline.push_event(Err(failure.clone()));
            (self.state, self.failure) = (State::Ended, Some(failure));
            return;
        };
        if matches!(self.need, Need::Watch) {
            self.need = Need::Check;
        }
        self.state = match retry_in {
            Duration::ZERO => State::AwaitingRoom,
            _ => State::BackingOff { until: now + retry_in },
        };
        let earlier = self.failure.replace(failure.clone());
        let repeated = self.failures > self.config.members
            && earlier.is_some_and(|earlier| earlier.kind() == failure.kind());
        out.push(Output::Retrying { failure, retry_in, repeated });
    }

    /// How long to wait before asking it, or `None` to give up.
    fn turn_to_next_member(&mut self) -> Option<Duration> {
        let members = self.config.members;
        self.member = (self.member + 1) % members;
        self.failures = self.failures.saturating_add(1);
        if !self.failures.is_multiple_of(members) {
            return Some(Duration::ZERO);
        }
        let earlier_rounds = u32::try_from(self.failures / members - 1).unwrap_or(u32::MAX);
        Some(self.config.backoff?.delay(earlier_rounds, &mut self.random))
    }

    fn ticket(&self) -> Option<Ticket> {
        match self.state {
            State::Requesting { ticket, .. } | State::Following { ticket, .. } => Some(ticket),
            _ => None,
        }
    }

    fn cancel(&self, out: &mut Outbox) {
        out.outputs.extend(self.ticket().map(Output::Cancel));
    }
}

fn malformed(message: &str) -> Failure {
    Failure::new(FailureKind::Malformed, message)
}
