//! A manager whose Services compete for names, while its records, workers and collections fail.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use keelwatch_core::syncer::{
    Claim, Config, Input, Manager, Output, Port, PortMap, Record, State, Worker,
};
use keelwatch_core::{Failure, FailureKind, Instant, Key, Machine, Ticket};

use crate::watches::{failure, pick};

/// One thing that happens. Numbers that pick something wrap around, so every value is valid.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub enum Op {
    /// A Service wants the ports, names, target and gate that the bits give.
    Ensure(u8, u8),
    /// A Service is deleted.
    Stop(u8),
    /// A Service's request becomes malformed.
    Doubt(u8),
    /// The view is said to be complete, or not.
    Complete(bool),
    /// One output is taken.
    Poll,
    /// One of the requests succeeds, fails, or takes effect and fails.
    Answer(u8, u8),
    /// The oldest news of a record is passed on.
    See,
    /// Someone damages a record.
    Tamper(u8),
    /// One of the workers gives up.
    End(u8),
    /// An earlier answer comes again.
    Repeat(u8),
    /// This many half seconds pass.
    Wait(u8),
    /// The process is replaced, with its workers.
    Crash,
}

/// Runs `ops`, then lets everything succeed.
///
/// No worker starts without its record or beside another on its group, and no group is collected
/// while wanted, in doubt or in use. At the end each wanted port runs unless another has its name.
/// Once all Services are gone, so is everything else.
pub fn run(seed: u64, ops: &[Op]) -> Vec<Output> {
    let mut world = World { manager: manager(seed), state: Outside::default() };
    ops.iter().for_each(|&op| world.apply(op));
    world.apply(Op::Complete(true));
    world.succeed_until_idle();
    world.assert_converged();

    (0..3).for_each(|service| world.apply(Op::Stop(service)));
    world.succeed_until_idle();
    let Outside { records, groups, workers, trace, .. } = world.state;
    assert!(
        records.is_empty() && groups.is_empty() && workers.is_empty(),
        "{records:?} {groups:?}"
    );
    assert_eq!((world.manager.services().count(), world.manager.deadline()), (0, None));
    trace
}

fn manager(seed: u64) -> Manager {
    Manager::new(Config::default().concurrency(1 + seed as usize % 3), seed)
}

fn service(number: u8) -> Key {
    let (namespace, name) = [("n", "a"), ("n", "b"), ("m", "a")][usize::from(number % 3)];
    Key::namespaced(namespace, name)
}

struct World {
    manager: Manager,
    state: Outside,
}

#[derive(Default)]
struct Outside {
    now: Instant,
    wanted: BTreeMap<Key, (String, PortMap)>,
    doubted: BTreeSet<Key>,
    complete: bool,
    records: BTreeMap<Key, Record>,
    news: VecDeque<(Key, Option<Record>)>,
    /// Each belongs to the first worker that started on it.
    groups: Vec<Claim>,
    workers: Vec<Worker>,
    requests: Vec<(Ticket, Output)>,
    answers: Vec<Input>,
    trace: Vec<Output>,
}

impl Outside {
    fn wants(&self, claim: &Claim) -> bool {
        let port = self.wanted.get(claim.service()).and_then(|(_, ports)| ports.get(claim.port()));
        port.is_some_and(|port| port.group() == claim.group())
    }

    fn has_record(&self, claim: &Claim) -> bool {
        self.records.get(&claim.record_key()).is_some_and(|record| record.claim() == claim)
    }

    fn store(&mut self, key: Key, record: Option<Record>) {
        if self.records.get(&key) != record.as_ref() {
            self.records.remove(&key);
            self.records.extend(record.clone().map(|record| (key.clone(), record)));
            self.news.push_back((key, record));
        }
    }

    fn perform(&mut self, request: &Output) -> Result<(), Failure> {
        let foreign = Err(Failure::new(FailureKind::Foreign, "taken"));
        match request {
            Output::EnsureRecord(_, record) => {
                let key = record.claim().record_key();
                if self.records.contains_key(&key) && !self.has_record(record.claim()) {
                    return foreign;
                }
                self.store(key, Some(record.clone()));
            }
            Output::Start(_, worker) => {
                match self.groups.iter().find(|it| it.group() == worker.claim().group()) {
                    Some(owner) if owner != worker.claim() => return foreign,
                    Some(_) => {}
                    None => self.groups.push(worker.claim().clone()),
                }
                self.workers.push(worker.clone());
            }
            Output::Stop(_, worker) => self.workers.retain(|it| it != worker),
            Output::Collect(_, claim) => self.groups.retain(|it| it != claim),
            Output::ReleaseRecord(_, claim) if self.has_record(claim) => {
                self.store(claim.record_key(), None)
            }
            _ => {}
        }
        Ok(())
    }
}

impl World {
    fn apply(&mut self, op: Op) {
        let Self { manager, state } = self;
        match op {
            Op::Ensure(number, bits) => {
                let port = |(number, name): (u16, u8)| {
                    let port =
                        Port::new(["x", "y", "z"].get(usize::from(name % 4))?.parse().unwrap());
                    Some((
                        number,
                        port.with_target((bits >> 4 & 1).to_string()).with_gated(bits & 32 > 0),
                    ))
                };
                let ports =
                    PortMap::from_iter([(80, bits), (443, bits >> 2)].into_iter().filter_map(port));
                let (key, uid) = (service(number), (bits / 224).to_string());
                manager.ensure(state.now, &key, &uid, ports.clone());
                state.doubted.remove(&key);
                state.wanted.insert(key, (uid, ports));
            }
            Op::Stop(number) => {
                manager.stop(state.now, &service(number));
                state.doubted.remove(&service(number));
                state.wanted.remove(&service(number));
            }
            Op::Doubt(number) => {
                manager.doubt(state.now, &service(number));
                state.doubted.insert(service(number));
            }
            Op::Complete(complete) => {
                manager.set_complete(state.now, complete);
                state.complete = complete;
            }
            Op::Poll => _ = self.poll(),
            Op::Answer(which, how) => self.answer(which, how),
            Op::See => match state.news.pop_front() {
                Some((_, Some(record))) => manager.see_record(state.now, record),
                Some((key, None)) => manager.forget_record(state.now, &key),
                None => {}
            },
            Op::Tamper(which) => {
                let claims = Vec::from_iter(state.records.values().map(|it| it.claim().clone()));
                if let Some(claim) = pick(&claims, which).map(|at| claims[at].clone()) {
                    state.store(claim.record_key(), Some(Record::damaged(claim)));
                }
            }
            Op::End(which) => {
                if let Some(at) = pick(&state.workers, which) {
                    self.tell(Input::Ended(self.state.workers[at].clone(), failure()));
                    self.state.workers.remove(at);
                }
            }
            Op::Repeat(which) => {
                if let Some(at) = pick(&state.answers, which) {
                    manager.handle(state.now, state.answers[at].clone());
                }
            }
            Op::Wait(halves) => {
                self.wait_until(self.state.now + Duration::from_millis(500) * halves.into())
            }
            Op::Crash => self.crash(),
        }
        self.manager.check_invariants().unwrap();
    }

    fn crash(&mut self) {
        let Self { manager: new, state } = self;
        *new = manager(state.trace.len() as u64);
        (state.workers, state.requests, state.answers, state.news, state.complete) =
            Default::default();
        state.records.values().for_each(|record| new.see_record(state.now, record.clone()));
        state.wanted.retain(|key, _| !state.doubted.contains(key));
        state
            .wanted
            .iter()
            .for_each(|(key, (uid, ports))| new.ensure(state.now, key, uid, ports.clone()));
        state.doubted.iter().for_each(|key| new.doubt(state.now, key));
    }

    fn poll(&mut self) -> bool {
        let Self { manager, state } = self;
        let Some(output) = manager.poll_output() else { return false };
        let busy = |claim: &Claim| {
            let starting = state.requests.iter().filter_map(|(_, request)| match request {
                Output::Start(_, worker) => Some(worker),
                _ => None,
            });
            Vec::from_iter(
                state
                    .workers
                    .iter()
                    .chain(starting)
                    .filter(|it| it.claim().group() == claim.group()),
            )
        };
        let ticket = match &output {
            Output::EnsureRecord(ticket, _) | Output::Stop(ticket, _) => Some(ticket),
            Output::Start(ticket, worker) => {
                let key = worker.claim().service();
                let may_shelter = state.doubted.contains(key)
                    || state.wanted.get(key).is_some_and(|it| !it.1.is_empty());
                assert!(may_shelter, "a worker is started for a Service that wants nothing");
                assert!(state.has_record(worker.claim()), "a worker is started without its record");
                assert!(busy(worker.claim()).is_empty(), "a group gets a second writer");
                Some(ticket)
            }
            Output::Collect(ticket, claim) | Output::ReleaseRecord(ticket, claim) => {
                assert!(!state.wants(claim), "a wanted group is collected");
                assert!(
                    state.complete && !state.doubted.contains(claim.service()),
                    "the view is partial"
                );
                assert!(
                    busy(claim).iter().all(|it| it.claim() != claim),
                    "a group in use is collected"
                );
                let is_release = matches!(output, Output::ReleaseRecord(..));
                assert!(
                    !is_release || !state.groups.contains(claim),
                    "a record goes before its group"
                );
                Some(ticket)
            }
            Output::Cancel(ticket) => {
                let cancelled = state.requests.extract_if(.., |(it, _)| it == ticket).next();
                if let Some((_, request)) =
                    cancelled.filter(|_| state.trace.len().is_multiple_of(2))
                {
                    _ = state.perform(&request);
                }
                None
            }
            _ => None,
        };
        state.requests.extend(ticket.map(|ticket| (*ticket, output.clone())));
        state.trace.push(output);
        true
    }

    fn answer(&mut self, which: u8, how: u8) {
        // A request that has been cancelled may do no more, so that must be heard first.
        while self.poll() {}
        let Some(at) = pick(&self.state.requests, which) else { return };
        let (ticket, request) = self.state.requests.remove(at);
        let result = match how % 8 {
            7 if !matches!(request, Output::Start(..)) => {
                self.state.perform(&request).and(Err(failure()))
            }
            6 => Err(failure()),
            _ => self.state.perform(&request),
        };
        self.tell(Input::Done(ticket, result));
    }

    fn tell(&mut self, input: Input) {
        self.state.answers.push(input.clone());
        self.manager.handle(self.state.now, input);
    }

    fn wait_until(&mut self, then: Instant) {
        self.state.now = self.state.now.max(then);
        self.manager.handle_timeout(self.state.now);
        while self.poll() {}
    }

    /// A claim whose name is taken in the store keeps trying, so this runs for a fixed time.
    fn succeed_until_idle(&mut self) {
        let end = self.state.now + Duration::from_secs(400);
        for _ in 0..10_000 {
            while self.poll() {}
            match self.manager.deadline().filter(|at| *at < end) {
                _ if !self.state.requests.is_empty() => self.apply(Op::Answer(0, 0)),
                _ if !self.state.news.is_empty() => self.apply(Op::See),
                Some(deadline) => self.wait_until(deadline),
                None => return,
            }
        }
        panic!("the manager does not fall idle");
    }

    fn assert_converged(&self) {
        let Self { manager, state } = self;
        let mut is_content = BTreeSet::new();
        for (key, (uid, ports)) in &state.wanted {
            let mut served = 0;
            for (number, port) in ports.iter() {
                let claim = Claim::new(key.clone(), number, port.group().clone());
                if let Some(worker) = state.workers.iter().find(|it| *it.claim() == claim) {
                    assert_eq!(worker.port().clone().with_gated(port.is_gated()), *port);
                    assert_eq!(manager.state(&claim), State::Running);
                    assert_eq!(state.records[&claim.record_key()], Record::new(claim, &**uid));
                    served += 1;
                    continue;
                }
                let mut rivals = state.records.values().map(Record::claim);
                let keeps_it = |it: &Claim| state.wants(it) || state.doubted.contains(it.service());
                assert!(
                    rivals.any(|it| it.group() == claim.group() && *it != claim && keeps_it(it)),
                    "{claim}"
                );
            }
            let (report, unserved) = (manager.status(key), ports.iter().count() - served);
            assert_eq!((report.successes, report.errors, report.pending), (served, unserved, 0));
            is_content.extend((unserved == 0).then_some(key));
        }
        for claim in state.records.values().map(Record::claim).chain(&state.groups) {
            let key = claim.service();
            let is_sheltered = state.doubted.contains(key)
                || state.wanted.contains_key(key) && !is_content.contains(key);
            assert!(state.wants(claim) || is_sheltered, "{claim} has leaked");
        }
        if state.wanted.keys().all(|key| is_content.contains(key)) {
            assert_eq!(manager.deadline(), None, "it is not quiet");
        }
    }
}
