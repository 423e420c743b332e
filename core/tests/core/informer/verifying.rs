//! Checking the store against a list after an outage, and servers without history.

use keelwatch_core::informer::Health;
use keelwatch_core::{Key, Unreadable};

use super::*;

const MINUTE: Duration = Duration::from_secs(60);

impl Rig {
    /// Loses the connection, and resumes where it was.
    fn outage(&mut self) {
        self.fail(FailureKind::Connection);
        self.timeout();
        self.page(&[], 1000, None);
        self.reply(Reply::Opened);
        self.wait(1);
        self.requests.clear();
        self.notices.clear();
    }

    /// Keeps the watch alive until a verification begins, and says how long that took.
    pub(super) fn await_verification(&mut self, patience: Duration) -> Option<Duration> {
        let began = self.now;
        while self.now.since(began) < patience {
            if self.requests.pop_if(|request| request.starts_with("verify")).is_some() {
                return Some(self.now.since(began));
            }
            self.wait(1);
            self.reply(Reply::Bookmark(String::new()));
        }
        None
    }

    pub(super) fn verifying(things: &[Thing]) -> Self {
        let mut rig = Self::new(Config::default().streaming(false).watch_timeout(Duration::MAX));
        rig.page(things, 10, None);
        rig.reply(Reply::Opened);
        rig.outage();
        rig.await_verification(MINUTE).unwrap();
        rig
    }

    pub(super) fn answer_verification(&mut self, reply: Reply<Thing>) {
        self.informer.handle(self.now, Input::Reply { ticket: self.verification.unwrap(), reply });
        self.drain();
    }

    pub(super) fn verification_finds(
        &mut self,
        things: &[Thing],
        version: &str,
        next: Option<&str>,
    ) {
        for Thing { key, uid, version, .. } in things.iter().cloned() {
            self.answer_verification(Reply::exists(key, Some(uid), version));
        }
        self.answer_verification(Reply::page_end(version, next.map(Into::into)));
    }
}

#[test]
fn an_outage_is_verified_in_silence_and_then_at_most_every_ten_minutes() {
    let things = [thing("a", 1), thing("b", 2)];
    let mut rig = Rig::verifying(&things);
    assert!(rig.informer.status().awaits_verification);
    rig.verification_finds(&things[..1], "10", Some("p2"));
    rig.verification_finds(&things[1..], "10", None);
    assert_eq!((&rig.requests[..], &rig.notices[..]), (&["verify p2".into()][..], &[][..]));
    assert!(!rig.informer.status().awaits_verification);

    let verified_at = rig.now;
    (0..3).for_each(|_| rig.outage());
    rig.await_verification(20 * MINUTE).unwrap();
    assert_eq!(rig.now.since(verified_at).as_secs(), 600);
    rig.verification_finds(&things, "10", None);
    assert_eq!(rig.await_verification(60 * MINUTE), None);
}

#[test]
fn clients_of_one_outage_verify_at_different_times_within_twenty_seconds() {
    let delays = std::collections::BTreeSet::from_iter((0..40).map(|seed| {
        let mut rig = Rig::seeded(Config::default().streaming(false), seed);
        rig.page(&[], 10, None);
        rig.outage();
        rig.await_verification(MINUTE).unwrap().as_secs()
    }));
    assert!(delays.len() > 5 && delays.iter().all(|delay| (10..=20).contains(delay)), "{delays:?}");
}

#[test]
fn each_sort_of_difference_leads_to_a_list_that_repairs_the_store() {
    for served in [
        vec![],
        vec![thing("a", 3)],
        vec![thing("a", 8).with_uid(2)],
        vec![thing("a", 8), thing("missing", 4)],
    ] {
        let mut rig = Rig::verifying(&[thing("a", 8)]);
        rig.put(thing("new", 60));
        let served = [served, vec![thing("new", 60)]].concat();
        rig.verification_finds(&served, "60", None);
        assert_eq!(rig.requests, ["cancel", "list"]);
        assert_eq!(
            rig.last_failure().to_string(),
            "server went backwards: a fresh list differs in 1 of its objects, as after a restore \
             from a backup"
        );
        rig.page(&served, 60, None);
        assert_eq!(rig.stored(), served);
    }
}

#[test]
fn changes_during_a_verification_flow_and_are_no_difference() {
    let mut rig = Rig::verifying(&[thing("edited", 1), thing("gone", 2), thing("late", 3)]);
    // The watch is ahead of the list for one object, and behind it for the others.
    rig.put(thing("edited", 11));
    assert_eq!(rig.stored()[0], thing("edited", 11));
    rig.verification_finds(&[thing("edited", 1), thing("late", 13), thing("new", 14)], "14", None);
    rig.wait(4);
    rig.reply(Reply::Deleted(thing("gone", 12)));
    rig.put(thing("late", 13));
    rig.put(thing("new", 14));
    assert_eq!(rig.await_verification(20 * MINUTE), None);
    assert_eq!((rig.requests, rig.notices), (vec![], vec![]));
}

#[test]
fn a_quiet_watch_gets_five_live_seconds_to_explain_a_difference() {
    let mut rig = Rig::verifying(&[thing("ghost", 8)]);
    rig.verification_finds(&[], "60", None);
    rig.wait(4);
    rig.outage();
    assert_eq!(rig.timeout(), Duration::from_secs(5));
    assert_eq!(rig.requests, ["cancel", "list"]);
}

#[test]
fn whole_objects_bare_keys_and_unreadable_objects_verify_too() {
    let key = Key::cluster_scoped;
    let cut = Unreadable::new(Some(key("c")), Some("11"), "cut");
    let mut rig = Rig::synced(&[thing("a", 1), thing("b", 2)]);
    rig.reply(Reply::Unreadable(cut));
    rig.outage();
    rig.await_verification(MINUTE).unwrap();
    rig.answer_verification(Reply::Object(Item::new(thing("a", 1))));
    rig.answer_verification(Reply::Unreadable(Unreadable::new(Some(key("b")), Some("2"), "key")));
    rig.answer_verification(Reply::exists(key("c"), None, "11"));
    rig.verification_finds(&[], "11", None);
    assert!(rig.requests.is_empty() && !rig.informer.status().awaits_verification);
}

#[test]
fn a_verification_that_fails_or_hangs_is_repeated_and_leaves_the_watch_alone() {
    let mut rig = Rig::verifying(&[thing("a", 1)]);
    let busy = Failure::new(FailureKind::Throttled, "busy").with_retry_after(MINUTE);
    rig.answer_verification(Reply::Failed(busy));
    assert_eq!(rig.await_verification(2 * MINUTE), Some(MINUTE));
    assert!((69..=73).contains(&rig.await_verification(2 * MINUTE).unwrap().as_secs()));
    assert_eq!(std::mem::take(&mut rig.requests), ["cancel verify"]);

    rig.verification_finds(&[], "10", Some("p2"));
    rig.requests.clear();
    rig.answer_verification(Reply::Failed(Failure::new(FailureKind::Expired, "compacted")));
    rig.wait(16);
    assert_eq!(rig.requests, ["verify whole"]);
    assert!(matches!(rig.informer.health(), Health::Live { .. }));
    let is_repeat = |notice: &Notice| matches!(notice, Notice::VerifyFailed { repeated: true, .. });
    assert_eq!(Vec::from_iter(rig.notices.iter().map(is_repeat)), [false, true, true]);
}

#[test]
fn a_verification_of_too_many_objects_is_refused() {
    let mut rig = Rig::new(Config::default().streaming(false).max_objects(1));
    rig.page(&[], 10, None);
    rig.outage();
    rig.await_verification(MINUTE).unwrap();
    rig.verification_finds(&[thing("a", 1), thing("b", 2)], "10", None);
    assert_eq!(rig.requests, ["cancel verify"]);
}

#[test]
fn a_list_or_a_stop_ends_a_verification() {
    let mut rig = Rig::verifying(&[]);
    rig.expire();
    assert_eq!(rig.requests, ["list", "cancel verify"]);
    rig.page(&[], 20, None);
    assert_eq!(rig.await_verification(20 * MINUTE), None);

    let mut rig = Rig::verifying(&[]);
    rig.informer.stop();
    rig.drain();
    assert_eq!(rig.requests, ["cancel", "cancel verify"]);
}

#[test]
fn only_a_watch_that_may_have_missed_something_is_verified() {
    type Ending = fn(&mut Rig);
    fn replace_silent_watch(rig: &mut Rig) {
        rig.wait(120);
        rig.page(&[], 20, None);
        rig.reply(Reply::Opened);
    }
    let cases: [(Ending, Option<u64>); 5] = [
        (|rig| [Reply::Closed, Reply::Opened].into_iter().for_each(|end| rig.reply(end)), None),
        (replace_silent_watch, Some(10)),
        (
            |rig| {
                rig.wait(60);
                rig.reply(Reply::Bookmark("12".into()));
                replace_silent_watch(rig);
            },
            Some(0),
        ),
        (|rig| rig.reply(Reply::Reconnected), Some(0)),
        (|rig| rig.reply(Reply::MayDropEvents), Some(10)),
    ];
    for (case, (ending, minutes)) in cases.into_iter().enumerate() {
        let mut rig = Rig::new(Config::default().streaming(false).watch_timeout(Duration::MAX));
        rig.page(&[], 10, None);
        rig.reply(Reply::Bookmark("11".into()));
        ending(&mut rig);
        let waited = rig.await_verification(30 * MINUTE);
        assert_eq!(waited.map(|waited| waited.as_secs() / 60), minutes, "case {case}");
    }
}

#[test]
fn a_routine_verification_does_not_delay_that_of_an_outage() {
    let mut rig = Rig::new(Config::default().streaming(false).watch_timeout(Duration::MAX));
    rig.page(&[], 10, None);
    rig.reply(Reply::Opened);
    rig.reply(Reply::MayDropEvents);
    rig.await_verification(11 * MINUTE).unwrap();
    rig.verification_finds(&[], "10", None);
    rig.outage();
    assert!(rig.await_verification(MINUTE).is_some());
}

#[test]
fn a_list_without_a_version_syncs_and_each_new_watch_is_verified() {
    let mut rig = Rig::paged();
    rig.put(thing("a", 50));
    rig.reply(Reply::page_end("", None));
    assert!(rig.informer.is_synced());
    rig.reply(Reply::Opened);
    rig.verification_finds(&[thing("a", 50)], "", None);

    // An old object can come into view at any time, as a project does when access is granted.
    rig.put(thing("b", 60));
    rig.put(thing("old", 7));
    assert_eq!(rig.stored(), [thing("a", 50), thing("b", 60), thing("old", 7)]);
    rig.reply(Reply::Closed);
    rig.reply(Reply::Opened);
    assert_eq!(rig.timeout(), Duration::from_secs(5));
    rig.verification_finds(&[thing("a", 50), thing("b", 60)], "", None);
    rig.timeout();
    rig.reply(Reply::page_end("", None));
    assert_eq!(rig.stored(), []);

    rig.fail(FailureKind::Connection);
    rig.timeout();
    let expected = "list,watch ,verify,watch ,verify,cancel,list,watch ,list";
    assert_eq!(rig.requests.join(","), expected);
}

#[test]
fn a_watch_that_the_server_should_have_ended_counts_as_an_outage() {
    let mut rig = Rig::new(Config::default().streaming(false).watch_timeout(MINUTE / 2));
    rig.page(&[], 10, None);
    rig.reply(Reply::Opened);
    assert!(rig.timeout() < 2 * MINUTE);
    rig.page(&[], 20, None);
    rig.reply(Reply::Opened);
    assert!(rig.await_verification(MINUTE / 2).is_some());
}

#[test]
fn objects_without_a_version_are_verified_by_their_contents() {
    let bare = |contents| Thing { version: String::new(), contents, ..thing("a", 1) };
    for (listed, relists) in [(1, false), (2, true)] {
        let mut rig = Rig::paged();
        rig.put(bare(1));
        rig.reply(Reply::page_end("", None));
        rig.reply(Reply::Opened);
        assert_eq!(rig.requests.last().unwrap(), "compare");
        rig.answer_verification(Reply::Object(Item::new(bare(listed))));
        rig.verification_finds(&[], "", None);
        rig.wait(10);
        rig.wait(10);
        assert_eq!(rig.requests.join(",").ends_with("cancel,list"), relists);
    }
}

#[test]
fn a_verification_that_is_cut_short_has_failed() {
    let mut rig = Rig::verifying(&[thing("a", 1)]);
    rig.answer_verification(Reply::Unreadable(Unreadable::new(None, None, "garbled")));
    rig.answer_verification(Reply::Opened);
    rig.answer_verification(Reply::Closed);
    let [Notice::VerifyFailed { failure, .. }] = &rig.notices[..] else {
        panic!("{:?}", rig.notices)
    };
    assert_eq!(failure.kind(), FailureKind::Connection);
    assert!(rig.await_verification(MINUTE).is_some());
}
