//! What a controller waits for, and when it says so.

use super::*;

impl Rig {
    fn complains_after(&mut self, seconds: u32) -> bool {
        self.wait(seconds);
        self.news().contains(&Output::StillWaiting)
    }
}

#[test]
fn it_complains_every_thirty_seconds_until_its_caches_have_synced() {
    let mut rig = Rig::new(controller());
    assert_eq!(rig.controller.deadline(), Some(rig.now + 30 * SECOND));
    assert_eq!([29, 1, 29, 1].map(|wait| rig.complains_after(wait)), [false, true, false, true]);
    rig.sync_primary();
    assert_eq!(rig.controller.deadline(), None);
    assert!(!rig.complains_after(200));
}

#[test]
fn it_complains_of_catching_up_only_after_thirty_seconds_of_that() {
    let mut rig = Rig::started(controller().with_buckets());
    rig.tell(Input::Opened(0, 1));
    rig.catch_up();
    rig.wait(29);
    rig.tell(Input::Opened(1, 2));
    assert!(!rig.complains_after(29));
    rig.tell(Input::Opened(2, 3));
    assert!(rig.complains_after(1));
    rig.catch_up();
    assert!(!rig.complains_after(30) && rig.controller.deadline().is_none());
}

#[test]
fn a_bucket_that_opens_before_the_start_does_not_put_off_the_complaint() {
    let mut rig = Rig::new(controller().with_buckets());
    rig.wait(20);
    rig.tell(Input::Opened(0, 1));
    assert!(rig.complains_after(10));
}

#[test]
fn it_starts_without_a_forbidden_cache_only_if_nothing_reads_that() {
    let mut rig = Rig::new(controller());
    let [related, read] =
        [Role::Related, Role::Read].map(|role| rig.controller.add_cache(role, false));
    let standing = |rig: &Rig| {
        let controller = &rig.controller;
        (Vec::from_iter(controller.awaited_caches()), Vec::from_iter(controller.refused_caches()))
    };
    assert_eq!(standing(&rig), (vec![rig.primary, related, read], vec![]));
    rig.sync_primary();
    for cache in [related, read] {
        rig.tell(Input::Cache(cache, CacheState::Refused));
    }
    assert_eq!((standing(&rig), rig.news()), ((vec![read], vec![related]), vec![]));

    rig.tell(Input::Cache(read, CacheState::Ready));
    assert_eq!(rig.news(), [Output::StartedWithout(related), Output::Working, Output::ListKeys]);
    rig.tell(Input::Keys(Vec::new()));

    // Once it is allowed, what it holds may concern any object.
    rig.tell(Input::Cache(related, CacheState::Ready));
    assert_eq!((standing(&rig), rig.news()), ((vec![], vec![]), vec![]));
    rig.tell(Input::Delivered(related));
    assert_eq!(rig.news(), [Output::ListKeys]);
    assert_eq!(rig.tell(Input::Keys(vec![thing("a").key])), ["a for late cache"]);
    rig.tell(Input::Cache(related, CacheState::Refused));
    assert_eq!((standing(&rig), rig.news()), ((vec![], vec![]), vec![]));
}

#[test]
fn only_an_optional_cache_may_be_absent() {
    for is_optional in [false, true] {
        let mut rig = Rig::new(controller());
        let cache = rig.controller.add_cache(Role::Read, is_optional);
        rig.sync_primary();
        rig.tell(Input::Cache(cache, CacheState::Absent));
        assert_eq!(rig.controller.is_working(), is_optional);
    }
}

#[test]
fn a_new_leader_waits_for_each_cache_and_says_which() {
    let mut rig = Rig::new(controller().with_election());
    let related = rig.controller.add_cache(Role::Related, false);
    rig.sync_primary();
    rig.tell(Input::Cache(related, CacheState::Refused));
    rig.wait(100);
    rig.tell(Input::Term(Some(4)));
    let asked = rig.catch_ups.iter().map(|asked| (asked.cache, asked.term, asked.may_be_refused));
    assert!(asked.eq([(rig.primary, 4, false), (related, 4, true)]));

    rig.tell(Input::CaughtUp(rig.catch_ups[0]));
    assert!(rig.controller.lagging_caches().eq([related]));
    assert_eq!([29, 1].map(|wait| rig.complains_after(wait)), [false, true]);
    rig.catch_up();
    assert_eq!((rig.news(), rig.controller.deadline()), (vec![Output::Working], None));
    assert_eq!(rig.tell(Input::Keys(vec![thing("a").key])), ["a for start"]);
    assert_eq!((rig.running[0].term, rig.running[0].bucket), (4, None));
}

#[test]
fn one_without_an_election_ignores_terms() {
    let mut rig = Rig::started(controller());
    rig.news();
    rig.tell(Input::Term(None));
    assert!(rig.controller.is_working() && rig.news().is_empty());
}

#[test]
fn one_that_is_stopping_waits_for_no_cache() {
    let mut rig = Rig::started(controller().with_election());
    rig.tell(Input::Term(Some(1)));
    assert!(!rig.controller.is_stopping());
    rig.tell(Input::Abort);
    assert!(rig.controller.is_stopping() && rig.controller.lagging_caches().next().is_none());
    assert!(rig.controller.deadline().is_none() && !rig.complains_after(100));
}
