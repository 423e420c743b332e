//! One run of a fan-out: its machine, its views and its requests.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use std::{iter, mem};

use futures_util::future::{AbortHandle, Abortable, BoxFuture, abortable};
use futures_util::stream::{self, BoxStream, FuturesUnordered, SelectAll};
use futures_util::{FutureExt, StreamExt};
use keelwatch_core::fanout::{Fanout, Input, News, Output};
use keelwatch_core::{Failure, FailureKind, Instant, Machine, Ticket};
use tokio::time::MissedTickBehavior;
use tracing::warn;

use super::Cluster;
use super::handle::Shared;
use crate::Clock;

/// Gauges come from a walk over every copy.
const GAUGE_PERIOD: Duration = Duration::from_secs(5);
const NEWS_AT_ONCE: usize = 256;

/// A cluster, and what ends its view.
type Joined<C> = (Arc<dyn Cluster<C>>, AbortHandle);

pub(super) struct Term<'a, C: Clone + PartialEq + Send + Sync + 'static> {
    shared: &'a Shared<C>,
    clock: Clock,
    clusters: BTreeMap<Arc<str>, Joined<C>>,
    /// `None` is the end of the sources.
    news: SelectAll<BoxStream<'static, Option<Input<C>>>>,
    requests: FuturesUnordered<Abortable<BoxFuture<'a, Input<C>>>>,
    cancels: BTreeMap<Ticket, AbortHandle>,
}

impl<'a, C: Clone + PartialEq + Send + Sync + 'static> Term<'a, C> {
    pub(super) fn begin(shared: &'a Shared<C>) -> Self {
        *shared.machine.lock() =
            Some(Fanout::new(shared.settings.config.clone(), shared.settings.seed));
        let sources = shared.settings.sources.watch().map(|news| Some(Input::Sources(news)));
        let news = SelectAll::from_iter([sources.chain(stream::iter([None])).boxed()]);
        let mut clusters = shared.clusters.lock();
        clusters.changed = clusters.all.keys().cloned().collect();
        let (clusters, requests, cancels) = Default::default();
        Self { shared, clock: Clock::start(), clusters, news, requests, cancels }
    }

    pub(super) async fn run(mut self) {
        let mut gauges = tokio::time::interval(GAUGE_PERIOD);
        gauges.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            self.follow_clusters();
            let (outputs, deadline) = self.with(|machine, now| {
                machine.handle_timeout(now);
                (Vec::from_iter(iter::from_fn(|| machine.poll_output())), machine.deadline())
            });
            outputs.into_iter().for_each(|output| self.perform(output));

            let mut inputs = Vec::new();
            tokio::select! {
                biased;
                () = self.shared.changed.notified() => {}
                _ = gauges.tick() => {
                    let status = self.with(|machine, _| machine.status());
                    self.shared.settings.record_status(&status);
                }
                Some(answer) = self.requests.next() => inputs.extend(answer.ok().map(Some)),
                Some(news) = self.news.next() => inputs.push(news),
                () = self.clock.sleep_until(deadline) => {}
            }
            // Both are taken in on each turn, so that neither can starve the other.
            inputs
                .extend(iter::from_fn(|| self.requests.next().now_or_never()?).flatten().map(Some));
            inputs.extend(iter::from_fn(|| self.news.next().now_or_never()?).take(NEWS_AT_ONCE));
            for input in inputs {
                let Some(input) = input else { return };
                if let Input::Copied(ticket, _) | Input::Done(ticket, _) = &input {
                    self.cancels.remove(ticket);
                }
                self.with(|machine, now| machine.handle(now, input));
            }
            // Ports that never wait must not starve other tasks.
            tokio::task::yield_now().await;
        }
    }

    fn with<T>(&self, change: impl FnOnce(&mut Fanout<C>, Instant) -> T) -> T {
        change(
            self.shared.machine.lock().as_mut().expect("its term has not ended"),
            self.clock.now(),
        )
    }

    fn follow_clusters(&mut self) {
        let changed = mem::take(&mut self.shared.clusters.lock().changed);
        for name in changed {
            self.clusters.remove(&name).iter().for_each(|(_, view)| view.abort());
            self.shared.settings.record_cluster(&name, None);
            let Some(cluster) = self.shared.clusters.lock().all.get(&name).cloned() else {
                self.with(|machine, now| machine.leave(now, &name));
                continue;
            };
            self.with(|machine, now| machine.join(now, &name));
            let ended =
                News::Failing(Some(Failure::new(FailureKind::Internal, "its view has ended")));
            let ((view, abort), own) =
                (stream::abortable(cluster.watch().chain(stream::iter([ended]))), name.clone());
            self.news.push(view.map(move |news| Some(Input::Copies(own.clone(), news))).boxed());
            self.clusters.insert(name, (cluster, abort));
        }
    }

    fn perform(&mut self, output: Output<C>) {
        let settings = &self.shared.settings;
        match output {
            Output::Copy(ticket, name, key, request) => {
                let cluster = self.clusters[&name].0.clone();
                self.request(ticket, async move {
                    Input::Copied(ticket, settings.copy((&name, &*cluster), &key, &request).await)
                });
            }
            Output::Source(ticket, request) => {
                self.request(ticket, async move {
                    Input::Done(ticket, settings.ask_sources(&request).await)
                });
            }
            Output::Cancel(ticket) => {
                self.cancels.remove(&ticket).iter().for_each(AbortHandle::abort)
            }
            Output::Propagated(cluster, took) => settings.record_propagation(&cluster, took),
            Output::Trouble(key, line) => warn!(object = %key, "{line}"),
            _ => {}
        }
    }

    fn request(&mut self, ticket: Ticket, request: impl Future<Output = Input<C>> + Send + 'a) {
        let (request, cancel) = abortable(request.boxed());
        self.requests.push(request);
        self.cancels.insert(ticket, cancel);
    }
}

impl<C: Clone + PartialEq + Send + Sync + 'static> Drop for Term<'_, C> {
    fn drop(&mut self) {
        *self.shared.machine.lock() = None;
        self.shared.settings.record_status(&Default::default());
        self.clusters.keys().for_each(|name| self.shared.settings.record_cluster(name, None));
    }
}
