//! A queue whose keys are added, held and finished in any order.

use std::collections::BTreeSet;
use std::time::Duration;

use keelwatch_core::queue::{Config, Input, Outcome, Output, Priority, Queue, Status};
use keelwatch_core::{Instant, Machine, Ticket};

const KEYS: u8 = 5;

/// One thing that happens. Numbers that pick something wrap around, so every value is valid.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub enum Op {
    /// A key is added, as live if the flag is set.
    Add(u8, bool),
    /// One output is taken.
    Poll,
    /// One of the runs so far ends in one of the ways, perhaps not for the first time.
    Finish(u8, u8),
    /// This many hundredths of a second pass.
    Wait(u8),
    /// A key is held.
    Hold(u8),
    /// A key is released, whether or not it was held.
    Release(u8),
    /// The queue is paused or resumed.
    Pause(bool),
}

/// Runs `ops`, then lets every run succeed.
///
/// No key runs twice at once, while held or paused, beyond the limit, or without a reason. At
/// the end every key has run since its last reason to, and the queue has forgotten them all.
pub fn run(seed: u64, ops: &[Op]) -> Vec<Output<u8>> {
    let limit = 1 + seed as u16 % 3;
    let debounce = Duration::from_millis((seed >> 8) % 2 * 500);
    let config = Config::default()
        .concurrency(limit.into())
        .debounce(debounce)
        .timeout(Duration::from_secs(3));
    let mut world =
        World { queue: Queue::new(config, seed), limit: limit.into(), state: State::default() };
    ops.iter().for_each(|&op| world.apply(op));

    world.apply(Op::Pause(false));
    std::mem::take(&mut world.state.holds).iter().for_each(|key| world.queue.release(key));
    world.succeed_until_idle();
    assert_eq!(world.state.owed, BTreeSet::new(), "a run is owed");
    let Status { queued, running, scheduled, held, .. } = world.queue.status();
    assert_eq!([queued, running, scheduled, held], [0; 4]);
    world.state.trace
}

struct World {
    queue: Queue<u8>,
    limit: usize,
    state: State,
}

#[derive(Default)]
struct State {
    now: Instant,
    /// Keys that have a reason to run.
    owed: BTreeSet<u8>,
    running: Vec<(Ticket, u8)>,
    tickets: Vec<Ticket>,
    holds: Vec<u8>,
    paused: bool,
    trace: Vec<Output<u8>>,
}

impl World {
    fn apply(&mut self, op: Op) {
        let Self { queue, state, .. } = self;
        match op {
            Op::Add(key, live) => {
                state.owed.insert(key % KEYS);
                queue.add(
                    state.now,
                    key % KEYS,
                    if live { Priority::Live } else { Priority::Background },
                );
            }
            Op::Poll => _ = self.poll(),
            Op::Finish(which, how) => {
                let second = Duration::from_secs(1);
                let outcomes = [
                    Outcome::Done,
                    Outcome::FailedWithDelay(None),
                    Outcome::Again(second),
                    Outcome::FailedWithDelay(Some(second)),
                    Outcome::Failed,
                ];
                if let Some(&ticket) = state.tickets.iter().rev().nth(usize::from(which % 4)) {
                    self.finish(ticket, outcomes[usize::from(how) % outcomes.len()].clone());
                }
            }
            Op::Wait(hundredths) => {
                state.now = state.now + Duration::from_millis(10) * hundredths.into();
                queue.handle_timeout(state.now);
            }
            Op::Hold(key) => {
                state.holds.push(key % KEYS);
                queue.hold(&(key % KEYS));
            }
            Op::Release(key) => {
                if let Some(at) = state.holds.iter().position(|&held| held == key % KEYS) {
                    state.holds.remove(at);
                }
                queue.release(&(key % KEYS));
            }
            Op::Pause(paused) => {
                state.paused = paused;
                queue.set_paused(state.now, paused);
            }
        }
        self.queue.check_invariants().unwrap();
    }

    fn poll(&mut self) -> bool {
        let state = &mut self.state;
        let Some(output) = self.queue.poll_output() else { return false };
        if let Output::Run { ticket, key, .. } = output {
            assert!(state.owed.remove(&key), "a run without a reason");
            assert!(state.running.iter().all(|run| run.1 != key), "two runs of one key");
            assert!(
                state.running.len() < self.limit && !state.paused && !state.holds.contains(&key)
            );
            state.running.push((ticket, key));
            state.tickets.push(ticket);
        }
        state.trace.push(output);
        true
    }

    fn finish(&mut self, ticket: Ticket, outcome: Outcome) {
        let state = &mut self.state;
        for (_, key) in state.running.extract_if(.., |run| run.0 == ticket) {
            if !matches!(outcome, Outcome::Done | Outcome::FailedWithDelay(None)) {
                state.owed.insert(key);
            }
        }
        self.queue.handle(state.now, Input::Finished(ticket, outcome));
    }

    fn succeed_until_idle(&mut self) {
        for _ in 0..100 {
            while self.poll() {}
            match (self.state.running.first(), self.queue.deadline()) {
                (Some(&(ticket, _)), _) => self.finish(ticket, Outcome::Done),
                (None, Some(deadline)) => {
                    self.state.now = self.state.now.max(deadline);
                    self.queue.handle_timeout(self.state.now);
                }
                (None, None) => return,
            }
        }
        panic!("the queue does not fall idle");
    }
}
