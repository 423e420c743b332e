//! What a run's thread has in place of the operating system.
//!
//! Allocators and signal handlers read clocks, so time and chance use only plain cells.

// Where the C library's functions cannot be defined, nothing reads this.
#![allow(dead_code)]

use std::cell::{Cell, RefCell};
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::Duration;

thread_local! {
    static SEED: Cell<Option<u64>> = const { Cell::new(None) };
    static ELAPSED: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    static WALL_START: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    static WALL_READS: Cell<u64> = const { Cell::new(0) };
    static MONOTONIC_START: Cell<Option<Duration>> = const { Cell::new(None) };
    /// A count for each length of draw, so that a library which seeds itself once in the life of
    /// the program does not shift what the others get in that one run.
    static DRAWS: [Cell<u64>; 128] = const { [const { Cell::new(0) }; 128] };
    static IS_STEPPING: Cell<bool> = const { Cell::new(false) };
    static STEPPER: Cell<Option<Waker>> = const { Cell::new(None) };
    static WAIT: Cell<Option<Option<Duration>>> = const { Cell::new(None) };
    static REFUSAL: RefCell<Option<Refusal>> = const { RefCell::new(None) };
}

/// The first real I/O that a run has tried. Its blocking threads share this.
pub(crate) type Refusal = Arc<Mutex<Option<String>>>;

pub(crate) fn begin(seed: u64, since_epoch: Duration) {
    SEED.set(Some(seed));
    WALL_START.set(since_epoch);
    REFUSAL.set(Some(Refusal::default()));
}

pub(crate) fn is_in_run() -> bool {
    SEED.get().is_some()
}

/// Moves this thread's clocks on.
pub fn advance(by: Duration) {
    ELAPSED.set(ELAPSED.get() + by);
    WALL_READS.set(WALL_READS.get().saturating_sub(by.as_nanos() as u64));
}

/// No two reads are equal, since programs name things by the time, as kube-rs does its Events.
pub(crate) fn wall_time() -> Duration {
    let reads = WALL_READS.replace(WALL_READS.get() + 1);
    WALL_START.get() + ELAPSED.get() + Duration::from_nanos(reads)
}

/// Starts from the real clock, so that an `Instant` from before the run is in the past.
pub(crate) fn monotonic_time(real: impl FnOnce() -> Duration) -> Duration {
    let start = MONOTONIC_START.get().unwrap_or_else(real);
    MONOTONIC_START.set(Some(start));
    start + ELAPSED.get()
}

pub(crate) fn random_bytes(len: usize) -> impl Iterator<Item = u8> {
    let draw = DRAWS.with(|draws| {
        let count = &draws[len % draws.len()];
        count.replace(count.get() + 1)
    });
    let key = mix(mix(SEED.get().unwrap_or_default(), len as u64), draw);
    (0..).flat_map(move |word| mix(key, word).to_le_bytes()).take(len)
}

/// The finaliser of SplitMix64.
fn mix(seed: u64, salt: u64) -> u64 {
    let mut bits = seed.wrapping_add(salt.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

/// Has `stepper` woken when the runtime next waits.
pub(crate) fn begin_step(stepper: &Waker) {
    IS_STEPPING.set(true);
    STEPPER.set(Some(stepper.clone()));
}

pub(crate) fn is_stepping() -> bool {
    IS_STEPPING.get()
}

pub(crate) fn note_wait(timeout: Option<Duration>) {
    WAIT.set(Some(timeout));
    if let Some(stepper) = STEPPER.take() {
        stepper.wake();
    }
}

/// The timeout of the runtime's wait, if it has come to one.
pub(crate) fn end_step() -> Option<Option<Duration>> {
    WAIT.take().inspect(|_| IS_STEPPING.set(false))
}

/// That of the run which this thread works for, unless the thread is ending.
pub(crate) fn refusal() -> Option<Refusal> {
    REFUSAL.try_with(|refusal| refusal.borrow().clone()).ok()?
}

pub(crate) fn work_for(run: Option<Refusal>) {
    REFUSAL.set(run);
}

/// Whether this is a run's thread, or one that does its blocking work.
pub(crate) fn is_offline() -> bool {
    is_in_run() || refusal().is_some()
}

pub(crate) fn note_refusal(attempt: String) {
    if let Some(mut first) = refusal().as_ref().and_then(|refusal| refusal.lock().ok()) {
        first.get_or_insert(attempt);
    }
}

/// The first real I/O that was refused since the last call, as in "connect to 10.0.0.1:443".
pub fn take_refusal() -> Option<String> {
    refusal()?.lock().ok()?.take()
}
