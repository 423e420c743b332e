//! The port: taking turns, and running each call on a thread that may block.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use keelwatch_tokio::endpoints::{
    Endpoint, Errors, Failure, FailureKind, Group, GroupBackend, Limits, Listing, NodeCheck,
    Outcome, Zone, async_trait,
};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, oneshot};

use crate::builder::{HaproxyBuilder, Settings};
use crate::folder::Access;
use crate::groups::{Request, Wish};
use crate::members::{Batch, Entry};
use crate::session::Session;

/// Each uses one of the ten connections of either socket. A writer takes every reader's turn.
const READERS: u32 = 3;
/// How long a creation or a deletion waits for others to share its reload.
const GATHERING: Duration = Duration::from_millis(20);

/// An HAProxy in master-worker mode, as a [`GroupBackend`]. See the [crate's example](crate).
///
/// Between calls it remembers only when it last reloaded, so several processes can take turns at one
/// HAProxy and folder. It writes nothing until it takes charge or is asked to change something. From
/// then on, `inspect` also notes in the folder which members have come up, for reloads by others.
#[doc = include_str!("calls.md")]
#[derive(Debug)]
pub struct Haproxy {
    settings: Arc<Settings>,
    turns: Arc<Semaphore>,
    waiting: Arc<Mutex<Vec<Request>>>,
    may_write: AtomicBool,
}

impl Haproxy {
    /// For the HAProxy that was started with `-S master_socket`, and with `-f folder` last.
    pub fn builder(
        master_socket: impl Into<PathBuf>,
        folder: impl Into<PathBuf>,
    ) -> HaproxyBuilder {
        HaproxyBuilder::new(master_socket.into(), folder.into())
    }

    pub(crate) fn new(settings: Settings) -> Self {
        let (waiting, may_write) = Default::default();
        let turns = Arc::new(Semaphore::new(READERS as usize));
        Self { settings: Arc::new(settings), turns, waiting, may_write }
    }

    /// The turn goes to the thread, so a call that is dropped has ended before the next one starts.
    async fn run<T: Send + 'static>(
        &self,
        access: Access,
        work: impl FnOnce(&mut Session) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let call = Arc::new(());
        let watcher = Arc::downgrade(&call);
        self.run_while(access, move || watcher.strong_count() > 0, work).await
    }

    async fn run_while<T: Send + 'static>(
        &self,
        access: Access,
        is_wanted: impl Fn() -> bool + Send + 'static,
        work: impl FnOnce(&mut Session) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let turns = match access {
            Access::Read => 1,
            Access::Write => {
                self.may_write.store(true, Ordering::Relaxed);
                READERS
            }
        };
        let turn = self.turns.clone().acquire_many_owned(turns).await.map_err(internal)?;
        let settings = self.settings.clone();
        let thread = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            work(&mut Session::open(settings, access, Box::new(is_wanted))?)
        });
        thread.await.map_err(internal)?
    }

    /// Whichever of the waiting calls gets its turn first serves them all.
    async fn request(&self, group: &Group, wish: Wish) -> Result<(), Failure> {
        let (reply, answer) = oneshot::channel();
        let request = Request { group: group.clone(), wish, reply, is_deferred: false };
        let is_urgent = request.is_urgent();
        {
            let mut waiting = self.waiting.lock();
            waiting.retain(|request| !request.reply.is_closed());
            waiting.push(request);
        }
        let serving = async {
            loop {
                // After a turn, this request may have been put off until a reload is allowed.
                let is_new =
                    self.waiting.lock().iter().any(|it| it.group == *group && !it.is_deferred);
                let wait = if is_new { Duration::ZERO } else { self.settings.pace.wait(is_urgent) };
                tokio::time::sleep(wait.max(GATHERING)).await;
                let waiting = self.waiting.clone();
                let serve = move |session: &mut Session| {
                    let is_any_urgent = waiting.lock().iter().any(Request::is_urgent);
                    let may_reload = session.settings.pace.wait(is_any_urgent).is_zero();
                    let due = Vec::from_iter(
                        waiting.lock().extract_if(.., |it| may_reload || !it.is_deferred),
                    );
                    let deferred = session.serve(due);
                    waiting.lock().extend(deferred);
                    Ok(())
                };
                self.run_while(Access::Write, || true, serve).await?;
            }
        };
        tokio::select! {
            biased;
            result = answer => result.map_err(internal)?,
            failure = serving => failure,
        }
    }
}

#[async_trait]
impl GroupBackend for Haproxy {
    /// Calls that change something take turns. Many are let in, so that they can share a reload and
    /// those that wait for one leave room for the rest.
    fn limits(&self) -> Limits {
        let limits = Limits::default().with_batch(500).with_calls(1024).with_draining(true);
        limits.with_tcp_only(true).with_node_checks(true)
    }

    fn take_charge(&self) {
        self.may_write.store(true, Ordering::Relaxed);
    }

    async fn inspect(&self, group: &Group) -> Result<Listing, Failure> {
        let (own, may_write) = (group.clone(), self.may_write.load(Ordering::Relaxed));
        let look = move |session: &mut Session| match session.find(&own)? {
            (Some(fragment), Some(backend)) => {
                let is_behind = may_write && !session.is_recorded(&fragment, &backend);
                Ok((session.list(&own, &fragment, &backend)?, is_behind))
            }
            // Half a group would not outlast a reload. As none, it is made whole by `create`.
            _ => Ok((Listing::new(), false)),
        };
        let (listing, is_behind) = self.run(Access::Read, look).await?;
        let own = group.clone();
        if is_behind && let Err(failure) = self.run(Access::Write, move |it| it.record(&own)).await
        {
            tracing::warn!(%group, "cannot note the members' state for a reload: {failure}");
        }
        Ok(listing)
    }

    async fn create(&self, group: &Group, zone: &Zone) -> Result<(), Failure> {
        self.request(group, Wish::Create(zone.clone())).await
    }

    async fn attach(
        &self,
        group: &Group,
        zone: &Zone,
        endpoints: &[Endpoint],
    ) -> Result<Vec<Outcome>, Failure> {
        let batch = Batch::new(group, zone, endpoints);
        self.run(Access::Write, move |session| session.attach(&batch, Entry::AfterCheck)).await
    }

    async fn admit(
        &self,
        group: &Group,
        zone: &Zone,
        endpoints: &[Endpoint],
    ) -> Result<Vec<Outcome>, Failure> {
        let batch = Batch::new(group, zone, endpoints);
        self.run(Access::Write, move |session| session.attach(&batch, Entry::AtOnce)).await
    }

    async fn set_check(&self, group: &Group, check: NodeCheck) -> Result<(), Failure> {
        self.request(group, Wish::DeclareCheck(check)).await?;
        let own = group.clone();
        if self.run(Access::Write, move |session| session.follow_check(&own)).await? {
            return Ok(());
        }
        self.request(group, Wish::LoadCheck).await
    }

    async fn drain(
        &self,
        group: &Group,
        zone: &Zone,
        endpoints: &[Endpoint],
    ) -> Result<Vec<Outcome>, Failure> {
        let batch = Batch::new(group, zone, endpoints);
        self.run(Access::Write, move |session| session.drain(&batch)).await
    }

    async fn detach(
        &self,
        group: &Group,
        zone: &Zone,
        endpoints: &[Endpoint],
    ) -> Result<Vec<Outcome>, Failure> {
        let batch = Batch::new(group, zone, endpoints);
        self.run(Access::Write, move |session| session.detach(&batch)).await
    }

    async fn delete(&self, group: &Group) -> Result<(), Errors<Zone>> {
        Ok(self.request(group, Wish::Delete).await?)
    }
}

fn internal(error: impl ToString) -> Failure {
    Failure::new(FailureKind::Internal, error.to_string())
}
