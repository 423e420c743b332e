//! The informer of a kind that is served: its changes, and its condition.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use keelwatch_core::internal::follower::Condition;
use keelwatch_tokio::{Informer, Subscription};

use crate::{Discovery, InformerStatus, Stopped, Subscribe};

pub(super) struct Following {
    pub(super) informer: Informer,
    pub(super) changes: Subscription,
    /// Resolves when it is time to [look](Self::look) again.
    pub(super) news: BoxFuture<'static, ()>,
}

impl Following {
    pub(super) fn new(informer: Informer) -> Result<Self, Stopped> {
        let changes = informer.subscribe(Subscribe::default().resync(Duration::ZERO))?;
        Ok(Self { informer, changes, news: std::future::ready(()).boxed() })
    }

    /// The subscription goes on with the differences between the two informers.
    pub(super) fn move_to(&mut self, informer: Informer) -> Result<(), Stopped> {
        self.changes.move_to(&informer)?;
        self.informer = informer;
        Ok(())
    }

    /// The present condition. From now on, the news is of any other.
    pub(super) fn look(&mut self, discovery: &Discovery) -> Condition {
        let condition = condition_of(&self.informer.status());
        self.news =
            change_from(condition.clone(), self.informer.clone(), discovery.clone()).boxed();
        condition
    }
}

fn condition_of(statuses: &[InformerStatus]) -> Condition {
    Condition {
        is_synced: statuses.iter().all(InformerStatus::is_synced),
        failure: statuses.iter().find_map(InformerStatus::failure).cloned(),
        unreadable: statuses.iter().flat_map(InformerStatus::unreadable).cloned().collect(),
    }
}

/// Meanwhile it has discovery look again whenever the kind seems to be gone.
async fn change_from(last: Condition, informer: Informer, discovery: Discovery) {
    let has_changed = |statuses: &[InformerStatus]| {
        let condition = condition_of(statuses);
        if condition.is_not_found() {
            discovery.refresh();
        }
        (condition != last).then_some(())
    };
    informer.wait_for(has_changed).await;
}
