//! Performs one controller's requests and keeps its timer.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, iter};

use futures_util::future::abortable;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, Stream, StreamExt};
use keelwatch_core::endpoints::{
    Config, Controller, Input, Observation, Outcome, Output, Reply, Request, Status,
};
use keelwatch_core::{Failure, Instant, Machine};
use parking_lot::Mutex;
use tokio::time::MissedTickBehavior;
use tracing::{debug, info, warn};

use super::meters::Meters;
use super::perform::Ports;
use super::rehearsal::Rehearsal;
use super::{Cluster, GroupBackend, Records};
use crate::Clock;
use crate::contain::contained;

/// Gauges come from a walk over every endpoint.
const GAUGE_PERIOD: Duration = Duration::from_secs(5);
/// News that is ready together is taken in together, so that it shares its batches.
const NEWS_AT_ONCE: usize = 256;

/// Runs a [`Controller`] against three ports. The [module](super) has an example.
#[must_use = "it does nothing until it is run"]
pub struct Driver {
    ports: Ports,
    meters: Meters,
    config: Config,
    dry_run: bool,
    seed: u64,
    machine: Arc<Mutex<Option<Controller>>>,
}

/// A look at what a [`Driver`] is doing, from any task.
#[derive(Clone, Debug)]
pub struct Monitor(Arc<Mutex<Option<Controller>>>);

impl Monitor {
    /// A report on every Service, while the driver runs.
    pub fn status(&self) -> Option<Status> {
        self.0.lock().as_ref().map(Controller::status)
    }
}

impl Driver {
    /// A driver with default settings.
    pub fn new(backend: impl GroupBackend, records: impl Records, cluster: impl Cluster) -> Self {
        Self {
            ports: Ports {
                backend: Arc::new(backend),
                records: Arc::new(records),
                cluster: Arc::new(cluster),
            },
            meters: Meters("default".into()),
            config: Config::default(),
            dry_run: false,
            seed: RandomState::new().hash_one(()),
            machine: Arc::default(),
        }
    }

    /// Names it in metrics. The default is `default`.
    pub fn named(self, name: &str) -> Self {
        Self { meters: Meters(name.into()), ..self }
    }

    /// Sets its periods, backoffs and timeouts.
    pub fn config(self, config: Config) -> Self {
        Self { config, ..self }
    }

    /// Whether to log its writes instead of making them. It then reads each group once, and goes on
    /// with a copy.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }

    /// Fixes all jitter, so that runs repeat. By default the seed is random.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// A handle for its status.
    pub fn monitor(&self) -> Monitor {
        Monitor(self.machine.clone())
    }

    /// Runs a new [controller](Controller::new) until `news` ends. Dropping the future drops every
    /// call under way, which is as safe as a crash.
    pub async fn run(&mut self, cluster_id: &str, news: impl Stream<Item = Observation>) {
        let controller = Controller::new(
            cluster_id,
            self.config.clone(),
            self.ports.backend.limits(),
            self.seed,
        );
        let rehearsal = self.dry_run.then(Rehearsal::default);
        if !self.dry_run {
            self.ports.backend.take_charge();
        }
        let term = Term::begin(self, controller);
        let (mut news, mut gauges) =
            (pin!(news.ready_chunks(NEWS_AT_ONCE)), tokio::time::interval(GAUGE_PERIOD));
        gauges.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut requests, mut cancels) = (FuturesUnordered::new(), BTreeMap::new());
        loop {
            let (outputs, deadline) = term.with(|machine, now| {
                machine.handle_timeout(now);
                (Vec::from_iter(iter::from_fn(|| machine.poll_output())), machine.deadline())
            });
            for output in outputs {
                match output {
                    Output::Request(ticket, request) => {
                        let (answer, cancel) = abortable(self.perform(rehearsal.as_ref(), request));
                        requests.push(answer.map(move |answer| (ticket, answer)));
                        cancels.insert(ticket, cancel);
                    }
                    Output::Cancel(ticket) => {
                        cancels.remove(&ticket).iter().for_each(|it| it.abort())
                    }
                    Output::Trouble(key, line) => warn!(object = %key, "{line}"),
                    _ => {}
                }
            }
            // Both are taken in on each turn, so that neither can starve the other.
            let (mut answers, mut heard) = (Vec::new(), None);
            tokio::select! {
                biased;
                _ = gauges.tick() => term.record_gauges(),
                Some(answer) = requests.next() => answers.push(answer),
                next = news.next() => heard = Some(next),
                () = term.clock.sleep_until(deadline) => {}
            }
            let Some(heard) =
                heard.or_else(|| news.next().now_or_never()).unwrap_or(Some(Vec::new()))
            else {
                return;
            };
            answers.extend(iter::from_fn(|| requests.next().now_or_never()?));
            term.with(|machine, now| {
                heard.into_iter().for_each(|it| machine.handle(now, Input::Saw(it)));
                for (ticket, answer) in answers {
                    cancels.remove(&ticket);
                    answer
                        .into_iter()
                        .for_each(|it| machine.handle(now, Input::Answered(ticket, it)));
                }
            });
            // Ports that never wait must not starve other tasks.
            tokio::task::yield_now().await;
        }
    }

    async fn perform(
        &self,
        rehearsal: Option<&Rehearsal>,
        request: Request,
    ) -> Result<Reply, Failure> {
        let mut timing = Timing {
            meters: &self.meters,
            request: &request,
            began: tokio::time::Instant::now(),
            result: "cancelled",
        };
        let result = match rehearsal {
            Some(rehearsal) => contained("a port", rehearsal.perform(&self.ports, &request)).await,
            None => contained("a port", self.ports.perform(&request)).await,
        };
        timing.result = match &result {
            Ok(Reply::Outcomes(all)) if all.iter().any(|it| *it != Outcome::Done) => "partial",
            Ok(Reply::Left(zones)) if !zones.is_empty() => "partial",
            Ok(_) => "done",
            Err(_) => "failed",
        };
        let is_notable = matches!(
            request,
            Request::Create(..)
                | Request::Change(..)
                | Request::Delete(_)
                | Request::Advertise(..)
                | Request::OpenGate(..)
        );
        match &result {
            Err(failure) => debug!("cannot {request}: {failure}"),
            Ok(_) if is_notable && self.dry_run => info!("would {request}"),
            Ok(_) if is_notable => info!("{request}: {}", timing.result),
            Ok(_) => {}
        }
        result
    }
}

/// The machine of one run. What it reported ends with it.
struct Term<'a> {
    driver: &'a Driver,
    clock: Clock,
}

impl<'a> Term<'a> {
    fn begin(driver: &'a Driver, controller: Controller) -> Self {
        *driver.machine.lock() = Some(controller);
        Self { driver, clock: Clock::start() }
    }

    fn with<T>(&self, change: impl FnOnce(&mut Controller, Instant) -> T) -> T {
        change(
            self.driver.machine.lock().as_mut().expect("its term has not ended"),
            self.clock.now(),
        )
    }

    fn record_gauges(&self) {
        let status = self.driver.monitor().status().unwrap_or_default();
        self.driver.meters.record_status(&status, self.clock.now());
    }
}

impl Drop for Term<'_> {
    fn drop(&mut self) {
        *self.driver.machine.lock() = None;
        self.record_gauges();
    }
}

/// Counts a request even if it is dropped.
struct Timing<'a> {
    meters: &'a Meters,
    request: &'a Request,
    began: tokio::time::Instant,
    result: &'static str,
}

impl Drop for Timing<'_> {
    fn drop(&mut self) {
        self.meters.record_request(self.request, self.result, self.began.elapsed());
    }
}

impl fmt::Debug for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Driver").field("name", &self.meters.0).finish_non_exhaustive()
    }
}
