//! A load balancer that fails in every way, and at whose calls the controller can die.

use std::future::pending;
use std::time::Duration;

use keelwatch_tokio::endpoints::{
    Endpoint, Errors, Failure, Group, GroupBackend, Limits, Listing, Outcome, Zone, async_trait,
};
use tokio::sync::Notify;

use super::*;
use crate::fakes::{Dice, injected};

pub(super) struct Flaky {
    pub(super) inner: Arc<MemoryBackend>,
    pub(super) dice: Arc<Dice>,
    /// Asked before and after each call. If it says yes, `death` is notified and the call hangs.
    pub(super) dies: Box<dyn Fn() -> bool + Send + Sync>,
    pub(super) death: Arc<Notify>,
}

impl Flaky {
    async fn hazard(&self) -> Result<(), Failure> {
        tokio::time::sleep(Duration::from_millis(20)).await;
        if (self.dies)() {
            self.death.notify_one();
            pending().await
        }
        match [self.dice.fail(), self.dice.fail()] {
            [true, true] => pending().await,
            [true, false] => Err(injected()),
            _ => Ok(()),
        }
    }

    async fn call<T, E: From<Failure>>(
        &self,
        call: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        self.hazard().await?;
        let result = call.await;
        self.hazard().await?;
        result
    }

    async fn each<'a, F>(
        &self,
        endpoints: &'a [Endpoint],
        change: impl Fn(&'a [Endpoint]) -> F,
    ) -> Result<Vec<Outcome>, Failure>
    where
        F: Future<Output = Result<Vec<Outcome>, Failure>>,
    {
        self.call(async {
            let mut outcomes = Vec::new();
            for endpoint in endpoints.chunks(1) {
                let is_done = !self.dice.fail();
                if is_done {
                    change(endpoint).await?;
                }
                outcomes.push(match (is_done, self.dice.fail()) {
                    (_, true) => Outcome::Unknown(injected()),
                    (true, _) => Outcome::Done,
                    (false, _) => Outcome::Failed(injected()),
                });
            }
            Ok(outcomes)
        })
        .await
    }
}

#[async_trait]
impl GroupBackend for Flaky {
    fn limits(&self) -> Limits {
        self.inner.limits().with_batch(2)
    }

    async fn inspect(&self, group: &Group) -> Result<Listing, Failure> {
        self.call(self.inner.inspect(group)).await
    }

    async fn create(&self, group: &Group, zone: &Zone) -> Result<(), Failure> {
        self.call(self.inner.create(group, zone)).await
    }

    async fn attach(
        &self,
        group: &Group,
        zone: &Zone,
        all: &[Endpoint],
    ) -> Result<Vec<Outcome>, Failure> {
        self.each(all, |one| self.inner.attach(group, zone, one)).await
    }

    async fn drain(
        &self,
        group: &Group,
        zone: &Zone,
        all: &[Endpoint],
    ) -> Result<Vec<Outcome>, Failure> {
        self.each(all, |one| self.inner.drain(group, zone, one)).await
    }

    async fn detach(
        &self,
        group: &Group,
        zone: &Zone,
        all: &[Endpoint],
    ) -> Result<Vec<Outcome>, Failure> {
        self.each(all, |one| self.inner.detach(group, zone, one)).await
    }

    async fn delete(&self, group: &Group) -> Result<(), Errors<Zone>> {
        self.call(self.inner.delete(group)).await
    }
}
