//! Against a real etcd, and a real API server where one writes to it.

mod access;
mod beside_the_server;
mod formats;
mod informers;
mod latches;
mod members;
mod scenarios;

use std::time::Duration;

use futures_util::StreamExt;
use keelwatch_etcd::{
    Backoff, Config, Etcd, EtcdBuilder, Event, Failure, FailureKind, Object, Range, Selection,
    Watch,
};
use keelwatch_testbed::{Etcd as Server, eventually, patiently};
use serde_json::{Value, json};

const THINGS: &str = "/registry/example.io/things/";

fn key(name: &str) -> String {
    format!("{THINGS}{name}")
}

fn thing(name: &str, labels: Value, spec: impl Into<Value>) -> Vec<u8> {
    let (metadata, spec) = (json!({ "name": name, "uid": name, "labels": labels }), spec.into());
    let thing = json!({ "apiVersion": "example.io/v1", "kind": "Thing", "metadata": metadata, "spec": spec });
    thing.to_string().into()
}

async fn put(server: &Server, name: &str) -> u64 {
    server.put(&key(name), &thing(name, json!({}), 0)).await
}

fn things() -> Selection {
    Selection::new(Range::prefix(THINGS).unwrap())
}

fn client(url: &str) -> Etcd {
    Etcd::builder([url]).build().unwrap()
}

fn with_end_bookmark() -> Config {
    Config::default().initial_events(true).bookmarks(true)
}

fn quick_retries() -> Backoff {
    Backoff::new(Duration::from_millis(50), Duration::from_millis(200))
}

async fn open(etcd: &Etcd, selection: Selection, config: Config) -> Watch {
    patiently("etcd to answer", etcd.watch(selection, config)).await
}

async fn next(watch: &mut Watch) -> Option<Result<Event<Object>, Failure>> {
    patiently("an event", watch.next()).await
}

fn summary(event: &Event<Object>) -> String {
    let (verb, object) = match event {
        Event::Added(object) => ("ADDED", object),
        Event::Modified(object) => ("MODIFIED", object),
        Event::Deleted(object) => ("DELETED", object),
        other => return format!("{other:?}"),
    };
    format!("{verb} {}@{}", object.metadata().key(), object.metadata().version())
}

async fn take(watch: &mut Watch, count: usize) -> Vec<String> {
    let mut events = Vec::new();
    while events.len() < count {
        events.push(summary(&next(watch).await.expect("the watch goes on").unwrap()));
    }
    events
}

/// The remaining events, and the error after them, which must be the last word.
async fn ending(mut watch: Watch) -> (Vec<String>, Failure) {
    let mut events = Vec::new();
    loop {
        match next(&mut watch).await.expect("only an error ends a watch") {
            Ok(event) => events.push(summary(&event)),
            Err(failure) => {
                assert!(next(&mut watch).await.is_none());
                return (events, failure);
            }
        }
    }
}

async fn await_watches(server: &Server, count: u64) {
    eventually("etcd's count of watches", async || server.open_watches().await == count).await;
}
