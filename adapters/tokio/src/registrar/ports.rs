//! What a registrar needs from the world.

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use keelwatch_core::registrar::{Held, Input, Reasons};
use keelwatch_core::watch_set::WatchId;
use keelwatch_core::{Errors, Failure, FailureKind, Gvk};

use super::driver::Shared;
use super::{Event, Write};

/// Where a registrar's objects go.
///
/// It gets one call at a time. While it is busy, changes to the same object are merged, so a slow
/// sink skips states and costs no memory beyond an entry per object. A call that passes its
/// timeout is dropped, and must have no effect after the next one begins. A panic is a failure.
///
/// A batch has up to 256 writes by default. Live changes go ahead of lists and purges.
///
/// A general failure, a panic or a minute without an answer pauses all writes and halves the batch. Those
/// writes may or may not have happened, so they are repeated, behind those of other kinds. If one object fails
/// like this alone while others succeed, it counts as rejected: at most three for each batch that succeeds.
#[async_trait]
pub trait Sink: Send + Sync + 'static {
    /// Does a batch of writes, in any order. No object comes twice in it.
    ///
    /// [`Errors::each`] rejects some by their positions, and each is retried on its own. A
    /// [`Failure`] says that the sink as a whole is in trouble, and pauses all writes.
    async fn write(&self, writes: &[Write]) -> Result<(), Errors<usize>>;

    /// The objects that it has from an earlier run. This comes first, and is repeated until it
    /// succeeds. Each will be written again or removed. The default is none.
    ///
    /// That happens once its kind has been listed. If no requester has asked for its kind
    /// in this process, it is removed only when no requester is awaited and each has been understood.
    async fn inventory(&self) -> Result<Vec<Held>, Failure> {
        Ok(Vec::new())
    }

    /// Hears that it has been given a whole list of `kind`, and so has that many `objects` of it.
    /// The kind counts as synced once this has succeeded. A failure pauses all writes.
    async fn synced(&self, kind: &Gvk, objects: usize) -> Result<(), Failure> {
        let _ = (kind, objects);
        Ok(())
    }

    /// How often to [`check`](Self::check) it, if others can change what it holds. The default is
    /// never. A sink that is checked must answer [`inventory`](Self::inventory) at any time.
    fn check_interval(&self) -> Option<Duration> {
        None
    }

    /// The positions of those of its earlier `writes` whose objects it has lost, or has in another
    /// state. It is asked only when no write is due, and about every object within sixty checks.
    ///
    /// If it names any, or has failed as a whole, the registrar takes the inventory again, checks all objects
    /// without a pause, and writes what differs. The status says `restoring` meanwhile.
    async fn check(&self, writes: &[Write]) -> Result<Vec<usize>, Failure> {
        let _ = writes;
        Ok(Vec::new())
    }

    /// What it was last given by [`set_reasons`](Self::set_reasons), in any run. The default is
    /// nothing.
    async fn reasons(&self) -> Result<Reasons, Failure> {
        Ok(Reasons::new())
    }

    /// Stores what asked for each kind. Only a mirror calls this. Its next run tells by them which
    /// kinds a SyncSet has dropped meanwhile, and keeps a kind that has none.
    async fn set_reasons(&self, reasons: &Reasons) -> Result<(), Failure> {
        let _ = reasons;
        Ok(())
    }
}

#[async_trait]
impl<S: Sink + ?Sized> Sink for Arc<S> {
    async fn write(&self, writes: &[Write]) -> Result<(), Errors<usize>> {
        S::write(self, writes).await
    }

    async fn inventory(&self) -> Result<Vec<Held>, Failure> {
        S::inventory(self).await
    }

    async fn synced(&self, kind: &Gvk, objects: usize) -> Result<(), Failure> {
        S::synced(self, kind, objects).await
    }

    fn check_interval(&self) -> Option<Duration> {
        S::check_interval(self)
    }

    async fn check(&self, writes: &[Write]) -> Result<Vec<usize>, Failure> {
        S::check(self, writes).await
    }

    async fn reasons(&self) -> Result<Reasons, Failure> {
        S::reasons(self).await
    }

    async fn set_reasons(&self, reasons: &Reasons) -> Result<(), Failure> {
        S::set_reasons(self, reasons).await
    }
}

/// Runs the watches of one registrar, and stops them all when it is dropped.
#[async_trait]
pub trait Watches: Send + Sync + 'static {
    /// Stops some watches and starts others, without waiting for their lists.
    ///
    /// Calls can overlap, but never share a kind. Stopping a watch that is not running must
    /// succeed. An error for a kind means that its watch did not start, or may not have stopped.
    /// After a general error, a panic or a timeout, every watch of the call is stopped again.
    async fn replace(&self, stop: Vec<WatchId>, start: Vec<Outlet>) -> Result<(), Errors<Gvk>>;
}

/// Takes the events of one watch. If it is dropped while that is wanted, the watch is replaced.
pub struct Outlet {
    pub(super) watch: WatchId,
    pub(super) registrar: Weak<Shared>,
}

impl Outlet {
    /// The watch, as a later call will name it to stop it.
    pub fn watch(&self) -> &WatchId {
        &self.watch
    }

    /// Hands over an event. This never waits, and does nothing once the watch is dangling.
    pub fn send(&self, event: Event) {
        if let Some(registrar) = self.registrar.upgrade() {
            registrar.machine.handle(Input::Event(self.watch.clone(), event));
        }
    }
}

impl Drop for Outlet {
    fn drop(&mut self) {
        self.send(Event::Ended(Failure::new(FailureKind::Internal, "it stopped unasked")));
    }
}

impl fmt::Debug for Outlet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Outlet").field(&self.watch).finish()
    }
}
