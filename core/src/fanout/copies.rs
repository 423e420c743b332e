//! The requests to clusters, and their answers.

use alloc::format;
use alloc::sync::Arc;

use super::cluster::Cluster;
use super::machine::{Pending, Timer};
use super::place::Place;
use super::plan::{Step, step};
use super::source::Guard;
use super::{CopyRequest, Existing, Fanout, Output, Target};
use crate::collections::trim;
use crate::time::earliest;
use crate::{Failure, FailureKind, Key, Printable};

impl<C: Clone + PartialEq> Fanout<C> {
    pub(super) fn place(&self, target: &Target, source: &Key) -> Option<&Place<C>> {
        self.clusters.get(&target.cluster)?.places.get(&target.key_for(source))
    }

    /// Changes one place, if its cluster has joined, then derives all that follows.
    pub(super) fn update_place(
        &mut self,
        name: &Arc<str>,
        key: &Key,
        change: impl FnOnce(&mut Place<C>),
    ) {
        let Some(cluster) = self.clusters.get_mut(name) else { return };
        let place = cluster.places.entry(key.clone()).or_default();
        let trouble = |it: &Place<C>| {
            let in_the_way =
                it.existing.as_ref().filter(|it| !it.terminating).map(|it| it.source().cloned());
            (in_the_way, it.attempts.failure.as_ref().map(Failure::kind))
        };
        let (holders, troubled) = (place.holders(), trouble(place));
        change(place);
        let (new_holders, is_news) = (place.holders(), troubled != trouble(place));
        let timer =
            earliest([place.attempts.retry_at, place.recheck_at]).filter(|_| !place.is_idle());
        self.timers.set(&Timer::Place(name.clone(), key.clone()), timer);
        if is_news {
            let concerned = place.wanted_by.iter().chain(&new_holders);
            let is_troubled = |it: &&Key| {
                place.attempts.failure.is_some()
                    || place.existing.is_some() && place.live_source() != Some(it)
            };
            concerned.filter(is_troubled).for_each(|source| self.warnings.due(self.now, source));
        }
        if place.is_idle() {
            cluster.places.swap_remove(key);
            trim(&mut cluster.places);
        } else {
            cluster.turns.push(key);
        }
        self.busy_clusters.push(name);

        for source in holders.symmetric_difference(&new_holders) {
            let target = Target::new(name.clone(), key.namespace().unwrap_or_default());
            self.update_source(source, |entry| {
                _ = if new_holders.contains(source) {
                    entry.held.insert(target)
                } else {
                    entry.held.remove(&target)
                };
            });
        }
    }

    pub(super) fn is_pending(&self, place: &Place<C>) -> bool {
        place.attempts.in_flight || self.request_for(place).is_some()
    }

    fn request_for(&self, place: &Place<C>) -> Option<CopyRequest<C>> {
        if place.is_unknown {
            return Some(CopyRequest::Read);
        }
        let is_guarded = |source: &&Key| self.sources[*source].guard == Guard::On;
        let source = match &place.existing {
            Some(_) => place.live_source()?,
            None => place.wanted_by.iter().find(is_guarded)?,
        };
        let entry = Some(&self.sources[source]).filter(|entry| entry.is_understood())?;
        let wanted = entry.content().filter(|_| place.wanted_by.contains(source));
        match (
            step(source, wanted, place.existing.as_ref()),
            wanted.cloned(),
            place.existing.clone(),
        ) {
            (Step::Withdraw, _, Some(old)) => Some(CopyRequest::Withdraw { old }),
            (Step::Create, Some(new), _) => {
                Some(CopyRequest::Create { source: source.clone(), content: new })
            }
            (Step::Update, Some(new), Some(old)) if is_guarded(&source) => {
                Some(CopyRequest::Update { old, content: new })
            }
            _ => None,
        }
    }

    /// Makes the next request to a cluster, if it has one and there is room.
    pub(super) fn serve_cluster(&mut self, name: &Arc<str>) {
        let limit = self.config.concurrency;
        let is_open = |it: &&mut Cluster<C>| it.synced && it.link.retry_at.is_none();
        let Some(cluster) = self.clusters.get_mut(name).filter(is_open) else { return };
        let Some(key) = cluster.turns.pop(limit) else {
            // With nothing to ask of it, no answer would ever clear its failure.
            if cluster.turns.taken() == 0 {
                cluster.link.reset();
            }
            return;
        };
        self.busy_clusters.push(name);
        let Some(place) = self.clusters[name].places.get(&key).filter(|it| !it.attempts.in_flight)
        else {
            return;
        };
        let (request, is_retry) = (self.request_for(place), place.attempts.failure.is_some());
        match request {
            Some(request) if place.attempts.may_begin() => {
                self.update_place(name, &key, |place| place.begin(&request));
                self.clusters.get_mut(name).expect("it has joined").turns.take(&key);
                let ticket = self.issue(Pending::Copy(name.clone(), key.clone(), request.clone()));
                self.outputs.push_back(Output::Copy {
                    ticket,
                    cluster: name.clone(),
                    key,
                    request,
                });
            }
            None if is_retry => self.update_place(name, &key, |place| place.attempts.reset()),
            None if place.existing.as_ref().is_some_and(|it| !it.terminating) => {
                self.clusters.get_mut(name).expect("it has joined").places[&key].due_since = None;
            }
            _ => {}
        }
    }

    pub(super) fn copied(
        &mut self,
        (name, key): (&Arc<str>, &Key),
        request: CopyRequest<C>,
        result: Result<Option<Existing<C>>, Failure>,
    ) {
        let (now, backoff) = (self.now, self.config.backoff);
        let link = &mut self.clusters.get_mut(name).expect("its requests end when it leaves").link;
        let is_about_all =
            |it: &&Failure| matches!(it.kind(), FailureKind::Connection | FailureKind::Throttled);
        match result.as_ref().err().filter(is_about_all) {
            _ if link.retry_at.is_some() => {}
            Some(failure) => _ = link.fail(now, failure.clone(), &backoff, &mut self.random),
            None if result.as_ref().is_err_and(|it| it.kind() == FailureKind::Timeout) => {}
            None => link.reset(),
        }
        self.timers.set(&Timer::Cluster(name.clone()), link.retry_at);

        let (is_read, is_create) =
            (matches!(request, CopyRequest::Read), matches!(request, CopyRequest::Create { .. }));
        let (verb, mut random, mut said) = (request.verb(), self.random.fork(), None);
        let recheck_at = now + self.random.jitter(self.config.recheck);
        self.update_place(name, key, |place| {
            match result {
                Ok(now_there) => {
                    place.succeed(request, now_there.map(|it| it.under(key)));
                    // A read that works says nothing of the write that has failed.
                    if !is_read {
                        place.attempts.reset();
                        said = match place.writing_since.take() {
                            Some(at) => Some(Output::Propagated {
                                cluster: name.clone(),
                                after: now.since(at),
                            }),
                            None => place.repaired(now, &backoff, &mut random).then(|| {
                                let line = format!(
                                    "someone else keeps changing it in {}",
                                    Printable::new(name)
                                );
                                Output::Trouble { key: key.clone(), message: line }
                            }),
                        };
                    }
                }
                Err(failure) if failure.kind() == FailureKind::NotFound && !is_create => {
                    place.succeed(CopyRequest::Read, None)
                }
                Err(failure) => {
                    place.end(is_read || !is_refusal(&failure));
                    let (is_race, line) = (
                        failure.kind() == FailureKind::Conflict,
                        format!("cannot {verb} it in {}: {failure}", Printable::new(name)),
                    );
                    match place.attempts.fail(now, failure, &backoff, &mut random) {
                        // Others write to copies too, so one lost race is no reason to wait.
                        true if is_race => place.attempts.retry_at = None,
                        true => said = Some(Output::Trouble { key: key.clone(), message: line }),
                        false => {}
                    }
                }
            }
            place.due_since = place.writing_since.take().or(place.due_since);
            place.recheck_at = (!place.view_has_caught_up()).then_some(recheck_at);
        });
        self.outputs.extend(said);
    }
}

/// Whether the request is known to have had no effect, and the object to be as we thought.
fn is_refusal(failure: &Failure) -> bool {
    use FailureKind::*;
    matches!(failure.kind(), Unauthorized | Forbidden | NotFound | Rejected | Throttled)
}

impl<C> Existing<C> {
    /// A copy has the name of its source. Under any other, someone has merely duplicated its mark.
    pub(super) fn under(mut self, key: &Key) -> Self {
        self.provenance.take_if(|(source, _)| source.name() != key.name());
        self
    }
}
