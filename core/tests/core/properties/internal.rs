//! Shelves that share a budget, beside a model that knows only what has been read and when.

use std::collections::BTreeMap;

use keelwatch_core::internal::shelf::{LIFETIME, QUEUE_BYTES, Shelf};

use super::*;

const SHELVES: usize = 3;

/// A value is its key, its size and the number of the decoding that made it.
type Value = (u32, usize, usize);

#[derive(Clone, Debug)]
enum Op {
    Read(usize, u32),
    Pin(usize, u32),
    Replace(usize, u32),
    Age,
}

fn op() -> impl Strategy<Value = Op> {
    let object = || (0..SHELVES, 0..24_u32);
    prop_oneof![
        40 => object().prop_map(|(shelf, name)| Op::Read(shelf, name)),
        1 => object().prop_map(|(shelf, name)| Op::Pin(shelf, name)),
        4 => object().prop_map(|(shelf, name)| Op::Replace(shelf, name)),
        2 => Just(Op::Age),
    ]
}

struct Process {
    shelves: Vec<Shelf<u32, Value>>,
    budget: usize,
    /// What was offered and has not been handed back, by shelf and number.
    held: BTreeMap<(usize, usize), Value>,
    decodes: usize,
}

impl Process {
    fn new(budget: usize) -> Self {
        let shelves = (0..SHELVES).map(|_| Shelf::growing(1)).collect();
        Self { shelves, budget, held: BTreeMap::new(), decodes: 0 }
    }

    fn used(&self) -> usize {
        self.shelves.iter().map(Shelf::unpinned_bytes).sum()
    }

    fn decode(&mut self, shelf: usize, key: u32, bytes: usize) -> Value {
        self.decodes += 1;
        self.held.insert((shelf, self.decodes), (key, bytes, self.decodes));
        (key, bytes, self.decodes)
    }

    fn release(&mut self, shelf: usize, values: impl IntoIterator<Item = Value>) {
        for value in values {
            assert_eq!(self.held.remove(&(shelf, value.2)), Some(value), "it is released once");
        }
    }

    /// Whether it hit.
    fn read(&mut self, shelf: usize, key: u32, bytes: usize) -> bool {
        if let Some(value) = self.shelves[shelf].get(&key, false) {
            assert_eq!((value.0, self.held.get(&(shelf, value.2))), (key, Some(value)));
            return true;
        }
        let (room, value) = (self.budget - self.used(), self.decode(shelf, key, bytes));
        let released = self.shelves[shelf].offer(key, value, bytes, room);
        self.release(shelf, released);
        while self.used() > self.budget {
            let largest = (0..SHELVES).max_by_key(|at| self.shelves[*at].unpinned_bytes()).unwrap();
            let value = self.shelves[largest].give_way().expect("a shelf over budget has a value");
            self.release(largest, [value]);
        }
        false
    }

    fn scan(&mut self, shelf: usize, count: u32, bytes: usize) -> u32 {
        (0..count).filter(|key| self.read(shelf, *key, bytes)).count() as u32
    }

    fn age(&mut self) {
        for shelf in 0..SHELVES {
            let released = self.shelves[shelf].age();
            self.release(shelf, released);
        }
    }
}

/// Returns which reads hit.
fn run(budget: usize, ops: &[Op]) -> Vec<bool> {
    let (mut process, mut hits) = (Process::new(budget), Vec::new());
    let (mut keys, mut pinned) = (BTreeMap::new(), Vec::new());
    let size = |name: u32| (name as usize + 1).pow(3) * 160;
    for (step, op) in (100..).zip(ops) {
        match *op {
            Op::Read(shelf, name) => {
                hits.push(process.read(
                    shelf,
                    *keys.entry((shelf, name)).or_insert(name),
                    size(name),
                ));
            }
            Op::Pin(shelf, name) => {
                let key = *keys.entry((shelf, name)).or_insert(name);
                if process.shelves[shelf].pin(&key).is_none() {
                    let value = process.decode(shelf, key, size(name));
                    assert_eq!(process.shelves[shelf].offer_pinned(key, value, size(name)), None);
                }
                pinned.push((shelf, key));
            }
            Op::Replace(shelf, name) => {
                let old = keys.insert((shelf, name), step).unwrap_or(name);
                if process.shelves[shelf].is_in_demand(&old) {
                    process.shelves[shelf].expect(step);
                }
                let released = process.shelves[shelf].forget(&old);
                process.release(shelf, released);
                pinned.retain(|place| *place != (shelf, old));
            }
            Op::Age => process.age(),
        }
        for (at, shelf) in process.shelves.iter().enumerate() {
            shelf.check_invariants().unwrap();
            let held = process.held.range((at, 0)..(at + 1, 0)).map(|(_, value)| value.1);
            assert_eq!(shelf.bytes(), held.sum::<usize>());
        }
        assert!(pinned.iter().all(|(shelf, key)| process.shelves[*shelf].get(key, true).is_some()));
    }
    (0..=LIFETIME).for_each(|_| process.age());
    assert_eq!(process.used(), 0, "what is not read goes");
    for (shelf, key) in pinned {
        process.shelves[shelf].forget(&key);
    }
    assert!(process.shelves.iter().all(Shelf::is_empty), "and so do the notes");
    hits
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn shelves_keep_to_their_budget_and_hand_back_each_value_once(
        budget in 0..20 * QUEUE_BYTES,
        ops in vec(op(), 0..400),
    ) {
        prop_assert_eq!(run(budget, &ops), run(budget, &ops));
    }
}

proptest! {
    // These have few parameters and many reads.
    #![proptest_config(ProptestConfig { cases: config().cases / 8, ..config() })]

    #[test]
    fn one_pass_grows_nothing_even_if_it_reads_each_value_several_times(
        count in 0..1000_u32,
        bytes in 1..QUEUE_BYTES / 4,
        reads in 1..4,
    ) {
        let mut process = Process::new(usize::MAX);
        for key in (0..count).flat_map(|key| (0..reads).map(move |_| key)) {
            process.read(0, key, bytes);
            prop_assert!(process.used() <= QUEUE_BYTES);
        }
    }

    #[test]
    fn one_pass_displaces_nothing_that_is_kept(spare in 0..2 * QUEUE_BYTES) {
        let bytes = QUEUE_BYTES / 4;
        let mut process = Process::new(104 * bytes + spare);
        (0..3).for_each(|_| _ = process.scan(0, 100, bytes));
        (1..SHELVES).for_each(|shelf| _ = process.scan(shelf, 100, bytes));
        prop_assert_eq!(process.scan(0, 100, bytes), 100);
    }

    #[test]
    fn repeated_scans_come_to_hit_unless_they_are_rare(
        count in 100..400_u32,
        bytes in QUEUE_BYTES / 20..QUEUE_BYTES * 2,
        pause in 0..2 * LIFETIME,
    ) {
        let mut process = Process::new(usize::MAX);
        let hits = [(); 4].map(|()| {
            (0..pause).for_each(|_| process.age());
            process.scan(0, count, bytes)
        });
        prop_assert_eq!(hits[3], if pause <= LIFETIME { count } else { 0 });
    }

    #[test]
    fn a_scan_that_overflows_the_budget_hits_for_nearly_all_that_fits(percent in 101..300_u32) {
        let (fitting, bytes) = (500, QUEUE_BYTES / 4);
        let mut process = Process::new(fitting as usize * bytes);
        let count = fitting * percent / 100;
        let hits = [(); 6].map(|()| process.scan(0, count, bytes));
        prop_assert!(hits[2..].iter().all(|hits| *hits >= fitting - 8 - count / 10), "{hits:?}");
    }

    #[test]
    fn values_in_constant_use_win_room_from_a_scan(shelf in 0..2_usize, hot in 10..100_u32) {
        let bytes = QUEUE_BYTES / 4;
        let mut process = Process::new(300 * bytes);
        let read_hot = |process: &mut Process| {
            (1000..1000 + hot).filter(|key| process.read(shelf, *key, bytes)).count() as u32
        };
        for _ in 0..4 {
            process.scan(0, 400, bytes);
            process.age();
        }
        (0..200).for_each(|_| _ = read_hot(&mut process));
        prop_assert!(read_hot(&mut process) >= hot * 9 / 10);
    }
}
