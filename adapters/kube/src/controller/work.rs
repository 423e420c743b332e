//! One call of the user's code, kept from harming any other.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use keelwatch_core::Printable;

use super::Action;
use crate::writes::Writes;

type Panic = Box<dyn Any + Send>;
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
    /// The error is a panic before the callback returned a future.
    pub(super) fn begin(&mut self, object: Arc<K>, deleted: bool) -> Result<Call<E>, Panic> {
        let callback = self.on_delete.as_mut().filter(|_| deleted).unwrap_or(&mut self.reconcile);
        catch_unwind(AssertUnwindSafe(|| callback(object, self.context.clone())))
    }

    /// `None` leaves it to the backoff.
    pub(super) fn after_error(&self, object: Arc<K>, error: &E) -> Option<Action> {
        let policy = self.error_policy.as_ref()?;
        catch_unwind(AssertUnwindSafe(|| policy(object, error, self.context.clone()))).ok()
    }
}

pub(super) enum Ending<E> {
    Returned(Result<Action, E>),
    Panicked(String),
    Interrupted,
}

impl<E> Ending<E> {
    pub(super) fn panicked(panic: Panic) -> Self {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
        Self::Panicked(Printable::new(text.unwrap_or("no message")).to_string())
    }
}

/// The task watches for `interruption` itself, so that it stops even if nobody is polling the
/// controller.
pub(super) async fn perform<E>(
    call: Result<Call<E>, Panic>,
    writes: Writes,
    interruption: impl Future<Output = ()>,
) -> Ending<E> {
    let call = match call {
        Ok(call) => call,
        Err(panic) => return Ending::panicked(panic),
    };
    // It is what keeps others from taking over, so it must outlive the call.
    let mut interruption = pin!(interruption);
    tokio::select! {
        biased;
        () = &mut interruption => Ending::Interrupted,
        result = writes.during(call) => Ending::Returned(result),
    }
}
