use std::iter;
use std::time::Duration;

use keelwatch_core::queue::Priority::{Background, Live};
use keelwatch_core::queue::{Config, Input, Outcome, Output, Priority, Queue};
use keelwatch_core::{Backoff, Instant, Machine, Ticket};

use crate::support::SECOND;

struct Rig {
    queue: Queue<u32>,
    now: Instant,
    running: Vec<(u32, Ticket)>,
}

impl Rig {
    fn new(config: Config) -> Self {
        Self { queue: Queue::new(config, 3), now: Instant::ORIGIN, running: Vec::new() }
    }

    fn add(&mut self, keys: impl IntoIterator<Item = u32>, priority: Priority) {
        keys.into_iter().for_each(|key| self.queue.add(self.now, key, priority));
    }

    fn start(&mut self) -> Vec<u32> {
        self.queue.check_invariants().unwrap();
        let runs = iter::from_fn(|| self.queue.poll_output()).map(|output| match output {
            Output::Run { ticket, key, .. } => (key, ticket),
            other => panic!("{other:?}"),
        });
        runs.inspect(|run| self.running.push(*run)).map(|(key, _)| key).collect()
    }

    fn finish_all(&mut self, outcome: Outcome) {
        for (_, ticket) in self.running.drain(..) {
            self.queue.handle(self.now, Input::Finished(ticket, outcome.clone()));
        }
    }

    /// Runs what is due one batch at a time, and gives the order.
    fn order(&mut self) -> Vec<u32> {
        let batches = iter::from_fn(|| {
            self.finish_all(Outcome::Done);
            Some(self.start()).filter(|batch| !batch.is_empty())
        });
        batches.flatten().collect()
    }

    /// Jumps to the next deadline, and says how far off it was.
    fn timeout(&mut self) -> Duration {
        let before = std::mem::replace(&mut self.now, self.queue.deadline().unwrap());
        self.queue.handle_timeout(self.now);
        self.now.since(before)
    }
}

#[test]
fn a_running_key_that_is_added_five_times_reruns_once_at_the_back() {
    let mut rig = Rig::new(Config::default().concurrency(1));
    rig.add([1], Live);
    rig.start();
    rig.add([1, 1, 1, 1, 1, 2, 3, 2], Live);
    assert_eq!(rig.start(), []);
    assert_eq!(rig.order(), [2, 3, 1]);
}

#[test]
fn live_changes_go_first_but_cannot_starve_the_rest() {
    let mut rig = Rig::new(Config::default().concurrency(1));
    rig.add([100, 101, 102], Background);
    rig.add([102].into_iter().chain(1..=16), Live);
    rig.add([1], Background);
    let expected: Vec<_> = [102].into_iter().chain(1..=14).chain([100, 15, 16, 101]).collect();
    assert_eq!(rig.order(), expected);
}

#[test]
fn backoff_doubles_to_its_cap_and_success_resets_it() {
    let mut rig = Rig::new(Config::default());
    for failures in [25, 2] {
        rig.add([1], Live);
        for doublings in 0..failures {
            assert_eq!(rig.start(), [1]);
            rig.finish_all(Outcome::Failed);
            let base = (Duration::from_millis(5) * (1 << doublings)).min(SECOND * 1000);
            assert!((base..base * 2).contains(&rig.timeout()));
        }
        assert_eq!(rig.queue.status().failing, 1);
        assert_eq!(rig.order(), [1]);
    }
}

#[test]
fn a_key_that_changes_all_through_an_outage_waits_at_most_twice_that_long() {
    let mut rig = Rig::new(Config::default());
    rig.now = rig.now + SECOND * 3600;
    for _ in 0..=60 {
        rig.now = rig.now + SECOND;
        rig.add([1], Live);
        assert_eq!(rig.start(), [1]);
        rig.finish_all(Outcome::Failed);
    }
    assert!((SECOND * 60..SECOND * 121).contains(&rig.timeout()));
}

#[test]
fn retries_beyond_the_burst_share_a_rate() {
    let mut rig = Rig::new(Config::default().concurrency(0));
    rig.add(0..130, Live);
    rig.start();
    rig.finish_all(Outcome::Failed);
    rig.queue.handle_timeout(rig.now + SECOND);
    assert_eq!(rig.start().len(), 110);
}

#[test]
fn a_busy_key_that_always_fails_does_not_use_up_the_retries_of_others() {
    let mut rig = Rig::new(Config::default());
    for key in iter::repeat_n(1, 10_000).chain([2]) {
        rig.add([key], Live);
        rig.start();
        rig.finish_all(Outcome::Failed);
    }
    rig.queue.handle_timeout(rig.now + Duration::from_millis(10));
    assert!(rig.start().contains(&2));
}

#[test]
fn a_change_replaces_a_requeue() {
    let mut rig = Rig::new(Config::default());
    rig.add([1], Live);
    rig.start();
    rig.finish_all(Outcome::Again(SECOND * 300));
    assert_eq!(rig.timeout(), SECOND * 300);
    rig.start();
    rig.finish_all(Outcome::Again(SECOND * 300));
    rig.add([1], Live);
    assert_eq!((rig.order(), rig.queue.deadline()), (vec![1], None));
}

#[test]
fn debounce_merges_a_burst_without_putting_it_off() {
    let mut rig = Rig::new(Config::default().debounce(SECOND * 10));
    for _ in 0..9 {
        rig.add([1], Live);
        rig.now = rig.now + SECOND;
    }
    assert_eq!((rig.start(), rig.timeout(), rig.order()), (vec![], SECOND, vec![1]));
}

#[test]
fn a_run_that_times_out_keeps_its_key_until_it_has_ended() {
    let mut rig = Rig::new(Config::default().timeout(SECOND));
    rig.add([1], Live);
    rig.start();
    rig.add([1], Live);
    assert_eq!(rig.timeout(), SECOND);
    assert_eq!(rig.queue.poll_output(), Some(Output::Abort(rig.running[0].1)));
    assert_eq!((rig.start(), rig.queue.deadline()), (vec![], None));
    assert_eq!(rig.order(), [1]);
}

#[test]
fn a_held_key_waits_without_taking_a_place() {
    let mut rig = Rig::new(Config::default().concurrency(1));
    rig.queue.hold(&1);
    rig.add([1, 2], Live);
    assert_eq!(rig.order(), [2]);
    rig.queue.release(&1);
    assert_eq!(rig.order(), [1]);
}

#[test]
fn stopping_drains_what_runs_and_drops_the_rest() {
    let mut rig = Rig::new(Config::default().concurrency(1));
    rig.add([1, 2, 3], Live);
    rig.start();
    rig.finish_all(Outcome::Again(SECOND));
    rig.start();
    rig.queue.stop();
    rig.add([2, 4], Live);
    assert!(!rig.queue.is_drained());
    rig.finish_all(Outcome::Failed);
    assert_eq!((rig.start(), rig.queue.deadline(), rig.queue.is_drained()), (vec![], None, true));
}

#[test]
fn the_status_counts_each_key_where_it_is() {
    let mut rig = Rig::new(Config::default().concurrency(2));
    rig.add([1, 2], Live);
    rig.start();
    rig.finish_all(Outcome::Failed);
    rig.queue.hold(&9);
    rig.add([3, 4, 5, 5], Live);
    rig.add([6, 7], Background);
    rig.start();
    let it = rig.queue.status();
    assert_eq!([it.queued, it.running, it.scheduled, it.held, it.failing], [3, 2, 2, 1, 2]);
    assert_eq!((it.adds, it.retries), (7, 2));
    assert!(rig.queue.running().eq([(&3, rig.now), (&4, rig.now)]));

    rig.finish_all(Outcome::Again(SECOND));
    assert_eq!(rig.queue.status().retries, 2, "a requeue is no retry");
}

#[test]
fn a_run_says_how_long_its_key_waited() {
    let mut rig = Rig::new(Config::default());
    rig.queue.set_paused(rig.now, true);
    rig.add([1], Live);
    assert_eq!(rig.start(), []);
    rig.queue.set_paused(rig.now + SECOND, false);
    assert!(matches!(rig.queue.poll_output(), Some(Output::Run { waited: SECOND, .. })));
}

#[test]
fn a_failure_may_choose_its_own_delay_or_none() {
    let mut rig = Rig::new(Config::default());
    rig.add([1], Live);
    rig.start();
    rig.finish_all(Outcome::FailedWithDelay(Some(SECOND * 7)));
    assert_eq!((rig.timeout(), rig.start()), (SECOND * 7, vec![1]));
    rig.finish_all(Outcome::FailedWithDelay(None));
    let status = rig.queue.status();
    assert_eq!((rig.queue.deadline(), status.failing, status.retries), (None, 1, 1));
}

#[test]
fn a_retry_that_has_run_has_spent_its_share_of_the_rate() {
    let mut rig = Rig::new(Config::default().retry_rate(SECOND * 10, 0));
    rig.add([1], Live);
    for _ in 0..3 {
        rig.start();
        rig.finish_all(Outcome::Failed);
        assert_eq!(rig.timeout(), SECOND * 10);
    }

    let mut rig = Rig::new(Config::default().retry_rate(SECOND * 10, 1));
    rig.add([1], Live);
    let waits = [0; 3].map(|_| {
        rig.start();
        rig.finish_all(Outcome::Failed);
        rig.timeout().as_secs()
    });
    assert_eq!(waits, [0, 9, 10]);
}

#[test]
fn keys_that_fail_together_are_retried_apart() {
    let backoff = Backoff::new(SECOND, SECOND);
    let mut rig = Rig::new(Config::default().backoff(backoff));
    rig.add(0..32, Live);
    rig.start();
    rig.finish_all(Outcome::Failed);
    let retried = [999, 500, 501].map(|millis| {
        rig.now = rig.now + Duration::from_millis(millis);
        rig.queue.handle_timeout(rig.now);
        rig.start().len()
    });
    assert!(matches!(retried, [0, early @ 8..=24, late] if early + late == 32), "{retried:?}");
}

#[test]
fn debounce_does_not_delay_a_key_that_is_already_due() {
    let mut rig = Rig::new(Config::default().debounce(SECOND).concurrency(1));
    rig.add([1, 2], Background);
    rig.timeout();
    rig.add([2], Live);
    assert_eq!((rig.order(), rig.queue.deadline()), (vec![2, 1], None));
    assert!(!rig.queue.is_drained(), "it has not been stopped");
}

#[test]
fn live_turns_count_only_while_something_waits_behind_them() {
    let mut rig = Rig::new(Config::default().concurrency(20));
    rig.add(1..=40, Live);
    rig.start();
    rig.add([100], Background);
    assert_eq!(rig.order().iter().position(|key| *key == 100), Some(15));
}
