//! A controller that works only on the objects of its open buckets.

use super::*;

impl Rig {
    fn sharded() -> Self {
        Self::started(controller().with_buckets().with_deletions())
    }

    fn put(&mut self, bucket: u32, object: Thing) -> Vec<String> {
        self.tell(Input::PrimaryIn(bucket, Change::Added(object)))
    }

    fn delete(&mut self, bucket: u32, object: Thing) -> Vec<String> {
        self.tell(Input::PrimaryIn(bucket, Change::deleted(object)))
    }

    /// Opens a bucket, and ends each run that follows.
    fn take_up(&mut self, bucket: u32, term: u64) -> Vec<String> {
        assert_eq!(self.tell(Input::Opened(bucket, term)), NOTHING);
        let mut runs = self.catch_up();
        while !self.running.is_empty() {
            runs.extend(self.finish(Outcome::Done));
        }
        runs
    }

    fn is_idle(&self) -> bool {
        let queue = self.controller.queue().status();
        [queue.queued, queue.scheduled, queue.running, queue.failing] == [0; 4]
    }
}

#[test]
fn a_bucket_runs_all_of_its_objects_once_every_cache_has_caught_up() {
    let mut rig = Rig::new(controller().with_buckets());
    let read = rig.controller.add_cache(Role::Read, false);
    rig.tell(Input::Cache(read, CacheState::Ready));
    for (bucket, name) in [(0, "below"), (1, "a"), (1, "b"), (2, "above")] {
        rig.put(bucket, thing(name));
    }
    rig.tell(Input::PrimaryIn(0, Change::Synced));
    rig.tell(Input::Cache(rig.primary, CacheState::Ready));
    rig.tell(Input::Opened(0, 6));
    let of_another_bucket = rig.catch_ups.remove(1);
    rig.catch_ups.clear();

    rig.tell(Input::Opened(1, 7));
    assert_eq!(rig.put(1, thing("c").within("shop")), NOTHING);
    assert_eq!(rig.tell(Input::CaughtUp(rig.catch_ups[0])), NOTHING);
    assert_eq!(rig.tell(Input::CaughtUp(of_another_bucket)), NOTHING);
    let last = rig.catch_ups[1];
    assert_eq!(rig.catch_up(), ["a for start", "b for start", "shop/c for start"]);
    assert!(rig.running.iter().all(|run| (run.bucket, run.term) == (Some(1), 7)));

    rig.tell(Input::CaughtUp(last));
    assert_eq!(rig.finish(Outcome::Done), NOTHING);
    assert_eq!(rig.put(2, thing("foreign")), NOTHING);
    assert_eq!(rig.put(1, thing("d")), ["d for change"]);
}

#[test]
fn an_answer_for_an_earlier_term_of_the_bucket_does_not_count() {
    let mut rig = Rig::sharded();
    rig.put(0, thing("a"));
    rig.tell(Input::Opened(0, 1));
    let earlier = rig.catch_ups.remove(0);
    rig.tell(Input::Opened(0, 2));
    assert_eq!(rig.tell(Input::CaughtUp(earlier)), NOTHING);
    assert!(rig.controller.lagging_caches().eq([rig.primary]));
    assert_eq!(rig.catch_up(), ["a for start"]);
}

#[test]
fn closing_a_bucket_drops_its_timers_and_those_that_its_last_runs_ask_for() {
    for controller in [controller(), controller().with_deletions()] {
        let mut rig = Rig::started(controller.with_buckets());
        rig.take_up(0, 1);
        rig.put(0, thing("waits"));
        rig.finish(Outcome::Again(60 * SECOND));
        rig.put(0, thing("runs"));
        rig.news();
        rig.tell(Input::Closed(0));
        assert_eq!(rig.news(), []);
        rig.finish(Outcome::Failed);
        assert!(rig.is_idle());
        assert_eq!(rig.take_up(0, 2), ["runs for start", "waits for start"]);
    }
}

#[test]
fn a_deleted_object_is_forgotten_with_its_timer() {
    let mut rig = Rig::started(controller().with_buckets());
    rig.take_up(0, 1);
    rig.put(0, thing("a"));
    rig.finish(Outcome::Again(60 * SECOND));
    assert_eq!(rig.delete(0, thing("a")), NOTHING);
    assert!(rig.is_idle());

    rig.put(1, thing("b"));
    rig.delete(1, thing("b"));
    assert_eq!([rig.take_up(0, 2), rig.take_up(1, 3)], [NOTHING; 2]);
}

#[test]
fn a_deletion_in_an_open_bucket_is_reported_once() {
    let mut rig = Rig::sharded();
    rig.put(0, thing("a"));
    rig.take_up(0, 1);
    assert_eq!(rig.delete(0, thing("a")), ["a of UID 1 is gone"]);
    rig.finish(Outcome::Failed);
    assert_eq!(rig.wait(1), ["a of UID 1 is gone"]);
    assert_eq!(rig.finish(Outcome::Done), NOTHING);
    assert!(rig.is_idle());
    let keys = vec![thing("a").key];
    rig.hear(Input::Concerned(keys, Trigger::Requested, Priority::Live));
    assert!(rig.is_idle());
    assert_eq!(rig.take_up(0, 2), NOTHING);
}

#[test]
fn a_deletion_elsewhere_is_reported_if_its_bucket_comes_within_two_minutes() {
    for (wait, expected) in [(120, &["a of UID 1 is gone"][..]), (121, &[])] {
        let mut rig = Rig::sharded();
        rig.wait(500);
        rig.put(0, thing("a"));
        rig.put(1, thing("b"));
        assert_eq!(rig.delete(0, thing("a")), NOTHING);
        rig.wait(120);
        rig.delete(1, thing("b"));
        rig.wait(wait - 120);
        assert_eq!(rig.take_up(2, 1), NOTHING);
        assert_eq!(rig.take_up(0, 2), expected);
        assert_eq!(rig.take_up(1, 3), ["b of UID 1 is gone"]);
    }
}

#[test]
fn unreported_deletions_keep_their_order_while_the_bucket_is_away() {
    let mut rig = Rig::sharded();
    let [first, second, third, fourth] = [1, 2, 3, 4].map(|uid| thing("a").with_uid(uid));
    rig.put(0, first.clone());
    rig.put(0, thing("b"));
    rig.take_up(0, 1);
    rig.delete(0, first);
    rig.put(0, second.clone());
    rig.delete(0, second);
    rig.tell(Input::Closed(0));
    rig.delete(0, thing("b"));
    rig.put(0, third.clone());
    rig.delete(0, third);
    rig.put(0, fourth);
    assert_eq!(rig.finish(Outcome::Failed), NOTHING);

    let mut runs = rig.take_up(0, 2);
    runs.retain(|run| run.starts_with("a "));
    let gone = (1..=3).map(|uid| format!("a of UID {uid} is gone"));
    assert_eq!(runs, Vec::from_iter(gone.chain(["a for change".into()])));
}

#[test]
fn a_report_that_ends_after_its_bucket_has_closed_is_not_repeated() {
    let mut rig = Rig::sharded();
    rig.put(0, thing("a"));
    rig.take_up(0, 1);
    rig.delete(0, thing("a"));
    rig.tell(Input::Closed(0));
    rig.finish(Outcome::Done);
    assert_eq!(rig.take_up(0, 2), NOTHING);
}

#[test]
fn an_unreported_deletion_is_forgotten_two_minutes_after_its_bucket_has_left() {
    let mut rig = Rig::sharded();
    rig.put(0, thing("a"));
    rig.put(0, thing("b"));
    rig.take_up(0, 1);
    // The run of `a` is no report, and the report is not that of `a`.
    rig.tell(Input::PrimaryIn(0, Change::Resynced(thing("a"))));
    rig.delete(0, thing("a"));
    rig.delete(0, thing("b"));
    rig.tell(Input::Closed(0));
    rig.wait(100);
    (0..2).for_each(|_| _ = rig.finish(Outcome::Failed));
    rig.wait(21);
    assert_eq!(rig.take_up(0, 2), ["b of UID 1 is gone"]);
}
