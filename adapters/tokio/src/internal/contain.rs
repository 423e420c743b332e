use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use keelwatch_core::{Failure, FailureKind};

/// A panic in a port must not end its driver in silence.
pub async fn contained<T, E: From<Failure>>(
    port: &str,
    call: impl Future<Output = Result<T, E>>,
) -> Result<T, E> {
    let panicked = |_| Err(Failure::new(FailureKind::Internal, format!("{port} panicked")).into());
    AssertUnwindSafe(call).catch_unwind().await.unwrap_or_else(panicked)
}
