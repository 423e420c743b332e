//! Running the lease machine against an API server.

mod election;
mod record;

use std::fmt;
use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use keelwatch_core::lease::{Input, Lease, Output};
use keelwatch_core::{Instant, Machine, Printable};
use keelwatch_tokio::Clock;
use metrics::Gauge;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::AbortHandle;

use crate::Failure;
pub use election::LeaderElection;
use record::LeaseObject;

/// This process's standing in a [`LeaderElection`]. Clones are the same candidate.
///
/// After losing the lease it goes on contending. Dropping the last handle without releasing leaves
/// the lease to run out, as a crash would.
#[derive(Clone)]
pub struct Leadership(Arc<Candidate>);

struct Candidate {
    shared: Arc<Shared>,
    participants: AtomicUsize,
    task: AbortHandle,
}

struct Shared {
    name: String,
    machine: Mutex<Lease>,
    clock: Clock,
    /// Tells the task of a command, and waiters of a change.
    work: Notify,
    news: Notify,
    leading: Gauge,
}

impl Leadership {
    fn start(machine: Lease, object: LeaseObject) -> Self {
        let shared = Arc::new(Shared {
            name: object.name.clone(),
            machine: Mutex::new(machine),
            clock: Clock::start(),
            work: Notify::new(),
            news: Notify::new(),
            leading: metrics::gauge!("leader_election_master_status", "name" => object.name.clone()),
        });
        let task = tokio::spawn(drive(shared.clone(), object)).abort_handle();
        Self(Arc::new(Candidate { shared, participants: AtomicUsize::new(0), task }))
    }

    /// Whether this process leads at this moment.
    pub fn is_leader(&self) -> bool {
        self.term().is_some()
    }

    /// This candidate's name.
    pub fn identity(&self) -> String {
        self.0.shared.machine.lock().identity().into()
    }

    /// Who held the lease when it was last seen.
    pub fn holder(&self) -> Option<String> {
        self.0.shared.machine.lock().holder().map(Into::into)
    }

    /// Why the latest request failed, if it did.
    pub fn failure(&self) -> Option<Failure> {
        self.0.shared.machine.lock().failure().cloned()
    }

    /// Waits until this process leads, then runs `work` for as long as it does. `None` means that
    /// the lease was lost or released first, and `work` was dropped.
    pub async fn while_leading<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.wait_until(|machine, now| machine.term(now).is_some() || machine.is_finished()).await;
        let term = Some(self.term()?);
        tokio::select! {
            biased;
            () = self.term_differs_from(term) => None,
            done = work => Some(done),
        }
    }

    /// Leaves the election for good, and frees the lease so that another need not wait. Call it
    /// only once the work has stopped. It gives up after the renew deadline.
    pub async fn release(&self) {
        let shared = &self.0.shared;
        shared.machine.lock().release(shared.clock.now());
        shared.work.notify_one();
        shared.news.notify_waiters();
        self.wait_until(|machine, _| machine.is_finished()).await;
    }

    pub(crate) fn join(&self) -> Participant {
        self.0.participants.fetch_add(1, Ordering::SeqCst);
        Participant(self.clone())
    }

    pub(crate) fn term(&self) -> Option<u64> {
        self.0.shared.machine.lock().term(self.0.shared.clock.now())
    }

    pub(crate) async fn term_differs_from(&self, term: Option<u64>) {
        self.wait_until(|machine, now| machine.term(now) != term).await;
    }

    async fn wait_until(&self, holds: impl Fn(&Lease, Instant) -> bool) {
        let shared = &self.0.shared;
        loop {
            let news = shared.news.notified();
            if holds(&shared.machine.lock(), shared.clock.now()) {
                return;
            }
            news.await;
        }
    }
}

impl Drop for Candidate {
    fn drop(&mut self) {
        self.task.abort();
        self.shared.leading.set(0);
    }
}

/// One controller's use of a lease. One that is dropped rather than left still counts, since its
/// tasks may not have ended yet.
pub(crate) struct Participant(Leadership);

impl Participant {
    pub(crate) fn leadership(&self) -> &Leadership {
        &self.0
    }

    pub(crate) async fn leave(self) {
        if self.0.0.participants.fetch_sub(1, Ordering::SeqCst) == 1 {
            self.0.release().await;
        }
    }
}

async fn drive(shared: Arc<Shared>, mut object: LeaseObject) {
    let mut next = shared.next_request().await;
    while next != Output::Finished {
        let perform = async {
            let answer = match &next {
                Output::Read(ticket) => Some((*ticket, object.read().await)),
                Output::Write(ticket, write) => {
                    Some((*ticket, object.write(write).await.map(Some)))
                }
                _ => None,
            };
            if let Some((ticket, answer)) = answer {
                let input = match answer {
                    Ok(Some(record)) => Input::Stored(ticket, record),
                    Ok(None) => Input::Absent(ticket),
                    Err(failure) => Input::Failed(ticket, failure),
                };
                shared.machine.lock().handle(shared.clock.now(), input);
                shared.work.notify_one();
            }
            pending().await
        };
        next = tokio::select! {
            biased;
            next = shared.next_request() => next,
            never = perform => never,
        };
    }
    shared.news.notify_waiters();
}

impl Shared {
    /// Keeps the timer and passes on news until the machine makes, cancels or ends its requests.
    async fn next_request(&self) -> Output {
        let lease = tracing::field::display(Printable::new(&self.name));
        loop {
            let (output, deadline) = {
                let mut machine = self.machine.lock();
                machine.handle_timeout(self.clock.now());
                (machine.poll_output(), machine.deadline())
            };
            match output {
                Some(change @ (Output::Acquired | Output::Lost)) => {
                    let leads = change == Output::Acquired;
                    tracing::info!(
                        lease,
                        "{}",
                        if leads { "leading" } else { "no longer leading" }
                    );
                    self.leading.set(u8::from(leads));
                    self.news.notify_waiters();
                }
                Some(Output::Failing(failure)) => tracing::warn!(lease, "{failure}"),
                Some(request) => return request,
                None => tokio::select! {
                    biased;
                    () = self.work.notified() => {}
                    () = self.clock.sleep_until(deadline) => {}
                },
            }
        }
    }
}

impl fmt::Debug for Leadership {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Leadership").field(&self.0.shared.name).field(&self.is_leader()).finish()
    }
}
