//! Taking buckets up, working in them, and handing them over.

use alloc::vec::Vec;

use super::assignment::assign;
use super::config::hash;
use super::door::{Door, Wish};
use super::{Name, Output, Permit, Shards};
use crate::time::earliest;
use crate::{Instant, Machine};

impl Shards {
    /// Which unbroken spell this is in which work may begin in `bucket`, if it may at `now`. No other
    /// bucket has the same. The answer is right even if a deadline has not been handled yet.
    pub fn term(&self, now: Instant, bucket: u32) -> Option<u64> {
        self.door_in_force(now, bucket)?.term()
    }

    /// All buckets that have a [term](Self::term), each with that.
    pub fn terms(&self, now: Instant) -> impl Iterator<Item = (u32, u64)> {
        self.doors.keys().filter_map(move |&bucket| Some((bucket, self.term(now, bucket)?)))
    }

    /// Grows whenever a term begins or ends.
    pub fn changes(&self) -> u64 {
        self.changes
    }

    /// A permit for one piece of work, unless that `term` is over.
    pub fn begin_work(&mut self, now: Instant, bucket: u32, term: u64) -> Option<Permit> {
        if self.term(now, bucket) != Some(term) {
            self.handle_timeout(now);
            return None;
        }
        let number = self.numbers.next();
        self.doors.get_mut(&bucket)?.permits.insert(number);
        Some(Permit { bucket, number })
    }

    /// Whether the work of `permit` may go on. Once it may not, it must stop at once.
    pub fn permits(&self, now: Instant, permit: &Permit) -> bool {
        self.door_in_force(now, permit.bucket).is_some_and(|door| door.first_permit < permit.number)
    }

    /// Takes a permit back. Returns whether there may be outputs because of that.
    pub fn end_work(&mut self, now: Instant, Permit { bucket, number }: Permit) -> bool {
        let Some(door) = self.doors.get_mut(&bucket) else { return false };
        let is_awaited = door.permits.remove(&number) && door.awaits_work();
        if is_awaited {
            self.review_door(now, bucket);
            self.settle(now);
        }
        is_awaited
    }

    fn tenure(&self, now: Instant, bucket: u32) -> Option<(u64, u64)> {
        self.term_of(now, Name::Set).zip(self.term_of(now, Name::Bucket(bucket)))
    }

    fn door_in_force(&self, now: Instant, bucket: u32) -> Option<&Door> {
        let tenure = Some(self.tenure(now, bucket)?);
        self.doors.get(&bucket).filter(|door| door.tenure == tenure)
    }

    pub(super) fn reassign(&mut self, now: Instant) {
        let buckets = 0..self.config.buckets;
        let holders = Vec::from_iter(buckets.clone().map(|it| self.holder(now, it).map(hash)));
        let members = Vec::from_iter(self.members(now).into_keys());
        self.assignees = assign(&members, &holders);
        if core::mem::replace(&mut self.member_count, members.len()) != members.len() {
            self.outputs.push_back(Output::Members(members.len()));
        }
        for bucket in buckets {
            if self.doors.contains_key(&bucket) {
                self.review_door(now, bucket);
            } else if self.wish(now, bucket) == Wish::Keep {
                self.doors.insert(bucket, Door::new());
                self.contend(now, Name::Bucket(bucket));
            }
        }
    }

    /// It asks for a bucket only once that is free, so waiting for one costs no request.
    fn wish(&self, now: Instant, bucket: u32) -> Wish {
        let is_at_hand = self.holder(now, bucket) == Some(&self.identity)
            || !self.view.is_claimed(Name::Bucket(bucket));
        match self.assignees[bucket as usize] {
            _ if self.is_leaving() => Wish::Leave,
            Some(assignee) if assignee == self.own && is_at_hand => Wish::Keep,
            _ => Wish::HandOver,
        }
    }

    pub(super) fn review_door(&mut self, now: Instant, bucket: u32) {
        let (name, tenure, wish) =
            (Name::Bucket(bucket), self.tenure(now, bucket), self.wish(now, bucket));
        let Some(door) = self.doors.get_mut(&bucket) else { return };
        let (term_before, tenure_before) = (door.term(), door.tenure);
        door.review(now, tenure, wish, &mut self.numbers);
        self.changes += u64::from(door.term() != term_before);
        if tenure != tenure_before {
            self.outputs.extend(tenure_before.map(|_| Output::Lost(bucket)));
            self.outputs.extend(tenure.map(|_| Output::Acquired(bucket)));
        }
        match self.candidates.get(&name) {
            None => _ = self.doors.remove(&bucket),
            Some(candidate)
                if wish != Wish::Keep && door.is_idle() && !candidate.is_releasing() =>
            {
                self.drive(now, name, |candidate| candidate.release(now));
            }
            Some(candidate) => {
                self.timers.set(&name, earliest([candidate.deadline(), door.deadline()]))
            }
        }
    }
}
