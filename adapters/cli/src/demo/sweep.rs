//! Many seeds, on all cores.

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;

use super::act::Account;

/// What the runs so far add up to.
#[derive(Default)]
pub(super) struct Totals {
    pub(super) seeds: u64,
    pub(super) faults: u64,
    pub(super) requests: u64,
    pub(super) simulated: Duration,
    /// Each with its command, its name and how often it held.
    pub(super) checks: Vec<(&'static str, &'static str, u64)>,
    /// The runs that came through their quiet period.
    pub(super) quiet_runs: u64,
}

impl Totals {
    /// Adds the acts of one seed, which must have passed.
    pub(super) fn add(&mut self, accounts: &[Account]) {
        self.seeds += 1;
        for account in accounts {
            let run = account.run();
            self.faults += (run.faults() + account.story.faults.len()) as u64;
            self.requests += run.requests() as u64;
            self.simulated += run.simulated();
            self.quiet_runs += 1;
            for (name, times) in account.checks {
                match self.checks.iter_mut().find(|(_, known, _)| *known == name) {
                    Some((.., total)) => *total += times,
                    None => self.checks.push((account.command, name, times)),
                }
            }
        }
    }
}

/// The totals of `count` seeds from `first` on, or the first of them that fails.
pub(super) fn run(
    first: u64,
    count: u64,
    play: impl Fn(u64) -> Vec<Account> + Sync,
) -> Result<Totals, u64> {
    let (totals, progress) = (Mutex::new(Totals::default()), progress_bar(count));
    // A failure lowers the end. Seeds before it still run, so the threads' timing does not matter.
    let (next, end) = (AtomicU64::new(0), AtomicU64::new(count));
    let work = || {
        let unclaimed = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        for nth in unclaimed.take_while(|nth| *nth < end.load(Relaxed)) {
            let accounts = play(first.wrapping_add(nth));
            if accounts.iter().any(|account| account.violation().is_some()) {
                end.fetch_min(nth, Relaxed);
            } else {
                totals.lock().add(&accounts);
                progress.inc(1);
            }
        }
    };
    let cores = thread::available_parallelism().map_or(1, NonZeroUsize::get);
    thread::scope(|scope| (0..cores).for_each(|_| drop(scope.spawn(work))));
    progress.finish_and_clear();
    match end.into_inner() {
        end if end == count => Ok(totals.into_inner()),
        nth => Err(first.wrapping_add(nth)),
    }
}

/// It draws itself only if stderr is a terminal.
fn progress_bar(count: u64) -> ProgressBar {
    let template = "{wide_bar} {human_pos} of {human_len} seeds, {eta} left";
    let style = ProgressStyle::with_template(template).expect("the template is well formed");
    ProgressBar::new(count).with_style(style)
}
