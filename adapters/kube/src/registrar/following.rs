//! The informer of a kind that is served, as a subscription and a stream of its condition.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use keelwatch_tokio::{Informer, Subscription};

use crate::{Discovery, Failure, FailureKind, Kind, Status, Stopped, Subscribe, Unreadable};

/// An informer does not announce that an unreadable object has gone.
const UNREADABLE_CHECK_PERIOD: Duration = Duration::from_secs(30);

pub(super) struct Following {
    pub(super) kind: Kind,
    pub(super) informer: Informer,
    pub(super) changes: Subscription,
    /// An item whenever the condition may have changed.
    pub(super) news: BoxStream<'static, ()>,
}

impl Following {
    pub(super) fn new(
        kind: Kind,
        informer: Informer,
        discovery: &Discovery,
    ) -> Result<Self, Stopped> {
        let changes = informer.subscribe(Subscribe::default().resync(Duration::ZERO))?;
        Ok(Self { kind, changes, news: news(informer.clone(), discovery.clone()), informer })
    }

    /// The subscription goes on with the differences between the two informers.
    pub(super) fn move_to(
        &mut self,
        kind: Kind,
        informer: Informer,
        discovery: &Discovery,
    ) -> Result<(), Stopped> {
        self.changes.move_to(&informer)?;
        (self.kind, self.news, self.informer) =
            (kind, news(informer.clone(), discovery.clone()), informer);
        Ok(())
    }
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct Condition {
    pub(super) failure: Option<Failure>,
    pub(super) unreadable: Vec<Unreadable>,
}

impl Condition {
    pub(super) fn of(statuses: &[Status]) -> Self {
        Self {
            failure: statuses.iter().find_map(Status::failure).cloned(),
            unreadable: statuses.iter().flat_map(Status::unreadable).cloned().collect(),
        }
    }

    pub(super) fn is_not_found(&self) -> bool {
        self.failure.as_ref().is_some_and(|failure| failure.kind() == FailureKind::NotFound)
    }
}

fn news(informer: Informer, discovery: Discovery) -> BoxStream<'static, ()> {
    let next = async |(informer, discovery, last): (Informer, Discovery, Condition)| {
        let differs = |statuses: &[Status]| {
            let condition = Condition::of(statuses);
            if condition.is_not_found() {
                discovery.refresh();
            }
            (condition != last).then_some(condition)
        };
        let condition = if last.unreadable.is_empty() {
            informer.wait_for(differs).await
        } else {
            let changed = tokio::time::timeout(UNREADABLE_CHECK_PERIOD, informer.wait_for(differs));
            changed.await.unwrap_or(last)
        };
        Some(((), (informer, discovery, condition)))
    };
    stream::unfold((informer, discovery, Condition::default()), next).boxed()
}
