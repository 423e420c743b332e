use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use keelwatch_core::factory::{self, Claim, Config, Identity, InformerId, Input, Output, Phase};
use keelwatch_core::{Machine, informer};
use parking_lot::Mutex;
use tokio::runtime::Handle;

use crate::informer::{Cell, Driver, wait_for_sync};
use crate::internal::{Clock, Unseen, random_seed, unhandled};
use crate::{Informer, Request, Source, Status, SyncError};

/// Shares informers and runs them. Clones are the same factory. The [crate](crate) has an example.
#[derive(Clone)]
pub struct Factory(Arc<Shared>);

/// The settings of a [`Factory`].
#[must_use]
pub struct FactoryBuilder {
    config: Config<Arc<dyn Source>>,
    objects: keelwatch_wire::Config,
    seed: u64,
}

struct Shared {
    state: Mutex<State>,
    objects: keelwatch_wire::Config,
    clock: Clock,
    runtime: Handle,
}

struct State {
    machine: factory::Factory<Arc<dyn Source>>,
    cells: BTreeMap<InformerId, Arc<Cell>>,
    unstarted: BTreeMap<InformerId, Driver>,
}

/// One user's share in one informer, which is given up on drop.
pub(crate) struct Share {
    pub(crate) cell: Arc<Cell>,
    factory: Factory,
    /// `None` if the factory had already shut down.
    claim: Option<Claim>,
}

impl FactoryBuilder {
    /// Sets how every informer lists, watches, retries and resyncs.
    pub fn informer_config(self, informer: informer::Config) -> Self {
        Self { config: self.config.informer(informer), ..self }
    }

    /// Sets the limits on every informer's objects and decoded values.
    pub fn object_config(self, objects: keelwatch_wire::Config) -> Self {
        Self { objects, ..self }
    }

    /// Gives one resource its own resync period. Zero means never.
    pub fn resync_for(self, group: &str, plural: &str, period: Duration) -> Self {
        Self { config: self.config.resync_for(group, plural, period), ..self }
    }

    /// Reads one resource from another source.
    pub fn source_for(self, group: &str, plural: &str, source: impl Source) -> Self {
        Self { config: self.config.source_for(group, plural, Arc::new(source)), ..self }
    }

    /// Whether ordinary informers wait until those of [`Phase::Core`] have synced. Off by default.
    pub fn gated(self, gated: bool) -> Self {
        Self { config: self.config.gated(gated), ..self }
    }

    /// Fixes all jitter, so that runs repeat. By default the seed is random.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }

    /// A factory whose informers run on the current tokio runtime.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn build(self) -> Factory {
        let machine = factory::Factory::new(self.config, self.seed);
        Factory(Arc::new(Shared {
            state: Mutex::new(State {
                machine,
                cells: BTreeMap::new(),
                unstarted: BTreeMap::new(),
            }),
            objects: self.objects,
            clock: Clock::start(),
            runtime: Handle::current(),
        }))
    }
}

impl Factory {
    /// Begins a factory whose informers read from `source`.
    pub fn builder(source: impl Source) -> FactoryBuilder {
        let config = Config::new(Arc::new(source) as Arc<dyn Source>);
        FactoryBuilder { config, objects: keelwatch_wire::Config::default(), seed: random_seed() }
    }

    /// The informer for `request`, shared with all equal requests. It runs from when its phase is
    /// started until its last handle is dropped. After [`stop`](Self::stop), it is one
    /// that has already stopped.
    pub fn informer(&self, request: Request) -> Informer {
        let shares = request.identities().into_iter().map(|one| self.share(one, &request));
        Informer::new(self.clone(), request.identity.resource().clone(), shares.collect())
    }

    /// Starts both phases. Informers asked for later start at once.
    pub fn start(&self) {
        self.start_phase(Phase::Core);
        self.start_phase(Phase::Ordinary);
    }

    /// Starts one phase. Later calls do nothing.
    pub fn start_phase(&self, phase: Phase) {
        self.update(|state| state.machine.start(phase));
    }

    /// Waits until every informer that is in use now has synced, or has lost its last user.
    pub async fn wait_for_sync(&self, timeout: Duration) -> Result<(), SyncError> {
        let cells = self.0.state.lock().cells.clone();
        let report = || {
            let running = self.0.state.lock().machine.is_running();
            let wanted = cells.iter().filter(|(_, cell)| !(running && cell.is_stopped()));
            wanted.map(|(&id, cell)| self.status_of(Some(id), cell)).collect()
        };
        wait_for_sync(cells.values().cloned().collect(), timeout, report).await
    }

    /// A report on every informer in use, oldest first.
    pub fn status(&self) -> Vec<Status> {
        let cells = self.0.state.lock().cells.clone();
        cells.iter().map(|(&id, cell)| self.status_of(Some(id), cell)).collect()
    }

    /// Stops every informer. Their contents stay readable, and subscriptions end once drained.
    pub fn stop(&self) {
        self.update(|state| state.machine.stop());
    }

    /// What each informer of this resource must wait for, to show `write`.
    #[doc(hidden)]
    pub fn await_write(&self, group: &str, plural: &str, write: &informer::Write) -> Vec<Unseen> {
        let is_meant = |cell: &&Arc<Cell>| {
            let resource = cell.identity.resource();
            (resource.group(), resource.plural()) == (group, plural)
        };
        let cells = Vec::from_iter(self.0.state.lock().cells.values().filter(is_meant).cloned());
        cells.iter().filter_map(|cell| cell.await_write(write)).collect()
    }

    pub(crate) fn draw_seed(&self) -> u64 {
        self.0.state.lock().machine.draw_seed()
    }

    fn share(&self, identity: Identity, request: &Request) -> Share {
        let claimed = self.update_for(Some(request), |state| {
            state.machine.acquire(identity.clone(), request.phase).ok()
        });
        let cell =
            claimed.and_then(|claim| self.0.state.lock().cells.get(&claim.informer()).cloned());
        let cell = cell.unwrap_or_else(|| {
            let mut machine = informer::Informer::new(informer::Config::default(), 0);
            machine.stop();
            Arc::new(Cell::new(identity, machine, self.0.clock, Box::new(|| {})))
        });
        Share { cell, factory: self.clone(), claim: claimed }
    }

    fn status_of(&self, id: Option<InformerId>, cell: &Cell) -> Status {
        let hold = id.and_then(|id| self.0.state.lock().machine.status(id)?.hold);
        Status::new(cell, hold)
    }

    fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        self.update_for(None, change)
    }

    /// Changes the machine and does what it says. Any informer that it creates is for `request`.
    #[deny(clippy::wildcard_enum_match_arm)]
    fn update_for<T>(&self, request: Option<&Request>, change: impl FnOnce(&mut State) -> T) -> T {
        let (mut starting, mut stopping) = (Vec::new(), Vec::new());
        let mut state = self.0.state.lock();
        let result = change(&mut state);
        while let Some(output) = state.machine.poll_output() {
            match output {
                Output::Create { informer: id, identity, source, config, seed, .. } => {
                    let machine = informer::Informer::new(*config, seed);
                    let on_synced = Box::new(report_sync(Arc::downgrade(&self.0), id));
                    let cell = Arc::new(Cell::new(*identity, machine, self.0.clock, on_synced));
                    let driver = Driver::new(cell.clone(), source, self.0.objects.clone(), request);
                    state.cells.insert(id, cell);
                    state.unstarted.insert(id, driver);
                }
                Output::Start(id) => starting.extend(state.unstarted.remove(&id)),
                Output::Stop(id) => {
                    stopping.push((state.cells.remove(&id), state.unstarted.remove(&id)))
                }
                other => unhandled(other),
            }
        }
        // What follows can drop the user's closures, and those may hold handles of their own.
        drop(state);
        for driver in starting {
            self.0.runtime.spawn(driver.run());
        }
        for cell in stopping.iter().filter_map(|(cell, _)| cell.as_ref()) {
            cell.stop();
        }
        result
    }
}

fn report_sync(factory: Weak<Shared>, informer: InformerId) -> impl Fn() + Send + Sync {
    move || {
        if let Some(factory) = factory.upgrade().map(Factory) {
            let now = factory.0.clock.now();
            factory.update(|state| state.machine.handle(now, Input::Synced(informer)));
        }
    }
}

impl Share {
    pub(crate) fn status(&self) -> Status {
        self.factory.status_of(self.claim.map(|claim| claim.informer()), &self.cell)
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        if let Some(claim) = self.claim {
            self.factory.update(|state| state.machine.release(claim));
        }
    }
}

impl fmt::Debug for Factory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Factory").finish_non_exhaustive()
    }
}

impl fmt::Debug for FactoryBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FactoryBuilder").field("seed", &self.seed).finish_non_exhaustive()
    }
}
