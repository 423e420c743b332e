//! The ways to run a simulation.

use std::io::{Write, stderr};
use std::num::NonZero;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::aim::{Turn, turns};
use super::replay::{Request, VARIABLE};
use super::trial::{Haste, Judge};
use super::{FailedRun, Replay, Report, Run, Simulation, page, shrink};

const PROGRESS_PERIOD: Duration = Duration::from_secs(5);

type Failure = (Replay, Box<FailedRun>);

impl Simulation {
    /// Does a [`search`](Self::search), unless `KEELWATCH_SEED` asks for something else. If that is
    /// a [`Replay`], it runs only that, and prints its whole timeline to standard error. If it is a
    /// range, such as `100..5000`, it searches those seeds.
    ///
    /// On a failure it writes [`Report::html`] to a file in Cargo's target folder, and gives its path.
    ///
    /// # Panics
    ///
    /// With the [`Report`] of the first seed that fails; if there are no seeds; if
    /// `KEELWATCH_SEED` is malformed; and as [`replay`](Self::replay) does.
    #[track_caller]
    pub fn assert_seeds(&self, seeds: impl IntoIterator<Item = u64>) {
        let mut seeds = seeds.into_iter().peekable();
        assert!(seeds.peek().is_some(), "assert_seeds was given no seeds");
        fail_with(match Request::from_environment() {
            None => self.search(seeds),
            Some(Request::Seeds(seeds)) => self.search(seeds),
            Some(Request::Replay(replay)) => self.print_replay(replay),
        });
    }

    /// Does what [`assert_seeds`](Self::assert_seeds) does on all cores, and prints its progress
    /// every five seconds.
    ///
    /// `simulation` is called once for each core. The runs overlap, so make fakes inside it, and keep
    /// none in a static.
    ///
    /// ```
    /// use keelwatch_sim::Simulation;
    /// # async fn run(_: kube::Client) { std::future::pending().await }
    ///
    /// Simulation::assert_seeds_in_parallel(|| Simulation::new(|env| run(env.client())), 0..20);
    /// ```
    ///
    /// # Panics
    ///
    /// As `assert_seeds` does.
    #[track_caller]
    pub fn assert_seeds_in_parallel(
        simulation: impl Fn() -> Self + Sync,
        seeds: impl IntoIterator<Item = u64, IntoIter: Send>,
    ) {
        let mut seeds = seeds.into_iter().peekable();
        match (seeds.peek(), Request::from_environment()) {
            (Some(_), None) => fail_with(Self::search_in_parallel(simulation, seeds)),
            (Some(_), Some(Request::Seeds(seeds))) => {
                fail_with(Self::search_in_parallel(simulation, seeds));
            }
            _ => simulation().assert_seeds(seeds),
        }
    }

    fn search_in_parallel(
        simulation: impl Fn() -> Self + Sync,
        seeds: impl Iterator<Item = u64> + Send,
    ) -> Option<Report> {
        let (progress, tally) = (Progress::new(seeds.size_hint().1), Tally::default());
        let queue = Mutex::new(Some(seeds.zip(turns()).enumerate()));
        let work = || {
            let simulation = simulation();
            loop {
                let (place, (seed, turn)) = queue.lock().as_mut()?.next()?;
                if let Err(failure) = simulation.try_seed(seed, turn, &tally) {
                    *queue.lock() = None;
                    return Some((place, failure));
                }
                progress.count();
            }
        };
        let first = thread::scope(|scope| {
            let cores = thread::available_parallelism().map_or(1, NonZero::get);
            let workers = Vec::from_iter((0..cores).map(|_| scope.spawn(work)));
            let outcomes = workers.into_iter().map(|worker| worker.join());
            let failures = outcomes
                .filter_map(|ended| ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            failures.min_by_key(|(place, _)| *place)
        });
        first.map(|(_, failure)| simulation().explain(failure))
    }

    /// Runs each seed until one fails, and returns its report.
    ///
    /// After each seed's random schedule come up to six runs with one aimed fault, such as a crash
    /// or a lost reply, until each of up to 120 targets has been tried twice:
    ///
    /// | Target | Fault |
    /// |---|---|
    /// | Each distinct write of the controller | A crash before its reply; a lost reply |
    /// | Its creations and status writes | A cache that lacks that write |
    /// | Its status writes to an object that is later made again | A delay until then |
    /// | Its other writes to a user's object | A rival's write |
    /// | The workload's deletions | A crash; a lagging collector |
    /// | The workload's last edit of an object | Time travel |
    ///
    /// # Panics
    ///
    /// As [`run`](Self::run) does.
    pub fn search(&self, seeds: impl IntoIterator<Item = u64>) -> Option<Report> {
        let (mut seeds, tally) = (seeds.into_iter().zip(turns()), Tally::default());
        let failure = seeds.find_map(|(seed, turn)| self.try_seed(seed, turn, &tally).err());
        failure.map(|failure| self.explain(failure))
    }

    /// Runs one seed's random schedule, with the clean runs that it is compared with.
    ///
    /// # Panics
    ///
    /// If called inside a tokio runtime: use `#[test]`, not `#[tokio::test]`.
    pub fn run(&self, seed: u64) -> Result<Run, Box<FailedRun>> {
        self.replay(&seed.into())
    }

    /// Runs one seed and, if it fails, runs it again to see that it repeats and then shrinks it,
    /// in up to about 150 runs.
    ///
    /// # Panics
    ///
    /// As [`run`](Self::run) does.
    pub fn diagnose(&self, seed: u64) -> Option<Report> {
        self.run(seed).err().map(|failure| self.explain((seed.into(), failure)))
    }

    /// Runs a seed with some of its faults and writes, such as a [`Report::replay`].
    ///
    /// # Panics
    ///
    /// If it names a fault that the seed does not draw, and as [`run`](Self::run) does.
    pub fn replay(&self, replay: &Replay) -> Result<Run, Box<FailedRun>> {
        Judge::new(self, replay.seed).run(replay)
    }

    fn try_seed(&self, seed: u64, turn: Turn, tally: &Tally) -> Result<(), Failure> {
        let judge = Judge::new(self, seed);
        let aimed = turn.claim(judge.aimed());
        let attempt = |replay| judge.run(&replay).map_err(|failure| (replay, failure));
        let with_only = |keep| attempt(Replay { keep: Some(keep), ..seed.into() }).map(drop);
        tally.count(attempt(seed.into())?.is_compared);
        if judge.lacks_clean_run() && !self.faults.is_scripted() {
            with_only(Vec::new())?;
        }
        let is_suspect = |id: &usize| {
            let replay = Replay { keep: Some(vec![*id]), ..seed.into() };
            judge.hurry(&replay, Haste::SkipsQuietAndDrift).is_err()
        };
        aimed.into_iter().filter(is_suspect).try_for_each(|id| with_only(vec![id]))
    }

    fn explain(&self, (replay, failure): Failure) -> Report {
        shrink::diagnose(&Judge::new(self, replay.seed), replay, *failure)
    }

    fn print_replay(&self, replay: Replay) -> Option<Report> {
        if self.has_simulated_os() {
            // A report is of a later run too; see `shrink::diagnose`.
            eprintln!("Running once first, to initialise the program's statics.");
            _ = self.replay(&replay);
            eprintln!("Replaying {replay}.");
        }
        let result = self.replay(&replay);
        let run = result.as_ref().unwrap_or_else(|failure| failure.run());
        eprintln!("Timeline of {VARIABLE}={replay}:\n{}", run.timeline());
        result.err().map(|failure| self.explain((replay, failure)))
    }
}

#[track_caller]
fn fail_with(report: Option<Report>) {
    if let Some(report) = report {
        panic!("{report}\n{}", page::save(&report));
    }
}

/// How many seeds could not be compared with a clean run, and how many could.
#[derive(Default)]
struct Tally([AtomicU32; 2]);

impl Tally {
    const TELLING: u32 = 10;

    fn count(&self, is_compared: Option<bool>) {
        let Some(is_compared) = is_compared else { return };
        let count = self.0[usize::from(is_compared)].fetch_add(1, Relaxed) + 1;
        if count == Self::TELLING && self.0[1].load(Relaxed) == 0 {
            let test = thread::current().name().unwrap_or("simulation").to_owned();
            let why = "what the workload writes depends on the faults";
            _ = writeln!(
                stderr(),
                "{test}: no seed so far could be compared with a clean run: {why}"
            );
        }
    }
}

struct Progress {
    test: String,
    total: Option<usize>,
    began: Instant,
    /// How many seeds have passed, and when that was last said.
    state: Mutex<(usize, Instant)>,
}

impl Progress {
    fn new(total: Option<usize>) -> Self {
        let (test, began) =
            (thread::current().name().unwrap_or("simulation").into(), Instant::now());
        Self { test, total, began, state: Mutex::new((0, began)) }
    }

    fn count(&self) {
        let (passed, said) = &mut *self.state.lock();
        *passed += 1;
        if said.elapsed() >= PROGRESS_PERIOD {
            *said = Instant::now();
            let total = self.total.map(|total| format!(" of {total}")).unwrap_or_default();
            let seconds = self.began.elapsed().as_secs();
            // Not `eprintln!`, which `cargo test` holds back until the end.
            _ = writeln!(stderr(), "{}: {passed}{total} seeds passed in {seconds} s", self.test);
        }
    }
}
