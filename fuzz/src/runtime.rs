use tokio::runtime::{Builder, Runtime};

/// A runtime on this thread, whose clock jumps whenever it is idle.
pub fn paused_runtime() -> Runtime {
    Builder::new_current_thread().enable_time().start_paused(true).build().unwrap()
}
