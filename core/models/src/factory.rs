//! A factory whose users come and go in any order.

use std::collections::BTreeMap;

use keelwatch_core::factory::{Claim, Config, Factory, Identity, InformerId, Input, Output, Phase};
use keelwatch_core::{Instant, Machine, ResourceType};

/// One thing that happens. Numbers that pick something wrap around, so every value is valid.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub enum Op {
    /// A user asks for one of a few identities, in the core phase if the flag is set.
    Acquire(u8, bool),
    /// A claim is released, perhaps not for the first time.
    Release(u8),
    /// The core phase is started if the flag is set, otherwise the ordinary one.
    Start(bool),
    /// An informer reports that it has synced, perhaps after it was stopped.
    Synced(u8),
}

/// Runs `ops`, then starts both phases and lets everything sync.
///
/// After every step there is exactly one informer per wanted identity, and none has started
/// before its phase or passed the gate early. At the end all are running, until their users go.
pub fn run(gated: bool, ops: &[Op]) -> Vec<Output<()>> {
    let factory = Factory::new(Config::new(()).gated(gated), 0);
    let mut world = World { factory, gate_open: !gated, state: State::default() };
    for &op in ops.iter().chain(&[Op::Start(true), Op::Start(false)]) {
        world.apply(op);
    }
    let claims = 0..world.state.claims.len().min(256);
    claims.clone().for_each(|claim| world.apply(Op::Synced(claim as u8)));
    assert!(world.state.informers.values().all(|informer| informer.started));
    claims.for_each(|claim| world.apply(Op::Release(claim as u8)));
    assert!(world.state.informers.is_empty());
    world.state.trace
}

struct World {
    factory: Factory<()>,
    gate_open: bool,
    state: State,
}

#[derive(Default)]
struct State {
    claims: Vec<User>,
    informers: BTreeMap<InformerId, Informer>,
    phases_started: Vec<Phase>,
    trace: Vec<Output<()>>,
}

struct User {
    claim: Claim,
    identity: Identity,
    phase: Phase,
    present: bool,
}

struct Informer {
    identity: Identity,
    started: bool,
    synced: bool,
}

impl World {
    fn apply(&mut self, op: Op) {
        let Self { factory, state, .. } = self;
        let phase = |core| if core { Phase::Core } else { Phase::Ordinary };
        let user = |which: u8| usize::from(which).checked_rem(state.claims.len());
        match op {
            Op::Acquire(which, core) if state.claims.len() < 256 => {
                let pods = Identity::new(ResourceType::new("", "v1", "Pod", "pods"));
                let (identity, phase) = (pods.with_namespace((which % 4).to_string()), phase(core));
                let claim = factory.acquire(identity.clone(), phase).expect("running");
                state.claims.push(User { claim, identity, phase, present: true });
            }
            Op::Acquire(..) => {}
            Op::Release(which) => {
                let Some(user) = user(which) else { return };
                state.claims[user].present = false;
                factory.release(state.claims[user].claim);
            }
            Op::Start(core) => {
                state.phases_started.push(phase(core));
                factory.start(phase(core));
            }
            Op::Synced(which) => {
                let Some(id) = user(which).map(|user| state.claims[user].claim.informer()) else {
                    return;
                };
                state.informers.entry(id).and_modify(|informer| informer.synced = informer.started);
                factory.handle(Instant::ORIGIN, Input::Synced(id));
            }
        }
        self.check_outputs();
        self.factory.check_invariants().unwrap();
    }

    fn check_outputs(&mut self) {
        let State { claims, informers, phases_started, trace } = &mut self.state;
        let users = || claims.iter().filter(|user| user.present);
        let core = || users().filter(|user| user.phase == Phase::Core).map(|u| u.claim.informer());
        let [core_started, ordinary_started] =
            [Phase::Core, Phase::Ordinary].map(|phase| phases_started.contains(&phase));
        let core_synced = core().all(|id| informers.get(&id).is_some_and(|it| it.synced));
        self.gate_open |= core_started && ordinary_started && core_synced;
        let may_run = |id| match core().any(|core| core == id) {
            true => core_started,
            false => ordinary_started && self.gate_open,
        };

        while let Some(output) = self.factory.poll_output() {
            match &output {
                Output::Create { informer, identity, .. } => {
                    assert!(informers.values().all(|other| other.identity != **identity));
                    let identity = (**identity).clone();
                    informers
                        .insert(*informer, Informer { identity, started: false, synced: false });
                }
                Output::Start(id) => {
                    assert!(may_run(*id), "started too early");
                    let informer = informers.get_mut(id).expect("started without being created");
                    assert!(!std::mem::replace(&mut informer.started, true), "started twice");
                }
                Output::Stop(id) => assert!(informers.remove(id).is_some(), "stopped twice"),
                other => panic!("the model does not know {other:?}"),
            }
            trace.push(output);
        }
        assert!(users().all(|user| informers[&user.claim.informer()].identity == user.identity));
        for (&id, informer) in informers.iter() {
            assert!(users().any(|user| user.claim.informer() == id), "an informer has no user");
            assert!(informer.started || !may_run(id), "an informer should be running");
        }
    }
}
