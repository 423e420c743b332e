//! One call of the user's code, kept from harming any other.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use super::Action;

pub(super) type Call<E> = BoxFuture<'static, Result<Action, E>>;
pub(super) type Callback<K, Ctx, E> = Box<dyn FnMut(Arc<K>, Arc<Ctx>) -> Call<E> + Send>;
pub(super) type ErrorPolicy<K, Ctx, E> = Box<dyn Fn(Arc<K>, &E, Arc<Ctx>) -> Action + Send>;

pub(super) struct Callbacks<K, Ctx, E> {
    pub(super) reconcile: Callback<K, Ctx, E>,
    pub(super) on_delete: Option<Callback<K, Ctx, E>>,
    pub(super) error_policy: Option<ErrorPolicy<K, Ctx, E>>,
    pub(super) context: Arc<Ctx>,
}

impl<K, Ctx, E> Callbacks<K, Ctx, E> {
    /// `None` if the callback panicked before it returned a future.
    pub(super) fn begin(&mut self, object: Arc<K>, deleted: bool) -> Option<Call<E>> {
        let callback = self.on_delete.as_mut().filter(|_| deleted).unwrap_or(&mut self.reconcile);
        catch_unwind(AssertUnwindSafe(|| callback(object, self.context.clone()))).ok()
    }

    /// `None` leaves it to the backoff.
    pub(super) fn after_error(&self, object: Arc<K>, error: &E) -> Option<Action> {
        let policy = self.error_policy.as_ref()?;
        catch_unwind(AssertUnwindSafe(|| policy(object, error, self.context.clone()))).ok()
    }
}

/// For each write that a call reported, the wait for its cache to include it. Shared with the
/// controller, so that they survive a panic or a timeout.
pub(super) type Writes = Arc<Mutex<Vec<BoxFuture<'static, ()>>>>;

tokio::task_local! {
    static WRITES: Writes;
}

/// Does nothing outside a reconciler.
pub(crate) fn note_write<F: Future<Output = ()> + Send + 'static>(cached: impl FnOnce() -> F) {
    _ = WRITES.try_with(|writes| {
        let cached = cached().boxed();
        writes.lock().push(cached);
    });
}

pub(super) enum Ending<E> {
    Returned(Result<Action, E>),
    Panicked,
    Interrupted,
}

/// The task watches for `interruption` itself, so that it stops even if nobody is polling the
/// controller.
pub(super) async fn perform<E>(
    call: Option<Call<E>>,
    writes: Writes,
    interruption: impl Future<Output = ()>,
) -> Ending<E> {
    let Some(call) = call else { return Ending::Panicked };
    tokio::select! {
        biased;
        () = interruption => Ending::Interrupted,
        result = WRITES.scope(writes, call) => Ending::Returned(result),
    }
}
