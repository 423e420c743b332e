//! Runs the test's own code, so that its panics and spins end the run and not the process.

use std::any::Any;
use std::cell::RefCell;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;

use tokio::task::{AbortHandle, spawn_local};
use tokio::time::Instant;

use super::outcome::Violation;
use super::simulation::Program;
use super::{Env, Role};
use crate::faults::Network;

/// A paused clock moves only when every task waits, so one that never does would hang the run.
const MOST_POLLS_AT_ONE_INSTANT: u32 = 200_000;

type Exit = (Role, Result<(), Violation>);

pub(super) struct Tasks {
    network: Arc<Network>,
    exits: Rc<RefCell<Vec<Exit>>>,
}

impl Tasks {
    pub(super) fn new(network: Arc<Network>) -> Self {
        Self { network, exits: Rc::default() }
    }

    pub(super) fn spawn(&self, role: Role, program: &Program, env: Env) -> AbortHandle {
        let (program, network, exits) = (program.clone(), self.network.clone(), self.exits.clone());
        let task =
            spawn_local(async move {
                let exit = supervise(role, async move {
                    program(env).await.map_err(|error| error.to_string())
                })
                .await;
                exits.borrow_mut().push((role, exit));
                network.attention.notify_one();
            });
        task.abort_handle()
    }

    /// The tasks that have ended since the last call.
    pub(super) fn exits(&self) -> Vec<Exit> {
        self.exits.take()
    }
}

async fn supervise(
    role: Role,
    future: impl Future<Output = Result<(), String>>,
) -> Result<(), Violation> {
    let mut future = std::pin::pin!(future);
    let (mut instant, mut polls) = (Instant::now(), 0);
    poll_fn(|cx| {
        let now = Instant::now();
        polls = if now == instant { polls + 1 } else { 0 };
        instant = now;
        if polls > MOST_POLLS_AT_ONE_INSTANT {
            let message = format!("{role} keeps running without letting time pass");
            return Poll::Ready(Err(Violation::new(Violation::HOT_LOOP, message)));
        }
        let poll =
            caught(|| future.as_mut().poll(cx)).unwrap_or_else(|panic| Poll::Ready(Err(panic)));
        poll.map_err(|message| Violation::new(role.name(), message))
    })
    .await
}

/// Turns a panic into its message. The run ends there, so nothing sees what it left half done.
pub(crate) fn caught<T>(code: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(code)).map_err(|payload| format!("panicked: {}", text(&*payload)))
}

fn text(payload: &dyn Any) -> &str {
    let owned = payload.downcast_ref::<String>().map(String::as_str);
    owned.or_else(|| payload.downcast_ref::<&str>().copied()).unwrap_or("no message")
}
