//! Running the discovery machine against an API server.

mod confirm;
mod documents;
mod fetch;

use std::collections::BTreeMap;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use futures_util::{Stream, StreamExt};
use keelwatch_core::discovery::{self, Input, Output, WantId};
use keelwatch_tokio::internal::{Driven, Driver, contained, random_seed, unhandled};
use kube::Client;
use parking_lot::Mutex;
use tokio::task::AbortHandle;

use crate::{Kind, KindName, Unresolved};
use fetch::Fetcher;

/// Finds kinds by name, and follows them as their CRDs come, change and go.
///
/// It asks the server only while a name is followed: every second or two while one is missing,
/// and every 30 to 60 s otherwise. That needs no permission, and an unchanged answer has no body.
///
/// A server that is starting leaves kinds out of its discovery documents. So a kind is called
/// unknown only after `/readyz`, and a direct list if its group is known, have confirmed it. If the user
/// may not list the kind, `/readyz` and the group's own document decide.
///
/// It asks less often if the server is slow to answer. A name that was found stays with its group through
/// outages, and a category keeps its members.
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
    machine: Driven<discovery::Discovery>,
    followers: Mutex<BTreeMap<WantId, Follower>>,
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
        Self::with_seed(client, random_seed())
    }

    /// The same with fixed jitter, so that runs repeat.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn with_seed(client: Client, seed: u64) -> Self {
        let machine = Driven::new(discovery::Discovery::new(seed));
        let shared = Arc::new(Shared { machine, followers: Mutex::default() });
        let task = tokio::spawn(drive(shared.clone(), Fetcher::new(client))).abort_handle();
        Self(Arc::new(Running { shared, task }))
    }

    /// What `name` stands for now.
    pub async fn resolve(&self, name: KindName) -> Result<Kind, Unresolved> {
        self.follow(name).next().await.expect("answers never end")
    }

    /// What `name` stands for now, and again whenever that changes.
    pub fn follow(&self, name: KindName) -> Answers {
        let Shared { machine, followers } = &*self.0.shared;
        // Held meanwhile, so that the task cannot find an answer without its follower.
        let mut followers = followers.lock();
        let want = machine.update(|machine, now| machine.want(now, name));
        followers.insert(want, Follower::default());
        Answers { discovery: self.clone(), want }
    }

    /// Asks the server again soon, as when an informer finds its kind gone.
    pub fn refresh(&self) {
        self.0.shared.machine.update(|machine, now| machine.refresh(now));
    }

    /// What `name` stood for at the last fetch, which may be a minute old.
    pub(crate) fn recall(&self, name: &KindName) -> Option<Kind> {
        self.0.shared.machine.read(|machine, _| machine.catalog()?.resolve(name).ok())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Shared {
    fn wake(&self, want: WantId) {
        let waker = self.followers.lock().get_mut(&want).and_then(|follower| {
            follower.has_news = true;
            follower.waker.take()
        });
        waker.into_iter().for_each(Waker::wake);
    }
}

#[deny(clippy::wildcard_enum_match_arm)]
async fn drive(shared: Arc<Shared>, fetcher: Fetcher) {
    let (fetcher, shared) = (&tokio::sync::Mutex::new(fetcher), &*shared);
    let mut driver = Driver::new(&shared.machine);
    loop {
        for output in driver.outputs() {
            match output {
                Output::Fetch { ticket, .. } => driver.request(ticket, async move {
                    let fetch = async { fetcher.lock().await.catalog().await };
                    match contained("the client", fetch).await {
                        Ok(catalog) => Input::Advertised(ticket, catalog),
                        Err(failure) => Input::Failed(ticket, failure),
                    }
                }),
                Output::Confirm { ticket, resources, .. } => driver.request(ticket, async move {
                    let fetch = async { fetcher.lock().await.confirmed_catalog(resources).await };
                    match contained("the client", fetch).await {
                        Ok(catalog) => Input::Fetched(ticket, catalog),
                        Err(failure) => Input::Failed(ticket, failure),
                    }
                }),
                Output::Cancel(ticket) => driver.cancel(ticket),
                Output::Changed(want) => shared.wake(want),
                other => unhandled(other),
            }
        }
        driver.wait().await;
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
        let Shared { machine, followers } = &*self.discovery.0.shared;
        let mut followers = followers.lock();
        let follower = followers.entry(self.want).or_default();
        if std::mem::take(&mut follower.has_news) {
            return Poll::Ready(machine.read(|machine, _| machine.answer(self.want).cloned()));
        }
        follower.waker = Some(cx.waker().clone());
        Poll::Pending
    }
}

impl Drop for Answers {
    fn drop(&mut self) {
        let Shared { machine, followers } = &*self.discovery.0.shared;
        machine.update(|machine, _| machine.forget(self.want));
        // A waker may run any code when it is dropped, so that happens outside the lock.
        let _follower = followers.lock().remove(&self.want);
    }
}

impl fmt::Debug for Discovery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Discovery").finish_non_exhaustive()
    }
}
