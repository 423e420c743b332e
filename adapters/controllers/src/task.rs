//! The task of a controller that may have to lead.

use std::panic::{AssertUnwindSafe, resume_unwind};
use std::sync::Arc;

use futures_util::FutureExt;
use keelwatch_kube::Leadership;
use tokio::sync::Mutex;
use tokio::task::{AbortHandle, JoinSet};

/// It ends when its last clone is dropped.
#[derive(Clone, Debug)]
pub(crate) struct Task {
    set: Arc<Mutex<JoinSet<()>>>,
    handle: AbortHandle,
}

impl Task {
    pub(crate) fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        let mut set = JoinSet::new();
        Self { handle: set.spawn(work), set: Arc::new(set.into()) }
    }

    /// A line for readiness, since a task that has ended looks like a standby.
    pub(crate) fn obstacle(&self) -> Option<String> {
        self.handle.is_finished().then(|| "it has stopped".into())
    }

    pub(crate) async fn shutdown(&self) {
        self.set.lock().await.shutdown().await;
    }
}

/// Runs one term of `work`, and says whether another may follow. With no election, there is one.
pub(crate) async fn run_term(
    leadership: Option<&Leadership>,
    work: impl Future<Output = ()>,
) -> bool {
    match leadership {
        Some(leadership) => {
            match leadership.while_leading(AssertUnwindSafe(work).catch_unwind()).await {
                None => !leadership.is_released(),
                Some(Ok(())) => false,
                // Holding on to the lease would keep every standby from the work.
                Some(Err(panic)) => {
                    leadership.release().await;
                    resume_unwind(panic)
                }
            }
        }
        None => {
            work.await;
            false
        }
    }
}
