//! Which member is to hold which bucket.
//!
//! It depends only on what the Leases say, so replicas that see the same agree. A bucket stays where
//! it is unless its holder has more than a fair share, and no step of a handover changes the outcome.

use alloc::vec;
use alloc::vec::Vec;
use core::cmp::Reverse;

use super::config::mix;

/// The assignee of each bucket. `members` are hashes in ascending order, and `holders` has one for
/// each bucket that is held.
pub(super) fn assign(members: &[u64], holders: &[Option<u64>]) -> Vec<Option<u64>> {
    let mut assignees = vec![None; holders.len()];
    let Some(share) = holders.len().checked_div(members.len()) else { return assignees };
    let mut held = vec![Vec::new(); members.len()];
    for (bucket, holder) in holders.iter().enumerate() {
        if let Some(member) = holder.and_then(|holder| members.binary_search(&holder).ok()) {
            held[member].push(bucket);
        }
    }

    // The buckets that do not divide evenly go first to those who have one too many already.
    let mut room = vec![share; members.len()];
    let mut ranking = Vec::from_iter(0..members.len());
    ranking.sort_by_key(|&member| held[member].len() <= share);
    ranking.iter().take(holders.len() % members.len()).for_each(|&member| room[member] += 1);

    let affinity = |member: usize, bucket: usize| mix(members[member] ^ mix(bucket as u64));
    for (member, mut buckets) in held.into_iter().enumerate() {
        buckets.sort_by_key(|&bucket| Reverse(affinity(member, bucket)));
        buckets.truncate(room[member]);
        room[member] -= buckets.len();
        buckets.into_iter().for_each(|bucket| assignees[bucket] = Some(members[member]));
    }
    for (bucket, assignee) in assignees.iter_mut().enumerate().filter(|(_, own)| own.is_none()) {
        let with_room = (0..members.len()).filter(|&member| room[member] > 0);
        if let Some(member) = with_room.max_by_key(|&member| affinity(member, bucket)) {
            room[member] -= 1;
            *assignee = Some(members[member]);
        }
    }
    assignees
}
