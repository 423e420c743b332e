//! Turns a seed into a schedule of faults.

use std::time::Duration;

use fastrand::Rng;

use super::{Fault, FaultKind, RequestClass, mix};

/// Each of the workload's first writes has the same chance of a fault. Later ones have less and
/// less, so that a large workload is not buried.
const DENSE_CHANGES: u32 = 24;
const LAST_CHANGE: u32 = 1024;
/// That of a Pod which sets none.
const GRACE_PERIOD: Duration = Duration::from_secs(30);
/// New kinds go after these.
const STANDARD_KINDS: usize = 12;

/// Which faults a [`Simulation`](crate::Simulation) injects, and how many.
///
/// Each seed turns on a different subset of the allowed kinds: a bug that needs one kind many
/// times over is rarely met while all the others are interfering.
///
/// ```
/// use keelwatch_sim::{FaultKind, Faults};
///
/// let gentle = Faults::all().without([FaultKind::ServerRestart]).rate(0.5);
/// let crashes = Faults::only([FaultKind::Crash, FaultKind::LostReply]).weight(FaultKind::Crash, 3);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Faults {
    weights: [u16; FaultKind::ALL.len()],
    rate: f64,
    script: Vec<Fault>,
}

impl Default for Faults {
    fn default() -> Self {
        Self::all()
    }
}

impl Faults {
    /// The kinds of the first release, for a test that an update must not fail with a new kind.
    pub fn standard() -> Self {
        Self::only(FaultKind::ALL.into_iter().take(STANDARD_KINDS))
    }

    /// Every kind, including any that a later release adds. This is the default.
    pub fn all() -> Self {
        Self::only(FaultKind::ALL)
    }

    /// No faults. Requests still take a few seeded milliseconds.
    pub fn none() -> Self {
        Self { weights: [0; _], rate: 1.0, script: Vec::new() }
    }

    /// These kinds and no others.
    pub fn only(kinds: impl IntoIterator<Item = FaultKind>) -> Self {
        kinds.into_iter().fold(Self::none(), |faults, kind| faults.weight(kind, 1))
    }

    /// Exactly these faults, whatever the seed.
    ///
    /// A fault is due at a time ([`Fault::at`]), or just before a write of the workload ([`Fault::at_change`]).
    /// With [`Fault::on`] it then waits for a certain request. It is dropped if its moment has not come when
    /// faults stop, or if it finds nothing to hit, such as a cut while no watch is open. So assert on
    /// [`Run::faults`](crate::Run::faults), which says how many struck.
    pub fn script(faults: impl IntoIterator<Item = Fault>) -> Self {
        Self { script: faults.into_iter().collect(), ..Self::none() }
    }

    /// Stops drawing these kinds.
    pub fn without(self, kinds: impl IntoIterator<Item = FaultKind>) -> Self {
        kinds.into_iter().fold(self, |faults, kind| faults.weight(kind, 0))
    }

    /// Sets how often a kind is drawn relative to the others, which weigh 1. Zero turns it off.
    pub fn weight(mut self, kind: FaultKind, weight: u16) -> Self {
        self.weights[kind as usize] = weight;
        self
    }

    /// Multiplies the number of faults drawn. At the default of 1, a run has a few each minute,
    /// and one near about every third write of the workload.
    ///
    /// # Panics
    ///
    /// If `rate` is not between 0 and 100.
    pub fn rate(self, rate: f64) -> Self {
        assert!((0.0..=100.0).contains(&rate), "a fault rate is between 0 and 100, not {rate}");
        Self { rate, ..self }
    }

    /// Each process has a schedule of its own. The server's faults are all in the first.
    pub(crate) fn draw(&self, seed: u64, period: Duration, processes: usize) -> Vec<Fault> {
        use FaultKind::*;

        let mut schedule = self.script.clone();
        schedule.extend(self.draw_for_one(mix(seed, u64::MAX), period));
        let of_the_cluster =
            [ServerRestart, ShortPages, NoStreamingLists, LaggingCollector, SlowPods, LostPod];
        let others = self.clone().without(of_the_cluster);
        for process in 1..processes as u32 {
            let drawn = others.draw_for_one(mix(seed, u64::MAX - u64::from(process)), period);
            schedule.extend(drawn.into_iter().map(|fault| fault.in_process(process)));
        }
        schedule
    }

    pub(crate) fn is_scripted(&self) -> bool {
        !self.script.is_empty()
    }

    pub(crate) fn allows(&self, kind: FaultKind) -> bool {
        self.rate > 0.0 && self.weights[kind as usize] > 0
    }

    fn draw_for_one(&self, seed: u64, period: Duration) -> Vec<Fault> {
        let rng = &mut Rng::with_seed(seed);
        let mut schedule = Vec::new();
        let mut kinds = self.choose_kinds(rng);
        kinds.retain(|&kind| {
            let lasts = matches!(kind, FaultKind::ShortPages | FaultKind::NoStreamingLists);
            schedule.extend(lasts.then(|| draw_one(kind, rng)));
            !lasts
        });
        if kinds.is_empty() {
            return schedule;
        }

        let density = self.rate * (0.1 + 0.5 * rng.f64());
        // Start-up is short and busy, so uniform times would seldom fall in it.
        for _ in 0..count(3.0 * density, rng) {
            schedule.push(self.pick(&kinds, rng).at(Duration::from_millis(rng.u64(0..20))));
        }
        let millis = u64::try_from(period.as_millis()).unwrap_or(u64::MAX);
        for _ in 0..count(density * period.as_secs_f64() / 8.0, rng) {
            schedule.push(self.pick(&kinds, rng).at(Duration::from_millis(rng.u64(0..=millis))));
        }
        // A controller is mostly idle, and a fault matters most while it has work in hand.
        for change in 1..=LAST_CHANGE {
            let share = f64::from(DENSE_CHANGES) / f64::from(change.max(DENSE_CHANGES));
            for _ in 0..count(density * share, rng) {
                let offset = if rng.u8(0..3) == 0 { span(1, 64, rng) } else { Duration::ZERO };
                schedule.push(self.pick(&kinds, rng).at_change(change).at(offset));
            }
        }
        schedule
    }

    fn choose_kinds(&self, rng: &mut Rng) -> Vec<FaultKind> {
        let allowed = |kind: &FaultKind| self.allows(*kind);
        let allowed: Vec<_> = FaultKind::ALL.into_iter().filter(allowed).collect();
        // Among many kinds, even half would leave each too few turns.
        let halvings = if allowed.len() > STANDARD_KINDS { rng.u8(1..=3) } else { 1 };
        let is_chosen = |_: &FaultKind| (0..halvings).all(|_| rng.bool());
        let chosen: Vec<_> = allowed.iter().copied().filter(is_chosen).collect();
        if chosen.is_empty() { allowed } else { chosen }
    }

    fn pick(&self, kinds: &[FaultKind], rng: &mut Rng) -> Fault {
        let weight = |kind: FaultKind| u32::from(self.weights[kind as usize]);
        let mut ticket = rng.u32(0..kinds.iter().copied().map(weight).sum());
        let mut index = 0;
        while ticket >= weight(kinds[index]) {
            ticket -= weight(kinds[index]);
            index += 1;
        }
        draw_one(kinds[index], rng)
    }
}

fn draw_one(kind: FaultKind, rng: &mut Rng) -> Fault {
    use RequestClass::{Any, List, NextPage, Watch, Write};

    let nth = rng.u32(1..=2) + rng.u32(0..=1) * rng.u32(0..=4);
    match kind {
        FaultKind::CutWatch => {
            narrow(one_of([Fault::cut_watches(), Fault::close_watches()], rng), rng)
        }
        FaultKind::StalledWatch => narrow(Fault::stall_watches(span(500, 64_000, rng)), rng),
        FaultKind::ExpiredHistory => match rng.u8(0..6) {
            0 => Fault::expire_history(),
            1 => Fault::expire_history().on(NextPage, 1),
            _ => Fault::lose_history(span(100, 12_800, rng)),
        },
        FaultKind::SlowRequest => match one_of([NextPage, NextPage, List, Any], rng) {
            NextPage => Fault::delay(span(50, 3_200, rng)).on(NextPage, 1).times(nth),
            class => Fault::delay(span(50, 3_200, rng)).on(class, nth),
        },
        FaultKind::LaggingReads => {
            narrow(Fault::lag(span(20, 5_120, rng), span(500, 32_000, rng)), rng)
        }
        FaultKind::Throttled | FaultKind::ServerError => {
            let status =
                if kind == FaultKind::Throttled { 429 } else { one_of([500, 503, 504], rng) };
            let fault = match one_of([Any, Any, Write, Write, List, NextPage, Watch], rng) {
                class @ (Any | Write) => Fault::reject(status).on(class, nth),
                class => Fault::reject(status).on(class, 1),
            };
            fault.times(one_of([1, 1, 2, 4], rng))
        }
        FaultKind::LostReply => Fault::lose_reply().on(Write, nth),
        FaultKind::ServerRestart => Fault::restart_server(span(250, 16_000, rng)),
        FaultKind::Crash => {
            let down = span(100, 12_800, rng);
            let before = Fault::crash(down);
            let after = Fault::crash_before_reply(down);
            one_of([before, before.on(Any, nth), before.on(Write, nth), after.on(Write, nth)], rng)
        }
        FaultKind::GracefulRestart => {
            let restart = Fault::restart_gracefully(GRACE_PERIOD);
            one_of([restart, restart.on(Write, nth)], rng)
        }
        FaultKind::Partition => {
            let partition = Fault::partition(span(2_000, 64_000, rng));
            one_of([partition, partition.on(Write, nth)], rng)
        }
        FaultKind::Pause => {
            let pause = Fault::pause(span(8_000, 64_000, rng));
            one_of([pause, pause.on(Write, nth)], rng)
        }
        FaultKind::LaggingCollector => Fault::lag_collector(span(500, 64_000, rng)),
        FaultKind::TimeTravel => {
            Fault::time_travel(span(2_000, 64_000, rng), span(4_000, 32_000, rng))
        }
        FaultKind::RivalWrite => Fault::rival_write().on(Write, nth).times(one_of([1, 2, 4], rng)),
        FaultKind::Forbidden => {
            let spell = Fault::forbid(span(500, 32_000, rng));
            one_of([spell, spell.on(Write, nth)], rng)
        }
        FaultKind::SlowPods => Fault::slow_pods(span(8_000, 128_000, rng)),
        FaultKind::LostPod => one_of([Fault::evict_pod, Fault::fail_pod], rng)(rng.u32(0..12)),
        FaultKind::LateWrite => Fault::late_write(span(28_000, 56_000, rng)).on(Write, nth),
        FaultKind::ShortPages => Fault::short_pages(rng.u32(1..=3)),
        FaultKind::NoStreamingLists => {
            one_of([Fault::refuse_streaming_lists(), Fault::fail_streaming_lists()], rng)
        }
    }
}

/// Caches that disagree with each other are as dangerous as caches that are all behind.
fn narrow(fault: Fault, rng: &mut Rng) -> Fault {
    if rng.bool() { fault.only_watch(rng.u32(0..12)) } else { fault }
}

fn one_of<T: Copy, const N: usize>(choices: [T; N], rng: &mut Rng) -> T {
    // Not `usize`, whose draws depend on the platform.
    choices[rng.u32(0..N as u32) as usize]
}

/// A whole number whose mean is `expected`.
fn count(expected: f64, rng: &mut Rng) -> u32 {
    (expected + rng.f64()) as u32
}

/// A time in milliseconds, with each doubling between the bounds equally likely.
fn span(least: u64, most: u64, rng: &mut Rng) -> Duration {
    let floor = least << rng.u32(0..(most / least).ilog2());
    Duration::from_millis(rng.u64(floor..=floor * 2))
}
