use alloc::boxed::Box;
use alloc::collections::{BTreeMap, BTreeSet, VecDeque};
use alloc::vec::Vec;
use core::{fmt, mem};

use super::{Config, Identity};
use crate::collections::{Hasher, Map};
use crate::machine::{Counter, ensure};
use crate::random::Random;
use crate::{BrokenInvariant, Instant, Machine, Stopped, informer};

/// When an informer starts. One that is asked for in both phases is core.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Phase {
    /// Needed before anything else can work, as authorization policy is.
    Core,
    /// Everything else.
    #[default]
    Ordinary,
}

/// Identifies an informer of one factory. Never reused, even for the same identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct InformerId(u64);

/// One user's share in an informer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    informer: InformerId,
    number: u64,
}

impl Claim {
    /// The informer that is shared.
    pub fn informer(&self) -> InformerId {
        self.informer
    }
}

/// Something that happened to a [`Factory`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Input {
    /// This informer stored its first list.
    Synced(InformerId),
}

/// Something that a [`Factory`] wants done.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Output<S> {
    /// Make an informer, without starting it.
    #[non_exhaustive]
    Create {
        /// What later outputs call it.
        informer: InformerId,
        /// What it holds.
        identity: Box<Identity>,
        /// Where it reads from.
        source: S,
        /// Its settings.
        config: Box<informer::Config>,
        /// Its seed, drawn from the factory's.
        seed: u64,
    },
    /// Start this informer.
    Start(InformerId),
    /// Stop this informer, which may never have started, and forget it.
    Stop(InformerId),
}

/// Why an informer has not been started.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Hold {
    /// This phase has not been started.
    NotStarted(Phase),
    /// It is behind the gate, and a core informer has not synced.
    Gate,
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotStarted(Phase::Core) => "the core phase has not been started",
            Self::NotStarted(Phase::Ordinary) => "the ordinary phase has not been started",
            Self::Gate => "waiting for the core informers to sync",
        })
    }
}

/// A report on one informer of a factory.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// What it holds.
    pub identity: Identity,
    /// Its phase.
    pub phase: Phase,
    /// How many claims there are on it.
    pub users: usize,
    /// Why it has not started, if it has not.
    pub hold: Option<Hold>,
}

/// Shares, starts and stops informers. The [module](super) has an example.
#[derive(Debug)]
pub struct Factory<S> {
    config: Config<S>,
    random: Random,
    numbers: Counter,
    informers: BTreeMap<InformerId, Entry>,
    by_identity: Map<Identity, InformerId>,
    unsynced_core: BTreeSet<InformerId>,
    core_started: bool,
    ordinary_started: bool,
    /// A latch: a late core informer does not hold back ordinary ones.
    gate_open: bool,
    stopped: bool,
    outputs: VecDeque<Output<S>>,
}

#[derive(Debug)]
struct Entry {
    identity: Identity,
    claims: BTreeSet<u64>,
    core_claims: BTreeSet<u64>,
    started: bool,
    synced: bool,
}

impl Entry {
    fn phase(&self) -> Phase {
        if self.core_claims.is_empty() { Phase::Ordinary } else { Phase::Core }
    }

    fn blocks_gate(&self) -> bool {
        self.phase() == Phase::Core && !self.synced
    }
}

impl<S: Clone> Factory<S> {
    /// A factory with no informers. The `seed` decides theirs.
    pub fn new(config: Config<S>, seed: u64) -> Self {
        Self {
            gate_open: !config.gated,
            config,
            random: Random::new(seed),
            numbers: Counter::default(),
            informers: BTreeMap::new(),
            by_identity: Map::with_hasher(Hasher::with_seed(seed)),
            unsynced_core: BTreeSet::new(),
            core_started: false,
            ordinary_started: false,
            stopped: false,
            outputs: VecDeque::new(),
        }
    }

    /// Claims the informer of `identity`, creating it if there is none. If its phase is already
    /// running, it starts at once.
    pub fn acquire(&mut self, identity: Identity, phase: Phase) -> Result<Claim, Stopped> {
        if self.stopped {
            return Err(Stopped);
        }
        let informer = match self.by_identity.get(&identity) {
            Some(informer) => *informer,
            None => self.create(identity),
        };
        let number = self.numbers.next();
        self.update(informer, |entry| {
            entry.claims.insert(number);
            if phase == Phase::Core {
                entry.core_claims.insert(number);
            }
        });
        Ok(Claim { informer, number })
    }

    /// Gives up a claim, and stops the informer if it was the last. A second time does nothing.
    pub fn release(&mut self, claim: Claim) {
        self.update(claim.informer, |entry| {
            entry.claims.remove(&claim.number);
            entry.core_claims.remove(&claim.number);
        });
    }

    /// Starts the informers of `phase`, now and as they are acquired. Later calls do nothing.
    pub fn start(&mut self, phase: Phase) {
        let started = match phase {
            Phase::Core => &mut self.core_started,
            Phase::Ordinary => &mut self.ordinary_started,
        };
        if !mem::replace(started, true) {
            self.open_gate_if_due();
            self.start_all_due();
        }
    }

    /// Stops every informer, and refuses new claims.
    pub fn stop(&mut self) {
        self.stopped = true;
        self.by_identity.clear();
        self.unsynced_core.clear();
        self.outputs.extend(mem::take(&mut self.informers).into_keys().map(Output::Stop));
    }

    /// A seed for another machine, so that the factory's seed can fix a whole process.
    pub fn draw_seed(&mut self) -> u64 {
        self.random.next()
    }

    /// Whether it still takes claims.
    pub fn is_running(&self) -> bool {
        !self.stopped
    }

    /// The informers that have users, oldest first.
    pub fn informers(&self) -> impl Iterator<Item = InformerId> {
        self.informers.keys().copied()
    }

    /// A report on one informer, unless it has been stopped.
    pub fn status(&self, informer: InformerId) -> Option<Status> {
        let entry = self.informers.get(&informer)?;
        Some(Status {
            identity: entry.identity.clone(),
            phase: entry.phase(),
            users: entry.claims.len(),
            hold: if entry.started { None } else { self.hold(entry.phase()) },
        })
    }

    fn create(&mut self, identity: Identity) -> InformerId {
        let informer = InformerId(self.numbers.next());
        let (source, config) = self.config.settings_of(identity.resource());
        self.outputs.push_back(Output::Create {
            informer,
            identity: Box::new(identity.clone()),
            source,
            config: Box::new(config),
            seed: self.random.next(),
        });
        self.by_identity.insert(identity.clone(), informer);
        let (claims, core_claims) = Default::default();
        let entry = Entry { identity, claims, core_claims, started: false, synced: false };
        self.informers.insert(informer, entry);
        informer
    }

    /// Changes one entry, then derives whatever follows from that.
    fn update(&mut self, informer: InformerId, change: impl FnOnce(&mut Entry)) {
        let Some(entry) = self.informers.get_mut(&informer) else { return };
        change(entry);
        if entry.blocks_gate() {
            self.unsynced_core.insert(informer);
        } else {
            self.unsynced_core.remove(&informer);
        }
        if entry.claims.is_empty() {
            self.by_identity.swap_remove(&entry.identity);
            self.informers.remove(&informer);
            self.outputs.push_back(Output::Stop(informer));
        }
        self.start_if_due(informer);
        if self.open_gate_if_due() {
            self.start_all_due();
        }
    }

    fn hold(&self, phase: Phase) -> Option<Hold> {
        match phase {
            Phase::Ordinary if !self.ordinary_started => Some(Hold::NotStarted(Phase::Ordinary)),
            Phase::Ordinary if self.gate_open => None,
            _ if !self.core_started => Some(Hold::NotStarted(Phase::Core)),
            Phase::Ordinary => Some(Hold::Gate),
            Phase::Core => None,
        }
    }

    fn open_gate_if_due(&mut self) -> bool {
        let due = self.core_started && self.ordinary_started && self.unsynced_core.is_empty();
        due && !mem::replace(&mut self.gate_open, true)
    }

    fn start_if_due(&mut self, informer: InformerId) {
        let Some(entry) = self.informers.get(&informer) else { return };
        if !entry.started && self.hold(entry.phase()).is_none() {
            self.informers.entry(informer).and_modify(|entry| entry.started = true);
            self.outputs.push_back(Output::Start(informer));
        }
    }

    fn start_all_due(&mut self) {
        for informer in self.informers().collect::<Vec<_>>() {
            self.start_if_due(informer);
        }
    }
}

impl<S> crate::machine::Sealed for Factory<S> {}

impl<S: Clone> Machine for Factory<S> {
    type Input = Input;
    type Output = Output<S>;

    fn handle(&mut self, _: Instant, Input::Synced(informer): Input) {
        self.update(informer, |entry| entry.synced = entry.started);
    }

    fn handle_timeout(&mut self, _: Instant) {}

    fn poll_output(&mut self) -> Option<Output<S>> {
        self.outputs.pop_front()
    }

    fn deadline(&self) -> Option<Instant> {
        None
    }

    fn check_invariants(&self) -> Result<(), BrokenInvariant> {
        ensure(self.by_identity.len() == self.informers.len(), "one informer per identity")?;
        for (informer, entry) in &self.informers {
            let known = self.by_identity.get(&entry.identity) == Some(informer);
            ensure(known, "an informer is found by its identity")?;
            ensure(!entry.claims.is_empty(), "an informer has a user")?;
            ensure(entry.started || self.hold(entry.phase()).is_some(), "waiting has a reason")?;
        }
        let blockers = self.informers.iter().filter(|(_, entry)| entry.blocks_gate());
        ensure(blockers.map(|(id, _)| id).eq(&self.unsynced_core), "the gate knows its blockers")
    }
}
