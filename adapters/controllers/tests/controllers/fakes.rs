//! A sink that follows a script, and failures that follow a seed.

#[path = "../../../cli/src/demo/stand_ins.rs"]
mod stand_ins;

use std::sync::Arc;

use keelwatch_kube::Errors;
use keelwatch_kube::registrar::{Held, Watches, Write, async_trait};
use keelwatch_sim::{Check, Faults, Simulation};
use keelwatch_testbed::eventually;
use parking_lot::Mutex;

pub(crate) use stand_ins::{FlakyBackend, Hazards, injected};
use stand_ins::{FlakyWatches, Keeper, MemorySink, Slip, Versions};

type Script = Box<dyn FnMut(&[Write]) -> Result<(), Errors<usize>> + Send>;

pub(crate) type Memory = MemorySink<Scripted>;

#[derive(Default)]
pub(crate) struct Scripted {
    log: Mutex<Vec<String>>,
    /// Decides each answer.
    pub(crate) script: Mutex<Option<Script>>,
    /// Hold this to stall it.
    pub(crate) turnstile: tokio::sync::Mutex<()>,
}

impl Memory {
    /// Each object as `Kind key`.
    pub(crate) fn names(&self) -> Vec<String> {
        self.objects.lock().keys().map(|id| format!("{} {}", id.kind().kind(), id.key())).collect()
    }

    /// The writes since the last call, sorted, as `+Kind key` and `-Kind key`.
    pub(crate) fn take_log(&self) -> Vec<String> {
        let mut log = std::mem::take(&mut *self.keeper.log.lock());
        log.sort();
        log
    }

    pub(crate) async fn comes_to_hold(&self, names: &[&str]) {
        eventually(&format!("the sink to hold {names:?}"), async || self.names() == names).await;
    }
}

#[async_trait]
impl Keeper for Scripted {
    async fn answer(&self, writes: &[Write]) -> Result<(), Errors<usize>> {
        drop(self.turnstile.lock().await);
        self.script.lock().as_mut().map_or(Ok(()), |script| script(writes))
    }

    fn stored(&self, held: &Held, _: Option<String>, now: &Versions) {
        let sign = if now.contains_key(held) { '+' } else { '-' };
        self.log.lock().push(format!("{sign}{} {}", held.kind().kind(), held.key()));
    }
}

/// Seeded failures, which a test can switch on and off.
pub(crate) struct Dice {
    rng: Mutex<fastrand::Rng>,
    pub(crate) percent: Mutex<u8>,
}

impl Dice {
    pub(crate) fn new(seed: u64, percent: u8) -> Arc<Self> {
        Arc::new(Self {
            rng: Mutex::new(fastrand::Rng::with_seed(seed)),
            percent: Mutex::new(percent),
        })
    }

    pub(crate) fn fail(&self) -> bool {
        self.rng.lock().u8(0..100) < *self.percent.lock()
    }
}

/// Fails starts and stops one by one, and whole calls after doing them.
pub(crate) fn flaky(inner: impl Watches, dice: Arc<Dice>) -> impl Watches {
    FlakyWatches { inner, slips: move |_: Slip| dice.fail() }
}

/// For a test that tries every moment of one short life: one run, long enough for a crash, a
/// listing and a repair.
pub(crate) fn briefly(simulation: Simulation, faults: Faults) -> Simulation {
    let minute = std::time::Duration::from_secs(60);
    let checks = [Check::EndState, Check::Churn, Check::Backwards, Check::Deletion, Check::Drift];
    let single = checks.into_iter().fold(simulation, |single, check| single.accept(check, "*"));
    single.faults(faults).fault_period(minute).convergence_period(minute).quiet_period(minute)
}
