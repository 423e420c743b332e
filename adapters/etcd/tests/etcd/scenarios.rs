//! The plain stream: its start, its order and its endings.

use futures_util::FutureExt;
use keelwatch_testbed::Relay;

use super::latches::{Latches, SEALED};
use super::*;

/// Three keys, at revisions 2 to 4, of which the first page has been read and the second cannot be
/// until the latches are dropped.
async fn between_pages(server: &Server) -> (Watch, Latches) {
    for name in ["a", "b", "c"] {
        server.put(&key(name), &[SEALED, &thing(name, json!({}), 0)].concat()).await;
    }
    let latches = Latches::default();
    let etcd = latches.client(server, |latches, _| _ = latches[0].wait());
    (open(&etcd, things(), with_end_bookmark().page_size(2).buffer(1, 1)).await, latches)
}

fn large(name: &str, fill: u64) -> Vec<u8> {
    thing(name, json!({}), format!("{fill:08}").repeat(64 << 10))
}

/// A watch with 15 MiB of updates behind it, which nobody takes. That fills every buffer between
/// it and etcd.
async fn stalled(server: &Server) -> Watch {
    let watch = open(&client(server.url()), things(), Config::default().buffer(1, 1)).await;
    await_watches(server, 1).await;
    for round in 0..30 {
        server.put(&key("a"), &large("a", round)).await;
    }
    watch
}

#[tokio::test]
async fn a_write_between_pages_comes_after_the_end_bookmark() {
    let server = Server::start(&[]).await;
    let (mut watch, latches) = between_pages(&server).await;
    put(&server, "d").await;
    drop(latches);
    assert_eq!(take(&mut watch, 2).await, ["ADDED a@2", "ADDED b@3"]);
    assert_eq!(watch.cursor(), None);
    assert_eq!(take(&mut watch, 3).await, ["ADDED c@4", "InitialEventsEnd(4)", "ADDED d@5"]);
    assert_eq!(watch.cursor(), Some(5));
}

#[tokio::test]
async fn a_compaction_between_pages_expires_without_an_end_bookmark() {
    let server = Server::start(&[]).await;
    let (watch, latches) = between_pages(&server).await;
    put(&server, "d").await;
    server.compact().await;
    drop(latches);
    let (events, failure) = ending(watch).await;
    assert_eq!(events, ["ADDED a@2", "ADDED b@3"]);
    assert_eq!(failure.kind(), FailureKind::Expired);
}

#[tokio::test]
async fn an_empty_prefix_has_only_the_end_bookmark() {
    let server = Server::start(&[]).await;
    let mut watch = open(&client(server.url()), things(), with_end_bookmark()).await;
    put(&server, "a").await;
    assert_eq!(take(&mut watch, 2).await, ["InitialEventsEnd(1)", "ADDED a@2"]);
}

#[tokio::test]
async fn the_revision_and_the_wish_for_initial_events_decide_the_start() {
    let server = Server::start(&[]).await;
    let etcd = client(server.url());
    put(&server, "a").await;
    put(&server, "b").await;
    let (at_zero, at_two) = (Config::default(), Config::default().revision(2));
    let mut watches = Vec::new();
    for (config, expected) in [
        (at_zero.clone(), &["ADDED a@2", "ADDED b@3", "DELETED a@4"][..]),
        (at_zero.clone().initial_events(true), &["ADDED a@2", "ADDED b@3", "DELETED a@4"]),
        (at_zero.initial_events(false), &["DELETED a@4"]),
        (at_two.clone(), &["ADDED b@3", "DELETED a@4"]),
        (at_two.clone().initial_events(false), &["ADDED b@3", "DELETED a@4"]),
        (at_two.initial_events(true), &["ADDED a@2", "ADDED b@3", "DELETED a@4"]),
    ] {
        watches.push((open(&etcd, things(), config).await, expected));
    }
    server.delete(&key("a")).await;
    for (mut watch, expected) in watches {
        assert_eq!(take(&mut watch, expected.len()).await, expected);
    }
}

#[tokio::test]
async fn a_revision_that_etcd_has_not_reached_fails_alone() {
    let server = Server::start(&[]).await;
    put(&server, "a").await;
    for initial_events in [true, false] {
        let config = Config::default().revision(99).initial_events(initial_events);
        let (events, failure) = ending(open(&client(server.url()), things(), config).await).await;
        assert_eq!((events.len(), failure.kind()), (0, FailureKind::Rewound), "{failure}");
    }
}

#[tokio::test]
async fn an_object_enters_and_leaves_a_selector() {
    let server = Server::start(&[]).await;
    let selection = things().labels("tier=web").unwrap();
    let mut watch = open(&client(server.url()), selection, Config::default()).await;
    for (round, tier) in ["db", "web", "web", "db"].into_iter().enumerate() {
        server.put(&key("a"), &thing("a", json!({ "tier": tier }), round)).await;
    }
    assert_eq!(take(&mut watch, 2).await, ["ADDED a@3", "MODIFIED a@4"]);
    let Some(Ok(Event::Deleted(left))) = next(&mut watch).await else { panic!() };
    assert_eq!((left.metadata().label("tier"), left.metadata().version()), (Some("web"), "5"));
}

#[tokio::test]
async fn neighbouring_keys_stay_out() {
    let server = Server::start(&[]).await;
    let etcd = client(server.url());
    let mut watches = Vec::new();
    for range in [Range::prefix("pods/a/"), Range::key("pods/a/x")] {
        watches.push(open(&etcd, Selection::new(range.unwrap()), Config::default()).await);
    }
    for path in ["pods/ab/x", "pods/a", "pods/a0", "pods/a/xx", "pods/a/x"] {
        server.put(path, &thing("x", json!({}), 0)).await;
    }
    assert_eq!(take(&mut watches[0], 2).await, ["ADDED x@5", "ADDED x@6"]);
    assert_eq!(take(&mut watches[1], 1).await, ["ADDED x@6"]);
}

#[tokio::test]
async fn a_delete_that_is_compacted_during_a_disconnection_expires_the_watch() {
    let server = Server::start(&[]).await;
    let relay = Relay::to(server.url()).await;
    let config = Config::default().backoff(Some(quick_retries()));
    let mut watch = open(&client(relay.url()), things(), config).await;
    put(&server, "a").await;
    assert_eq!(take(&mut watch, 1).await, ["ADDED a@2"]);

    relay.cut_after(0);
    await_watches(&server, 0).await;
    assert_eq!(server.delete(&key("a")).await, 3);
    server.compact().await;
    relay.mend();
    let (events, failure) = ending(watch).await;
    assert_eq!((events.len(), failure.kind()), (0, FailureKind::Expired), "{failure}");
}

#[tokio::test]
async fn an_update_whose_previous_value_is_compacted_expires_the_watch() {
    let server = Server::start(&[]).await;
    let watch = stalled(&server).await;
    server.compact().await;
    let (events, failure) = ending(watch).await;
    let updates = (3..).map(|revision| format!("MODIFIED a@{revision}"));
    let in_order = ["ADDED a@2".to_owned()].into_iter().chain(updates).take(events.len());
    assert_eq!(events, Vec::from_iter(in_order));
    assert_eq!(failure.kind(), FailureKind::Expired);
    let lacking = format!("before revision {} is compacted", events.len() + 2);
    assert!(failure.message().contains(&lacking), "{failure}");
}

#[tokio::test]
async fn a_stalled_watch_loses_nothing() {
    let server = Server::start(&[]).await;
    let mut watch = stalled(&server).await;
    let updates = Vec::from_iter((3..32).map(|revision| format!("MODIFIED a@{revision}")));
    assert_eq!(take(&mut watch, 30).await[1..], updates);
}

#[tokio::test]
async fn dropping_a_stalled_watch_ends_it_in_etcd() {
    let server = Server::start(&[]).await;
    let watch = stalled(&server).await;
    assert_eq!(server.open_watches().await, 1);
    drop(watch);
    await_watches(&server, 0).await;
}

#[tokio::test]
async fn values_that_are_decoded_in_reverse_arrive_in_order_up_to_the_corrupt_one() {
    let server = Server::start(&[]).await;
    for digit in 0..10 {
        let name = digit.to_string();
        let value = if digit == 3 { b"{ no".into() } else { thing(&name, json!({}), 0) };
        server.put(&key(&name), &[SEALED, &value].concat()).await;
    }
    let latches = Latches::default();
    let etcd = latches.client(&server, |latches, key| {
        let digit = usize::from(key[key.len() - 1] - b'0');
        latches[digit + 1].wait();
        _ = latches[digit].set(());
    });
    latches.0[10].set(()).unwrap();

    let (events, failure) = ending(open(&etcd, things(), Config::default()).await).await;
    assert_eq!(events, ["ADDED 0@2", "ADDED 1@3", "ADDED 2@4"]);
    assert_eq!(failure.kind(), FailureKind::Unreadable);
    assert!(failure.message().starts_with(&format!("{} at revision 5: ", key("3"))), "{failure}");
}

#[tokio::test]
async fn a_revision_that_breaks_between_fragments_arrives_once_and_whole() {
    let server = Server::start(&[]).await;
    let names = Vec::from_iter(('a'..='l').map(String::from));
    for name in &names {
        server.put(&key(name), &large(name, 0)).await;
    }
    let (relay, probing) = (Relay::to(server.url()).await, Relay::to(server.url()).await);
    let config = Config::default().initial_events(false).backoff(Some(quick_retries()));
    let mut watch = open(&client(relay.url()), things(), config.clone()).await;
    let probe = open(&client(probing.url()), things(), config.max_revision_bytes(1 << 20)).await;
    await_watches(&server, 2).await;

    [&relay, &probing].iter().for_each(|relay| relay.cut_after(5 << 20));
    let revision = server.delete(THINGS).await;
    relay.until_cut().await;
    // Only events can exceed this limit, so some did arrive before the cut.
    assert_eq!(ending(probe).await.1.kind(), FailureKind::OverLimit);
    assert!(watch.next().now_or_never().is_none());

    relay.mend();
    put(&server, "z").await;
    let deletes = names.iter().map(|name| format!("DELETED {name}@{revision}"));
    let expected = Vec::from_iter(deletes.chain([format!("ADDED z@{}", revision + 1)]));
    assert_eq!(take(&mut watch, 13).await, expected);
}

#[tokio::test]
async fn progress_moves_a_quiet_watch_past_a_compaction() {
    let server = Server::start(&["--experimental-watch-progress-notify-interval=200ms"]).await;
    let relay = Relay::to(server.url()).await;
    let config = Config::default().bookmarks(true).backoff(Some(quick_retries()));
    let mut watch = open(&client(relay.url()), things(), config).await;
    server.put("elsewhere", b"").await;
    let revision = server.put("elsewhere", b"").await;
    while watch.cursor() != Some(revision) {
        assert!(take(&mut watch, 1).await[0].starts_with("Bookmark"));
    }

    relay.cut_after(0);
    await_watches(&server, 0).await;
    server.compact().await;
    put(&server, "a").await;
    relay.mend();
    let mut events =
        watch.filter(|event| std::future::ready(!matches!(event, Ok(Event::Bookmark(_)))));
    let event = patiently("an event", events.next()).await.unwrap().unwrap();
    assert_eq!(summary(&event), "ADDED a@4");
}

#[tokio::test]
async fn catching_up_on_more_than_one_batch_repeats_nothing() {
    let server = Server::start(&[]).await;
    for _ in 0..1010 {
        put(&server, "a").await;
    }
    let mut watch = open(&client(server.url()), things(), Config::default().revision(2)).await;
    put(&server, "a").await;
    let updates = Vec::from_iter((3..=1012).map(|revision| format!("MODIFIED a@{revision}")));
    assert_eq!(take(&mut watch, updates.len()).await, updates);
}
