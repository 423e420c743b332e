//! What a syncer learns from the load balancer.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::vec;
use alloc::vec::Vec;

use super::member::{Known, Member};
use super::{Call, Syncer};
use crate::endpoints::{
    Action, Endpoint, Health, Listing, Membership, Opening, Outcome, Reference, Reply, Zone,
};
use crate::random::Random;
use crate::{Failure, FailureKind, Instant};

impl Syncer {
    /// Returns the gates that may now open.
    pub(in crate::endpoints) fn answer(
        &mut self,
        now: Instant,
        call: Call,
        result: Result<Reply, Failure>,
    ) -> Vec<(Reference, Opening)> {
        if let Err(failure) = &result
            && failure.kind() == FailureKind::Foreign
        {
            (self.stopping, self.foreign) = (true, Some(failure.clone()));
        }
        let mut openings = Vec::new();
        match (call, result) {
            (Call::Inspect, Ok(Reply::Listing(listing))) => openings = self.listed(now, listing),
            (Call::Inspect, other) => {
                self.inspection.in_flight = false;
                self.inspection.fail(
                    now,
                    Reply::failure(other),
                    &self.config.backoff,
                    &mut self.random,
                );
            }
            (Call::Create(zone), result) => self.created(now, &zone, Reply::done(result)),
            (Call::Change(zone, action, endpoints), result) => {
                self.batches.remove(&(zone.clone(), action));
                if action != Action::Detach {
                    self.polling_since = now;
                }
                if action == Action::Attach {
                    // By then a new member has had its first checks, which a backend may want to note.
                    self.inspect_by =
                        self.inspect_by.min(now + self.config.poll_period.saturating_mul(8));
                }
                self.changed(now, (zone, action), endpoints, result);
            }
        }
        self.settle();
        openings
    }

    fn listed(&mut self, now: Instant, listing: Listing) -> Vec<(Reference, Opening)> {
        (self.inspection, self.inspected_at) = (Default::default(), Some(now));
        self.inspect_by = now + self.random.jitter(self.config.repair_period / 2);

        listing.zones().for_each(|zone| _ = self.zones.entry(zone.clone()).or_default());
        for (zone, presence) in &mut self.zones {
            if presence.progress.take_listing(self.inspections) {
                presence.exists = listing.has_zone(zone);
            }
            if presence.exists {
                presence.progress.attempts.reset();
            }
        }
        let places = listing.members().map(|(zone, at, it)| ((zone.clone(), at.clone()), it));
        let listed = BTreeMap::from_iter(places);
        listed.keys().for_each(|place| _ = self.members.entry(place.clone()).or_default());

        let mut openings = Vec::new();
        for (place, member) in &mut self.members {
            if !member.progress.take_listing(self.inspections) {
                continue;
            }
            let membership = listed.get(place).copied();
            member.learn(membership, now + self.config.drain_timeout);
            let opening = match membership {
                Some(Membership::Attached(Health::Healthy)) => Opening::Healthy,
                Some(Membership::Attached(Health::Unchecked)) => Opening::Unchecked,
                _ => continue,
            };
            openings.extend(member.gated().cloned().map(|pod| (pod, opening(self.group.clone()))));
        }
        if let Some(goal) = self.first_goal.take() {
            self.adopt(now, goal, |member| member.known == Known::Attached);
        }
        openings
    }

    fn created(&mut self, now: Instant, zone: &Zone, result: Result<(), Failure>) {
        let presence = self.zones.get_mut(zone).expect("a zone in flight is kept");
        let progress = &mut presence.progress;
        (progress.attempts.in_flight, progress.after) = (false, self.inspections);
        match result {
            Ok(()) => {
                presence.exists = true;
                progress.attempts.reset();
                // It may have come back with members of its own.
                self.inspect_by = self.inspect_by.min(now + self.config.poll_period);
            }
            Err(failure) => {
                progress.needs_listing = true;
                progress.attempts.fail(now, failure, &self.config.backoff, &mut self.random);
            }
        }
    }

    fn changed(
        &mut self,
        now: Instant,
        (zone, action): (Zone, Action),
        endpoints: Vec<Endpoint>,
        result: Result<Reply, Failure>,
    ) {
        let size = endpoints.len();
        // `None` stands for each endpoint of a batch that is to be split.
        let outcomes = match result {
            Ok(Reply::Outcomes(all)) if all.len() == size => all.into_iter().map(Some).collect(),
            Ok(Reply::Outcomes(all)) => {
                let message = format!("{} outcomes for {size} endpoints", all.len());
                vec![Some(Outcome::Unknown(Failure::new(FailureKind::Malformed, message))); size]
            }
            Err(failure) if failure.kind() == FailureKind::Rejected => {
                vec![(size == 1).then_some(Outcome::Failed(failure)); size]
            }
            other => vec![Some(Outcome::Unknown(Reply::failure(other))); size],
        };
        // With the same jitter, those that failed together are retried together.
        let jitter = self.random.next();
        for (endpoint, outcome) in endpoints.into_iter().zip(outcomes) {
            let member = self.members.get_mut(&(zone.clone(), endpoint));
            let member = member.expect("an endpoint in flight is kept");
            (member.progress.attempts.in_flight, member.progress.after) = (false, self.inspections);
            let failure = match outcome {
                None => {
                    member.batch_limit = Some(size.div_ceil(2));
                    continue;
                }
                Some(Outcome::Done) => {
                    succeed(member, action, now + self.config.drain_timeout);
                    continue;
                }
                Some(Outcome::Failed(failure)) => failure,
                Some(Outcome::Unknown(failure)) => {
                    member.known = Known::Unknown;
                    failure
                }
            };
            member.progress.needs_listing = true;
            if member.stays() == (action == Action::Attach) {
                member.tried = Some(action);
                member.progress.attempts.fail(
                    now,
                    failure,
                    &self.config.backoff,
                    &mut Random::new(jitter),
                );
            }
        }
    }
}

fn succeed(member: &mut Member, action: Action, drain_until: Instant) {
    member.forget_failures();
    member.set_known(match action {
        Action::Attach => Known::Attached,
        Action::Drain => Known::Draining(drain_until),
        Action::Detach => Known::Absent,
    });
}
