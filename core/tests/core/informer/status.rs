use keelwatch_core::Unreadable;
use keelwatch_core::informer::Activity;

use super::*;

#[test]
fn the_status_follows_each_step_of_a_connection() {
    let mut rig = Rig::paged();
    let activity = |rig: &Rig| rig.informer.status().activity;
    rig.reply(Reply::Unreadable(Unreadable::new(None, None, "cut")));
    rig.page(&[thing("a", 1), thing("b", 2)], 10, Some("more"));
    assert!(matches!(activity(&rig), Activity::Listing { received: 3, .. }));
    rig.page(&[], 10, None);
    let status = rig.informer.status();
    assert_eq!((status.synced, status.cursor.as_deref(), status.objects), (true, Some("10"), 2));
    assert_eq!(activity(&rig), Activity::Watching);
    rig.fail(FailureKind::Connection);
    let retry = rig.informer.deadline().unwrap();
    assert!(matches!(activity(&rig), Activity::BackingOff { until, .. } if until == retry));
    rig.timeout();
    assert_eq!(activity(&rig), Activity::Probing);
    rig.informer.stop();
    assert_eq!(activity(&rig), Activity::Idle);
}

#[test]
fn the_status_counts_subscribers_and_the_longest_backlog() {
    let mut rig = Rig::synced(&[]);
    let [first, _, _] = [0; 3].map(|_| rig.subscriber());
    rig.informer.unsubscribe(first);
    rig.page(&[thing("a", 11), thing("b", 12), thing("c", 13)], 13, None);
    let status = rig.informer.status();
    assert_eq!((status.subscribers, status.backlog), (2, 3));
    assert_eq!(rig.changes(first), []);
}

#[test]
fn notices_tell_the_first_list_and_a_new_cause_from_their_repeats() {
    let mut rig = Rig::paged();
    for kind in [FailureKind::Server, FailureKind::Server, FailureKind::Forbidden] {
        rig.fail(kind);
        rig.timeout();
    }
    rig.page(&[thing("a", 1)], 10, None);
    rig.expire();
    rig.page(&[], 20, None);
    let words = rig.notices.iter().filter_map(|notice| match notice {
        Notice::Failed { repeated, .. } => Some(format!("repeated {repeated}")),
        Notice::Listed { objects, first, .. } => Some(format!("{objects}, first {first}")),
        _ => None,
    });
    let [new, again] = ["repeated false", "repeated true"];
    assert_eq!(Vec::from_iter(words), [new, again, new, "1, first true", new, "0, first false"]);
}

#[test]
fn requests_carry_the_page_size_and_a_timeout_of_whole_seconds() {
    let first_request = |config| {
        let mut informer = Informer::<Thing>::new(config, 1);
        informer.start(Instant::ORIGIN);
        informer.poll_output().unwrap()
    };
    for (asked, sent) in [(7, 7), (0, 1)] {
        let output = first_request(Config::default().streaming(false).page_size(asked));
        assert!(matches!(output, Output::List { request, .. } if request.limit() == sent));
    }
    let output = first_request(Config::default().watch_timeout(Duration::from_secs(10)));
    let Output::Watch { request, .. } = output else { panic!() };
    assert!(
        (10..20).contains(&request.timeout().as_secs()) && request.timeout().subsec_nanos() == 0
    );
}

#[test]
fn the_timeouts_for_an_answer_and_for_silence_are_separate() {
    let [answer, silence] = [5, 9].map(Duration::from_secs);
    let config = Config::default().streaming(false).response_timeout(answer);
    let mut rig = Rig::new(config.silence_timeout(silence));
    rig.page(&[], 10, None);
    rig.reply(Reply::Opened);
    assert_eq!([rig.timeout(), rig.timeout()], [silence, answer]);
}
