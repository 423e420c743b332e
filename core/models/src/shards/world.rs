use std::collections::BTreeMap;
use std::time::Duration;

use keelwatch_core::lease::{self, Lease};
use keelwatch_core::shards::{Config, Input, Name, Output, Permit, Shards};
use keelwatch_core::{Failure, FailureKind, Instant, Machine};

use super::server::Server;

/// Processes, their server and the network between. Each step checks that no work overlaps.
#[derive(Debug, Default)]
pub struct World {
    /// The time.
    pub now: Instant,
    /// Every output so far, with the id of its process.
    pub trace: Vec<(usize, Output)>,
    seed: u64,
    started: usize,
    server: Server,
    replicas: BTreeMap<usize, Replica>,
    leaders: BTreeMap<usize, Lease>,
    requests: Vec<(usize, Output)>,
    answers: Vec<(usize, lease::Input)>,
    /// Each with its process and bucket.
    work: Vec<(usize, u32, Permit)>,
}

#[derive(Debug)]
struct Replica {
    machine: Shards,
    config: Config,
    /// How many of the server's events it has had. `None` before its list.
    watched: Option<usize>,
}

impl World {
    /// One without any process.
    pub fn new(seed: u64) -> Self {
        Self { seed, ..Self::default() }
    }

    /// Starts a replica that joins at once. Its id is also its identity.
    pub fn start(&mut self, config: Config) -> usize {
        let (id, seed) = self.next_process();
        let mut machine = Shards::new(id.to_string(), config.clone(), seed);
        machine.join(self.now);
        self.replicas.insert(id, Replica { machine, config, watched: None });
        self.drain(id);
        id
    }

    /// Starts a candidate for single leadership.
    pub fn start_leader(&mut self) -> usize {
        let (id, seed) = self.next_process();
        self.leaders.insert(id, Lease::new(id.to_string(), lease::Config::default(), seed));
        id
    }

    /// A replica that has neither crashed nor finished.
    pub fn replica(&self, id: usize) -> Option<&Shards> {
        self.replicas.get(&id).map(|replica| &replica.machine)
    }

    /// Whether this candidate is the single leader.
    pub fn leads(&self, id: usize) -> bool {
        self.leaders.get(&id).is_some_and(|leader| leader.term(self.now).is_some())
    }

    /// Ends a process without a word.
    pub fn crash(&mut self, id: usize) {
        self.replicas.remove(&id);
        self.leaders.remove(&id);
        self.work.retain(|(own, ..)| *own != id);
    }

    /// Shuts a process down.
    pub fn leave(&mut self, id: usize) {
        self.replicas.get_mut(&id).into_iter().for_each(|replica| replica.machine.leave(self.now));
        self.leaders.get_mut(&id).into_iter().for_each(|leader| leader.release(self.now));
        self.drain(id);
    }

    /// Returns whether the work was allowed.
    pub fn begin_work(&mut self, id: usize, bucket: u32) -> bool {
        let permit = self.replicas.get_mut(&id).and_then(|Replica { machine, .. }| {
            machine.begin_work(self.now, bucket, machine.term(self.now, bucket)?)
        });
        permit.map(|permit| self.work.push((id, bucket, permit))).is_some()
    }

    /// Ends one piece of work, counting from the oldest.
    pub fn end_work(&mut self, which: usize) {
        if let Some((id, _, permit)) = pick(&mut self.work, which) {
            self.replicas
                .get_mut(&id)
                .expect("its process lives")
                .machine
                .end_work(self.now, permit);
            self.drain(id);
        }
    }

    /// How many pieces of work may still go on.
    pub fn permitted_work(&self) -> usize {
        let is_permitted =
            |(id, _, permit): &&_| self.replicas[id].machine.permits(self.now, permit);
        self.work.iter().filter(is_permitted).count()
    }

    /// Lets time pass, with a prompt network for all but those that are `cut_off`.
    pub fn run_for(&mut self, span: Duration, cut_off: &[usize]) {
        let end = self.now + span;
        loop {
            let connected =
                Vec::from_iter(self.ids().into_iter().filter(|id| !cut_off.contains(id)));
            while connected.iter().fold(false, |moved, id| self.settle(*id) | moved) {}
            if self.now == end {
                return;
            }
            let replicas = self.replicas.values().map(|replica| replica.machine.deadline());
            let deadlines = replicas.chain(self.leaders.values().map(Lease::deadline));
            self.now = deadlines.flatten().fold(end, Instant::min).max(self.now);
            self.check_safety();
            for id in self.ids() {
                self.replicas
                    .get_mut(&id)
                    .into_iter()
                    .for_each(|it| it.machine.handle_timeout(self.now));
                self.leaders
                    .get_mut(&id)
                    .into_iter()
                    .for_each(|leader| leader.handle_timeout(self.now));
                self.drain(id);
            }
        }
    }

    /// Who may begin work in each bucket that is open.
    pub fn holders(&self) -> BTreeMap<u32, usize> {
        let replicas = self.replicas.iter();
        replicas
            .flat_map(|(id, it)| it.machine.terms(self.now).map(|(bucket, _)| (bucket, *id)))
            .collect()
    }

    /// Checks that all buckets are open, that the shares are fair, and that no Lease is left over.
    pub fn assert_settled(&self, buckets: u32) -> BTreeMap<u32, usize> {
        let holders = self.holders();
        assert_eq!(holders.len(), buckets as usize, "{holders:?}");
        let share = holders.len() / self.replicas.len();
        for id in self.replicas.keys() {
            let held = holders.values().filter(|holder| *holder == id).count();
            assert!(held == share || held == share + 1, "{holders:?}");
        }
        let names = Vec::from_iter(self.server.leases.keys());
        assert_eq!(names.len(), 1 + self.replicas.len() + holders.len(), "{names:?}");
        holders
    }

    pub(super) fn ids(&self) -> Vec<usize> {
        self.replicas.keys().chain(self.leaders.keys()).copied().collect()
    }

    /// Ends all work, and every process that is not a replica with these settings.
    pub(super) fn keep_only(&mut self, config: &Config) {
        for id in self.ids() {
            if self.replicas.get(&id).is_none_or(|replica| replica.config != *config) {
                self.crash(id);
            }
        }
        (0..self.work.len()).for_each(|_| self.end_work(0));
    }

    pub(super) fn serve(&mut self, which: usize) {
        if let Some((id, request)) = pick(&mut self.requests, which) {
            self.answers.push((id, self.server.answer(request)));
        }
    }

    pub(super) fn fail(&mut self, which: usize) {
        use Output::{Delete, Read, Write};
        let request = which.checked_rem(self.requests.len()).map(|at| &self.requests[at]);
        if let Some((id, Read(ticket, _) | Write(ticket, ..) | Delete(ticket, ..))) = request {
            let failure = Failure::new(FailureKind::Connection, "injected");
            self.answers.push((*id, lease::Input::Failed(*ticket, failure)));
        }
    }

    pub(super) fn deliver(&mut self, which: usize) {
        let Some((id, answer)) = pick(&mut self.answers, which) else { return };
        match (self.replicas.get_mut(&id), self.leaders.get_mut(&id)) {
            (Some(replica), _) => replica.machine.handle(self.now, Input::Reply(answer)),
            (_, Some(leader)) => leader.handle(self.now, answer),
            _ => {}
        }
        self.drain(id);
        self.check_safety();
    }

    /// Returns whether there was anything to bring.
    pub(super) fn watch(&mut self, id: usize) -> bool {
        let Some(replica) = self.replicas.get_mut(&id) else { return false };
        let (events, watched) = match replica.watched {
            None => (self.server.list(), self.server.events.len()),
            Some(at) if at < self.server.events.len() => {
                (vec![self.server.events[at].clone()], at + 1)
            }
            Some(_) => return false,
        };
        replica.watched = Some(watched);
        events.into_iter().for_each(|event| replica.machine.handle(self.now, event));
        self.drain(id);
        true
    }

    /// Returns whether anything was under way.
    pub(super) fn settle(&mut self, id: usize) -> bool {
        for steps in 0..100_000 {
            if let Some(at) = self.answers.iter().position(|answer| answer.0 == id) {
                self.deliver(at);
            } else if let Some(at) = self.requests.iter().position(|request| request.0 == id) {
                self.serve(at);
            } else if !self.watch(id) {
                return steps > 0;
            }
        }
        panic!("process {id} makes requests without end");
    }

    fn next_process(&mut self) -> (usize, u64) {
        self.started += 1;
        (self.started, self.seed ^ (self.started as u64) << 32)
    }

    fn drain(&mut self, id: usize) {
        let mut outputs = Vec::new();
        if let Some(Replica { machine, .. }) = self.replicas.get_mut(&id) {
            machine.check_invariants().unwrap();
            outputs.extend(std::iter::from_fn(|| machine.poll_output()));
        }
        while let Some(output) = self.leaders.get_mut(&id).and_then(Lease::poll_output) {
            outputs.extend(match output {
                lease::Output::Read(ticket) => Some(Output::Read(ticket, Name::Set)),
                lease::Output::Write(ticket, write) => {
                    Some(Output::Write(ticket, Name::Set, write))
                }
                lease::Output::Finished => Some(Output::Finished),
                _ => None,
            });
        }
        for output in outputs {
            match output {
                Output::Read(..) | Output::Write(..) | Output::Delete(..) => {
                    self.requests.push((id, output.clone()));
                }
                Output::Finished => {
                    assert!(
                        self.work.iter().all(|work| work.0 != id),
                        "it left before its work ended"
                    );
                    self.crash(id);
                }
                _ => {}
            }
            self.trace.push((id, output));
        }
    }

    fn check_safety(&self) {
        let open = self.replicas.iter().flat_map(|(id, replica)| {
            replica.machine.terms(self.now).map(move |(bucket, _)| (bucket, *id))
        });
        let running = self.work.iter().filter_map(|(id, bucket, permit)| {
            self.replicas[id].machine.permits(self.now, permit).then_some((*bucket, *id))
        });
        let (mut workers, mut settings) = (BTreeMap::new(), None);
        for (bucket, id) in open.chain(running) {
            assert_eq!(*workers.entry(bucket).or_insert(id), id, "two work in bucket {bucket}");
            let config = &self.replicas[&id].config;
            assert_eq!(*settings.get_or_insert(config), config, "two with other settings work");
        }
        let leaders = self.leaders.keys().filter(|id| self.leads(**id)).count();
        assert!(leaders + usize::from(settings.is_some()) <= 1, "a leader does not work alone");
    }
}

fn pick<T>(items: &mut Vec<T>, which: usize) -> Option<T> {
    which.checked_rem(items.len()).map(|at| items.remove(at))
}
