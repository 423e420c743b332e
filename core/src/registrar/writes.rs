//! Putting batches together, and taking in what became of them.

use alloc::vec::Vec;

use super::{Output, Registrar, Write};
use crate::queue::{self, Outcome, Priority};
use crate::watch_set::{Remark, Subject};
use crate::{Errors, Failure, Gvk, Key, Machine, Object, Ticket};

/// Past this many, failures in a row say more of the sink than of the objects.
const BLAMES_PER_ANSWER: u32 = 3;

/// Each write with the queue's ticket.
pub(super) type Batch<O> = Vec<(Ticket, Write<O>)>;

impl<O: Object> Registrar<O> {
    /// Each write is derived now, so it has the latest state.
    pub(super) fn next_batch(&mut self) -> Batch<O> {
        let mut batch = Vec::new();
        while batch.len() < self.sink.batch_size
            && let Some(queue::Output::Run { ticket, key: (kind, key), .. }) =
                self.queue.poll_output()
        {
            batch.push((
                ticket,
                self.begin_write(kind, key).expect("only pending objects are queued"),
            ));
        }
        batch
    }

    fn begin_write(&mut self, kind: Gvk, key: Key) -> Option<Write<O>> {
        let shelf = self.shelves.get_mut(&kind)?;
        let entry = shelf.get(&key)?;
        let goal = entry.goal(shelf.ban(&key, &self.exclusions))?.cloned();
        let previous = entry.stored.clone();
        shelf.begin_write(&key);
        Some(Write { kind, key, goal, previous })
    }

    pub(super) fn batch_answered(&mut self, batch: Batch<O>, result: Result<(), Errors<usize>>) {
        self.sink.attempts.reset();
        self.sink.batches_answered = self.sink.batches_answered.wrapping_add(1);
        self.sink.blames_left = BLAMES_PER_ANSWER;
        self.sink.batch_size = self.sink.batch_size.saturating_mul(2).min(self.config.batch_size);
        let failure_of = Errors::look_up(result);
        for (position, (run, Write { kind, key, goal, .. })) in batch.into_iter().enumerate() {
            if let Some(failure) = failure_of(&position) {
                self.reject(run, kind, key, failure);
                continue;
            }
            let shelf =
                self.shelves.get_mut(&kind).expect("an object being written keeps its shelf");
            shelf.confirm(&key, &self.exclusions, goal.ok());
            self.finish(run, kind, key, Outcome::Done);
        }
    }

    /// The cause may be the sink, one object or one kind, and only trying others can tell.
    pub(super) fn batch_failed(&mut self, batch: Batch<O>, failure: Failure) {
        let (is_alone, answered) = (batch.len() == 1, self.sink.batches_answered);
        self.sink.batch_size = (batch.len() / 2).max(1);
        for (run, Write { kind, key, .. }) in batch {
            let shelf = self.shelf(&kind);
            let (was_rejected, is_suspect) =
                (shelf.is_rejected(&key), shelf.suspect(&key, answered));
            if is_alone && (was_rejected || is_suspect && self.sink.blames_left > 0) {
                self.sink.blames_left -= u32::from(!was_rejected);
                return self.reject(run, kind, key, failure);
            }
            let to_the_back =
                if is_alone { self.shelf(&kind).pending_after(&key) } else { Vec::new() };
            self.queue.add(self.now, (kind.clone(), key.clone()), Priority::Background);
            self.finish(run, kind.clone(), key, Outcome::Done);
            for key in to_the_back.into_iter().map(|key| (kind.clone(), key)) {
                self.queue.forget(&key);
                self.queue.add(self.now, key, Priority::Background);
            }
        }
        self.back_off(failure);
    }

    fn reject(&mut self, run: Ticket, kind: Gvk, key: Key, failure: Failure) {
        let remark = Remark::new(Subject::Object(kind.clone(), key.clone()), &failure);
        let (is_new, waived) = self.shelf(&kind).reject(&key, failure);
        if waived {
            self.set.waive(&kind, || remark.clone());
        }
        self.outputs.extend(is_new.then_some(Output::Trouble(remark)));
        self.finish(run, kind, key, Outcome::Failed);
    }

    fn finish(&mut self, run: Ticket, kind: Gvk, key: Key, outcome: Outcome) {
        self.queue.handle(self.now, queue::Input::Finished(run, outcome));
        if !self.is_pending(&kind, &key) {
            self.queue.forget(&(kind.clone(), key));
        }
        self.settle(&kind);
    }
}
