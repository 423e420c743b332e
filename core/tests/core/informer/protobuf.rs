//! Going over to JSON when protobuf cannot be read.

use keelwatch_core::informer::Health;

use super::*;

const UNREADABLE: FailureKind = FailureKind::ProtobufUnreadable;

impl Rig {
    fn switches(&self) -> usize {
        self.notices.iter().filter(|notice| matches!(notice, Notice::SwitchedToJson(_))).count()
    }
}

#[test]
fn a_watch_resumes_in_json_from_its_last_event_and_is_never_stale() {
    let mut rig = Rig::synced(&[thing("a", 1)]);
    let subscriber = rig.subscriber();
    rig.put(thing("b", 11));
    assert!(rig.allows_protobuf);

    rig.fail(UNREADABLE);
    assert_eq!((&rig.requests[..], rig.allows_protobuf), (&["watch 11".into()][..], false));
    assert!(matches!(rig.informer.health(), Health::Live { .. }));
    assert_eq!((rig.notices.len(), rig.switches()), (1, 1));
    rig.put(thing("c", 12));
    assert_eq!(rig.changes(subscriber), [thing("b", 11), thing("c", 12)].map(Change::Added));

    rig.expire();
    assert_eq!((rig.last_request(), rig.allows_protobuf), ("list", false));
}

#[test]
fn a_list_begins_again_in_json_without_what_it_had() {
    let mut paged = Rig::paged();
    paged.page(&[thing("gone", 1)], 10, Some("p2"));
    paged.fail(UNREADABLE);
    paged.page(&[thing("a", 2)], 11, None);
    assert_eq!(paged.requests, ["list", "list p2", "list", "watch 11"]);

    let mut streamed = Rig::new(Config::default());
    streamed.put(thing("gone", 1));
    streamed.fail(UNREADABLE);
    streamed.put(thing("a", 2));
    streamed.reply(Reply::InitialEventsEnd("11".into()));
    assert_eq!(streamed.requests, ["stream", "stream"]);

    for rig in [paged, streamed] {
        assert_eq!(
            (rig.stored(), rig.allows_protobuf, rig.switches()),
            (vec![thing("a", 2)], false, 1)
        );
    }
}

#[test]
fn a_server_without_history_is_listed_again_as_its_watch_cannot_resume() {
    let mut rig = Rig::paged();
    rig.reply(Reply::page_end("", None));
    rig.fail(UNREADABLE);
    assert_eq!(rig.requests, ["list", "watch ", "list"]);
}

#[test]
fn a_verification_switches_too_and_the_open_watch_follows_in_silence() {
    let mut rig = Rig::verifying(&[thing("a", 1)]);
    assert!(rig.allows_protobuf);
    rig.answer_verification(Reply::Failed(Failure::new(UNREADABLE, "too new")));
    rig.await_verification(Duration::from_secs(10)).unwrap();
    assert!(!rig.allows_protobuf);

    rig.fail(UNREADABLE);
    assert_eq!((rig.last_request(), rig.notices.len(), rig.switches()), ("watch 10", 1, 1));
}

#[test]
fn protobuf_that_was_not_asked_for_is_a_failure_like_any_other() {
    let mut rig = Rig::new(Config::default().protobuf(false));
    assert!(!rig.allows_protobuf);
    rig.fail(UNREADABLE);
    assert_eq!((rig.requests.len(), rig.last_failure().kind(), rig.switches()), (1, UNREADABLE, 0));
    assert!(rig.timeout() > Duration::ZERO);
}
