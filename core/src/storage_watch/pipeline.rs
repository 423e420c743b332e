//! The events that have been received: decoded several at a time, and delivered in order.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::format;
use alloc::string::ToString;
use alloc::vec::Vec;
use core::{fmt, mem};

use super::protocol::Outbox;
use super::{BadValue, Change, Config, Decoded, Entry, Event, Output};
use crate::machine::ensure;
use crate::{BrokenInvariant, Failure, FailureKind, Instant, Ticket};

#[derive(Debug)]
pub(super) struct Pipeline<O> {
    config: Config,
    slots: VecDeque<Slot<O>>,
    /// How many slots have left, which makes positions stable.
    popped: u64,
    bytes: usize,
    /// How many slots at the front have no raw value left, and their weight.
    begun: usize,
    begun_bytes: usize,
    jobs: BTreeMap<Ticket, Job>,
    cursor: Option<u64>,
}

#[derive(Debug)]
struct Job {
    slot: u64,
    side: usize,
    deadline: Instant,
}

#[derive(Debug)]
struct Slot<O> {
    weight: usize,
    content: Content<O>,
    /// The revision that is fully delivered once this slot has left.
    completes: Option<u64>,
}

#[derive(Debug)]
enum Content<O> {
    /// The sides are the previous value and the current one.
    Change {
        key: Vec<u8>,
        revision: u64,
        sides: [Side<O>; 2],
    },
    Ready(Result<Event<O>, Failure>),
}

enum Side<O> {
    /// The previous value of an update without a predicate, which nobody needs.
    Unexamined,
    Raw(Vec<u8>),
    Decoding,
    /// Unlike a bad value, it may decode as unwanted next time. Nothing would then take back an
    /// `Unreadable` event, so this always ends the watch.
    Overdue,
    Known(Decoded<O>),
}

impl<O> Pipeline<O> {
    pub(super) fn new(config: Config) -> Self {
        Self {
            config,
            slots: VecDeque::new(),
            popped: 0,
            bytes: 0,
            begun: 0,
            begun_bytes: 0,
            jobs: BTreeMap::new(),
            cursor: None,
        }
    }

    pub(super) fn cursor(&self) -> Option<u64> {
        self.cursor
    }

    pub(super) fn len(&self) -> usize {
        self.slots.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn decoding(&self) -> usize {
        self.jobs.len()
    }

    pub(super) fn has_room(&self) -> bool {
        self.is_under_limits(self.len(), self.bytes)
    }

    pub(super) fn push_change(&mut self, change: Change) {
        let weight = change.weight();
        let Change { key, revision, current, previous, .. } = change;
        let side = |value: Option<_>| value.map_or(Side::Known(Decoded::Unwanted), Side::Raw);
        let previous = match previous {
            Some(_) if current.is_some() && !self.config.filtered => Side::Unexamined,
            previous => side(previous),
        };
        self.push(weight, Content::Change { key, revision, sides: [previous, side(current)] });
    }

    pub(super) fn push_event(&mut self, event: Result<Event<O>, Failure>) {
        self.push(0, Content::Ready(event));
    }

    /// Everything up to `revision` has been pushed.
    pub(super) fn complete(&mut self, revision: u64) {
        *self.slots.back_mut().map_or(&mut self.cursor, |last| &mut last.completes) =
            Some(revision);
    }

    pub(super) fn clear(&mut self) {
        *self = Self { cursor: self.cursor, ..Self::new(self.config.clone()) };
    }

    /// Hands out values in order. Results wait in the same limits as raw values, as a page can be
    /// far larger than the buffer.
    pub(super) fn dispatch(&mut self, now: Instant, out: &mut Outbox) {
        while self.begun < self.len() && self.is_under_limits(self.begun, self.begun_bytes) {
            let slot = &mut self.slots[self.begun];
            if let Content::Change { key, revision, sides } = &mut slot.content {
                for (side, state) in sides.iter_mut().enumerate() {
                    let Side::Raw(value) = state else { continue };
                    if self.jobs.len() >= self.config.concurrency {
                        return;
                    }
                    let entry = Entry::new(key.clone(), mem::take(value), *revision);
                    let (ticket, slot) = (out.tickets.ticket(), self.popped + self.begun as u64);
                    let deadline = now + self.config.response_timeout;
                    *state = Side::Decoding;
                    self.jobs.insert(ticket, Job { slot, side, deadline });
                    out.push(Output::Decode { ticket, entry });
                }
            }
            self.begun += 1;
            self.begun_bytes += slot.weight;
        }
    }

    pub(super) fn decoded(&mut self, ticket: Ticket, decoded: Decoded<O>) {
        self.end_job(ticket, Side::Known(decoded));
    }

    fn end_job(&mut self, ticket: Ticket, outcome: Side<O>) {
        let Some(Job { slot, side, .. }) = self.jobs.remove(&ticket) else { return };
        let slot = &mut self.slots[(slot - self.popped) as usize];
        if let Content::Change { sides, .. } = &mut slot.content {
            sides[side] = outcome;
        }
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.jobs.values().map(|job| job.deadline).min()
    }

    pub(super) fn handle_timeout(&mut self, now: Instant) {
        let overdue = self.jobs.iter().filter(|(_, job)| job.deadline <= now);
        for ticket in Vec::from_iter(overdue.map(|(ticket, _)| *ticket)) {
            self.end_job(ticket, Side::Overdue);
        }
    }

    /// `None` if the first slot is not ready, and `Some(None)` if it comes to nothing.
    pub(super) fn pop(&mut self) -> Option<Option<Result<Event<O>, Failure>>> {
        let is_decoding = |slot: &Slot<O>| match &slot.content {
            Content::Change { sides, .. } => sides.iter().any(|it| matches!(it, Side::Decoding)),
            Content::Ready(_) => false,
        };
        let slot = self.slots.pop_front_if(|slot| self.begun > 0 && !is_decoding(slot))?;
        self.popped += 1;
        self.bytes -= slot.weight;
        self.begun -= 1;
        self.begun_bytes -= slot.weight;

        let event = match slot.content {
            Content::Change { key, revision, sides } => self.transition(key, revision, sides),
            Content::Ready(event) => Some(event),
        };
        if !matches!(event, Some(Err(_))) {
            self.cursor = slot.completes.or(self.cursor);
        }
        Some(event)
    }

    pub(super) fn check_invariants(&self) -> Result<(), BrokenInvariant> {
        let weight = |count| self.slots.iter().take(count).map(|slot| slot.weight).sum::<usize>();
        ensure(self.bytes == weight(self.len()), "the buffer's bytes are counted")?;
        ensure(self.begun_bytes == weight(self.begun), "the bytes being decoded are counted")?;
        ensure(self.begun <= self.config.buffer_events, "results are bounded")?;
        ensure(self.jobs.len() <= self.config.concurrency, "decoding is bounded")?;
        let decoding = self.slots.iter().map(|slot| match &slot.content {
            Content::Change { sides, .. } => {
                sides.iter().filter(|side| matches!(side, Side::Decoding)).count()
            }
            Content::Ready(_) => 0,
        });
        ensure(decoding.sum::<usize>() == self.jobs.len(), "each value being decoded has a job")
    }

    fn push(&mut self, weight: usize, content: Content<O>) {
        self.bytes += weight;
        self.slots.push_back(Slot { weight, content, completes: None });
    }

    fn is_under_limits(&self, events: usize, bytes: usize) -> bool {
        events < self.config.buffer_events && bytes < self.config.buffer_bytes
    }

    fn transition(
        &self,
        key: Vec<u8>,
        revision: u64,
        sides: [Side<O>; 2],
    ) -> Option<Result<Event<O>, Failure>> {
        use Decoded::{Bad, Unwanted, Wanted};
        let unreadable = |value: BadValue| Failure::new(FailureKind::Unreadable, value.to_string());
        if sides.iter().any(|side| matches!(side, Side::Overdue)) {
            let reason = format!("it was not decoded within {:?}", self.config.response_timeout);
            return Some(Err(unreadable(BadValue::new(key, revision, &reason))));
        }
        let bad = |reason: &str, event: fn(BadValue) -> Event<O>| {
            let value = BadValue::new(key, revision, reason);
            match self.config.survive_bad_values {
                true => Ok(event(value)),
                false => Err(unreadable(value)),
            }
        };
        let [previous, current] = sides.map(|side| match side {
            Side::Known(decoded) => Some(decoded),
            _ => None,
        });
        Some(match (previous, current?) {
            (_, Bad(reason)) => bad(&reason, Event::Unreadable),
            (Some(Bad(_)), Wanted(new)) if self.config.survive_bad_values => {
                Ok(Event::Modified(new))
            }
            (Some(Bad(reason)), _) => {
                bad(&format!("its previous value: {reason}"), Event::DeletedUnreadable)
            }
            (Some(Unwanted), Wanted(new)) => Ok(Event::Added(new)),
            (Some(Wanted(_)) | None, Wanted(new)) => Ok(Event::Modified(new)),
            (Some(Wanted(old)), Unwanted) => Ok(Event::Deleted(old)),
            (Some(Unwanted) | None, Unwanted) => return None,
        })
    }
}

impl<O> fmt::Debug for Side<O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unexamined => "Unexamined",
            Self::Raw(_) => "Raw",
            Self::Decoding => "Decoding",
            Self::Overdue => "Overdue",
            Self::Known(_) => "Known",
        })
    }
}
