use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_util::future::BoxFuture;
use futures_util::stream::{self, Stream};
use futures_util::{FutureExt, TryFuture, TryFutureExt};
use kube::Resource;
use serde::de::DeserializeOwned;

use super::driver::{Adapter, Outcome, Outcomes, Triggered};
use super::work::Callbacks;
use super::{Action, Controller, Error, Trigger};
use crate::Stopped;

type Parts<K, Ctx, E> = (Controller<K>, Callbacks<K, Ctx, E>);

/// A controller with its reconciler. Await or spawn it to run until shutdown with failures logged, or use
/// it as a stream with one item per reconciliation. Dropping it cancels what is running.
#[must_use = "a controller does nothing unless it is awaited or polled"]
pub struct Running<K: Resource, Ctx, E> {
    name: String,
    unstarted: Option<Box<Parts<K, Ctx, E>>>,
    work: Option<BoxFuture<'static, ()>>,
    outcomes: Outcomes<K, E>,
    ending: Result<(), Stopped>,
}

impl<K: Resource, Ctx, E> Running<K, Ctx, E> {
    pub(super) fn new(controller: Controller<K>, callbacks: Callbacks<K, Ctx, E>) -> Self {
        let name = controller.name.clone();
        Self {
            name,
            unstarted: Some(Box::new((controller, callbacks))),
            work: None,
            outcomes: Outcomes::default(),
            ending: Ok(()),
        }
    }

    /// Decides when to try again after the reconciler returns an error, in place of the backoff.
    ///
    /// # Panics
    ///
    /// If it has already been polled.
    pub fn error_policy(
        mut self,
        policy: impl Fn(Arc<K>, &E, Arc<Ctx>) -> Action + Send + 'static,
    ) -> Self {
        self.callbacks().error_policy = Some(Box::new(policy));
        self
    }

    /// Calls `forget` with the last known state of each object that is deleted while the
    /// controller is working. It takes the object's turn, so it comes before the reconciliation
    /// of a successor, and it is retried in the same way.
    ///
    /// Deletions while the process is down or on standby are not heard. Clean-up that must
    /// happen needs a [`finalizer`](crate::finalizer()). With [shards](Controller::sharded), the new
    /// holder of a bucket also hears of the last two minutes' deletions in it, and then reconciles
    /// their successors again.
    ///
    /// # Panics
    ///
    /// If it has already been polled.
    pub fn on_delete<F>(
        mut self,
        mut forget: impl FnMut(Arc<K>, Arc<Ctx>) -> F + Send + 'static,
    ) -> Self
    where
        F: TryFuture<Ok = (), Error = E> + Send + 'static,
    {
        let call = move |object, context| {
            forget(object, context).map_ok(|()| Action::await_change()).boxed()
        };
        self.callbacks().on_delete = Some(Box::new(call));
        self
    }

    fn callbacks(&mut self) -> &mut Callbacks<K, Ctx, E> {
        &mut self.unstarted.as_mut().expect("a controller is set up before it is polled").1
    }
}

impl<K, Ctx, E> Running<K, Ctx, E>
where
    K: Resource<DynamicType: Clone> + DeserializeOwned + Send + Sync + 'static,
    Ctx: Send + Sync + 'static,
    E: Send + 'static,
{
    /// Its outcomes, each with what triggered the run. The errors that end a controller have no trigger.
    pub fn with_triggers(
        mut self,
    ) -> impl Stream<Item = (Option<Trigger>, Outcome<K, E>)> + Send + Unpin {
        stream::poll_fn(move |cx| self.poll_outcome(cx))
    }

    /// It does no more work until the outcomes so far have been taken.
    fn poll_outcome(&mut self, cx: &mut Context<'_>) -> Poll<Option<Triggered<K, E>>> {
        if let Some(parts) = self.unstarted.take() {
            self.work = Some(Adapter::new(parts.0, parts.1, self.outcomes.clone()).run().boxed());
        }
        if self.outcomes.lock().is_empty() {
            self.work.take_if(|work| work.poll_unpin(cx).is_ready());
        }
        match self.outcomes.lock().pop_front() {
            None if self.work.is_some() => Poll::Pending,
            outcome => Poll::Ready(outcome),
        }
    }
}

impl<K, Ctx, E> Stream for Running<K, Ctx, E>
where
    K: Resource<DynamicType: Clone> + DeserializeOwned + Send + Sync + 'static,
    Ctx: Send + Sync + 'static,
    E: Send + 'static,
{
    type Item = Outcome<K, E>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        Poll::Ready(ready!(self.poll_outcome(cx)).map(|(_, outcome)| outcome))
    }
}

impl<K, Ctx, E> Future for Running<K, Ctx, E>
where
    K: Resource<DynamicType: Clone> + DeserializeOwned + Send + Sync + 'static,
    Ctx: Send + Sync + 'static,
    E: fmt::Display + Send + 'static,
{
    /// An error means that the informers were shut down, or the lease released, from under it.
    type Output = Result<(), Stopped>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        while let Some((trigger, outcome)) = ready!(self.poll_outcome(cx)) {
            match outcome {
                Ok(_) => {}
                Err(Error::InformersStopped | Error::LeaseReleased) => {
                    self.ending = Err(Stopped::default())
                }
                Err(error) => {
                    let trigger = trigger.map(tracing::field::display);
                    tracing::warn!(controller = %self.name, trigger, "{error}");
                }
            }
        }
        Poll::Ready(self.ending)
    }
}

impl<K: Resource, Ctx, E> fmt::Debug for Running<K, Ctx, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Running").field(&self.name).finish()
    }
}
