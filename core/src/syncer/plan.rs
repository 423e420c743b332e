//! Derives the next step of a group, and the standing of a port, from what is wanted and known.

use alloc::format;

use super::entry::{Entry, Party, Slot};
use super::service::{Lack, Shelter};
use super::{Claim, Manager, State, Step, Trouble};
use crate::attempts::Attempts;
use crate::{Failure, FailureKind};

pub(super) enum Standing {
    Served,
    Pending,
    Failing(Trouble),
}

enum Obstacle<'a> {
    /// This claim has the name, and keeps it.
    Holder(&'a Claim),
    /// Another claim is on its way out.
    Leaver,
}

impl Manager {
    pub(super) fn next_step<'a>(&self, entry: &'a Entry) -> Option<(&'a Claim, Step)> {
        if let Some(slot) = &entry.slot
            && match slot.state {
                State::Stopping => slot.stop.may_begin(),
                _ => !self.keeps_running(entry, slot),
            }
        {
            return Some((&slot.worker.claim, Step::Stop));
        }
        if entry.busy {
            return None;
        }
        let removal = entry.parties.iter().find_map(|(claim, party)| {
            let stored = party.stored.as_ref().filter(|it| it.removal.may_begin())?;
            let is_due = entry.slot_of(claim).is_none() && !self.keeps_record(entry, claim);
            is_due.then_some((
                claim,
                if stored.collected { Step::ReleaseRecord } else { Step::Collect },
            ))
        });
        removal.or_else(|| self.next_grant(entry))
    }

    fn next_grant<'a>(&self, entry: &'a Entry) -> Option<(&'a Claim, Step)> {
        let steps = entry.parties.iter().filter_map(|(claim, party)| {
            let wish = party.wish.as_ref().filter(|_| self.obstacle(entry, claim).is_none())?;
            if wish.lingers && self.shelter(entry, claim) != Shelter::Lasting {
                return None;
            }
            let step = match wish.ensured {
                false if wish.record.may_begin() => Step::EnsureRecord,
                true if entry.slot.is_none() && wish.start.may_begin() => Step::Start,
                _ => return None,
            };
            Some((wish.number, claim, step))
        });
        steps.min().map(|(_, claim, step)| (claim, step))
    }

    /// Of a claim that is wanted.
    pub(super) fn standing(&self, claim: &Claim) -> Standing {
        let entry = &self.groups[claim.group()];
        let failing =
            |step, failure| Standing::Failing(Trouble { claim: claim.clone(), step, failure });
        if let Some(Obstacle::Holder(holder)) = self.obstacle(entry, claim) {
            let message = format!("it belongs to port {} of {}", holder.port(), holder.service());
            return failing(Step::EnsureRecord, Failure::new(FailureKind::Foreign, message));
        }
        let wish = entry.parties[claim].wish.as_ref().expect("it is wanted");
        let last = |step, attempts: &Attempts| Some(failing(step, attempts.failure.clone()?));
        let runs = |slot: &Slot| slot.state == State::Running && self.keeps_running(entry, slot);
        let otherwise = if entry.slot_of(claim).is_some_and(runs) {
            Standing::Served
        } else {
            Standing::Pending
        };
        last(Step::EnsureRecord, &wish.record)
            .or_else(|| last(Step::Start, &wish.start))
            .unwrap_or(otherwise)
    }

    fn obstacle<'a>(&self, entry: &'a Entry, claim: &Claim) -> Option<Obstacle<'a>> {
        if let Some(slot) = &entry.slot {
            let holder = &slot.worker.claim;
            return match holder == claim {
                true => None,
                false if self.keeps_record(entry, holder) => Some(Obstacle::Holder(holder)),
                false => Some(Obstacle::Leaver),
            };
        }
        // After a crash two namespaces can each have a record. Their workers then take turns, until
        // one finds that the group is its own.
        let has_record = entry.parties[claim].stored.is_some();
        let mut obstacle = None;
        for (other, _) in
            entry.parties.iter().filter(|(it, party)| *it != claim && party.stored.is_some())
        {
            match self.keeps_record(entry, other) {
                true if has_record => {}
                true => return Some(Obstacle::Holder(other)),
                false => obstacle = Some(Obstacle::Leaver),
            }
        }
        obstacle
    }

    pub(super) fn lack(&self, entry: &Entry, claim: &Claim) -> Option<Lack> {
        Some(match self.standing(claim) {
            Standing::Served => return None,
            Standing::Failing(it) if is_foreign(&it.failure) => Lack::NameTaken,
            Standing::Pending if entry.slot_of(claim).is_none_or(|it| !it.is_stalled) => {
                Lack::Pending
            }
            _ => Lack::Failing,
        })
    }

    fn keeps_running(&self, entry: &Entry, Slot { worker, .. }: &Slot) -> bool {
        entry.parties[&worker.claim].wish.as_ref().is_some_and(|wish| {
            (!wish.lingers || self.shelter(entry, &worker.claim) > Shelter::None)
                && wish.port.has_identity_of(&worker.port)
                && !wish.record.failure.as_ref().is_some_and(is_foreign)
        })
    }

    pub(super) fn keeps_record(&self, entry: &Entry, claim: &Claim) -> bool {
        entry.parties[claim].is_wanted()
            || !self.complete
            || self.shelter(entry, claim) > Shelter::None
    }

    fn shelter(&self, entry: &Entry, claim: &Claim) -> Shelter {
        let Some(service) = self.services.get(claim.service()) else { return Shelter::None };
        // Two Services that swap names would otherwise wait for each other.
        let is_asked_for = entry.parties.values().any(Party::is_wanted);
        let wish = entry.parties[claim].wish.as_ref();
        let was_refused = wish.and_then(|it| it.start.failure.as_ref()).is_some_and(is_foreign);
        match !service.doubted && (is_asked_for || was_refused) {
            true => Shelter::None,
            false => service.shelter(Some(claim.port())),
        }
    }
}

fn is_foreign(failure: &Failure) -> bool {
    failure.kind() == FailureKind::Foreign
}
