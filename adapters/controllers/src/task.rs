//! The task of a controller that may have to lead.

use std::sync::Arc;

use keelwatch_kube::Leadership;
use tokio::sync::Mutex;
use tokio::task::JoinSet;

/// It ends when its last clone is dropped.
#[derive(Clone, Debug)]
pub(crate) struct Task(Arc<Mutex<JoinSet<()>>>);

impl Task {
    pub(crate) fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        let mut set = JoinSet::new();
        set.spawn(work);
        Self(Arc::new(set.into()))
    }

    pub(crate) async fn shutdown(&self) {
        self.0.lock().await.shutdown().await;
    }
}

/// Runs one term of `work`, and says whether another may follow. With no election, there is one.
pub(crate) async fn run_term(
    leadership: Option<&Leadership>,
    work: impl Future<Output = ()>,
) -> bool {
    match leadership {
        Some(leadership) => {
            leadership.while_leading(work).await.is_none() && !leadership.is_released()
        }
        None => {
            work.await;
            false
        }
    }
}
