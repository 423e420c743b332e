//! Three candidates for one Lease, over a network that delays, reorders and loses.

use std::time::Duration;

use keelwatch_core::lease::{Config, Input, Lease, Output, Record};
use keelwatch_core::{Failure, FailureKind, Instant, Machine, Ticket};

const CANDIDATES: usize = 3;
/// What the default timings leave between one leader stepping down and the next taking over.
const MARGIN: Duration = Duration::from_secs(5);

/// One thing that happens. Numbers that pick something wrap around, so every value is valid.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub enum Op {
    /// A request reaches the server, however long ago its sender gave up on it.
    Apply(u8),
    /// An answer reaches its candidate.
    Deliver(u8),
    /// Everything that one candidate has under way gets through.
    Settle(u8),
    /// A request is reported as failed, though it may still reach the server.
    Fail(u8),
    /// This many fiftieths of a second pass.
    Wait(u8),
    /// A candidate is replaced by a new process.
    Crash(u8),
    /// A candidate releases, and is replaced when it has finished.
    Release(u8),
}

/// Runs `ops`, then lets everything through.
///
/// Nobody starts to lead within the margin of another having led, unless that one released. At
/// the end there is exactly one leader, and it stays the leader.
pub fn run(seed: u64, ops: &[Op]) -> Vec<(usize, Output)> {
    let mut world = World { seed, ..World::default() };
    (0..CANDIDATES).for_each(|_| world.join());
    ops.iter().for_each(|&op| world.apply(op));

    let calm = |world: &mut World| {
        let round = [Op::Settle(0), Op::Settle(1), Op::Settle(2), Op::Wait(25)];
        round.iter().cycle().take(4 * 120).for_each(|&op| world.apply(op));
        let terms = world.candidates.iter().map(|(id, lease)| Some((*id, lease.term(world.now)?)));
        terms.flatten().collect::<Vec<_>>()
    };
    let leaders = calm(&mut world);
    assert_eq!(leaders.len(), 1);
    assert_eq!(calm(&mut world), leaders, "the leader changed without a fault");
    world.trace
}

#[derive(Default)]
struct World {
    seed: u64,
    now: Instant,
    processes: usize,
    candidates: Vec<(usize, Lease)>,
    stored: Option<(u64, Record)>,
    requests: Vec<(usize, Output)>,
    answers: Vec<(usize, Input)>,
    /// Who led last, and when.
    led: Option<(usize, Instant)>,
    trace: Vec<(usize, Output)>,
}

impl World {
    fn join(&mut self) {
        self.processes += 1;
        let (id, seed) = (self.processes, self.seed ^ self.processes as u64);
        self.candidates.push((id, Lease::new(id.to_string(), Config::default(), seed)));
    }

    fn apply(&mut self, op: Op) {
        let pick = |which: u8, among: usize| usize::from(which).checked_rem(among);
        let candidate = |which: u8| usize::from(which) % CANDIDATES;
        match op {
            Op::Apply(which) => {
                pick(which, self.requests.len()).into_iter().for_each(|at| self.serve(at))
            }
            Op::Deliver(which) => {
                pick(which, self.answers.len()).into_iter().for_each(|at| self.deliver(at))
            }
            Op::Settle(which) => {
                let id = self.candidates[candidate(which)].0;
                for _ in 0..20 {
                    if let Some(at) = self.answers.iter().position(|answer| answer.0 == id) {
                        self.deliver(at);
                    } else if let Some(at) =
                        self.requests.iter().position(|request| request.0 == id)
                    {
                        self.serve(at);
                    }
                }
            }
            Op::Fail(which) => {
                if let Some((id, Output::Read(ticket) | Output::Write(ticket, _))) =
                    pick(which, self.requests.len()).map(|at| &self.requests[at])
                {
                    self.answers.push((*id, failed(*ticket, FailureKind::Connection)));
                }
            }
            Op::Wait(fiftieths) => {
                let end = self.now + Duration::from_millis(20) * fiftieths.into();
                while self.now < end {
                    let deadlines =
                        self.candidates.iter().filter_map(|(_, lease)| lease.deadline());
                    self.now = deadlines.fold(end, Instant::min).max(self.now);
                    self.check_safety();
                    self.candidates
                        .iter_mut()
                        .for_each(|(_, lease)| lease.handle_timeout(self.now));
                    self.drain();
                }
            }
            Op::Crash(which) => {
                self.candidates.remove(candidate(which));
                self.join();
            }
            Op::Release(which) => {
                let (id, lease) = &mut self.candidates[candidate(which)];
                lease.release(self.now);
                self.led.take_if(|(leader, _)| leader == id);
            }
        }
        self.drain();
    }

    fn serve(&mut self, at: usize) {
        let version = self.stored.as_ref().map(|(version, _)| *version);
        let (id, request) = self.requests.remove(at);
        let ticket = match request {
            Output::Write(ticket, write) => {
                if write.replaces() != version.map(|version| version.to_string()).as_deref() {
                    return self.answers.push((id, failed(ticket, FailureKind::Conflict)));
                }
                let next = version.unwrap_or(0) + 1;
                let record = Record::new(
                    &next.to_string(),
                    write.holder(),
                    write.duration(),
                    write.transitions(),
                );
                self.stored = Some((next, record));
                ticket
            }
            Output::Read(ticket) => ticket,
            _ => unreachable!("only requests are kept"),
        };
        let stored = self.stored.clone();
        self.answers
            .push((id, stored.map_or(Input::Absent(ticket), |(_, it)| Input::Stored(ticket, it))));
    }

    fn deliver(&mut self, at: usize) {
        let (id, answer) = self.answers.remove(at);
        if let Some((_, lease)) = self.candidates.iter_mut().find(|candidate| candidate.0 == id) {
            lease.handle(self.now, answer);
        }
        self.drain();
    }

    fn drain(&mut self) {
        for (id, lease) in &mut self.candidates {
            lease.check_invariants().unwrap();
            while let Some(output) = lease.poll_output() {
                if matches!(output, Output::Read(_) | Output::Write(..)) {
                    self.requests.push((*id, output.clone()));
                }
                self.trace.push((*id, output));
            }
        }
        self.check_safety();
        self.candidates.retain(|(_, lease)| !lease.is_finished());
        (self.candidates.len()..CANDIDATES).for_each(|_| self.join());
    }

    fn check_safety(&mut self) {
        for (id, _) in self.candidates.iter().filter(|(_, lease)| lease.term(self.now).is_some()) {
            if let Some((other, at)) = self.led.replace((*id, self.now)) {
                assert!(other == *id || self.now.since(at) >= MARGIN, "{other} led until {at:?}");
            }
        }
    }
}

fn failed(ticket: Ticket, kind: FailureKind) -> Input {
    Input::Failed(ticket, Failure::new(kind, "injected"))
}
