//! Starting the runs that the machine asks for, and telling it how they ended.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use keelwatch_core::Ticket;
use keelwatch_core::controller::{self as core, Abortion, Input, Subject, Trigger};
use keelwatch_core::queue::Outcome;
use kube::Resource;
use kube::runtime::reflector::ObjectRef;
use serde::de::DeserializeOwned;
use tokio::task::{AbortHandle, JoinError};
use tokio::time::Instant;
use tracing::Instrument;

use super::Adapter;
use crate::controller::Error;
use crate::controller::work::{Ending, perform};
use crate::writes::Writes;
use crate::{Key, Object, ReadError};

pub(super) struct Run<K> {
    key: Key,
    trigger: Trigger,
    object: Arc<K>,
    began: Instant,
    timed_out: bool,
    writes: Writes,
    task: AbortHandle,
}

impl<K, Ctx, E> Adapter<K, Ctx, E>
where
    K: Resource<DynamicType: Clone> + DeserializeOwned + Send + Sync + 'static,
    E: Send + 'static,
{
    pub(super) fn start(&mut self, run: core::Run<Object>) {
        let Some(interruption) = self.coordination.admit(&run) else {
            // The machine is about to hear that the bucket has closed.
            let unfinished =
                Input::finished(run.ticket, Outcome::Again(Duration::ZERO), Vec::new());
            return self.live.machine.handle(unfinished);
        };
        let core::Run { ticket, key, subject, trigger, waited, .. } = run;
        self.meters.began(waited);
        let is_deleted = matches!(subject, Subject::Deleted(_));
        let object = match self.read(&key, subject) {
            Ok(Some(object)) => object,
            nothing_to_do => {
                if let Err(ReadError::Unreadable(unreadable)) = nothing_to_do {
                    self.outcomes
                        .lock()
                        .push_back((Some(trigger), Err(Error::Unreadable(unreadable))));
                }
                return self.live.machine.handle(Input::finished(
                    ticket,
                    Outcome::Done,
                    Vec::new(),
                ));
            }
        };

        let writes = Writes::default();
        let span =
            tracing::info_span!("reconcile", controller = %self.name, object = %key, %trigger);
        let call = self.callbacks.begin(object.clone(), is_deleted);
        let work = perform(call, writes.clone(), interruption);
        let task = self.tasks.spawn(work.map(move |ending| (ticket, ending)).instrument(span));
        let began = Instant::now();
        self.runs
            .insert(ticket, Run { key, trigger, object, began, timed_out: false, writes, task });
    }

    fn read(&self, key: &Key, subject: Subject<Object>) -> Result<Option<Arc<K>>, ReadError> {
        let found = match subject {
            Subject::Deleted(last_state) => Some(last_state),
            Subject::Stored(uid) => {
                let stored = self.primary.find_stored(key.namespace(), key.name())?;
                stored.filter(|object| uid.is_none_or(|uid| *uid == *object.metadata().uid()))
            }
        };
        Ok(found.map(|object| self.primary.reader.cached(object).read()).transpose()?)
    }

    pub(super) fn abort(&mut self, ticket: Ticket, why: Abortion) {
        if let Some(run) = self.runs.get_mut(&ticket) {
            run.timed_out |= why == Abortion::TimedOut;
            run.task.abort();
        }
    }

    pub(super) fn finish(
        &mut self,
        joined: Result<(Ticket, Ending<E>), JoinError>,
    ) -> Input<Object> {
        let (ticket, ending) = joined.unwrap_or_else(|error| {
            let run = self.runs.iter().find(|(_, run)| run.task.id() == error.id());
            let ending = error.try_into_panic().map_or(Ending::Interrupted, Ending::panicked);
            (*run.expect("every task is a run").0, ending)
        });
        let run = self.runs.remove(&ticket).expect("a task ends once");

        let mut reference = ObjectRef::<K>::new_with(run.key.name(), self.kind.clone());
        reference.namespace = run.key.namespace().map(Into::into);
        let object = || Box::new(reference.clone().erase());
        let (next, result) = match ending {
            Ending::Returned(Ok(action)) => {
                (action.requeue_after().map_or(Outcome::Done, Outcome::Again), Ok(action))
            }
            Ending::Returned(Err(error)) => {
                let chosen = self.callbacks.after_error(run.object, &error);
                let next = chosen.map_or(Outcome::Failed, |action| {
                    Outcome::FailedWithDelay(action.requeue_after())
                });
                (next, Err(Error::ReconcilerFailed(error, object())))
            }
            Ending::Panicked(message) => {
                (Outcome::Failed, Err(Error::Panicked { object: object(), message }))
            }
            Ending::Interrupted if run.timed_out => {
                (Outcome::Failed, Err(Error::TimedOut { object: object() }))
            }
            Ending::Interrupted => (Outcome::Failed, Err(Error::Interrupted { object: object() })),
        };
        self.meters.ended(run.began.elapsed(), result.is_err());
        self.outcomes
            .lock()
            .push_back((Some(run.trigger), result.map(|action| (reference, action))));

        let mut unseen = Vec::new();
        for (position, write) in run.writes.take_unseen().into_iter().enumerate() {
            unseen.push(write.words.clone());
            self.tell_after(write.shown(), Input::Shown(ticket, position));
        }
        Input::finished(ticket, next, unseen)
    }
}
