//! Running the discovery machine against an API server.

mod documents;
mod fetch;

use std::collections::BTreeMap;
use std::fmt;
use std::future::pending;
use std::hash::{BuildHasher, RandomState};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use futures_util::{Stream, StreamExt};
use keelwatch_core::discovery::{self, Input, Output, WantId};
use keelwatch_core::{Instant, Machine, Ticket};
use keelwatch_tokio::Clock;
use kube::Client;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::AbortHandle;

use crate::{Kind, KindName, Unresolved};
use fetch::Fetcher;

/// Finds kinds by name, and follows them as their CRDs come, change and go.
///
/// It asks the server only while a name is followed: every second or two while one is missing,
/// and every 30 to 60 s otherwise. That needs no permission, and an unchanged answer has no body.
///
/// ```no_run
/// use futures_util::StreamExt;
/// use keelwatch_kube::{Discovery, Informers};
/// use kube::core::DynamicObject;
///
/// # async fn example(client: kube::Client) -> Result<(), Box<dyn std::error::Error>> {
/// let (informers, discovery) = (Informers::new(client.clone()), Discovery::new(client));
/// let mut answers = discovery.follow("widgets.example.io".parse()?);
/// let widgets = loop {
///     match answers.next().await {
///         Some(Ok(kind)) => break informers.select_resource::<DynamicObject>(kind.resource()).informer(),
///         Some(Err(why)) => eprintln!("waiting for widgets: {why}"),
///         None => unreachable!("answers never end"),
///     }
/// };
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Discovery(Arc<Running>);

/// Ends the task when the last handle is dropped.
struct Running {
    shared: Arc<Shared>,
    task: AbortHandle,
}

struct Shared {
    state: Mutex<State>,
    clock: Clock,
    work: Notify,
}

struct State {
    machine: discovery::Discovery,
    /// The fetch that should be running.
    fetch: Option<Ticket>,
    followers: BTreeMap<WantId, Follower>,
}

#[derive(Default)]
struct Follower {
    has_news: bool,
    waker: Option<Waker>,
}

impl Discovery {
    /// Discovery over `client`.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn new(client: Client) -> Self {
        Self::with_seed(client, RandomState::new().hash_one(()))
    }

    /// The same with fixed jitter, so that runs repeat.
    pub fn with_seed(client: Client, seed: u64) -> Self {
        let machine = discovery::Discovery::new(seed);
        let state = Mutex::new(State { machine, fetch: None, followers: BTreeMap::new() });
        let shared = Arc::new(Shared { state, clock: Clock::start(), work: Notify::new() });
        let task = tokio::spawn(drive(shared.clone(), Fetcher::new(client))).abort_handle();
        Self(Arc::new(Running { shared, task }))
    }

    /// What `name` stands for now.
    pub async fn resolve(&self, name: KindName) -> Result<Kind, Unresolved> {
        self.follow(name).next().await.expect("answers never end")
    }

    /// What `name` stands for now, and again whenever that changes.
    pub fn follow(&self, name: KindName) -> Answers {
        let want = self.0.shared.update(|state, now| {
            let want = state.machine.want(now, name);
            state.followers.insert(want, Follower::default());
            want
        });
        Answers { discovery: self.clone(), want }
    }

    /// Asks the server again soon, as when an informer finds its kind gone.
    pub fn refresh(&self) {
        self.0.shared.update(|state, now| state.machine.refresh(now));
    }

    /// What `name` stood for at the last fetch, which may be a minute old.
    pub(crate) fn recall(&self, name: &KindName) -> Option<Kind> {
        self.0.shared.state.lock().machine.catalog()?.resolve(name).ok()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Shared {
    fn update<T>(&self, change: impl FnOnce(&mut State, Instant) -> T) -> T {
        let (mut state, mut wakers) = (self.state.lock(), Vec::new());
        let result = change(&mut state, self.clock.now());
        while let Some(output) = state.machine.poll_output() {
            match output {
                Output::Fetch(ticket) => state.fetch = Some(ticket),
                Output::Cancel(_) => state.fetch = None,
                Output::Changed(want) => {
                    let follower = state.followers.entry(want).or_default();
                    follower.has_news = true;
                    wakers.extend(follower.waker.take());
                }
                _ => {}
            }
        }
        drop(state);
        wakers.into_iter().for_each(Waker::wake);
        self.work.notify_one();
        result
    }

    /// Keeps the timer until the fetch that should be running is no longer `running`.
    async fn next_fetch(&self, running: Option<Ticket>) -> Option<Ticket> {
        loop {
            let (fetch, deadline) = {
                let state = self.state.lock();
                (state.fetch, state.machine.deadline())
            };
            if fetch != running {
                return fetch;
            }
            tokio::select! {
                biased;
                () = self.work.notified() => {}
                () = self.clock.sleep_until(deadline) => {
                    self.update(|state, now| state.machine.handle_timeout(now));
                }
            }
        }
    }
}

async fn drive(shared: Arc<Shared>, mut fetcher: Fetcher) {
    let mut running = None;
    loop {
        let perform = async {
            if let Some(ticket) = running {
                let input = match fetcher.catalog().await {
                    Ok(catalog) => Input::Fetched(ticket, catalog),
                    Err(failure) => Input::Failed(ticket, failure),
                };
                shared.update(|state, now| state.machine.handle(now, input));
            }
            pending().await
        };
        running = tokio::select! {
            biased;
            next = shared.next_fetch(running) => next,
            next = perform => next,
        };
    }
}

/// The answers for one name: the first, then each that differs. The stream never ends, and a slow
/// reader gets only the latest.
#[derive(Debug)]
#[must_use = "streams do nothing unless polled"]
pub struct Answers {
    discovery: Discovery,
    want: WantId,
}

impl Stream for Answers {
    type Item = Result<Kind, Unresolved>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let mut state = self.discovery.0.shared.state.lock();
        let follower = state.followers.entry(self.want).or_default();
        if std::mem::take(&mut follower.has_news) {
            return Poll::Ready(state.machine.answer(self.want).cloned());
        }
        follower.waker = Some(cx.waker().clone());
        Poll::Pending
    }
}

impl Drop for Answers {
    fn drop(&mut self) {
        self.discovery.0.shared.update(|state, _| {
            state.machine.forget(self.want);
            state.followers.remove(&self.want)
        });
    }
}

impl fmt::Debug for Discovery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Discovery").finish_non_exhaustive()
    }
}
