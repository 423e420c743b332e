//! The conversation with the sink, one request at a time.

use alloc::vec::Vec;

use super::shelf::Phase;
use super::writes::Batch;
use super::{Held, Input, Output, Registrar, Write};
use crate::attempts::Attempts;
use crate::queue::Priority;
use crate::time::earliest;
use crate::watch_set::{self, Progress, Remark, Subject};
use crate::{Errors, Failure, Gvk, Instant, Machine, Object, Ticket};

#[derive(Debug)]
pub(super) struct Link<O> {
    pub(super) attempts: Attempts,
    stage: Stage,
    request: Option<Request<O>>,
    /// Shrinks while whole batches fail, in case one object or their size is the cause.
    pub(super) batch_size: usize,
    /// How many batches it has answered with anything but a general failure. This wraps.
    pub(super) batches_answered: u32,
    /// How many more objects may be blamed for general failures before it answers another batch.
    pub(super) blames_left: u32,
    last_announced: Option<Gvk>,
}

#[derive(Debug, PartialEq)]
enum Stage {
    Unstarted,
    TakingInventory,
    Writing,
}

#[derive(Debug)]
struct Request<O> {
    ticket: Ticket,
    deadline: Option<Instant>,
    task: Task<O>,
}

#[derive(Debug)]
enum Task<O> {
    Inventory,
    Write(Batch<O>),
    Announce(Gvk),
}

impl<O> Link<O> {
    pub(super) fn new(batch_size: usize) -> Self {
        let (attempts, request, batches_answered, blames_left, last_announced) = Default::default();
        Self {
            attempts,
            stage: Stage::Unstarted,
            request,
            batch_size,
            batches_answered,
            blames_left,
            last_announced,
        }
    }

    pub(super) fn start(&mut self) {
        if self.stage == Stage::Unstarted {
            self.stage = Stage::TakingInventory;
        }
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        earliest([self.attempts.retry_at, self.request.as_ref().and_then(|it| it.deadline)])
    }

    /// Adds its own part to what readiness waits for.
    pub(super) fn explain(&self, awaited: &mut Vec<Remark>) {
        if self.stage == Stage::TakingInventory {
            awaited.retain(|remark| *remark.subject() != Subject::StartUp);
        }
        awaited.extend(match &self.attempts.failure {
            Some(failure) => Some(Remark::new(Subject::Sink, failure)),
            None if self.stage == Stage::TakingInventory => {
                Some(Remark::new(Subject::Sink, "it has not said what it holds"))
            }
            None => None,
        });
    }

    pub(super) fn writing(&self) -> impl Iterator<Item = &Write<O>> {
        let batch = match self.request.as_ref().map(|request| &request.task) {
            Some(Task::Write(batch)) => &batch[..],
            _ => &[],
        };
        batch.iter().map(|(_, write)| write)
    }

    /// The task that `ticket` is the answer to, if the answer `fits` it.
    fn answered(&mut self, ticket: Ticket, fits: fn(&Task<O>) -> bool) -> Option<Task<O>> {
        let request = self.request.take_if(|it| it.ticket == ticket && fits(&it.task))?;
        self.attempts.in_flight = false;
        Some(request.task)
    }
}

impl<O: Object> Registrar<O> {
    pub(super) fn poll_sink(&mut self) -> Option<Output<O>> {
        if self.sink.stage == Stage::Unstarted || !self.sink.attempts.may_begin() {
            return None;
        }
        if self.sink.stage == Stage::TakingInventory {
            return Some(Output::Inventory(self.issue(Task::Inventory)));
        }
        let output = match self.sink.attempts.failure {
            None => self.poll_announcement().or_else(|| self.poll_batch()),
            Some(_) => self.poll_batch().or_else(|| self.poll_announcement()),
        };
        if output.is_none() {
            // What failed is no longer asked of it.
            self.sink.attempts.reset();
        }
        output
    }

    pub(super) fn take_inventory(&mut self, ticket: Ticket, held: Result<Vec<Held>, Failure>) {
        if self.sink.answered(ticket, |task| matches!(task, Task::Inventory)).is_none() {
            return;
        }
        let held = match held {
            Ok(held) => held,
            Err(failure) => return self.back_off(failure),
        };
        for Held { kind, key } in held {
            self.shelf(&kind);
            self.update(&kind, [key], Priority::Background, |entry| entry.unsure = true);
        }
        self.shelves.keys().for_each(|kind| self.set.inherit(self.now, kind.clone()));
        (self.sink.stage, self.sink.attempts) = (Stage::Writing, Attempts::default());
        self.set.start(self.now);
        self.follow_wanted(self.now);
    }

    pub(super) fn written(&mut self, ticket: Ticket, result: Result<(), Errors<usize>>) {
        match (self.sink.answered(ticket, |task| matches!(task, Task::Write(_))), result) {
            (Some(Task::Write(batch)), Err(Errors::General(failure))) => {
                self.batch_failed(batch, failure)
            }
            (Some(Task::Write(batch)), result) => self.batch_answered(batch, result),
            _ => {}
        }
    }

    pub(super) fn take_acknowledgement(&mut self, ticket: Ticket, result: Result<(), Failure>) {
        if let Some(Task::Announce(kind)) =
            self.sink.answered(ticket, |task| matches!(task, Task::Announce(_)))
        {
            self.announced(&kind, result);
        }
    }

    pub(super) fn handle_sink_timeout(&mut self) {
        self.sink.attempts.wake(self.now);
        let overdue = |it: &&Request<O>| it.deadline.is_some_and(|deadline| deadline <= self.now);
        let Some(&Request { ticket, ref task, .. }) = self.sink.request.as_ref().filter(overdue)
        else {
            return;
        };
        let failure = Failure::unanswered(self.config.sink_timeout.unwrap_or_default());
        let answer = match task {
            Task::Inventory => Input::Inventory(ticket, Err(failure)),
            Task::Write(_) => Input::Written(ticket, Err(failure.into())),
            Task::Announce(_) => Input::Announced(ticket, Err(failure)),
        };
        self.outputs.push_back(Output::Cancel(ticket));
        self.handle(self.now, answer);
    }

    fn issue(&mut self, task: Task<O>) -> Ticket {
        let (ticket, deadline) =
            (self.set.ticket(), self.config.sink_timeout.map(|it| self.now + it));
        self.sink.attempts.in_flight = true;
        self.sink.request = Some(Request { ticket, deadline, task });
        ticket
    }

    /// Kinds take turns, so that one whose announcement fails holds up no other.
    fn poll_announcement(&mut self) -> Option<Output<O>> {
        let is_later = |kind: &&Gvk| Some(*kind) > self.sink.last_announced.as_ref();
        let kind = self.announceable.iter().find(is_later).or(self.announceable.first())?.clone();
        self.announceable.remove(&kind);
        self.sink.last_announced = Some(kind.clone());
        let shelf = self.shelf(&kind);
        shelf.phase = Phase::Announcing;
        let objects = shelf.stored();
        Some(Output::Announce { ticket: self.issue(Task::Announce(kind.clone())), kind, objects })
    }

    fn poll_batch(&mut self) -> Option<Output<O>> {
        let batch = Some(self.next_batch()).filter(|batch| !batch.is_empty())?;
        let writes = batch.iter().map(|(_, write)| write.clone()).collect();
        Some(Output::Write { ticket: self.issue(Task::Write(batch)), writes })
    }

    fn announced(&mut self, kind: &Gvk, result: Result<(), Failure>) {
        if let Some(shelf) = self.shelves.get_mut(kind).filter(|it| it.phase == Phase::Announcing) {
            shelf.phase = if result.is_ok() { Phase::Live } else { Phase::Listed };
            if let Some(watch) = shelf.watch.clone().filter(|_| result.is_ok()) {
                self.set.handle(self.now, watch_set::Input::Progress(watch, Progress::Synced));
            }
            self.settle(kind);
        }
        match result {
            Ok(()) => self.sink.attempts.reset(),
            Err(failure) => self.back_off(failure),
        }
    }

    pub(super) fn back_off(&mut self, failure: Failure) {
        let remark = Remark::new(Subject::Sink, &failure);
        if self.sink.attempts.fail(self.now, failure, &self.config.sink_backoff, &mut self.random) {
            self.outputs.push_back(Output::Trouble(remark));
        }
    }
}
