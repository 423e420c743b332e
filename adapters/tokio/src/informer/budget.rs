//! The process's budget for decoded values, and the task that gives idle ones back.

use std::sync::{Arc, LazyLock};
use std::thread;

use keelwatch_core::internal::shelf::PERIOD;
use keelwatch_wire::{Budget, Cache};
use metrics::gauge;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

/// Where the system does not say how much memory there is.
const ASSUMED_MEMORY: u64 = 1 << 30;
/// A few milliseconds of freeing.
const DROPS_PER_TURN: usize = 64;

static BUDGET: LazyLock<Arc<Budget>> = LazyLock::new(|| {
    // Its hash maps would shift the keys of this thread's later ones, in one simulated run only.
    let asking = thread::Builder::new().spawn(memory).ok();
    let memory = asking.and_then(|asking| asking.join().ok()?).unwrap_or(ASSUMED_MEMORY);
    Budget::new(usize::try_from(memory).unwrap_or(usize::MAX) / 4)
});

/// Sets how many bytes all informers of this process may spend on decoded objects together.
///
/// The default is a quarter of the container's memory limit, or else of the machine's memory.
/// Informers take from it only for objects that are read repeatedly. Past it, reads decode again.
///
/// Sizes are estimated from what serde is asked for. They miss what a hand-written `Deserialize` allocates
/// besides, and are too high for a type that buffers its input, as `#[serde(flatten)]` does.
///
/// ```
/// keelwatch_tokio::set_decoded_budget(200 << 20);
/// ```
pub fn set_decoded_budget(bytes: usize) {
    BUDGET.set_limit(bytes);
    budget();
}

pub(super) fn budget() -> &'static Arc<Budget> {
    gauge!("keelwatch_decoded_budget_bytes").set(BUDGET.limit() as f64);
    &BUDGET
}

fn memory() -> Option<u64> {
    let (mut system, own) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    system.refresh_memory();
    let nothing = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, nothing);
    let limits = system.process(own).and_then(|process| process.cgroup_limits());
    Some(limits.map_or(system.total_memory(), |limits| limits.total_memory)).filter(|&all| all > 0)
}

/// Runs for as long as the informer does.
pub(super) async fn age(cache: &Cache) {
    loop {
        tokio::time::sleep(PERIOD).await;
        let mut idle = cache.age();
        while !idle.is_empty() {
            idle.truncate(idle.len().saturating_sub(DROPS_PER_TURN));
            tokio::task::yield_now().await;
        }
    }
}
