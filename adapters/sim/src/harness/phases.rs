//! Takes one run through its phases: setup, faults, convergence, quiet and probes.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use http::Method;
use serde_json::Value;
use tokio::task::spawn_local;
use tokio::time::Instant;

use super::driver::{Driver, Phase};
use super::simulation::Program;
use super::trial::Haste;
use super::{Event, Role, Violation, later};
use crate::checks::{self, Check};

pub(crate) const MINUTE: Duration = Duration::from_secs(60);
/// How long a setup may take, and a workload outlast the fault period, before it counts as stuck.
const PATIENCE: Duration = MINUTE.saturating_mul(60);
/// How long faults outlast the workload. Nothing later repairs what its last write leaves undone,
/// so the controller's answer to that one must meet them too.
const AFTERMATH: Duration = Duration::from_secs(30);
/// A watch timeout of five minutes, and the longest single backoff of a watch.
pub(crate) const CONVERGENCE: Duration = MINUTE.saturating_mul(6);
/// How long after the last fault a controller may still be backing off.
pub(crate) const LONGEST_BACKOFF: Duration = MINUTE.saturating_mul(30);
/// Long enough for a requeue after ten minutes, and for one after an hour.
const QUIET: Duration = MINUTE.saturating_mul(11);
const LONG_QUIET: Duration = MINUTE.saturating_mul(65);
/// A controller that sends this many requests while quiet is too dear to follow for the hour, as a
/// rule. Ten times as many let one that renews a Lease get there now and then.
const BUSY: u64 = 400;

pub(super) const RESTART: &str = "the probe kills the operator, to see if a new one does better";

impl Driver<'_> {
    pub(super) async fn phases(&mut self) -> Result<(), Violation> {
        self.set_up().await?;
        self.work().await?;
        self.settle().await?;
        self.settled = Some(self.network.checked());
        self.simulated = Some(self.origin.elapsed());
        self.network.journal.mark_settled();
        self.phase = Phase::Probes;
        if self.trial.is_judged && self.trial.haste < Haste::SkipsQuietAndDrift {
            checks::probe_drift(self, self.trial.seeds.user).await?;
        }
        checks::probe_deletion(self).await
    }

    async fn set_up(&mut self) -> Result<(), Violation> {
        let simulation = self.simulation;
        self.pass_until(self.origin + self.trial.delay).await?;
        self.origin = Instant::now();
        if simulation.workloads {
            self.network.cluster.workloads();
        }
        self.tasks.prepare(&simulation.preparations)?;
        self.finish(Role::Setup, simulation.setup.as_ref(), self.origin).await?;
        simulation.choose_accounts(&self.network.cluster)?;
        self.tasks.prepare(&simulation.preparations)?;
        self.finish(Role::Setup, self.trial.install.as_ref(), self.origin).await
    }

    async fn work(&mut self) -> Result<(), Violation> {
        let (simulation, trial) = (self.simulation, self.trial);
        (self.phase, self.origin) = (Phase::Faults, Instant::now());
        self.check(&simulation.always)?;
        for (number, actor) in (1..).zip(&simulation.actors) {
            self.tasks.spawn(Role::Actor(number), actor);
        }
        self.processes.reconcile(&self.tasks);
        self.network.injector.lock().start(trial.schedule.clone());
        if !trial.head_start.is_zero() {
            self.pass_until(self.origin + trial.head_start).await?;
        }
        let mut end = self.origin + simulation.fault_period;
        if let Some(workload) = simulation.whole_workload().filter(|_| trial.install.is_none()) {
            let pauses = trial.pace.pause * trial.most_changes;
            self.finish(Role::Workload, Some(&workload), end + pauses).await?;
            end = end.max(Instant::now() + AFTERMATH);
        }
        self.pass_until(end).await
    }

    async fn settle(&mut self) -> Result<(), Violation> {
        let simulation = self.simulation;
        self.network.journal.record(Event::Note("faults stop"));
        self.network.stop_faults();
        self.phase = Phase::Convergence;
        let (stopped, period) =
            (Instant::now(), simulation.convergence_period.unwrap_or(CONVERGENCE));
        self.pass_until(later(stopped, period)).await?;
        // What may still change in the quiet period must have as long to do so in both runs.
        let is_compared_early =
            !self.trial.is_judged && !simulation.accepted.has_case_of(Check::Quiet);
        if is_compared_early || self.trial.haste > Haste::None {
            return self.converge(stopped, period).await;
        }
        loop {
            self.converge(stopped, period).await?;
            self.stay_quiet(stopped).await?;
            match self.disturbance.take() {
                None => return self.check(&simulation.eventually),
                Some(violation) if !self.may_be_backing_off(stopped) => return Err(violation),
                Some(_) => self.network.journal.record(Event::Note("that may be a late retry")),
            }
            self.phase = Phase::Convergence;
            self.pass_until(Instant::now() + MINUTE).await?;
        }
    }

    async fn converge(&mut self, stopped: Instant, period: Duration) -> Result<(), Violation> {
        loop {
            while let Some(end) = self.network.cluster.convergence_end(stopped, period) {
                self.pass_until(end).await?;
            }
            match self.check(&self.simulation.eventually) {
                Err(_) if self.may_be_backing_off(stopped) => {}
                verdict => return verdict,
            }
            self.pass_until(Instant::now() + MINUTE).await?;
        }
    }

    /// A test that sets the convergence period means exactly that.
    fn may_be_backing_off(&self, stopped: Instant) -> bool {
        let processes = &self.network.injector.lock().processes;
        self.simulation.convergence_period.is_none()
            && stopped.elapsed() < LONGEST_BACKOFF
            && processes.iter().any(|process| process.may_be_backing_off(CONVERGENCE))
    }

    /// Ends early at a disturbance.
    async fn stay_quiet(&mut self, stopped: Instant) -> Result<(), Violation> {
        self.network.journal.record(Event::Note("the quiet period begins"));
        self.phase = Phase::Quiet;
        let (start, chosen) = (Instant::now(), self.simulation.quiet_period);
        let seed = self.trial.seeds.user;
        let busy = self.network.journal.requests()
            + if seed.is_multiple_of(16) { 10 * BUSY } else { BUSY };
        let is_disturbed = |driver: &Self| driver.disturbance.is_some();
        self.run_until(later(start, chosen.unwrap_or(QUIET)), is_disturbed).await?;
        if chosen.is_none() && self.may_be_backing_off(stopped) {
            // A minute short, so that a write at the very end still counts as a retry.
            self.run_until(stopped + LONGEST_BACKOFF - MINUTE, is_disturbed).await?;
        }
        // A requeue is the same in every seed, so only some need wait for a rare one.
        if chosen.is_none() && seed.is_multiple_of(4) {
            let is_busy = |driver: &Self| driver.network.journal.requests() > busy;
            self.run_until(start + LONG_QUIET, |driver| is_disturbed(driver) || is_busy(driver))
                .await?;
        }
        self.check(&self.simulation.always)
    }

    async fn finish(
        &mut self,
        role: Role,
        program: Option<&Program>,
        expected: Instant,
    ) -> Result<(), Violation> {
        self.awaiting = program.map(|program| self.tasks.spawn(role, program)).is_some();
        if !self.run_until(expected + PATIENCE, |driver| !driver.awaiting).await? {
            return Err(Violation::new(role.name(), "still not finished after a simulated hour"));
        }
        Ok(())
    }

    pub(crate) async fn pass_until(&mut self, end: Instant) -> Result<(), Violation> {
        self.run_until(end, |_| false).await?;
        // A check may look at fakes, which change without a write.
        self.check(&self.simulation.always)
    }

    /// Writes to an object as a probe, and says whether the server agreed.
    pub(crate) async fn probe(
        &mut self,
        method: Method,
        object: &Value,
        body: Value,
    ) -> Result<bool, Violation> {
        let Some(path) = self.network.cluster.path_of(object) else { return Ok(false) };
        let network = self.network.clone();
        self.perform(
            async move { network.request(Role::Probe, method, &path, &body).await.is_ok() },
        )
        .await
    }

    /// Keeps the run going until some requests are answered, and says whether they succeeded.
    pub(crate) async fn perform(
        &mut self,
        requests: impl Future<Output = bool> + 'static,
    ) -> Result<bool, Violation> {
        let answer = Rc::new(Cell::new(None));
        let answered = answer.clone();
        spawn_local(async move { answered.set(Some(requests.await)) });
        self.run_until(Instant::now() + PATIENCE, |_| answer.get().is_some()).await?;
        Ok(answer.get() == Some(true))
    }

    pub(crate) fn restart_processes(&mut self) {
        self.network.journal.record(Event::Note(RESTART));
        self.network
            .injector
            .lock()
            .processes
            .iter_mut()
            .for_each(|process| process.fence(Duration::ZERO));
    }
}
