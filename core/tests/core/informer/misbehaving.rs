//! Servers whose lists never end.

use keelwatch_core::Unreadable;

use super::*;

/// Gives a streaming list ten objects and then `each_second`, and says when it turns to pages.
fn seconds_until_paging(each_second: impl Fn(&mut Rig, u64)) -> Option<u64> {
    let mut rig = Rig::new(Config::default());
    rig.reply(Reply::Opened);
    (0..10).for_each(|n| rig.put(thing(&format!("first-{n}"), 1000 + n)));
    (1..=300).find(|&second| {
        each_second(&mut rig, second);
        rig.wait(1);
        rig.requests == ["stream", "cancel", "list"]
    })
}

fn create(rig: &mut Rig, versions: impl IntoIterator<Item = u64>) {
    versions.into_iter().for_each(|version| rig.put(thing(&version.to_string(), version)));
}

#[test]
fn a_stream_that_is_never_marked_as_ended_gives_way_to_pages_in_thirty_seconds() {
    assert_eq!(seconds_until_paging(|_, _| {}), Some(30));
    assert_eq!(seconds_until_paging(|rig, n| create(rig, (0..5).map(|i| 2000 * n + i))), Some(30));
    let flood_that_comes_and_goes = |rig: &mut Rig, n: u64| {
        create(rig, 2000 * n..2000 * n + 100);
        rig.reply(Reply::Deleted(thing(&(2000 * n).to_string(), 2000 * n + 100)));
    };
    assert_eq!(seconds_until_paging(flood_that_comes_and_goes), Some(30));
}

#[test]
fn a_large_list_that_is_still_arriving_is_left_to_arrive() {
    assert_eq!(seconds_until_paging(|rig, n| create(rig, (0..10).map(|i| 2000 * n + i))), None);
    assert_eq!(seconds_until_paging(|rig, n| create(rig, (n % 20 == 0).then_some(n))), None);
}

#[test]
fn pages_that_outlast_their_snapshot_give_way_to_one_whole_list() {
    let mut rig = Rig::paged();
    rig.page(&[thing("a", 1)], 10, Some("p2"));
    // If the whole list is too much for the server, pages get another turn.
    for failure in [FailureKind::Expired, FailureKind::Throttled, FailureKind::Server] {
        rig.fail(failure);
        rig.timeout();
    }
    assert_eq!(rig.requests, ["list", "list p2", "list whole", "list whole", "list"]);
}

/// Answers each request for a page at once for a minute, and says how many there were.
fn pages_in_a_minute(mut rig: Rig, page: impl Fn(u64) -> (Vec<Thing>, String)) -> (Rig, u64) {
    let mut answered = 0;
    while rig.now.since(Instant::ORIGIN).as_secs() < 60 {
        if rig.requests.len() as u64 == answered {
            rig.timeout();
            continue;
        }
        let (things, token) = page(answered);
        rig.page(&things, 20, Some(&token));
        answered += 1;
    }
    (rig, answered)
}

#[test]
fn tokens_that_go_in_a_circle_are_refused_within_three_rounds() {
    for length in [1, 2, 7] {
        let circle = |n: u64| (vec![], (n % length).to_string());
        let (rig, pages) = pages_in_a_minute(Rig::paged(), circle);
        assert_eq!(rig.last_failure().message(), "the pages go in a circle");
        let second_list = rig.requests.iter().position(|request| request == "list whole");
        assert!(second_list.unwrap() as u64 <= 3 * length && pages < 120, "{length}: {pages}");
    }
}

#[test]
fn endless_pages_with_little_or_nothing_new_are_paced() {
    let same = |n: u64| (vec![thing("same", 1)], n.to_string());
    assert_eq!(pages_in_a_minute(Rig::paged(), same).1, 73);
    let one_new = |n: u64| (vec![thing(&n.to_string(), 1)], n.to_string());
    assert_eq!(pages_in_a_minute(Rig::paged(), one_new).1, 1210);
}

#[test]
fn full_pages_are_never_paced() {
    let mut rig = Rig::new(Config::default().streaming(false).page_size(1));
    (0..100).for_each(|n| rig.page(&[thing(&n.to_string(), 1)], 10, Some(&n.to_string())));
    assert_eq!(rig.last_request(), "list 99");
}

#[test]
fn a_nameless_event_in_every_watch_forces_lists_ever_less_often() {
    let mut rig = Rig::synced(&[]);
    let delays = [(); 6].map(|()| {
        rig.reply(Reply::Unreadable(Unreadable::new(None, None, "no name")));
        let delay = rig.timeout().as_secs();
        rig.page(&[], 10, None);
        delay
    });
    assert_eq!(delays, [5, 10, 20, 40, 60, 60]);
}

#[test]
fn a_streamed_list_that_ends_without_a_version_is_not_stored() {
    let mut rig = Rig::new(Config::default());
    rig.reply(Reply::Opened);
    rig.put(thing("a", 1));
    rig.reply(Reply::InitialEventsEnd(String::new()));
    assert_eq!(rig.last_failure().kind(), FailureKind::Malformed);
    assert!(!rig.informer.is_synced());
}
