//! The conversation with the sink, one request at a time.

use alloc::vec::Vec;

use super::shelf::Phase;
use super::{Held, Output, Registrar, Write};
use crate::attempts::Attempts;
use crate::queue::{self, Outcome, Priority};
use crate::time::earliest;
use crate::watch_set::{self, Progress, Remark, Subject};
use crate::{Errors, Failure, Gvk, Instant, Key, Machine, Object, Ticket};

#[derive(Debug)]
pub(super) struct Link<O> {
    pub(super) attempts: Attempts,
    stage: Stage,
    request: Option<Request<O>>,
    /// Shrinks while whole batches fail, in case one object or their size is the cause.
    batch_size: usize,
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
    /// Each with the queue's ticket.
    Write(Vec<(Ticket, Write<O>)>),
    Announce(Gvk),
}

impl<O> Link<O> {
    pub(super) fn new(batch_size: usize) -> Self {
        Self { attempts: Attempts::default(), stage: Stage::Unstarted, request: None, batch_size }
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

    /// The task that `ticket` is the answer to, if it is the inventory or not as `inventory` says.
    fn answered(&mut self, ticket: Ticket, inventory: bool) -> Option<Task<O>> {
        let fits = |it: &mut Request<O>| {
            it.ticket == ticket && matches!(it.task, Task::Inventory) == inventory
        };
        let request = self.request.take_if(fits)?;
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
        if let Some(kind) = self.announceable.pop_first() {
            let shelf = self.shelf(&kind);
            shelf.phase = Phase::Announcing;
            let objects = shelf.stored();
            let ticket = self.issue(Task::Announce(kind.clone()));
            return Some(Output::Announce { ticket, kind, objects });
        }
        let batch = self.next_batch();
        if batch.is_empty() {
            // What failed is no longer asked of it.
            self.sink.attempts.reset();
            return None;
        }
        let writes = batch.iter().map(|(_, write)| write.clone()).collect();
        Some(Output::Write { ticket: self.issue(Task::Write(batch)), writes })
    }

    pub(super) fn take_inventory(&mut self, ticket: Ticket, held: Result<Vec<Held>, Failure>) {
        if self.sink.answered(ticket, true).is_none() {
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
        match (self.sink.answered(ticket, false), result) {
            (Some(Task::Announce(kind)), _) => self.announced(&kind),
            (Some(Task::Write(batch)), Err(Errors::General(failure))) => {
                self.sink.batch_size = (batch.len() / 2).max(1);
                for (run, Write { kind, key, .. }) in batch {
                    self.queue.add(self.now, (kind, key), Priority::Background);
                    self.finish(run, Outcome::Done);
                }
                self.back_off(failure);
            }
            (Some(Task::Write(batch)), result) => {
                self.sink.attempts.reset();
                self.sink.batch_size =
                    self.sink.batch_size.saturating_mul(2).min(self.config.batch_size);
                let failure_of = Errors::look_up(result);
                for (position, (run, Write { kind, key, goal, .. })) in
                    batch.into_iter().enumerate()
                {
                    let outcome =
                        self.record(&kind, key, failure_of(&position).map_or(Ok(goal.ok()), Err));
                    self.finish(run, outcome);
                    self.settle(&kind);
                }
            }
            (Some(Task::Inventory) | None, _) => {}
        }
    }

    pub(super) fn handle_sink_timeout(&mut self) {
        self.sink.attempts.wake(self.now);
        let overdue = |it: &&Request<O>| it.deadline.is_some_and(|deadline| deadline <= self.now);
        if let Some(&Request { ticket, .. }) = self.sink.request.as_ref().filter(overdue) {
            self.outputs.push_back(Output::Cancel(ticket));
            let failure = Failure::unanswered(self.config.sink_timeout.unwrap_or_default());
            match self.sink.stage {
                Stage::Writing => self.written(ticket, Err(failure.into())),
                _ => self.take_inventory(ticket, Err(failure)),
            }
        }
    }

    fn issue(&mut self, task: Task<O>) -> Ticket {
        let (ticket, deadline) =
            (self.set.ticket(), self.config.sink_timeout.map(|it| self.now + it));
        self.sink.attempts.in_flight = true;
        self.sink.request = Some(Request { ticket, deadline, task });
        ticket
    }

    /// Each write is derived now, so a key that was queued for a reason that has passed gets none.
    fn next_batch(&mut self) -> Vec<(Ticket, Write<O>)> {
        let mut batch = Vec::new();
        while batch.len() < self.sink.batch_size
            && let Some(queue::Output::Run { ticket, key: (kind, key), .. }) =
                self.queue.poll_output()
        {
            match self.begin_write(kind, key) {
                Some(write) => batch.push((ticket, write)),
                None => self.finish(ticket, Outcome::Done),
            }
        }
        batch
    }

    fn begin_write(&mut self, kind: Gvk, key: Key) -> Option<Write<O>> {
        let shelf = self.shelves.get_mut(&kind)?;
        let entry = shelf.get(&key)?;
        let goal = entry.goal(shelf.ban(&key, &self.exclusions))?.cloned();
        let previous = entry.stored.clone();
        shelf.mark_unsure(&key);
        Some(Write { kind, key, goal, previous })
    }

    /// Takes in the sink's answer about one object: what it now has, or why it refused.
    fn record(&mut self, kind: &Gvk, key: Key, answer: Result<Option<O>, Failure>) -> Outcome {
        let shelf = self.shelves.get_mut(kind).expect("an object being written keeps its shelf");
        let failure = match answer {
            Ok(stored) => {
                shelf.confirm(&key, &self.exclusions, stored);
                return Outcome::Done;
            }
            Err(failure) => failure,
        };
        let (is_new, waived) = shelf.reject(&key, failure.clone());
        let remark = Remark::new(Subject::Object(kind.clone(), key), failure);
        if waived {
            self.set.waive(kind, || remark.clone());
        }
        self.outputs.extend(is_new.then_some(Output::Trouble(remark)));
        Outcome::Failed
    }

    fn announced(&mut self, kind: &Gvk) {
        if let Some(shelf) = self.shelves.get_mut(kind).filter(|it| it.phase == Phase::Announcing)
            && let Some(watch) = shelf.watch.clone()
        {
            shelf.phase = Phase::Live;
            self.set.handle(self.now, watch_set::Input::Progress(watch, Progress::Synced));
        }
    }

    fn finish(&mut self, run: Ticket, outcome: Outcome) {
        self.queue.handle(self.now, queue::Input::Finished(run, outcome));
    }

    fn back_off(&mut self, failure: Failure) {
        let remark = Remark::new(Subject::Sink, &failure);
        if self.sink.attempts.fail(self.now, failure, &self.config.sink_backoff, &mut self.random) {
            self.outputs.push_back(Output::Trouble(remark));
        }
    }
}
