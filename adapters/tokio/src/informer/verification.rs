//! The lists that check an informer's store while its watch goes on.

use std::collections::BTreeMap;
use std::sync::Arc;

use keelwatch_core::Ticket;
use keelwatch_core::informer::ListRequest;
use keelwatch_wire::{Cache, Config, Ingester, Transform};
use tokio::task::{AbortHandle, JoinSet};

use super::feed::Purpose;
use super::{Cell, Feed};
use crate::Source;

pub(super) struct Verification {
    source: Arc<dyn Source>,
    config: Config,
    transform: Option<Transform>,
    cache: Arc<Cache>,
    /// Dropping it ends the requests.
    tasks: JoinSet<Ticket>,
    under_way: BTreeMap<Ticket, AbortHandle>,
}

impl Verification {
    pub(super) fn new(
        source: Arc<dyn Source>,
        config: Config,
        transform: Option<Transform>,
        cache: Arc<Cache>,
    ) -> Self {
        Self { source, config, transform, cache, tasks: JoinSet::new(), under_way: BTreeMap::new() }
    }

    pub(super) fn request(&mut self, cell: Arc<Cell>, ticket: Ticket, request: ListRequest) {
        while let Some(ended) = self.tasks.try_join_next() {
            ended.into_iter().for_each(|ticket| _ = self.under_way.remove(&ticket));
        }
        let (source, config) = (self.source.clone(), self.config.clone());
        let (transform, cache) = (self.transform.clone(), self.cache.clone());
        let mut ingester = (!request.is_for_versions_only())
            .then(|| Ingester::with_cache(cell.identity.resource(), &config, transform, cache));
        let task = self.tasks.spawn(async move {
            let purpose = ingester.as_mut().map_or(Purpose::Verify, Purpose::Store);
            Feed::new(&cell, &config, ticket, purpose).list(&*source, &request).await;
            ticket
        });
        self.under_way.insert(ticket, task);
    }

    pub(super) fn cancel(&mut self, ticket: Ticket) {
        self.under_way.remove(&ticket).iter().for_each(AbortHandle::abort);
    }
}
