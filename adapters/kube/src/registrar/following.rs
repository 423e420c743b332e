//! The informer of a kind that is served: its changes, and its condition.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use keelwatch_tokio::{Informer, Subscription};

use crate::{Discovery, Failure, FailureKind, Kind, Status, Stopped, Subscribe, Unreadable};

/// An informer does not announce that an unreadable object has gone.
const UNREADABLE_CHECK_PERIOD: Duration = Duration::from_secs(30);

pub(super) struct Following {
    pub(super) kind: Kind,
    pub(super) informer: Informer,
    pub(super) changes: Subscription,
    /// Resolves when it is time to [look](Self::look) again.
    pub(super) news: BoxFuture<'static, ()>,
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct Condition {
    pub(super) failure: Option<Failure>,
    pub(super) unreadable: Vec<Unreadable>,
}

impl Following {
    pub(super) fn new(kind: Kind, informer: Informer) -> Result<Self, Stopped> {
        let changes = informer.subscribe(Subscribe::default().resync(Duration::ZERO))?;
        Ok(Self { kind, informer, changes, news: std::future::ready(()).boxed() })
    }

    /// The subscription goes on with the differences between the two informers.
    pub(super) fn move_to(&mut self, kind: Kind, informer: Informer) -> Result<(), Stopped> {
        self.changes.move_to(&informer)?;
        (self.kind, self.informer) = (kind, informer);
        Ok(())
    }

    /// The present condition. From now on, the news is of any other.
    pub(super) fn look(&mut self, discovery: &Discovery) -> Condition {
        let condition = Condition::of(&self.informer.status());
        self.news =
            change_from(condition.clone(), self.informer.clone(), discovery.clone()).boxed();
        condition
    }

    /// Whether the informer gives no reason to doubt that the kind is gone.
    pub(super) fn finds_nothing(&self, condition: &Condition) -> bool {
        condition.is_not_found() || condition.failure.is_some() && !self.informer.is_synced()
    }
}

impl Condition {
    fn of(statuses: &[Status]) -> Self {
        Self {
            failure: statuses.iter().find_map(Status::failure).cloned(),
            unreadable: statuses.iter().flat_map(Status::unreadable).cloned().collect(),
        }
    }

    fn is_not_found(&self) -> bool {
        self.failure.as_ref().is_some_and(|failure| failure.kind() == FailureKind::NotFound)
    }
}

/// Meanwhile it has discovery look again whenever the kind seems to be gone.
async fn change_from(last: Condition, informer: Informer, discovery: Discovery) {
    let changed = informer.wait_for(|statuses| {
        let condition = Condition::of(statuses);
        if condition.is_not_found() {
            discovery.refresh();
        }
        (condition != last).then_some(())
    });
    if last.unreadable.is_empty() {
        changed.await;
    } else {
        _ = tokio::time::timeout(UNREADABLE_CHECK_PERIOD, changed).await;
    }
}
