//! A watch set whose sources change while its starts, stops and purges fail, lag and repeat.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use keelwatch_core::watch_set::{Config, Input, Kinds, Output, Progress, WatchId, WatchSet};
use keelwatch_core::{Gvk, Instant, Machine, Ticket};

use crate::watches::{Machinery, Sources, failure, kinds, pick, source};

/// One thing that happens. Numbers that pick something wrap around, so every value is valid.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub enum Op {
    /// A source asks for the kinds whose bits are set.
    SetSource(u8, u8),
    /// A source is awaited if the flag is set, and otherwise rejected.
    Doubt(u8, bool),
    /// The machine is started.
    Start,
    /// One output is taken.
    Poll,
    /// One of the replaces is carried out, in one of the ways.
    Replace(u8, u8),
    /// One of the purges succeeds or fails.
    Purge(u8, bool),
    /// An earlier answer comes again.
    Repeat(u8),
    /// One of the running watches lists, fails, recovers or ends.
    Report(u8, u8),
    /// This many half seconds pass.
    Wait(u8),
}

/// Runs `ops`, then lets everything succeed.
///
/// No kind has two watches, is started before it is published, is heard while unwanted or is purged
/// while wanted. At the end the store has exactly the wanted kinds, each from its running watch.
pub fn run(seed: u64, ops: &[Op]) -> Vec<Output> {
    let mut world = World { set: WatchSet::new(Config::default(), seed), state: State::default() };
    for kind in kinds(seed as u8) {
        world.state.store.insert(kind.clone(), None);
        world.state.protected.insert(kind.clone());
        world.set.inherit(Instant::ORIGIN, kind);
    }
    ops.iter().for_each(|&op| world.apply(op));

    for (number, (_, wanted)) in (0..).zip(Vec::from_iter(world.state.sources.iter())) {
        world.set_source(number, wanted);
    }
    world.apply(Op::Start);
    world.succeed_until_idle();
    let State { sources, machinery, store, published, trace, .. } = world.state;
    machinery.assert_converged(&world.set, &sources.wanted());
    assert_eq!(published, sources.wanted());
    let filled = machinery.running.into_iter().map(|watch| (watch.kind().clone(), Some(watch)));
    assert_eq!(store, filled.collect());
    trace
}

struct World {
    set: WatchSet,
    state: State,
}

#[derive(Default)]
struct State {
    now: Instant,
    sources: Sources,
    machinery: Machinery,
    published: Kinds,
    /// The sources that are awaited, or have been rejected without a meaning.
    unknown: BTreeSet<&'static str>,
    started: bool,
    /// The kinds of an earlier run that an unknown source may still want.
    protected: Kinds,
    /// The watch that filled each kind, unless an earlier run did.
    store: BTreeMap<Gvk, Option<WatchId>>,
    /// A watch lists only once.
    listed: BTreeSet<WatchId>,
    purges: Vec<(Ticket, Gvk)>,
    answers: Vec<Input>,
    trace: Vec<Output>,
}

impl World {
    fn apply(&mut self, op: Op) {
        let was_ready = self.set.is_ready();
        let Self { set, state } = self;
        match op {
            Op::SetSource(number, mask) => self.set_source(number, kinds(mask)),
            Op::Doubt(number, true) => {
                state.unknown.insert(source(number));
                set.await_source(state.now, source(number), "unread");
            }
            Op::Doubt(number, false) => {
                let has_meaning = state
                    .sources
                    .iter()
                    .any(|(name, kinds)| name == source(number) && !kinds.is_empty());
                _ = if has_meaning {
                    state.unknown.remove(source(number))
                } else {
                    state.unknown.insert(source(number))
                };
                set.reject_source(state.now, source(number), "malformed");
            }
            Op::Start => {
                state.started = true;
                set.start(state.now);
            }
            Op::Poll => _ = self.poll(),
            Op::Replace(which, how) => {
                if let Some((ticket, result)) = state.machinery.answer(which, how) {
                    self.answer(Input::Replaced(ticket, result));
                }
            }
            Op::Purge(which, succeeds) => {
                if let Some(at) = pick(&state.purges, which) {
                    let (ticket, kind) = state.purges.remove(at);
                    state.store.retain(|held, _| !succeeds || *held != kind);
                    self.answer(Input::Purged(
                        ticket,
                        if succeeds { Ok(()) } else { Err(failure()) },
                    ));
                }
            }
            Op::Repeat(which) => {
                if let Some(at) = pick(&state.answers, which) {
                    set.handle(state.now, state.answers[at].clone());
                }
            }
            Op::Report(which, what) => self.report(which, what),
            Op::Wait(halves) => {
                self.wait_until(self.state.now + Duration::from_millis(500) * halves.into())
            }
        }
        if self.state.started && self.state.unknown.is_empty() {
            self.state.protected.clear();
        }
        self.set.check_invariants().unwrap();
        assert_eq!(*self.set.wanted(), self.state.sources.wanted());
        assert!(self.set.is_ready() || !was_ready, "readiness reverted");
    }

    fn set_source(&mut self, number: u8, kinds: Kinds) {
        let Self { set, state } = self;
        state.unknown.remove(source(number));
        state.protected = &state.protected - &kinds;
        state.sources.set(number, kinds.clone());
        set.set_source(state.now, source(number), kinds);
    }

    fn poll(&mut self) -> bool {
        let Self { set, state } = self;
        let Some(output) = set.poll_output() else { return false };
        let wanted = state.sources.wanted();
        match &output {
            Output::Publish => state.published = wanted,
            Output::Replace { ticket, stop, start, .. } => {
                let is_due = |watch: &WatchId| {
                    wanted.contains(watch.kind()) && state.published.contains(watch.kind())
                };
                assert!(
                    start.iter().all(is_due),
                    "a kind is started that is not published as wanted"
                );
                state.machinery.ask(*ticket, stop, start, set);
            }
            Output::Purge { ticket, kind, .. } => {
                assert!(!wanted.contains(kind), "a wanted kind is purged");
                assert!(!state.protected.contains(kind), "a kind is purged on a partial view");
                state.purges.push((*ticket, kind.clone()));
            }
            Output::Cancel(ticket) => {
                state.machinery.cancel(*ticket, state.trace.len() as u8 % 8 * 32);
                state.purges.retain(|(purge, _)| purge != ticket);
            }
            _ => {}
        }
        state.trace.push(output);
        true
    }

    fn answer(&mut self, input: Input) {
        self.state.answers.push(input.clone());
        self.set.handle(self.state.now, input);
    }

    fn report(&mut self, which: u8, what: u8) {
        let Self { set, state } = self;
        let Some(at) = pick(&state.machinery.running, which) else { return };
        let watch = state.machinery.running[at].clone();
        let progress = match what % 8 {
            7 => Progress::Ended(failure()),
            6 => Progress::Failing(failure()),
            5 => Progress::Recovered,
            _ if state.listed.insert(watch.clone()) => Progress::Synced,
            _ => return,
        };
        if set.accepts(&watch) && progress == Progress::Synced {
            assert!(state.sources.wanted().contains(watch.kind()), "an unwanted kind is heard");
            state.store.insert(watch.kind().clone(), Some(watch.clone()));
        }
        set.handle(state.now, Input::Progress(watch, progress));
    }

    fn wait_until(&mut self, then: Instant) {
        self.state.now = self.state.now.max(then);
        self.set.handle_timeout(self.state.now);
    }

    fn succeed_until_idle(&mut self) {
        for _ in 0..100 {
            let mut busy = false;
            while self.poll() {
                busy = true;
            }
            for which in 0..3 {
                [Op::Replace(0, 0), Op::Purge(0, true), Op::Report(which, 0)]
                    .into_iter()
                    .for_each(|op| self.apply(op));
            }
            match self.set.deadline() {
                Some(deadline) => self.wait_until(deadline),
                None if busy || self.poll() => {}
                None => return (0..3).for_each(|which| self.apply(Op::Report(which, 0))),
            }
        }
        panic!("the watch set does not fall idle");
    }
}
