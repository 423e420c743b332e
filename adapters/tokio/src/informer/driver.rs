//! The task that performs one informer's requests and keeps its timer.

use std::future::pending;
use std::mem;
use std::sync::Arc;

use futures_util::FutureExt;
use keelwatch_core::informer::{Output, Reply};
use keelwatch_core::{Failure, Machine, Ticket};
use keelwatch_wire::{Config, Ingester, Object, PageEnd, Transform};

use super::index::backfill;
use super::{Cell, Feed};
use crate::Source;
use crate::internal::contained;

pub(crate) struct Driver {
    cell: Arc<Cell>,
    source: Arc<dyn Source>,
    config: Config,
    ingester: Ingester,
}

impl Driver {
    pub(crate) fn new(
        cell: Arc<Cell>,
        source: Arc<dyn Source>,
        config: Config,
        transform: Option<Transform>,
    ) -> Self {
        let ingester = Ingester::new(cell.identity.resource(), &config, transform);
        Self { cell, source, config, ingester }
    }

    pub(crate) async fn run(mut self) {
        let cell = self.cell.clone();
        cell.update(|state, now| state.machine.start(now));
        let mut next = next_request(&cell).await;
        while let Some(request) = next {
            next = tokio::select! {
                biased;
                next = next_request(&cell) => next,
                next = self.perform(request).then(|()| pending()) => next,
            };
        }
    }

    async fn perform(&mut self, request: Output<Object>) {
        let Self { cell, source, config, ingester } = self;
        let feed = |ticket: Ticket| Feed::new(cell, config, ticket);
        match request {
            Output::List { ticket, request, .. } => {
                let mut feed = feed(ticket).ingesting(ingester);
                let end = outcome(source.list(&request, &mut feed), page_end).await;
                feed.reply(end);
            }
            Output::Probe { ticket, request, .. } => {
                let mut feed = feed(ticket);
                let end = outcome(source.list(&request, &mut feed), page_end).await;
                feed.reply(end);
            }
            Output::Watch { ticket, request, .. } => {
                let mut feed = feed(ticket).ingesting(ingester);
                let end = outcome(source.watch(&request, &mut feed), |()| Reply::Closed).await;
                feed.reply(end);
            }
            _ => {}
        }
    }
}

/// Keeps the timer and the indexes going until the machine replaces or cancels its request.
/// Returns `None` once it has stopped.
async fn next_request(cell: &Arc<Cell>) -> Option<Output<Object>> {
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

async fn outcome<T>(
    request: impl Future<Output = Result<T, Failure>>,
    success: impl FnOnce(T) -> Reply<Object>,
) -> Reply<Object> {
    contained("the source", request).await.map_or_else(Reply::Failed, success)
}

fn page_end(end: PageEnd) -> Reply<Object> {
    Reply::page_end(end.version(), end.next().map(Into::into))
}
