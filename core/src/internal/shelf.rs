//! Which decoded values of an informer are kept for the next reader.
//!
//! A value that is decoded for the first time joins a short queue, so one pass over a store costs
//! no memory. Leaving the queue, it leaves a note. A value that is decoded again while its note
//! lasts is kept for as long as it is read and the process has room.
//!
//! - The queue holds 1 MiB, which the watches of an informer divide. A note takes 80 bytes, which the
//!   budget does not count.
//! - The next version of a kept value that was read is kept at once.
//! - Values and notes last for three to three and a half minutes after their last read.
//! - When the budget is spent, only one newcomer in 16 displaces an idle value of the largest shelf. If all
//!   did, a scan that is a little too large would evict each value just before it needed it.

use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::hash::Hash;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32};
use core::time::Duration;

use crate::collections::{Map, trim};
use crate::machine::{BrokenInvariant, ensure};
use crate::random::Random;

/// How often to call [`Shelf::age`].
pub const PERIOD: Duration = Duration::from_secs(30);
/// A value or a note lasts this many whole periods after its last read. A scan every minute or two
/// stays fast, while the usual requeue after five minutes keeps nothing.
pub const LIFETIME: u32 = 6;
/// The size of the queue of a shelf that grows. The watches of one informer divide it.
pub const QUEUE_BYTES: usize = 1 << 20;
const LEAST_QUEUE_BYTES: usize = 64 << 10;
/// With no room left, one in so many repeated values takes another's place. If all did, a scan
/// that is a little too large would evict each value just before it came round to it.
const DISPLACING: u64 = 16;
const VICTIMS_COMPARED: usize = 8;

/// The decoded values of one informer. Methods return the values that they let go of, so that the
/// caller can drop them outside its lock.
#[derive(Debug)]
pub struct Shelf<K, V> {
    entries: Map<K, Entry<V>>,
    /// Oldest first. It also has keys that have left by another way.
    queue: VecDeque<K>,
    queue_limit: usize,
    grows: bool,
    /// By place.
    totals: [Total; 4],
    period: u32,
    /// Where the search for a victim goes on.
    hand: usize,
    random: Random,
}

#[derive(Debug)]
struct Entry<V> {
    value: Option<V>,
    bytes: usize,
    place: Place,
    // Atomic, so that readers can share the shelf.
    read_in: AtomicU32,
    was_hit: AtomicBool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Place {
    Noted,
    Queued,
    Kept,
    Pinned,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Total {
    count: usize,
    bytes: usize,
}

impl<K: Copy + Eq + Hash, V> Shelf<K, V> {
    /// One that grows and shrinks with its use, for one of an informer's so many `watches`.
    pub fn growing(watches: usize) -> Self {
        Self { grows: true, ..Self::fixed((QUEUE_BYTES / watches.max(1)).max(LEAST_QUEUE_BYTES)) }
    }

    /// One that is only a queue of this size, and does not age.
    pub fn fixed(queue_limit: usize) -> Self {
        let (entries, queue, totals, period, hand) = Default::default();
        let random = Random::new(0);
        Self { entries, queue, queue_limit, grows: false, totals, period, hand, random }
    }

    /// The value, which counts as read. With `only_pinned`, any other is passed over.
    #[inline]
    pub fn get(&self, key: &K, only_pinned: bool) -> Option<&V> {
        let entry = self.entries.get(key)?;
        let value =
            entry.value.as_ref().filter(|_| !only_pinned || entry.place == Place::Pinned)?;
        // A store would take the cache line from the other readers.
        if entry.read_in.load(Relaxed) != self.period || !entry.was_hit.load(Relaxed) {
            entry.read_in.store(self.period, Relaxed);
            entry.was_hit.store(true, Relaxed);
        }
        Some(value)
    }

    /// Takes a value that has just been decoded. `room` is what is left of the process's budget. If
    /// the shelf takes more than that, the caller makes up for it with [`give_way`](Self::give_way).
    pub fn offer(&mut self, key: K, value: V, bytes: usize, room: usize) -> Vec<V> {
        let is_repeated = match self.entries.get(&key) {
            Some(entry) if entry.value.is_some() => return Vec::from([value]),
            note => note.is_some(),
        };
        // Kept values leave room for a full queue, and the queue never displaces them.
        let queued = self.total(Place::Queued).bytes;
        let queue_limit = self.queue_limit.min(queued.saturating_add(room));
        let fits = bytes.saturating_add(self.queue_limit - queued) <= room;
        if is_repeated && (fits || self.random.next().is_multiple_of(DISPLACING)) {
            return Vec::from_iter(self.put(key, Place::Kept, Some(value), bytes));
        }
        if bytes > queue_limit {
            self.evict(key);
            return Vec::from([value]);
        }
        let mut released = Vec::new();
        while self.total(Place::Queued).bytes > queue_limit - bytes {
            released.extend(self.evict_oldest());
        }
        self.put(key, Place::Queued, Some(value), bytes);
        self.queue.push_back(key);
        if self.queue.len() > 2 * self.total(Place::Queued).count + 32 {
            self.tidy_queue();
        }
        released
    }

    /// Keeps a value until it is [forgotten](Self::forget), outside every limit.
    pub fn offer_pinned(&mut self, key: K, value: V, bytes: usize) -> Option<V> {
        self.put(key, Place::Pinned, Some(value), bytes)
    }

    /// Does the same for the value that is there, if there is one.
    pub fn pin(&mut self, key: &K) -> Option<&V> {
        let entry = self.entries.get_mut(key)?;
        let (value, bytes) = (entry.value.take()?, entry.bytes);
        self.offer_pinned(*key, value, bytes);
        self.get(key, true)
    }

    /// Whether a value that is offered for this key may stay for long.
    pub fn may_keep(&self, key: &K) -> bool {
        !self.grows || self.entries.contains_key(key)
    }

    /// Whether the next version of this object is worth keeping from its first read.
    pub fn is_in_demand(&self, key: &K) -> bool {
        let is_hot = |entry: &Entry<V>| entry.place == Place::Kept && entry.was_hit.load(Relaxed);
        self.entries.get(key).is_some_and(is_hot)
    }

    /// Has the first read of a new key count as a repeated one.
    pub fn expect(&mut self, key: K) {
        if !self.entries.contains_key(&key) {
            self.evict(key);
        }
    }

    /// The object is gone, and its key will not be used again.
    pub fn forget(&mut self, key: &K) -> Option<V> {
        let entry = self.entries.swap_remove(key)?;
        trim(&mut self.entries);
        entry.leave(&mut self.totals);
        entry.value
    }

    /// Begins the next period, and lets go of what has not been read for its lifetime.
    pub fn age(&mut self) -> Vec<V> {
        let mut released = Vec::new();
        if !self.grows {
            return released;
        }
        self.period = self.period.wrapping_add(1);
        self.entries.retain(|_, entry| {
            let stays = entry.place == Place::Pinned || entry.idle(self.period) <= LIFETIME;
            if !stays {
                entry.leave(&mut self.totals);
                released.extend(entry.value.take());
            }
            stays
        });
        trim(&mut self.entries);
        self.tidy_queue();
        released
    }

    /// Lets go of one value, unless there are only pinned ones. When the process is over its budget,
    /// this falls to the shelf with the most [`unpinned_bytes`](Self::unpinned_bytes).
    pub fn give_way(&mut self) -> Option<V> {
        while self.total(Place::Kept).count == 0 && !self.queue.is_empty() {
            if let Some(value) = self.evict_oldest() {
                return Some(value);
            }
        }
        let (start, count) = (self.hand.min(self.entries.len()), self.total(Place::Kept).count);
        let round = (start..self.entries.len()).chain(0..start);
        let kept = round.filter(|at| self.entries[*at].place == Place::Kept);
        let compared = kept.take(count.min(VICTIMS_COMPARED)).inspect(|at| self.hand = at + 1);
        let victim = compared.max_by_key(|at| self.entries[*at].idle(self.period))?;
        self.evict(*self.entries.get_index(victim)?.0)
    }

    /// The size of all its values.
    pub fn bytes(&self) -> usize {
        self.unpinned_bytes() + self.total(Place::Pinned).bytes
    }

    /// What counts against the budget.
    pub fn unpinned_bytes(&self) -> usize {
        self.total(Place::Queued).bytes + self.total(Place::Kept).bytes
    }

    /// Whether it has neither values nor notes.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Checks its own books, in time proportional to its size.
    pub fn check_invariants(&self) -> Result<(), BrokenInvariant> {
        let mut totals = self.totals;
        self.entries.values().for_each(|entry| entry.leave(&mut totals));
        ensure(totals == <[Total; 4]>::default(), "the totals are those of the entries")?;
        let queued = self.total(Place::Queued);
        ensure(queued.bytes <= self.queue_limit, "the queue is within its limit")?;
        let listed = self.queue.iter().filter(|key| is_queued(&self.entries, key)).count();
        ensure(listed == queued.count, "each queued value is in the queue once")?;
        let is_sound = |entry: &Entry<V>| entry.value.is_none() == (entry.place == Place::Noted);
        ensure(self.entries.values().all(is_sound), "only a note has no value")
    }

    fn total(&self, place: Place) -> Total {
        self.totals[place as usize]
    }

    /// A value that has been read since it joined goes to the back instead, once.
    fn evict_oldest(&mut self) -> Option<V> {
        let key = self.queue.pop_front().filter(|key| is_queued(&self.entries, key))?;
        if self.entries[&key].was_hit.swap(false, Relaxed) {
            self.queue.push_back(key);
            return None;
        }
        self.evict(key)
    }

    fn evict(&mut self, key: K) -> Option<V> {
        if self.grows { self.put(key, Place::Noted, None, 0) } else { self.forget(&key) }
    }

    fn put(&mut self, key: K, place: Place, value: Option<V>, bytes: usize) -> Option<V> {
        let total = &mut self.totals[place as usize];
        *total = Total { count: total.count + 1, bytes: total.bytes + bytes };
        let (read_in, was_hit) = (self.period.into(), false.into());
        let old = self.entries.insert(key, Entry { value, bytes, place, read_in, was_hit })?;
        old.leave(&mut self.totals);
        old.value
    }

    fn tidy_queue(&mut self) {
        self.queue.retain(|key| is_queued(&self.entries, key));
        self.queue.shrink_to(2 * self.queue.len());
    }
}

fn is_queued<K: Eq + Hash, V>(entries: &Map<K, Entry<V>>, key: &K) -> bool {
    entries.get(key).is_some_and(|entry| entry.place == Place::Queued)
}

impl<V> Entry<V> {
    fn idle(&self, period: u32) -> u32 {
        period.wrapping_sub(self.read_in.load(Relaxed))
    }

    fn leave(&self, totals: &mut [Total; 4]) {
        let total = &mut totals[self.place as usize];
        *total = Total { count: total.count - 1, bytes: total.bytes - self.bytes };
    }
}
