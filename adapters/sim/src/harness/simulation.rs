//! The description of a test.

use std::error::Error;
use std::fmt;
use std::rc::Rc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use super::Env;
use super::operators::Operator;
use crate::checks::Accepted;
use crate::cluster::Cluster;
use crate::faults::Faults;
use crate::samples::Samples;

pub(crate) type Program =
    Rc<dyn Fn(Env) -> LocalBoxFuture<'static, Result<(), Box<dyn Error + Send + Sync>>>>;
type Test = dyn Fn(&Cluster) -> Result<(), String>;

pub(super) struct Assertion {
    pub(super) name: String,
    pub(super) test: Box<Test>,
}

/// A controller, the work that it is given, and what must be true of the result.
///
/// Each run has a cluster and a virtual clock of its own, and five phases:
///
/// 1. The [`setup`](Self::setup) runs.
/// 2. The controller, the [actors](Self::actor) and the [`workload`](Self::workload) start, and
///    faults strike for the [`fault_period`](Self::fault_period).
/// 3. Faults stop. After the [`convergence_period`](Self::convergence_period), the
///    [`eventually`](Self::eventually) checks must hold.
/// 4. Nothing may change for the [`quiet_period`](Self::quiet_period).
/// 5. The simulator edits and deletes objects, to see that the controller notices.
///
/// The result is then compared with that of a run without faults. [`Check`](crate::Check) lists what
/// is checked unasked.
/// The [crate documentation](crate) has an example.
///
/// # Limits
///
/// - Panics are heard through a panic hook. If your code sets its own hook later, and does not call the one
///   before, only a panic of the main future is seen. One in a thread that you start yourself is never seen.
/// - A loop that never awaits hangs the test.
/// - A run has a thread of its own, though your closures need not be `Send`. They must not hold a lock's guard
///   from outside the run, or keep one beyond it.
/// - tokio installs a signal's handler once for a program. If a run listens for a signal first, no other test
///   in that binary can catch it.
/// - `std::process::exit` ends all tests with an error, so let the operator's function return instead. It is
///   started again 5 s later.
#[must_use = "a simulation does nothing until it is run"]
pub struct Simulation {
    pub(super) operators: Vec<Operator>,
    pub(super) real_os: bool,
    pub(super) preparations: Vec<super::admission::Preparation>,
    pub(super) setup: Option<Program>,
    pub(super) workload: Option<Program>,
    pub(super) actors: Vec<Program>,
    pub(super) always: Vec<Assertion>,
    pub(super) eventually: Vec<Assertion>,
    pub(crate) accepted: Accepted,
    pub(crate) samples: Samples,
    pub(crate) compares_with_fresh_install: bool,
    pub(super) faults: Faults,
    pub(super) fault_period: Duration,
    pub(super) convergence_period: Option<Duration>,
    pub(super) quiet_period: Option<Duration>,
    pub(super) request_limit: u64,
    pub(super) change_limit: usize,
    pub(crate) workloads: bool,
}

impl Simulation {
    pub(crate) fn has_goal(&self) -> bool {
        !self.eventually.is_empty()
    }

    /// Starts describing a test of `controller`, which is called again after each crash.
    ///
    /// A crash drops its future and every task that it spawned. If it returns, those tasks end
    /// too, and it is started again five seconds later, as its container would be. The run fails
    /// if any of its tasks panics, or if it returns during the quiet period.
    pub fn new<F>(controller: impl Fn(Env) -> F + 'static) -> Self
    where
        F: Future<Output = ()> + 'static,
    {
        Self {
            operators: vec![Operator::new("controller", controller)],
            real_os: false,
            preparations: Vec::new(),
            setup: None,
            workload: None,
            actors: Vec::new(),
            always: Vec::new(),
            eventually: Vec::new(),
            accepted: Accepted::default(),
            samples: Samples::default(),
            compares_with_fresh_install: false,
            faults: Faults::default(),
            fault_period: Duration::from_secs(2 * 60),
            convergence_period: None,
            quiet_period: None,
            request_limit: 20_000,
            change_limit: 500,
            workloads: false,
        }
    }

    /// Prepares the cluster before anything else starts: CRDs, hooks, existing objects. It is
    /// also the place to reset fakes, since one seed takes several runs. A second setup runs after
    /// the first.
    pub fn setup<F>(mut self, setup: impl Fn(Env) -> F + 'static) -> Self
    where
        F: Future<Output = Result<(), Box<dyn Error + Send + Sync>>> + 'static,
    {
        self.setup = Some(then(self.setup.take(), Rc::new(move |env| setup(env).boxed_local())));
        self
    }

    /// Plays the user while faults are on. Its own requests meet none. A second workload runs
    /// after the first.
    ///
    /// It may outlast the fault period by an hour. In that time, only the faults next to its writes strike, and
    /// those that still wait for a request. If it waits for the controller, it should count its patience from
    /// [`Env::since_last_fault`].
    pub fn workload<F>(mut self, workload: impl Fn(Env) -> F + 'static) -> Self
    where
        F: Future<Output = Result<(), Box<dyn Error + Send + Sync>>> + 'static,
    {
        self.workload =
            Some(then(self.workload.take(), Rc::new(move |env| workload(env).boxed_local())));
        self
    }

    /// Adds a task that meets no faults and outlives crashes, such as a stand-in for a controller.
    pub fn actor<F>(mut self, actor: impl Fn(Env) -> F + 'static) -> Self
    where
        F: Future<Output = ()> + 'static,
    {
        self.actors.push(Rc::new(move |env| actor(env).map(Ok).boxed_local()));
        self
    }

    /// Adds a check that must hold after each phase and after every request that stores a change.
    ///
    /// Changes that the server makes within one request, or that are written through
    /// `Cluster::client`, may be seen together. A change to a fake is seen at the next stored
    /// change, or at the end of the phase.
    pub fn always(
        mut self,
        name: impl Into<String>,
        check: impl Fn(&Cluster) -> Result<(), String> + 'static,
    ) -> Self {
        self.always.push(Assertion { name: name.into(), test: Box::new(check) });
        self
    }

    /// Adds a check that must hold at the end of the convergence period, and of the quiet period.
    pub fn eventually(
        mut self,
        name: impl Into<String>,
        check: impl Fn(&Cluster) -> Result<(), String> + 'static,
    ) -> Self {
        self.eventually.push(Assertion { name: name.into(), test: Box::new(check) });
        self
    }

    /// Chooses the faults. The default is [`Faults::all`].
    pub fn faults(self, faults: Faults) -> Self {
        Self { faults, ..self }
    }

    /// Sets how long faults last: two minutes by default, and always until 30 seconds after the
    /// workload returns.
    ///
    /// # Panics
    ///
    /// If it is longer than a day.
    #[track_caller]
    pub fn fault_period(self, fault_period: Duration) -> Self {
        const DAY: Duration = Duration::from_secs(24 * 60 * 60);
        assert!(fault_period <= DAY, "a fault period is at most a day, not {fault_period:?}");
        Self { fault_period, ..self }
    }

    /// Sets exactly how long the controller has to recover. By default it has six minutes, or up to
    /// thirty while it has yet to retry a request or a watch that failed.
    pub fn convergence_period(self, convergence_period: Duration) -> Self {
        Self { convergence_period: Some(convergence_period), ..self }
    }

    /// Sets how long the cluster must then stay unchanged. The default is 11 minutes, and for every
    /// fourth seed 65 minutes, so that it meets an hourly requeue. That ends early once the controller
    /// has made 400 requests, or in every sixteenth seed 4,000.
    pub fn quiet_period(self, quiet_period: Duration) -> Self {
        Self { quiet_period: Some(quiet_period), ..self }
    }

    /// Sets how many requests, or stored changes, make a run a hot loop: 20,000 by default. From
    /// the quiet period on, the count starts again every ten minutes. Leases do not count.
    pub fn request_limit(self, request_limit: u64) -> Self {
        Self { request_limit, ..self }
    }

    /// Sets how many changes to one object within 30 seconds make a hot loop: 500 by default.
    /// Ignored fields count too.
    pub fn change_limit(self, change_limit: usize) -> Self {
        Self { change_limit, ..self }
    }

    /// The steps that are drawn from samples come last, so they find what the others have made.
    pub(super) fn whole_workload(&self) -> Option<Program> {
        match self.samples.workload() {
            Some(steps) => Some(then(self.workload.clone(), steps)),
            None => self.workload.clone(),
        }
    }
}

fn then(first: Option<Program>, second: Program) -> Program {
    let Some(first) = first else { return second };
    Rc::new(move |env| {
        let (first, second) = (first(env.clone()), second.clone());
        async move {
            first.await?;
            second(env).await
        }
        .boxed_local()
    })
}

impl fmt::Debug for Simulation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let checks: Vec<_> =
            self.always.iter().chain(&self.eventually).map(|check| &check.name).collect();
        f.debug_struct("Simulation")
            .field("checks", &checks)
            .field("faults", &self.faults)
            .finish_non_exhaustive()
    }
}
