//! Starting the runs that the queue asks for, and telling it how they ended.

use std::future::pending;
use std::mem;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::stream::{self, StreamExt};
use keelwatch_core::queue::{self, Input, Output, Priority};
use keelwatch_core::{Instant, Machine, Ticket};
use kube::Resource;
use kube::runtime::reflector::ObjectRef;
use serde::de::DeserializeOwned;
use tokio::task::{AbortHandle, JoinError};
use tracing::Instrument;

use super::Driver;
use crate::controller::route::Event;
use crate::controller::work::{Ending, Writes, perform};
use crate::controller::{Action, Error};
use crate::{Key, Object, ReadError};

pub(super) struct Run<K> {
    key: Key,
    object: Arc<K>,
    deleted: bool,
    began: Instant,
    timed_out: bool,
    writes: Writes,
    task: AbortHandle,
}

impl<K, Ctx, E> Driver<K, Ctx, E>
where
    K: Resource<DynamicType: Clone> + DeserializeOwned + Send + Sync + 'static,
    E: Send + 'static,
{
    pub(super) fn start_due_runs(&mut self) {
        self.shared.state.lock().queue.handle_timeout(self.clock.now());
        loop {
            let output = self.shared.state.lock().queue.poll_output();
            match output {
                Some(Output::Run { ticket, key, waited, .. }) => {
                    self.meters.began(waited);
                    self.start(ticket, key);
                }
                Some(Output::Abort(ticket)) => {
                    if let Some(run) = self.runs.get_mut(&ticket) {
                        run.timed_out = true;
                        run.task.abort();
                    }
                }
                Some(_) => {}
                None => return,
            }
        }
    }

    fn start(&mut self, ticket: Ticket, key: Key) {
        let last_state = self.deleted.get(&key).and_then(|states| states.front()).cloned();
        let deleted = last_state.is_some();
        let found = last_state.map_or_else(|| self.current(&key), |last| Ok(Some(last)));
        let found = found
            .and_then(|it| Ok(it.map(|it| self.primary.reader.cached(it).read()).transpose()?));
        let object = match found {
            Ok(Some(object)) => object,
            nothing_to_do => {
                if let Err(ReadError::Unreadable(unreadable)) = nothing_to_do {
                    self.outcomes.push_back(Err(Error::Unreadable(unreadable)));
                }
                return self.report(ticket, &key, queue::Outcome::Done, deleted);
            }
        };

        let (leader, term, writes) = (self.leader.clone(), self.term, Writes::default());
        let interruption = async move {
            match leader {
                Some(leader) => leader.leadership().term_differs_from(term).await,
                None => pending().await,
            }
        };
        let span = tracing::info_span!("reconcile", controller = %self.name, object = %key);
        let work =
            perform(self.callbacks.begin(object.clone(), deleted), writes.clone(), interruption);
        let task = self.tasks.spawn(work.map(move |ending| (ticket, ending)).instrument(span));
        let began = self.clock.now();
        self.runs
            .insert(ticket, Run { key, object, deleted, began, timed_out: false, writes, task });
    }

    /// The store can be ahead of the events. A successor waits for its own, which follows the
    /// deletion that `on_delete` must hear of first.
    fn current(&self, key: &Key) -> Result<Option<Object>, ReadError> {
        let is_reported = |object: &Object| {
            self.reported.get(key).is_some_and(|uid| **uid == *object.metadata().uid())
        };
        let stored = self.primary.find_stored(key.namespace(), key.name())?;
        Ok(stored.filter(|object| self.callbacks.on_delete.is_none() || is_reported(object)))
    }

    pub(super) fn finish(&mut self, joined: Result<(Ticket, Ending<E>), JoinError>) {
        let (ticket, ending) = joined.unwrap_or_else(|error| {
            let run = self.runs.iter().find(|(_, run)| run.task.id() == error.id());
            let ending = if error.is_panic() { Ending::Panicked } else { Ending::Interrupted };
            (*run.expect("every task is a run").0, ending)
        });
        let run = self.runs.remove(&ticket).expect("a task ends once");
        self.hold_until_cached(&run);

        let mut reference = ObjectRef::<K>::new_with(run.key.name(), self.kind.clone());
        reference.namespace = run.key.namespace().map(Into::into);
        let erased = || Box::new(reference.clone().erase());
        let (next, result): (_, Result<Action, _>) = match ending {
            Ending::Returned(Ok(action)) => (
                action.requeue_after().map_or(queue::Outcome::Done, queue::Outcome::Again),
                Ok(action),
            ),
            Ending::Returned(Err(error)) => {
                let chosen = self.callbacks.after_error(run.object, &error);
                let chosen =
                    chosen.map(|action| queue::Outcome::FailedWithDelay(action.requeue_after()));
                (
                    chosen.unwrap_or(queue::Outcome::Failed),
                    Err(Error::ReconcilerFailed(error, erased())),
                )
            }
            Ending::Panicked => (queue::Outcome::Failed, Err(Error::Panicked { object: erased() })),
            Ending::Interrupted if run.timed_out => {
                (queue::Outcome::Failed, Err(Error::TimedOut { object: erased() }))
            }
            Ending::Interrupted => {
                (queue::Outcome::Failed, Err(Error::Interrupted { object: erased() }))
            }
        };

        self.meters.ended(self.clock.now().since(run.began), result.is_err());
        // No change will come for a deleted object, so awaiting one means giving up on it.
        let is_final = matches!(next, queue::Outcome::Done | queue::Outcome::FailedWithDelay(None));
        let next = if run.deleted && is_final { queue::Outcome::Done } else { next };
        self.report(ticket, &run.key, next, run.deleted && is_final);
        self.outcomes.push_back(result.map(|action| (reference, action)));
    }

    fn hold_until_cached(&mut self, run: &Run<K>) {
        let writes = mem::take(&mut *run.writes.lock());
        for cached in writes {
            let key = run.key.clone();
            self.shared.state.lock().queue.hold(&key);
            self.events.push(stream::once(cached.map(|()| Event::Reached(key))).boxed());
        }
    }

    fn report(&mut self, ticket: Ticket, key: &Key, outcome: queue::Outcome, deletion_done: bool) {
        self.shared.state.lock().queue.handle(self.clock.now(), Input::Finished(ticket, outcome));
        if deletion_done && let Some(states) = self.deleted.get_mut(key) {
            states.pop_front();
            if states.is_empty() {
                self.deleted.remove(key);
            }
            // The turn may have been meant for a successor too.
            self.add([key.clone()], Priority::Live);
        }
    }
}
