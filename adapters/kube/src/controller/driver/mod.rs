//! The loop of one controller: events into the queue, and the queue's runs into tasks.

mod events;
mod runs;

use std::collections::{BTreeMap, VecDeque};
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::stream::{self, SelectAll, StreamExt};
use keelwatch_core::{Machine, Ticket};
use keelwatch_tokio::internal::Clock;
use kube::Resource;
use kube::runtime::reflector::ObjectRef;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::JoinSet;

use super::handle::Shared;
use super::meters::Meters;
use super::route::{Event, Events, Need, Route};
use super::work::{Callbacks, Ending};
use super::{Action, Controller, Error};
use crate::leader::Participant;
use crate::{Informer, Key, Object};
use runs::Run;

pub(super) type Outcome<K, E> = Result<(ObjectRef<K>, Action), Error<E>>;

/// Events are taken in ahead of starting work, so that live changes can overtake, but not so many
/// that a flood of them keeps work from starting.
const EVENTS_PER_TURN: usize = 256;
const WAITING_REPORT_PERIOD: Duration = Duration::from_secs(30);

pub(super) struct Driver<K: Resource, Ctx, E> {
    name: String,
    primary: Informer<K>,
    kind: K::DynamicType,
    callbacks: Callbacks<K, Ctx, E>,
    shared: Arc<Shared>,
    clock: Clock,
    meters: Meters,
    events: SelectAll<Events>,
    additions: UnboundedReceiver<Events>,
    /// The routes whose initial contents it must take in before starting. Empty once it has.
    starting_routes: Vec<Arc<Route>>,
    caches_ready: bool,
    /// Keeps the caches that it only reads running.
    _needs: Vec<Need>,
    /// Acted on once a turn, however often it is asked for.
    all_wanted: bool,
    /// Shared with its tasks, so that the lease is not released before the last has ended.
    leader: Option<Arc<Participant>>,
    /// The term that it is working in. Without an election that is always zero.
    term: Option<u64>,
    /// The last states of deleted objects that `on_delete` has yet to be told of.
    deleted: BTreeMap<Key, VecDeque<Object>>,
    /// For `on_delete`: the UID that each key was last reported to have.
    reported: BTreeMap<Key, Box<str>>,
    tasks: JoinSet<(Ticket, Ending<E>)>,
    runs: BTreeMap<Ticket, Run<K>>,
    outcomes: VecDeque<Outcome<K, E>>,
}

impl<K, Ctx, E> Driver<K, Ctx, E>
where
    K: Resource<DynamicType: Clone> + DeserializeOwned + Send + Sync + 'static,
    E: Send + 'static,
{
    pub(super) fn new(controller: Controller<K>, callbacks: Callbacks<K, Ctx, E>) -> Self {
        let Controller { primary, kind, name, routes, leader, handle, additions } = controller;
        let stopped = |_| stream::iter([Event::InformersStopped]).boxed();
        let mut events: SelectAll<_> =
            routes.iter().map(|route| route.clone().events().unwrap_or_else(stopped)).collect();
        let needs = handle.shared.state.lock().needs.clone();
        events.push(stream::once(caches_ready(name.clone(), needs.clone())).boxed());
        Self {
            meters: Meters::new(&name),
            name,
            primary,
            kind,
            callbacks,
            shared: handle.shared,
            clock: Clock::start(),
            events,
            additions,
            starting_routes: routes,
            caches_ready: false,
            _needs: needs,
            all_wanted: false,
            leader: leader.map(Arc::new),
            reported: BTreeMap::new(),
            term: None,
            deleted: BTreeMap::new(),
            tasks: JoinSet::new(),
            runs: BTreeMap::new(),
            outcomes: VecDeque::new(),
        }
    }

    /// Runs until there is an outcome, or until it has shut down.
    pub(super) async fn next(&mut self) -> Option<Outcome<K, E>> {
        loop {
            tokio::task::coop::consume_budget().await;
            self.take_in_ready_events();
            self.follow_leadership();
            self.add_all_if_wanted();
            self.start_due_runs();

            let (drained, stopping, deadline) = {
                let state = self.shared.state.lock();
                self.meters.observe(self.clock.now(), &state.queue);
                (state.queue.is_drained(), state.stopping, state.queue.deadline())
            };
            if let Some(outcome) = self.outcomes.pop_front() {
                return Some(outcome);
            }
            if drained {
                Arc::into_inner(self.leader.take()?)?.leave().await;
                return None;
            }

            let deadline = deadline.into_iter().chain(self.meters.refresh_at).min();
            let follows = self.has_started() && !stopping;
            let (leader, term) = (self.leader.as_ref().filter(|_| follows), self.term);
            let leadership_changed = async {
                match leader {
                    Some(leader) => leader.leadership().term_differs_from(term).await,
                    None => pending().await,
                }
            };
            tokio::select! {
                biased;
                Some(joined) = self.tasks.join_next() => self.finish(joined),
                Some(events) = self.additions.recv() => self.events.push(events),
                Some(event) = self.events.next() => self.take_in(event),
                () = leadership_changed => {}
                () = self.clock.sleep_until(deadline) => {}
            }
        }
    }

    fn take_in_ready_events(&mut self) {
        while let Ok(events) = self.additions.try_recv() {
            self.events.push(events);
        }
        for _ in 0..EVENTS_PER_TURN {
            let Some(event) = self.events.next().now_or_never().flatten() else { return };
            self.take_in(event);
        }
    }
}

impl<K: Resource, Ctx, E> Drop for Driver<K, Ctx, E> {
    fn drop(&mut self) {
        let mut state = self.shared.state.lock();
        (state.working, state.stopping) = (false, true);
    }
}

/// A forgotten `start` or a missing permission would otherwise look like a hang.
async fn caches_ready(controller: String, needs: Vec<Need>) -> Event {
    for need in &needs {
        while tokio::time::timeout(WAITING_REPORT_PERIOD, need.met()).await.is_err() {
            for status in needs.iter().flat_map(Need::unmet) {
                tracing::warn!(%controller, "still waiting for {status}");
            }
        }
    }
    Event::CachesReady
}
