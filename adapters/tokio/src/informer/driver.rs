//! The task that performs one informer's requests and keeps its timer.

use std::future::pending;
use std::mem;
use std::sync::Arc;

use futures_util::FutureExt;
use keelwatch_core::Machine;
use keelwatch_core::informer::Output;
use keelwatch_wire::{Cache, Config, Ingester, Object, Transform};

use super::budget::{age, budget};
use super::feed::Purpose;
use super::index::backfill;
use super::meters::CacheMeters;
use super::verification::Verification;
use super::{Cell, Feed};
use crate::internal::unhandled;
use crate::{Request, Source};

pub(crate) struct Driver {
    cell: Arc<Cell>,
    source: Arc<dyn Source>,
    config: Config,
    cache: Arc<Cache>,
    ingester: Ingester,
    transform: Option<Transform>,
}

impl Driver {
    pub(crate) fn new(
        cell: Arc<Cell>,
        source: Arc<dyn Source>,
        config: Config,
        request: Option<&Request>,
    ) -> Self {
        let transform = request.and_then(|request| request.transform.clone());
        let watches = request.map_or(1, Request::watches);
        let cache = Cache::growing(&config, budget(), watches, CacheMeters::new(&cell.identity));
        let resource = cell.identity.resource();
        let ingester = Ingester::with_cache(resource, &config, transform.clone(), cache.clone());
        Self { cell, source, config, cache, ingester, transform }
    }

    pub(crate) async fn run(self) {
        let cache = self.cache.clone();
        tokio::select! {
            biased;
            () = age(&cache) => {}
            () = self.follow() => {}
        }
    }

    async fn follow(mut self) {
        let (cell, source, config) = (self.cell.clone(), self.source.clone(), self.config.clone());
        let verification =
            &mut Verification::new(source, config, self.transform.take(), self.cache.clone());
        cell.update(|state, now| state.machine.start(now));
        let mut next = next_request(&cell, verification).await;
        while let Some(request) = next {
            next = tokio::select! {
                biased;
                next = next_request(&cell, verification) => next,
                next = self.perform(request).then(|()| pending()) => next,
            };
        }
    }

    #[deny(clippy::wildcard_enum_match_arm)]
    async fn perform(&mut self, request: Output<Object>) {
        let Self { cell, source, config, ingester, .. } = self;
        let feed = |ticket, purpose| Feed::new(cell, config, ticket, purpose);
        match request {
            Output::List { ticket, request, .. } => {
                feed(ticket, Purpose::Store(ingester)).list(&**source, &request).await;
            }
            Output::Probe { ticket, request, .. } => {
                feed(ticket, Purpose::Probe).list(&**source, &request).await;
            }
            Output::Watch { ticket, request, .. } => {
                feed(ticket, Purpose::Store(ingester)).watch(&**source, &request).await;
            }
            // It has done its work by ending the request before it.
            Output::Cancel(_) => {}
            // The cell and `next_request` take these.
            Output::Index { .. }
            | Output::Verify { .. }
            | Output::CancelVerify(_)
            | Output::Wake(_)
            | Output::Reached(_)
            | Output::Notice(_) => unhandled(request),
            other => unhandled(other),
        }
    }
}

/// Keeps the timer, the indexes and the verification going until the machine replaces or cancels
/// its request. Returns `None` once it has stopped.
async fn next_request(cell: &Arc<Cell>, verification: &mut Verification) -> Option<Output<Object>> {
    loop {
        let (jobs, deadline) = cell.update(|state, _| {
            (!state.is_stopped()).then(|| (mem::take(&mut state.jobs), state.machine.deadline()))
        })?;
        let mut request = None;
        for job in jobs {
            match job {
                // In a task of its own, so that a long backfill does not hold up the watch.
                Output::Index { ticket, index, objects, .. } => {
                    let cell = cell.clone();
                    tokio::spawn(async move { backfill(&cell, ticket, index, objects) });
                }
                Output::Verify { ticket, request, .. } => {
                    verification.request(cell.clone(), ticket, request);
                }
                Output::CancelVerify(ticket) => verification.cancel(ticket),
                job => request = Some(job),
            }
        }
        if request.is_some() {
            return request;
        }
        tokio::select! {
            biased;
            () = cell.work.notified() => {}
            () = cell.clock.sleep_until(deadline) => {
                cell.update(|state, now| state.machine.handle_timeout(now));
            }
        }
    }
}
