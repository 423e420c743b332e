//! Performs what the core's controller decides.

mod news;
mod runs;

use std::collections::{BTreeMap, VecDeque};
use std::future::pending;
use std::mem;
use std::sync::Arc;

use futures_util::future::join_all;
use futures_util::stream::{self, SelectAll, StreamExt};
use keelwatch_core::Ticket;
use keelwatch_core::controller::{self as core, CacheState, Ending, Input, Output, Role, Trigger};
use keelwatch_tokio::internal::{self, Driven, unhandled};
use kube::Resource;
use kube::runtime::reflector::ObjectRef;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::JoinSet;

use super::cache::{Cache, catch_up};
use super::coordination::Coordination;
use super::handle::Live;
use super::meters::Meters;
use super::route::{Event, Events};
use super::work::{self, Callbacks};
use super::{Action, Controller, Error};
use crate::{Informer, Object};
use runs::Run;

pub(super) type Machine = core::Controller<Object>;
pub(super) type Outcome<K, E> = Result<(ObjectRef<K>, Action), Error<E>>;
pub(super) type Triggered<K, E> = (Option<Trigger>, Outcome<K, E>);
/// Those that have yet to be taken.
pub(super) type Outcomes<K, E> = Arc<Mutex<VecDeque<Triggered<K, E>>>>;

/// All of a controller that is not its machine. It is the stream of that machine's inputs.
pub(super) struct Adapter<K: Resource, Ctx, E> {
    name: String,
    primary: Informer<K>,
    kind: K::DynamicType,
    callbacks: Callbacks<K, Ctx, E>,
    live: Arc<Live>,
    meters: Meters,
    events: SelectAll<Events>,
    additions: UnboundedReceiver<Events>,
    /// Whether changes of other kinds are worth mapping.
    is_working: bool,
    coordination: Coordination,
    tasks: JoinSet<(Ticket, work::Ending<E>)>,
    runs: BTreeMap<Ticket, Run<K>>,
    outcomes: Outcomes<K, E>,
}

impl<K, Ctx, E> Adapter<K, Ctx, E>
where
    K: Resource<DynamicType: Clone> + DeserializeOwned + Send + Sync + 'static,
    E: Send + 'static,
{
    pub(super) fn new(
        controller: Controller<K>,
        callbacks: Callbacks<K, Ctx, E>,
        outcomes: Outcomes<K, E>,
    ) -> Self {
        let Controller { primary, kind, name, config, coordination, handle, additions } =
            controller;
        let mut machine = coordination.configure(Machine::new(config, primary.shared.draw_seed()));
        if callbacks.on_delete.is_some() {
            machine = machine.with_deletions();
        }
        let caches = handle.shared.caches.lock().clone();
        let caches = BTreeMap::from_iter(
            caches.into_iter().map(|cache| (cache.add_to(&mut machine), cache)),
        );
        let events = caches.iter().flat_map(|(id, cache)| cache.events(*id)).collect();
        let added = machine.add_cache(Role::Related, false);
        let live =
            Live { machine: Driven::new(machine), caches, added: handle.shared.added.clone() };
        // It starts without those.
        live.machine.tell(Input::Cache(added, CacheState::Ready));
        live.machine.tell(Input::Delivered(added));
        let live = Arc::new(live);
        *handle.shared.live.lock() = Arc::downgrade(&live);
        handle.shared.caches.lock().clear();
        Self {
            meters: Meters::new(&name),
            name,
            primary,
            kind,
            callbacks,
            live,
            events,
            additions,
            is_working: false,
            coordination,
            tasks: JoinSet::new(),
            runs: BTreeMap::new(),
            outcomes,
        }
    }

    pub(super) async fn run(mut self) {
        let live = self.live.clone();
        let mut driver = internal::Driver::new(&live.machine);
        loop {
            self.coordination.tell_news(|input| live.machine.tell(input));
            let outputs = driver.outputs();
            let has_stopped = outputs.iter().any(|output| matches!(output, Output::Stopped));
            outputs.into_iter().for_each(|output| self.perform(output));
            let refresh =
                live.machine.read(|machine, now| self.meters.observe(now, machine.queue()));
            if has_stopped {
                break;
            }
            let news = self.coordination.news();
            let refresh_due = async {
                match refresh {
                    Some(delay) => tokio::time::sleep(delay).await,
                    None => pending().await,
                }
            };
            tokio::select! {
                biased;
                _ = driver.wait_with(&mut self) => {}
                () = news => {}
                () = refresh_due => {}
            }
        }
        mem::replace(&mut self.coordination, Coordination::Alone).leave().await;
    }

    #[deny(clippy::wildcard_enum_match_arm)]
    fn perform(&mut self, output: Output<Object>) {
        let controller = &self.name;
        match output {
            Output::Run(run) => self.start(run),
            Output::Abort(ticket, why) => self.abort(ticket, why),
            Output::ListKeys => {
                let stored = self.primary.shared.snapshot().into_iter().flatten().flatten();
                let keys = stored.map(|object| object.metadata().key().clone());
                self.live.machine.handle(Input::Keys(keys.collect()));
            }
            Output::CatchUp(asked) => {
                let informers = self.live.informers(asked.cache).into_iter();
                let all = informers.map(|informer| catch_up(informer, asked.may_be_refused));
                self.tell_after(join_all(all), Input::CaughtUp(asked));
            }
            Output::StillWaiting => {
                for status in self.live.unready(|machine| machine.awaited_caches().collect()) {
                    tracing::warn!(%controller, "still waiting for {status}");
                }
                for status in self.live.watches(|machine| machine.lagging_caches().collect()) {
                    tracing::warn!(%controller, "in charge, but still catching up with {status}");
                }
            }
            Output::StartedWithout(cache) => {
                for status in self.live.caches.get(&cache).into_iter().flat_map(Cache::unready) {
                    tracing::warn!(%controller, "starting without {status}");
                }
            }
            Output::Working => {
                self.is_working = true;
                self.coordination.has_started();
                tracing::info!(%controller, "working");
            }
            Output::Resting => self.is_working = false,
            Output::Stopping(ending) => {
                tracing::info!(%controller, "shutting down");
                self.coordination.is_stopping();
                let error = match ending {
                    Ending::Asked => return,
                    Ending::InformersStopped => Error::InformersStopped,
                    Ending::LeaseReleased => Error::LeaseReleased,
                    other => return unhandled(other),
                };
                self.outcomes.lock().push_back((None, Err(error)));
            }
            Output::Stopped => {}
            other => unhandled(other),
        }
    }

    fn tell_after(&mut self, wait: impl Future + Send + 'static, input: Input<Object>) {
        self.events.push(
            stream::once(async move {
                wait.await;
                Event::Input(input)
            })
            .boxed(),
        );
    }
}
