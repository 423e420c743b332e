//! Catching up with a write that may cause no event.

use keelwatch_core::ResourceType;
use keelwatch_core::factory::Identity;
use keelwatch_core::informer::{Effect, Write};

use super::*;

impl Rig {
    pub(super) fn awaiting(&mut self, effect: Effect, name: Option<&str>) -> Ticket {
        let ticket = self.informer.await_write(self.now, Write::new(effect).named(name), true);
        self.drain();
        ticket
    }

    pub(super) fn has_shown(&self, write: Ticket) -> bool {
        self.others.contains(&Output::Reached(write))
    }

    /// The server is at a version that this kind's watch never reaches.
    pub(super) fn survey_finds(&mut self, things: &[Thing]) {
        self.verification_finds(things, "1000", None);
    }
}

#[test]
fn a_lost_reply_is_shown_once_the_store_has_all_that_a_later_list_has_and_no_more() {
    let mut rig = Rig::synced(&[thing("kept", 1), thing("deleted", 2)]);
    let write = rig.awaiting(Effect::Unknown, None);
    assert_eq!((rig.timeout().as_secs(), rig.last_request()), (1, "verify"));
    rig.survey_finds(&[thing("kept", 1), thing("new", 12)]);
    for event in [Reply::Bookmark("11".into()), Reply::Object(Item::new(thing("new", 12)))] {
        rig.reply(event);
        assert!(!rig.has_shown(write));
    }
    rig.reply(Reply::Deleted(thing("deleted", 13)));
    assert!(rig.has_shown(write));
}

#[test]
fn a_write_of_one_name_waits_for_no_other_object() {
    let mut rig = Rig::synced(&[thing("deleted", 2)]);
    let write = rig.awaiting(Effect::Stored("20".into()), Some("unselected"));
    assert_eq!(rig.timeout().as_millis(), 100);
    rig.survey_finds(&[thing("new", 12)]);
    assert!(rig.has_shown(write));
}

#[test]
fn an_event_ends_the_wait_and_its_request() {
    let mut rig = Rig::synced(&[thing("a", 2)]);
    let stored = rig.awaiting(Effect::Stored("11".into()), Some("b"));
    rig.timeout();
    rig.put(thing("b", 11));
    assert!(rig.has_shown(stored) && rig.requests == ["verify", "cancel verify"]);

    let deletion = || Effect::Deleted(thing("a", 2).uid);
    let early = rig.awaiting(deletion(), Some("a"));
    rig.reply(Reply::Deleted(thing("a", 12)));
    let late = rig.awaiting(deletion(), Some("a"));
    rig.wait(60);
    assert!(rig.has_shown(early) && rig.has_shown(late) && rig.requests.len() == 2);
}

#[test]
fn a_survey_that_fails_is_repeated_unless_that_is_hopeless() {
    let mut rig = Rig::synced(&[]);
    let write = rig.awaiting(Effect::Done, None);
    let fail =
        |rig: &mut Rig, kind| rig.answer_verification(Reply::Failed(Failure::new(kind, "no")));
    fail(&mut rig, FailureKind::Server);
    assert!(rig.timeout().as_millis() >= 800 && !rig.has_shown(write));
    fail(&mut rig, FailureKind::Forbidden);
    assert!(rig.has_shown(write));

    let unserved = rig.awaiting(Effect::Stored("11".into()), Some("a"));
    rig.timeout();
    fail(&mut rig, FailureKind::NotFound);
    assert!(rig.has_shown(unserved));

    let stored = rig.awaiting(Effect::Stored("11".into()), Some("a"));
    rig.timeout();
    fail(&mut rig, FailureKind::Forbidden);
    rig.wait(60);
    assert_eq!((rig.has_shown(stored), rig.requests.len()), (false, 4));
    rig.put(thing("a", 11));
    assert!(rig.has_shown(stored));
}

#[test]
fn many_writes_share_one_survey() {
    let mut rig = Rig::synced(&[]);
    let writes =
        Vec::from_iter((0..500).map(|n| rig.awaiting(Effect::Unknown, Some(&n.to_string()))));
    rig.timeout();
    rig.survey_finds(&[]);
    assert!(rig.requests == ["verify"] && writes.into_iter().all(|write| rig.has_shown(write)));
}

#[test]
fn surveys_of_more_than_one_name_go_one_at_a_time_with_a_pause() {
    let mut rig = Rig::synced(&[]);
    let first = rig.awaiting(Effect::Done, None);
    let second = rig.awaiting(Effect::Done, None);
    rig.survey_finds(&[]);
    assert!(rig.has_shown(first) && !rig.has_shown(second) && rig.requests.len() == 1);
    assert_eq!((rig.timeout().as_millis(), rig.requests.len()), (250, 2));
    rig.awaiting(Effect::Done, None);
    rig.wait(5);
    assert_eq!(rig.requests.len(), 2);
}

#[test]
fn an_object_that_once_left_the_selector_is_still_awaited_when_it_is_deleted() {
    let mut rig = Rig::synced(&[thing("a", 2)]);
    rig.reply(Reply::Deleted(thing("a", 11)));
    rig.put(thing("a", 12));
    let write = rig.awaiting(Effect::Deleted(thing("a", 12).uid), Some("a"));
    assert!(!rig.has_shown(write));
    rig.reply(Reply::Deleted(thing("a", 13)));
    assert!(rig.has_shown(write));
}

#[test]
fn the_deletion_of_an_object_whose_creation_is_on_its_way_waits_for_both() {
    let mut rig = Rig::synced(&[]);
    rig.informer.await_write(
        rig.now,
        Write::new(Effect::Stored("11".into())).named(Some("a")),
        false,
    );
    let deletion = rig.awaiting(Effect::Deleted(thing("a", 11).uid), Some("a"));
    rig.timeout();
    rig.survey_finds(&[]);
    rig.put(thing("a", 11));
    assert!(!rig.has_shown(deletion));
    rig.reply(Reply::Deleted(thing("a", 12)));
    assert!(rig.has_shown(deletion));
}

#[test]
fn a_survey_asks_for_one_name_unless_the_informer_has_one_of_its_own() {
    let mut rig = Rig::synced(&[]);
    rig.informer.await_write(
        rig.now,
        Write::new(Effect::Done).within(Some("shop")).named(Some("a")),
        true,
    );
    let Some(Output::Verify { request, .. }) = rig.informer.poll_output() else {
        panic!("no survey")
    };
    let all = Identity::new(ResourceType::new("", "v1", "Pod", "pods"));
    assert_eq!(
        request.narrow(&all),
        all.clone().with_namespace("shop").with_fields("metadata.name=a")
    );
    let one = all.with_namespace("shop").with_fields("metadata.name=b");
    assert_eq!(request.narrow(&one), one);
}

#[test]
fn a_first_list_counts_only_if_it_begins_after_the_write() {
    let mut rig = Rig::paged();
    let during = rig.awaiting(Effect::Done, None);
    rig.page(&[], 10, None);
    assert_eq!((rig.has_shown(during), rig.last_request()), (false, "verify"));

    let mut rig = Rig::paged();
    rig.fail(FailureKind::Forbidden);
    let before = rig.awaiting(Effect::Done, None);
    assert!(rig.has_shown(before));
}

#[test]
fn a_stop_ends_every_wait() {
    let mut rig = Rig::synced(&[]);
    let write = rig.awaiting(Effect::Done, None);
    rig.informer.stop();
    rig.drain();
    assert!(rig.has_shown(write) && rig.last_request() == "cancel verify");
}
