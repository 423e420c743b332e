//! The keys that wait for a turn: first in, first out, within each priority.

use alloc::collections::BTreeMap;

use super::Priority;
use crate::machine::Counter;

const LIVE_TURNS_IN_A_ROW: u32 = 15;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Place {
    pub(super) priority: Priority,
    number: u64,
}

#[derive(Debug)]
pub(super) struct Lanes<K> {
    live: BTreeMap<u64, K>,
    background: BTreeMap<u64, K>,
    numbers: Counter,
    live_turns: u32,
}

impl<K> Lanes<K> {
    pub(super) fn new() -> Self {
        let (live, background, numbers) = Default::default();
        Self { live, background, numbers, live_turns: 0 }
    }

    pub(super) fn len(&self) -> usize {
        self.live.len() + self.background.len()
    }

    pub(super) fn push(&mut self, key: K, priority: Priority) -> Place {
        let number = self.numbers.next();
        self.lane(priority).insert(number, key);
        Place { priority, number }
    }

    pub(super) fn remove(&mut self, place: Place) {
        self.lane(place.priority).remove(&place.number);
    }

    pub(super) fn get(&self, place: Place) -> Option<&K> {
        self.live.get(&place.number).or_else(|| self.background.get(&place.number))
    }

    pub(super) fn pop(&mut self) -> Option<K> {
        let starving = !self.background.is_empty();
        let priority = if self.live.is_empty() || starving && self.live_turns >= LIVE_TURNS_IN_A_ROW
        {
            Priority::Background
        } else {
            Priority::Live
        };
        self.live_turns =
            if starving && priority == Priority::Live { self.live_turns + 1 } else { 0 };
        self.lane(priority).pop_first().map(|(_, key)| key)
    }

    fn lane(&mut self, priority: Priority) -> &mut BTreeMap<u64, K> {
        match priority {
            Priority::Live => &mut self.live,
            Priority::Background => &mut self.background,
        }
    }
}
