//! The lists by which an informer learns what a write has done.

use std::collections::BTreeMap;

use keelwatch_core::factory::Identity;
use keelwatch_core::informer::{Effect, Write};
use keelwatch_core::{Key, ResourceType, Unreadable};

use super::*;

impl Rig {
    /// It has listed `things`, and its watch outlasts the test.
    fn patient(config: Config, things: &[Thing]) -> Self {
        let long = Duration::from_secs(100_000);
        let mut rig = Self::new(config.streaming(false).watch_timeout(long).silence_timeout(long));
        rig.page(things, 10, None);
        rig.reply(Reply::Opened);
        rig.requests.clear();
        rig
    }

    fn awaiting_in(&mut self, namespace: &str, name: Option<&str>, effect: Effect) -> Ticket {
        let write = Write::new(effect).within(Some(namespace)).named(name);
        let ticket = self.informer.await_write(self.now, write, true);
        self.drain();
        ticket
    }

    fn survey_failures(&self) -> Vec<(FailureKind, bool)> {
        let failures = self.notices.iter().filter_map(|notice| match notice {
            Notice::VerifyFailed { failure, repeated, .. } => Some((failure.kind(), *repeated)),
            _ => None,
        });
        failures.collect()
    }
}

fn garbled(name: &str, version: &str) -> Unreadable {
    Unreadable::new(Some(Key::namespaced("shop", name)), Some(version), "garbled")
}

#[test]
fn it_waits_for_the_deletion_only_of_what_the_write_may_have_touched() {
    let stored = [thing("a", 1).within("shop"), thing("b", 2).within("shop")];
    let elsewhere = thing("a", 3).within("other");
    for (name, gone) in [(Some("a"), &stored[..1]), (None, &stored[..])] {
        let mut rig = Rig::synced(&[&stored[..], std::slice::from_ref(&elsewhere)].concat());
        let write = rig.awaiting_in("shop", name, Effect::Done);
        rig.survey_finds(&[thing("a", 900).within("third")]);
        for (object, version) in gone.iter().zip(11..) {
            assert!(!rig.has_shown(write));
            rig.reply(Reply::Deleted(Thing { version: format!("{version}"), ..object.clone() }));
        }
        assert!(rig.has_shown(write));
    }

    let mut rig = Rig::synced(&stored);
    let write = rig.awaiting_in("shop", Some("a"), Effect::Done);
    rig.survey_finds(&stored[..1]);
    assert!(rig.has_shown(write));
}

#[test]
fn a_name_without_a_namespace_is_looked_for_in_all() {
    let mut rig = Rig::synced(&[thing("a", 1).within("shop")]);
    let write = rig.awaiting(Effect::Done, Some("a"));
    rig.survey_finds(&[]);
    assert!(!rig.has_shown(write));
}

#[test]
fn whole_and_unreadable_objects_count_like_any_other() {
    let whole = Reply::Object(Item::new(thing("a", 12).within("shop")));
    for item in [whole, Reply::Unreadable(garbled("a", "12"))] {
        let mut rig = Rig::synced(&[]);
        let write = rig.awaiting_in("shop", None, Effect::Done);
        rig.answer_verification(Reply::Opened);
        rig.answer_verification(item.clone());
        rig.survey_finds(&[]);
        assert!(!rig.has_shown(write));
        rig.reply(item);
        assert!(rig.has_shown(write));

        let deletion = rig.awaiting_in("shop", Some("a"), Effect::Done);
        rig.survey_finds(&[]);
        assert!(!rig.has_shown(deletion));
        rig.reply(Reply::Deleted(thing("a", 13).within("shop")));
        assert!(rig.has_shown(deletion));
    }
}

#[test]
fn it_follows_the_pages_until_the_watch_has_reached_the_first() {
    let mut rig = Rig::synced(&[]);
    let write = rig.awaiting(Effect::Done, None);
    rig.verification_finds(&[], "20", Some("second"));
    rig.verification_finds(&[], "30", Some("third"));
    rig.reply(Reply::Bookmark("19".into()));
    assert!(!rig.has_shown(write));
    rig.reply(Reply::Bookmark("20".into()));
    assert!(rig.has_shown(write));
    assert_eq!(rig.requests, ["verify", "verify second", "verify third", "cancel verify"]);
}

#[test]
fn many_empty_pages_are_followed_with_a_pause() {
    let mut rig = Rig::synced(&[]);
    rig.wait(1);
    rig.awaiting(Effect::Done, None);
    (0..11).for_each(|page| rig.verification_finds(&[], "20", Some(&page.to_string())));
    assert_eq!(rig.last_request(), "verify 9");
    assert_eq!((rig.timeout().as_millis(), rig.last_request()), (550, "verify 10"));
}

#[test]
fn a_list_that_the_store_never_matches_is_made_afresh() {
    let mut rig = Rig::patient(Config::default(), &[]);
    let write = rig.awaiting(Effect::Done, None);
    rig.wait(5);
    rig.survey_finds(&[thing("restored-away", 12)]);
    assert_eq!((rig.timeout().as_secs(), rig.has_shown(write)), (65, false));
    assert_eq!(rig.requests, ["verify", "verify"]);
    rig.survey_finds(&[]);
    assert!(rig.has_shown(write));
}

#[test]
fn a_list_that_stalls_or_breaks_or_overflows_is_a_failure() {
    use FailureKind::{Connection, Malformed, OverLimit, Timeout};
    let mut rig = Rig::patient(Config::default().max_objects(2), &[]);
    let write = rig.awaiting(Effect::Done, Some("a"));
    assert_eq!((rig.timeout().as_secs(), rig.last_request()), (65, "cancel verify"));
    for _ in 0..2 {
        rig.timeout();
        rig.answer_verification(Reply::Closed);
    }
    rig.timeout();
    (0..2).for_each(|_| rig.verification_finds(&[], "20", Some("circle")));
    rig.timeout();
    for (namespace, failures) in [("one", 4), ("two", 4), ("three", 5)] {
        rig.answer_verification(Reply::exists(Key::namespaced(namespace, "a"), None, "1"));
        assert_eq!(rig.survey_failures().len(), failures);
    }
    let first = |kind| (kind, false);
    assert_eq!(
        rig.survey_failures(),
        [first(Timeout), first(Connection), (Connection, true), first(Malformed), first(OverLimit)]
    );
    assert!(!rig.has_shown(write));
}

#[test]
fn unreadable_protobuf_is_asked_for_again_at_once_in_json() {
    let mut rig = Rig::synced(&[]);
    rig.awaiting(Effect::Done, Some("a"));
    assert!(rig.allows_protobuf);
    rig.answer_verification(Reply::Failed(Failure::new(FailureKind::ProtobufUnreadable, "no")));
    assert_eq!(
        (rig.requests.len(), rig.allows_protobuf, rig.survey_failures()),
        (2, false, vec![])
    );
}

#[test]
fn four_lists_run_at_once_and_sixty_four_wait_for_the_store() {
    let mut rig = Rig::synced(&[]);
    (0..5).for_each(|n| _ = rig.awaiting(Effect::Done, Some(&n.to_string())));
    assert_eq!(rig.requests.len(), 4);
    rig.survey_finds(&[]);
    assert_eq!(rig.requests.len(), 5);

    let mut rig = Rig::synced(&[]);
    for name in (0..64).map(|n| n.to_string()) {
        rig.awaiting(Effect::Done, Some(&name));
        rig.survey_finds(&[thing(&name, 12)]);
    }
    rig.awaiting(Effect::Done, Some("one more"));
    assert_eq!(rig.requests.len(), 64);
}

#[test]
fn up_to_sixteen_writes_are_asked_about_by_name() {
    for (writes, lists) in [(16, 4), (17, 1)] {
        let mut rig = Rig::synced(&[]);
        (0..writes).for_each(|n| _ = rig.awaiting(Effect::Unknown, Some(&n.to_string())));
        rig.wait(1);
        assert_eq!(rig.requests.len(), lists);
    }
}

#[test]
fn it_waits_for_no_certain_write_of_another_object() {
    let mut rig = Rig::synced(&[]);
    let certain = Write::new(Effect::Stored("11".into())).named(Some("other"));
    rig.informer.await_write(rig.now, certain, false);
    let write = rig.awaiting(Effect::Done, Some("a"));
    rig.survey_finds(&[]);
    assert!(rig.has_shown(write));
}

#[test]
fn a_write_whose_event_must_come_is_asked_about_after_ten_seconds() {
    let mut rig = Rig::synced(&[thing("a", 2)]);
    rig.wait(1);
    let deletions = [(); 2].map(|()| rig.awaiting(Effect::Deleted("1".into()), Some("a")));
    assert_eq!((rig.timeout().as_secs(), rig.last_request()), (10, "verify"));
    rig.answer_verification(Reply::Failed(Failure::new(FailureKind::Rejected, "no")));
    assert!(deletions.into_iter().all(|write| rig.has_shown(write)));

    let certain = Write::new(Effect::Stored("11".into())).named(Some("b"));
    let write = rig.informer.await_write(rig.now, certain, false);
    assert_eq!((rig.timeout().as_secs(), rig.requests.len()), (10, 2));
    rig.survey_finds(&[]);
    assert!(rig.has_shown(write));
}

#[test]
fn a_deletion_that_is_shown_leaves_another_of_the_same_object_waiting() {
    let mut rig = Rig::synced(&[thing("a", 2)]);
    let first = rig.awaiting(Effect::Deleted("1".into()), Some("misnamed"));
    let second = rig.awaiting(Effect::Deleted("1".into()), Some("a"));
    rig.timeout();
    rig.survey_finds(&[]);
    assert!(rig.has_shown(first) && !rig.has_shown(second));
    rig.reply(Reply::Deleted(thing("a", 11)));
    assert!(rig.has_shown(second));
}

#[test]
fn the_last_sixty_four_deletions_are_remembered() {
    let mut rig = Rig::synced(&[]);
    for uid in 0..65 {
        rig.put(thing("a", 20 + 2 * uid).with_uid(uid));
        rig.reply(Reply::Deleted(thing("a", 21 + 2 * uid).with_uid(uid)));
    }
    let writes = ["0", "1"].map(|uid| rig.awaiting(Effect::Deleted(uid.into()), Some("a")));
    assert_eq!(writes.map(|write| rig.has_shown(write)), [false, true]);
}

#[test]
fn versions_without_an_order_leave_nothing_to_wait_for() {
    let mut rig = Rig::paged();
    rig.reply(Reply::page_end("opaque", None));
    let write = rig.awaiting(Effect::Done, None);
    rig.wait(0);
    assert!(rig.has_shown(write));
}

#[test]
fn a_name_that_would_need_escaping_is_not_put_in_a_selector() {
    let mut rig = Rig::synced(&[]);
    rig.informer.await_write(rig.now, Write::new(Effect::Done).named(Some("a,b=c")), true);
    let Some(Output::Verify { request, .. }) = rig.informer.poll_output() else {
        panic!("no survey")
    };
    let all = Identity::new(ResourceType::new("", "v1", "Pod", "pods"));
    assert_eq!(request.narrow(&all), all);
}

#[test]
fn a_write_says_what_is_known_of_it() {
    let labels = BTreeMap::from([("app".to_owned(), "cart".to_owned())]);
    let write = Write::new(Effect::Done).within(Some("shop")).named(Some("a\n"));
    assert_eq!((write.namespace(), write.labels()), (Some("shop"), None));
    let write = write.labelled(labels.clone());
    assert_eq!(write.labels(), Some(&labels));
    assert_eq!(write.to_string(), r"a write, of a\n, in shop");
    assert_eq!(Write::new(Effect::Deleted("1".into())).to_string(), "a deletion");
}
