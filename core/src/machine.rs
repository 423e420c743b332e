use crate::Instant;

/// The boundary between a machine and the world.
///
/// Commands and queries are inherent methods of each machine. After any call that takes
/// `&mut self`, there may be new outputs and a new deadline. Outputs queue up in order until they
/// are polled, so calls may come in any order.
///
/// An output or a field that a later release adds is only informative and can be ignored, unless
/// you turn it on in the machine's settings. Only this crate implements the trait.
///
/// ```
/// use keelwatch_core::{Instant, Machine};
///
/// /// Runs `machine` in virtual time against a world that answers at once.
/// fn run<M: Machine>(machine: &mut M, end: Instant, world: impl Fn(M::Output) -> Vec<M::Input>) {
///     let mut now = Instant::ORIGIN;
///     loop {
///         while let Some(output) = machine.poll_output() {
///             for input in world(output) {
///                 machine.handle(now, input);
///             }
///         }
///         match machine.deadline() {
///             Some(deadline) if deadline <= end => now = now.max(deadline),
///             _ => return,
///         }
///         machine.handle_timeout(now);
///     }
/// }
/// ```
pub trait Machine: Sealed {
    /// Something that happened in the world.
    type Input;
    /// Something for the world to do or know.
    type Output;

    /// Takes in something that happened.
    fn handle(&mut self, now: Instant, input: Self::Input);

    /// Does whatever is due at `now`. Calling it early is harmless.
    fn handle_timeout(&mut self, now: Instant);

    /// The next thing to do, if any.
    fn poll_output(&mut self) -> Option<Self::Output>;

    /// When to call [`handle_timeout`](Self::handle_timeout) next, if ever.
    fn deadline(&self) -> Option<Instant>;

    /// Checks the machine's bookkeeping. It is slow, and meant for tests and fuzzers.
    fn check_invariants(&self) -> Result<(), BrokenInvariant>;
}

pub(crate) use sealed::Sealed;

mod sealed {
    pub trait Sealed {}
}

/// Identifies one request, so that its reply is never mistaken for another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(u64);

/// Hands out numbers that are never reused.
#[derive(Debug, Default)]
pub(crate) struct Counter(u64);

impl Counter {
    pub(crate) fn next(&mut self) -> u64 {
        self.0 += 1;
        self.0
    }

    pub(crate) fn ticket(&mut self) -> Ticket {
        Ticket(self.next())
    }
}

/// A machine has been stopped, and takes no new work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, thiserror::Error)]
#[error("already shut down")]
#[non_exhaustive]
pub struct Stopped;

/// A bug in a machine, found by [`Machine::check_invariants`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("broken invariant: {0}")]
pub struct BrokenInvariant(&'static str);

pub(crate) fn ensure(holds: bool, invariant: &'static str) -> Result<(), BrokenInvariant> {
    if holds { Ok(()) } else { Err(BrokenInvariant(invariant)) }
}
