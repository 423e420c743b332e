//! Running the lease machine against an API server.

mod election;
pub(crate) mod record;

use std::fmt;
use std::sync::Arc;

use keelwatch_core::lease::{Input, Lease, Output, Record};
use keelwatch_core::{Instant, Printable, Ticket};
use keelwatch_tokio::internal::{Driven, Driver, contained, unhandled};
use metrics::Gauge;
use parking_lot::Mutex;
use tokio::task::AbortHandle;

use crate::Failure;
pub use election::LeaderElection;
pub(crate) use election::default_identity;
use record::LeaseObject;

/// This process's standing in a [`LeaderElection`]. Clones are the same candidate.
///
/// After losing the lease it goes on contending. Dropping the last handle without releasing leaves
/// the lease to run out, as a crash would.
#[derive(Clone)]
#[must_use = "a candidate stops when its last handle is dropped"]
pub struct Leadership(Arc<Candidate>);

struct Candidate {
    shared: Arc<Shared>,
    users: Mutex<Users>,
    task: AbortHandle,
}

#[derive(Default)]
struct Users {
    present: usize,
    /// Work under `while_leading` holds off a release, but only controllers ask for one.
    controller_has_left: bool,
}

struct Shared {
    name: String,
    machine: Driven<Lease>,
    leading: Gauge,
}

impl Leadership {
    fn start(machine: Lease, object: LeaseObject) -> Self {
        let shared = Arc::new(Shared {
            name: object.name.clone(),
            machine: Driven::new(machine),
            leading: metrics::gauge!("leader_election_master_status", "name" => object.name.clone()),
        });
        let task = tokio::spawn(drive(shared.clone(), object)).abort_handle();
        Self(Arc::new(Candidate { shared, users: Mutex::default(), task }))
    }

    /// Whether this process leads at this moment.
    pub fn is_leader(&self) -> bool {
        self.term().is_some()
    }

    /// This candidate's name.
    pub fn identity(&self) -> String {
        self.read(|machine, _| machine.identity().into())
    }

    /// Who held the lease when it was last seen.
    pub fn holder(&self) -> Option<String> {
        self.read(|machine, _| machine.holder().map(Into::into))
    }

    /// Why the latest request failed, if it did.
    pub fn failure(&self) -> Option<Failure> {
        self.read(|machine, _| machine.failure().cloned())
    }

    /// Waits until this process leads, then runs `work` for as long as it does. `None` means that
    /// the lease was lost or released first, and `work` was dropped.
    pub async fn while_leading<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.wait_until(|machine, now| machine.term(now).is_some() || machine.is_finished()).await;
        let (term, _participant) = (Some(self.term()?), self.join_as(false));
        tokio::select! {
            biased;
            () = self.term_differs_from(term) => None,
            done = work => Some(done),
        }
    }

    /// Leaves the election for good, and frees the lease so that another need not wait. Call it
    /// only once the work has stopped. It gives up after the renew deadline.
    pub async fn release(&self) {
        self.begin_release();
        self.wait_until(|machine, _| machine.is_finished()).await;
    }

    fn begin_release(&self) {
        self.0.shared.machine.update(Lease::release);
    }

    /// Whether it has left the election, or is leaving.
    pub fn is_released(&self) -> bool {
        self.read(|machine, _| machine.is_releasing())
    }

    pub(crate) fn join(&self) -> Participant {
        self.join_as(true)
    }

    fn join_as(&self, is_controller: bool) -> Participant {
        self.0.users.lock().present += 1;
        Participant { leadership: self.clone(), is_controller }
    }

    pub(crate) fn term(&self) -> Option<u64> {
        self.read(Lease::term)
    }

    /// Also ends on a release, after which no term can come.
    pub(crate) async fn term_differs_from(&self, term: Option<u64>) {
        self.wait_until(|machine, now| machine.term(now) != term || machine.is_releasing()).await;
    }

    fn read<T>(&self, look: impl FnOnce(&Lease, Instant) -> T) -> T {
        self.0.shared.machine.read(look)
    }

    async fn wait_until(&self, holds: impl Fn(&Lease, Instant) -> bool) {
        self.0.shared.machine.wait_until(holds).await;
    }
}

impl Drop for Candidate {
    fn drop(&mut self) {
        self.task.abort();
        self.shared.leading.set(0);
    }
}

/// One use of a lease. Holding it for a controller that has ended would lock out every standby.
pub(crate) struct Participant {
    leadership: Leadership,
    is_controller: bool,
}

impl Participant {
    pub(crate) fn leadership(&self) -> &Leadership {
        &self.leadership
    }

    /// If it was the last, waits for the release.
    pub(crate) async fn leave(self) {
        let leadership = self.leadership.clone();
        drop(self);
        if leadership.is_released() {
            leadership.release().await;
        }
    }
}

impl Drop for Participant {
    fn drop(&mut self) {
        let mut users = self.leadership.0.users.lock();
        users.present -= 1;
        users.controller_has_left |= self.is_controller;
        if users.present == 0 && users.controller_has_left {
            self.leadership.begin_release();
        }
    }
}

#[deny(clippy::wildcard_enum_match_arm)]
async fn drive(shared: Arc<Shared>, object: LeaseObject) {
    let (object, shared) = (&tokio::sync::Mutex::new(object), &*shared);
    let lease = tracing::field::display(Printable::new(&shared.name));
    let mut driver = Driver::new(&shared.machine);
    loop {
        for output in driver.outputs() {
            match output {
                Output::Read(ticket) => {
                    driver.request(ticket, ask(ticket, async { object.lock().await.read().await }));
                }
                Output::Write(ticket, write) => {
                    let write = async move { object.lock().await.write(&write).await.map(Some) };
                    driver.request(ticket, ask(ticket, write));
                }
                Output::Cancel(ticket) => driver.cancel(ticket),
                Output::Acquired => {
                    tracing::info!(lease, "leading");
                    shared.leading.set(1);
                }
                Output::Lost => {
                    tracing::info!(lease, "no longer leading");
                    shared.leading.set(0);
                }
                Output::Failing(failure) => tracing::warn!(lease, "{failure}"),
                Output::Finished => return,
                other => unhandled(other),
            }
        }
        driver.wait().await;
    }
}

/// The task must outlive a panic in the user's client or clock, to stop the work.
pub(crate) async fn ask(
    ticket: Ticket,
    request: impl Future<Output = Result<Option<Record>, Failure>>,
) -> Input {
    match contained("the request", request).await {
        Ok(Some(record)) => Input::Stored(ticket, record),
        Ok(None) => Input::Absent(ticket),
        Err(failure) => Input::Failed(ticket, failure),
    }
}

impl fmt::Debug for Leadership {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Leadership").field(&self.0.shared.name).field(&self.is_leader()).finish()
    }
}
