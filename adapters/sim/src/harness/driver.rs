//! Keeps one run going: records what is stored, lets faults strike, and looks after the processes.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::spawn_local;
use tokio::time::{Instant, sleep_until};

use super::hosts::Hosts;
use super::panics::Panic;
use super::processes::Processes;
use super::simulation::Assertion;
use super::tasks::{Exit, Tasks};
use super::trial::Trial;
use super::{Author, Event, Record, Role, Run, Simulation, Violation, caught};
use crate::checks::{Bursts, Check, culprit, disturbance};
use crate::cluster::Cluster;
use crate::faults::Network;

/// Once faults have stopped, the limit on requests holds for each such stretch.
const LIMIT_PERIOD: Duration = Duration::from_secs(10 * 60);
/// A real collector has a rate limit, which keeps a stale cache from racing it.
const COLLECTOR_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Phase {
    Setup,
    Faults,
    Convergence,
    Quiet,
    /// The simulator edits and deletes, so the test's own checks no longer apply.
    Probes,
}

pub(super) async fn drive(
    simulation: &Simulation,
    hosts: Rc<Hosts>,
    trial: &Trial,
) -> (Run, Option<Violation>) {
    let mut driver = Driver::new(simulation, hosts, trial);
    let mut violation = driver.phases().await.err();
    driver.network.cluster.drop_webhooks();
    let injector = driver.network.injector.lock();
    let run = Run {
        seed: trial.seeds.user,
        timeline: driver.network.journal.finish(driver.origin),
        simulated: driver.simulated.unwrap_or_else(|| driver.origin.elapsed()),
        struck: injector.struck().to_vec(),
        changes: injector.changes() as usize,
        settled: driver.settled,
        is_compared: None,
    };
    if let Some(violation) = violation.as_mut().filter(|_| driver.over_limit)
        && let Some(culprit) = culprit(&run.timeline)
    {
        violation.message = format!("{culprit}: {}", violation.message);
    }
    (run, violation)
}

pub(crate) struct Driver<'a> {
    pub(crate) simulation: &'a Simulation,
    pub(crate) network: Arc<Network>,
    pub(super) trial: &'a Trial,
    pub(super) tasks: Tasks,
    pub(super) processes: Processes<'a>,
    pub(super) phase: Phase,
    pub(super) origin: Instant,
    /// Whether the setup or the workload is still running.
    pub(super) awaiting: bool,
    /// The first write that the quiet period has not allowed.
    pub(super) disturbance: Option<Violation>,
    /// The revision and the time at which the probes began.
    pub(super) settled: Option<u64>,
    pub(super) simulated: Option<Duration>,
    bursts: Bursts,
    writes: u64,
    /// When the count towards the limit began, and what was counted before.
    tally: (Instant, u64),
    over_limit: bool,
}

impl<'a> Driver<'a> {
    fn new(simulation: &'a Simulation, hosts: Rc<Hosts>, trial: &'a Trial) -> Self {
        let (chance, processes) = (trial.seeds.chance, simulation.processes().count());
        let network = Network::new(chance, Cluster::new(chance), processes, trial.pace.clone());
        Self {
            simulation,
            trial,
            tasks: Tasks::new(network.clone(), hosts, trial.seeds),
            processes: Processes::new(simulation, network.clone()),
            network,
            phase: Phase::Setup,
            origin: Instant::now(),
            awaiting: false,
            disturbance: None,
            settled: None,
            simulated: None,
            bursts: Bursts::default(),
            writes: 0,
            tally: (Instant::now(), 0),
            over_limit: false,
        }
    }

    /// Returns whether it is `done` before the `end`.
    pub(crate) async fn run_until(
        &mut self,
        end: Instant,
        done: impl Fn(&Self) -> bool,
    ) -> Result<bool, Violation> {
        let mut timer = std::pin::pin!(sleep_until(end));
        loop {
            self.tasks.hosts.check()?;
            self.hear_panics()?;
            self.observe()?;
            self.reap()?;
            let deadline = if self.phase == Phase::Setup { None } else { self.inject() };
            if done(self) {
                return Ok(true);
            } else if Instant::now() >= end {
                return Ok(false);
            }
            let deadline = deadline.map_or(end, |deadline| deadline.min(end));
            if timer.deadline() != deadline {
                timer.as_mut().reset(deadline);
            }
            tokio::select! {
                biased;
                () = self.network.attention.notified() => {}
                () = self.tasks.hosts.panics.alarm.notified() => {}
                () = self.network.cluster.changed(self.network.checked()) => {}
                () = &mut timer => {}
            }
        }
    }

    fn hear_panics(&self) -> Result<(), Violation> {
        let panics = std::mem::take(&mut *self.tasks.hosts.panics.unclaimed.lock());
        for who in panics.iter().filter_map(|panic| panic.process) {
            self.network.journal.record(Event::Life(Role::Controller(who), "panics"));
        }
        panics.iter().try_for_each(|panic| match panic.process {
            Some(who) => self.judge_panic(panic, Check::Panic.name(), &format!("{who} ")),
            None if self.simulation.has_simulated_os() => Ok(()),
            None => self.judge_panic(panic, Check::Panic.name(), "a task "),
        })
    }

    fn judge_panic(&self, panic: &Panic, check: &str, who: &str) -> Result<(), Violation> {
        let text = panic.to_string();
        if self.tasks.hosts.panics.accepts(&text) {
            return Ok(());
        }
        let start = panic.message.chars().take_while(|letter| *letter != '\n').take(60);
        Err(Violation::new(check, format!("{who}{text}")).case(Check::Panic, start.collect()))
    }

    /// Records and checks whatever has been stored since the last look.
    fn observe(&mut self) -> Result<(), Violation> {
        let network = self.network.clone();
        if let Some(message) = network.hook_panic.get() {
            return Err(Violation::new("hook", message));
        }
        if let Some((check, message)) = network.cluster.complaint() {
            return Err(Violation::new(check, message));
        }
        if let Some(message) = network.cluster.workloads_panic() {
            return Err(Violation::new("workloads", message));
        }
        if network.checked() < network.cluster.revision() {
            let (mut verdict, writes) = (Ok(()), network.cluster.writes_since(network.checked()));
            let revision = network.checked() + writes.len() as u64;
            for write in writes {
                let is_by_workloads = network.cluster.is_by_workloads(&write);
                let record = network.journal.history().add(write, is_by_workloads);
                verdict = verdict.and(self.note(record));
            }
            self.check(&self.simulation.always)?;
            verdict?;
            network.mark_checked(revision);
        }

        let (count, limit) =
            (network.journal.requests().max(self.writes), self.simulation.request_limit);
        if count - self.tally.1 > limit {
            self.over_limit = true;
            let message =
                format!("more than {limit} requests or changes (see `Simulation::request_limit`)");
            return Err(Violation::new(Violation::HOT_LOOP, message));
        }
        let is_drawn_out = self.phase >= Phase::Quiet || !self.trial.pace.pause.is_zero();
        if is_drawn_out && self.tally.0.elapsed() > LIMIT_PERIOD {
            self.tally = (Instant::now(), count);
        }
        Ok(())
    }

    fn note(&mut self, record: Arc<Record>) -> Result<(), Violation> {
        let journal = &self.network.journal;
        if matches!(record.author, Author::Workloads) {
            let headline = crate::workloads::headline(&record.write);
            headline.into_iter().for_each(|headline| journal.record(Event::Workloads(headline)));
            return Ok(());
        }
        self.writes += u64::from(*record.write.collection != *super::history::LEASES);
        if self.phase == Phase::Quiet && self.disturbance.is_none() {
            self.disturbance = disturbance(&record, &self.simulation.accepted);
        }
        if record.is_by_controller() && journal.history().is_stillborn(&record) {
            self.network.injector.lock().lag_collector(COLLECTOR_PAUSE);
        }
        let verdict = self.bursts.count(&record, self.simulation.change_limit);
        self.over_limit |= verdict.is_err();
        journal.record(Event::Write(record));
        verdict
    }

    /// A run that is only there to be compared with leaves out the test's own checks.
    pub(super) fn check(&self, assertions: &[Assertion]) -> Result<(), Violation> {
        if !self.trial.is_judged || matches!(self.phase, Phase::Setup | Phase::Probes) {
            return Ok(());
        }
        assertions.iter().try_for_each(|Assertion { name, test }| {
            caught(|| test(&self.network.cluster))
                .flatten()
                .map_err(|message| Violation::new(name, message))
        })
    }

    fn reap(&mut self) -> Result<(), Violation> {
        for (role, exit) in self.tasks.exits() {
            let has_returned = matches!(exit, Exit::Returned);
            let ending = if has_returned { "returns" } else { "fails" };
            self.network.journal.record(Event::Life(role, ending));
            match exit {
                Exit::Returned => {}
                Exit::Panicked(panic) => self.judge_panic(&panic, role.name(), "")?,
                Exit::Failed(violation) => return Err(violation),
            }
            match role {
                Role::Setup | Role::Workload => self.awaiting = false,
                Role::Controller(_) if self.phase == Phase::Quiet && has_returned => {
                    let message = "it returned in the quiet period, long after the last fault: \
                                   a controller must keep running, and await the tasks it spawns";
                    return Err(Violation::new(role.name(), message));
                }
                Role::Controller(incarnation) => self.processes.ended(incarnation, has_returned),
                Role::Actor(_) | Role::Webhook | Role::Rival | Role::Probe => {}
            }
        }
        Ok(())
    }

    /// Lets timed faults strike, carries out crashes and restarts, and says when to look again.
    fn inject(&mut self) -> Option<Instant> {
        self.network.injector.lock().advance();
        self.processes.reconcile(&self.tasks);
        let mut injector = self.network.injector.lock();
        for errand in injector.errands.drain(..) {
            spawn_local(errand.run(self.network.clone()));
        }
        injector.deadline()
    }
}
