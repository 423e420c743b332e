//! What each watch asks for, as the seed decides.

use std::time::Duration;

use keelwatch_core::storage_watch::{Config, Range, StorageWatch};

use super::store::{KEYS, Object};

pub(super) const TIMEOUT: Duration = Duration::from_secs(20);

/// SplitMix64.
pub(super) struct Dice(pub(super) u64);

impl Dice {
    pub(super) fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ mixed >> 31) % limit as u64) as usize
    }

    pub(super) fn among<T: Copy, const N: usize>(&mut self, choices: [T; N]) -> T {
        choices[self.below(N)]
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Settings {
    only_key: Option<usize>,
    pub(super) revision: u64,
    pub(super) initial_events: Option<bool>,
    pub(super) bookmarks: bool,
    pub(super) filtered: bool,
    pub(super) survives: bool,
    pub(super) members: usize,
    page_size: u32,
    /// The most keys that fit in a response.
    pub(super) max_page: usize,
    pub(super) concurrency: usize,
    pub(super) buffer_events: usize,
    pub(super) buffer_bytes: usize,
}

impl Settings {
    pub(super) fn roll(dice: &mut Dice, current: u64) -> Self {
        let recent = (current + 1).saturating_sub(dice.below(8) as u64);
        Self {
            only_key: dice.among([None, None, None, None, Some(2)]),
            revision: dice.among([0, recent]),
            initial_events: dice.among([None, Some(false), Some(true)]),
            bookmarks: dice.among([false, true]),
            filtered: dice.among([false, true]),
            survives: dice.among([false, true]),
            members: dice.among([1, 2, 3]),
            page_size: dice.among([1, 2, 3, 1000]),
            max_page: dice.among([1, 2, 100, 100]),
            concurrency: dice.among([1, 3, 10]),
            buffer_events: dice.among([1, 4, 100]),
            buffer_bytes: dice.among([1, 100, 1 << 20]),
        }
    }

    pub(super) fn watch(&self, dice: &mut Dice) -> StorageWatch<Object> {
        let range = self.only_key.map_or(Range::prefix("a/"), |key| Range::key(KEYS[key]));
        let mut config = Config::default()
            .revision(self.revision)
            .bookmarks(self.bookmarks)
            .filtered(self.filtered)
            .survive_bad_values(self.survives)
            .members(self.members, dice.below(3))
            .response_timeout(TIMEOUT)
            .page_size(self.page_size)
            .concurrency(self.concurrency)
            .buffer(self.buffer_events, self.buffer_bytes);
        if let Some(send) = self.initial_events {
            config = config.initial_events(send);
        }
        StorageWatch::new(range.unwrap(), config, dice.0)
    }

    pub(super) fn covers(&self, key: usize) -> bool {
        self.only_key.map_or(KEYS[key].starts_with("a/"), |only| only == key)
    }
}
