//! A sink in memory, and watches and a load balancer that fail on cue.
//!
//! The tests of `keelwatch-controllers` compile this file too, so it uses nothing else of the crate.

use std::collections::BTreeMap;

use keelwatch_kube::registrar::{Held, Outlet, Reasons, Sink, WatchId, Watches, Write};
use keelwatch_kube::{Errors, Failure, FailureKind, Gvk};
use keelwatch_tokio::endpoints::{
    Endpoint, Group, GroupBackend, Limits, Listing, Outcome, Zone, async_trait,
};
use parking_lot::Mutex;

pub(crate) fn injected() -> Failure {
    Failure::new(FailureKind::Server, "injected")
}

/// The version of each object.
pub(crate) type Versions = BTreeMap<Held, String>;

/// Decides how a [`MemorySink`] answers, and hears what it stores.
#[async_trait]
pub(crate) trait Keeper: Send + Sync + 'static {
    /// After a general failure, the writes are done all the same.
    async fn answer(&self, writes: &[Write]) -> Result<(), Errors<usize>>;

    fn stored(&self, held: &Held, before: Option<String>, now: &Versions);
}

#[derive(Default)]
pub(crate) struct MemorySink<K> {
    pub(crate) keeper: K,
    pub(crate) objects: Mutex<Versions>,
    pub(crate) reasons: Mutex<Reasons>,
}

impl<K: Keeper> MemorySink<K> {
    /// Stores a version of an object, or removes it.
    pub(crate) fn set(&self, held: Held, version: Option<&str>) {
        let mut objects = self.objects.lock();
        let before = match version {
            Some(version) => objects.insert(held.clone(), version.into()),
            None => objects.remove(&held),
        };
        self.keeper.stored(&held, before, &objects);
    }
}

#[async_trait]
impl<K: Keeper> Sink for MemorySink<K> {
    async fn write(&self, writes: &[Write]) -> Result<(), Errors<usize>> {
        let answer = self.keeper.answer(writes).await;
        let is_rejected = |position| matches!(&answer, Err(Errors::Each(all)) if all.iter().any(|(at, _)| *at == position));
        for (_, write) in writes.iter().enumerate().filter(|(at, _)| !is_rejected(*at)) {
            let held = Held::new(write.kind().clone(), write.key().clone());
            self.set(held, write.object().map(|object| object.metadata().version()));
        }
        answer
    }

    async fn inventory(&self) -> Result<Vec<Held>, Failure> {
        Ok(self.objects.lock().keys().cloned().collect())
    }

    async fn reasons(&self) -> Result<Reasons, Failure> {
        Ok(self.reasons.lock().clone())
    }

    async fn set_reasons(&self, reasons: &Reasons) -> Result<(), Failure> {
        self.reasons.lock().clone_from(reasons);
        Ok(())
    }
}

/// What can go wrong in a call of [`Watches::replace`].
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Slip {
    Stop,
    Start,
    /// All is done, and the call fails.
    Reply,
}

pub(crate) struct FlakyWatches<W, F> {
    pub(crate) inner: W,
    pub(crate) slips: F,
}

#[async_trait]
impl<W: Watches, F: Fn(Slip) -> bool + Send + Sync + 'static> Watches for FlakyWatches<W, F> {
    async fn replace(
        &self,
        mut stop: Vec<WatchId>,
        mut start: Vec<Outlet>,
    ) -> Result<(), Errors<Gvk>> {
        let mut failed = Vec::from_iter(stop.extract_if(.., |_| (self.slips)(Slip::Stop)));
        let unstarted = start.extract_if(.., |_| (self.slips)(Slip::Start));
        failed.extend(unstarted.map(|outlet| outlet.watch().clone()));
        self.inner.replace(stop, start).await?;
        if (self.slips)(Slip::Reply) {
            return Err(injected().into());
        }
        Errors::each(failed.iter().map(|watch| (watch.kind().clone(), injected())))
    }
}

/// Decides what goes wrong with the calls of a [`FlakyBackend`].
#[async_trait]
pub(crate) trait Hazards: Send + Sync + 'static {
    /// An error fails the call before it has any effect.
    async fn before(&self) -> Result<(), Failure>;

    /// An error fails the call after it has taken effect.
    async fn after(&self) -> Result<(), Failure>;

    /// Asked twice for each endpoint: whether its change fails, and whether its outcome is lost.
    fn spoil_one(&self) -> bool;
}

pub(crate) struct FlakyBackend<B, H> {
    pub(crate) inner: B,
    pub(crate) hazards: H,
    pub(crate) limits: Limits,
}

type Outcomes = Result<Vec<Outcome>, Failure>;

impl<B, H: Hazards> FlakyBackend<B, H> {
    async fn call<T, E: From<Failure>>(
        &self,
        call: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        self.hazards.before().await?;
        let result = call.await;
        self.hazards.after().await?;
        result
    }

    async fn each<'a, F: Future<Output = Outcomes>>(
        &self,
        endpoints: &'a [Endpoint],
        change: impl Fn(&'a [Endpoint]) -> F,
    ) -> Outcomes {
        self.call(async {
            let mut outcomes = Vec::new();
            for endpoint in endpoints.chunks(1) {
                let is_done = !self.hazards.spoil_one();
                if is_done {
                    change(endpoint).await?;
                }
                outcomes.push(match (is_done, self.hazards.spoil_one()) {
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
impl<B: GroupBackend, H: Hazards> GroupBackend for FlakyBackend<B, H> {
    fn limits(&self) -> Limits {
        self.limits.clone()
    }

    async fn inspect(&self, group: &Group) -> Result<Listing, Failure> {
        self.call(self.inner.inspect(group)).await
    }

    async fn create(&self, group: &Group, zone: &Zone) -> Result<(), Failure> {
        self.call(self.inner.create(group, zone)).await
    }

    async fn attach(&self, group: &Group, zone: &Zone, all: &[Endpoint]) -> Outcomes {
        self.each(all, |one| self.inner.attach(group, zone, one)).await
    }

    async fn drain(&self, group: &Group, zone: &Zone, all: &[Endpoint]) -> Outcomes {
        self.each(all, |one| self.inner.drain(group, zone, one)).await
    }

    async fn detach(&self, group: &Group, zone: &Zone, all: &[Endpoint]) -> Outcomes {
        self.each(all, |one| self.inner.detach(group, zone, one)).await
    }

    async fn delete(&self, group: &Group) -> Result<(), Errors<Zone>> {
        self.call(self.inner.delete(group)).await
    }
}
