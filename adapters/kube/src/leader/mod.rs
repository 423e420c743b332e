//! Running the lease machine against an API server.

mod election;
mod record;

use std::fmt;
use std::future::{pending, poll_fn};
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Poll, ready};

use futures_util::FutureExt;
use keelwatch_core::lease::{Input, Lease, Output};
use keelwatch_core::{Instant, Machine, Printable};
use keelwatch_tokio::Clock;
use metrics::Gauge;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::AbortHandle;

use crate::{Failure, FailureKind};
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
        Self(Arc::new(Candidate { shared, users: Mutex::default(), task }))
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
        let shared = &self.0.shared;
        shared.machine.lock().release(shared.clock.now());
        shared.work.notify_one();
        shared.news.notify_waiters();
    }

    /// Whether it has left the election, or is leaving.
    pub fn is_released(&self) -> bool {
        self.0.shared.machine.lock().is_releasing()
    }

    pub(crate) fn join(&self) -> Participant {
        self.join_as(true)
    }

    fn join_as(&self, is_controller: bool) -> Participant {
        self.0.users.lock().present += 1;
        Participant { leadership: self.clone(), is_controller }
    }

    pub(crate) fn term(&self) -> Option<u64> {
        self.0.shared.machine.lock().term(self.0.shared.clock.now())
    }

    /// Also ends on a release, after which no term can come.
    pub(crate) async fn term_differs_from(&self, term: Option<u64>) {
        self.wait_until(|machine, now| machine.term(now) != term || machine.is_releasing()).await;
    }

    /// Checks on every poll, not only on news. After the process was frozen, work may be woken
    /// before the lease's own task has noticed the time.
    async fn wait_until(&self, holds: impl Fn(&Lease, Instant) -> bool) {
        let shared = &self.0.shared;
        let mut news = pin!(shared.news.notified());
        poll_fn(|cx| {
            while !holds(&shared.machine.lock(), shared.clock.now()) {
                ready!(news.as_mut().poll(cx));
                news.set(shared.news.notified());
            }
            Poll::Ready(())
        })
        .await;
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

async fn drive(shared: Arc<Shared>, mut object: LeaseObject) {
    let mut next = shared.next_request().await;
    while next != Output::Finished {
        let perform = async {
            if let Output::Read(ticket) | Output::Write(ticket, _) = next {
                let request = async {
                    match &next {
                        Output::Write(_, write) => object.write(write).await.map(Some),
                        _ => object.read().await,
                    }
                };
                // This task must outlive a panic in the user's client or clock, to stop the work.
                let answer = AssertUnwindSafe(request).catch_unwind().await.unwrap_or_else(|_| {
                    Err(Failure::new(FailureKind::Connection, "the request panicked"))
                });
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
