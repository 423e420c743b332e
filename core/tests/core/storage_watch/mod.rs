//! A storage watch whose etcd is played by hand.

mod buffers;
mod changes;
mod decoding;
mod pages;
mod recovery;
mod starting;

use std::iter;
use std::time::Duration;

use keelwatch_core::storage_watch::{
    Change, Config, Decoded, Entry, Event, Input, Output, Range, Reply, StorageWatch,
};
use keelwatch_core::{Failure, FailureKind, Instant, Machine, Ticket};

use crate::support::NOTHING;

const PREFIX: &str = "pods/a/";

/// Objects are `name=value@revision`. The value `bad` is corrupt, and `plain` is not wanted.
struct Rig {
    watch: StorageWatch<String>,
    now: Instant,
    /// Each read and watch in words, and the ticket and member of the last.
    requests: Vec<String>,
    ticket: Option<Ticket>,
    member: usize,
    cancelled: Vec<Ticket>,
    decoding: Vec<(Ticket, Entry)>,
    /// The delay of each retry, and whether its failure was a repeat.
    retries: Vec<(Duration, bool)>,
}

fn pods() -> Range {
    Range::prefix(PREFIX).unwrap()
}

fn name(key: &[u8]) -> String {
    String::from_utf8_lossy(key).trim_start_matches(PREFIX).into()
}

fn entry(name: &str, value: &str, revision: u64) -> Entry {
    Entry::new(format!("{PREFIX}{name}"), value, revision)
}

fn create(name: &str, value: &str, revision: u64) -> Change {
    Change::put(entry(name, value, revision), revision, None)
}

fn update(name: &str, old: &str, new: &str, revision: u64) -> Change {
    Change::put(entry(name, new, revision), 1, Some(old.into()))
}

fn delete(name: &str, old: &str, revision: u64) -> Change {
    Change::delete(format!("{PREFIX}{name}"), revision, Some(old.into()))
}

fn failed(kind: FailureKind) -> Reply {
    Reply::Failed(Failure::new(kind, "injected"))
}

fn describe(event: Result<Event<String>, Failure>) -> String {
    match event {
        Ok(Event::Added(object)) => format!("added {object}"),
        Ok(Event::Modified(object)) => format!("modified {object}"),
        Ok(Event::Deleted(object)) => format!("deleted {object}"),
        Ok(Event::Unreadable(it)) => format!("unreadable {}@{}", name(it.key()), it.revision()),
        Ok(Event::DeletedUnreadable(it)) => {
            format!("deleted unreadable {}@{}", name(it.key()), it.revision())
        }
        Ok(other) => format!("{other:?}"),
        Err(failure) => format!("{:?}", failure.kind()),
    }
}

impl Rig {
    fn of(mut watch: StorageWatch<String>) -> Self {
        watch.start(Instant::ORIGIN);
        let mut rig = Self {
            watch,
            now: Instant::ORIGIN,
            requests: vec![],
            ticket: None,
            member: 0,
            cancelled: vec![],
            decoding: vec![],
            retries: vec![],
        };
        rig.collect();
        rig
    }

    fn new(config: Config) -> Self {
        Self::of(StorageWatch::new(pods(), config, 1))
    }

    /// With an open watch, and its cursor at 10.
    fn following(config: Config) -> Self {
        let mut rig = Self::new(config.revision(10));
        rig.reopen(10);
        assert_eq!(rig.asked(), ["check", "watch from 10"]);
        rig
    }

    fn collect(&mut self) {
        self.watch.check_invariants().unwrap();
        while let Some(output) = self.watch.poll_output() {
            match output {
                Output::Read { ticket, member, read, .. } => {
                    let from = name(read.range().start());
                    let at = read.revision().map_or(String::new(), |at| format!(" at {at}"));
                    let words = read.limit().map(|keys| format!("read {keys} from '{from}'{at}"));
                    self.requests.push(words.unwrap_or("check".into()));
                    (self.ticket, self.member) = (Some(ticket), member);
                }
                Output::Watch { ticket, member, revision, .. } => {
                    self.requests.push(format!("watch from {revision}"));
                    (self.ticket, self.member) = (Some(ticket), member);
                }
                Output::Decode { ticket, entry, .. } => self.decoding.push((ticket, entry)),
                Output::Cancel(ticket) => self.cancelled.push(ticket),
                Output::Retrying { retry_in, repeated, .. } => {
                    self.retries.push((retry_in, repeated));
                }
                other => panic!("{other:?}"),
            }
        }
    }

    /// The requests since the last call.
    fn asked(&mut self) -> Vec<String> {
        self.collect();
        self.requests.drain(..).collect()
    }

    fn handle(&mut self, input: Input<String>) {
        self.watch.handle(self.now, input);
        self.collect();
    }

    fn reply(&mut self, reply: Reply) {
        self.handle(Input::Reply { ticket: self.ticket.unwrap(), reply });
    }

    /// The keys were all last written at revision 2.
    fn page(&mut self, revision: u64, names: &[&str], more: bool) {
        let entries = names.iter().map(|name| entry(name, "v", 2)).collect();
        self.reply(Reply::page(revision, entries, more));
    }

    /// Answers a check, and acknowledges the watch that follows it.
    fn reopen(&mut self, current: u64) {
        self.page(current, &[], false);
        self.reply(Reply::Created);
    }

    fn send(&mut self, changes: impl IntoIterator<Item = Change>) {
        self.reply(Reply::changes(Vec::from_iter(changes), false));
    }

    fn send_fragment(&mut self, changes: impl IntoIterator<Item = Change>) {
        self.reply(Reply::changes(Vec::from_iter(changes), true));
    }

    fn wait(&mut self, duration: Duration) {
        self.now = self.now + duration;
        self.watch.handle_timeout(self.now);
        self.collect();
    }

    /// Breaks the connection, and waits until the next attempt.
    fn disconnect(&mut self) {
        self.reply(failed(FailureKind::Connection));
        self.wait(self.retries.last().unwrap().0);
    }

    fn decode(&mut self, at: usize) {
        let (ticket, entry) = self.decoding.remove(at);
        let decoded = match str::from_utf8(entry.value()).unwrap() {
            "bad" => Decoded::Bad("corrupt".into()),
            "plain" => Decoded::Unwanted,
            value => Decoded::Wanted(format!("{}={value}@{}", name(entry.key()), entry.revision())),
        };
        self.handle(Input::Decoded { ticket, decoded });
    }

    fn poll(&mut self) -> Option<String> {
        let event = self.watch.poll_event(self.now);
        self.collect();
        event.map(describe)
    }

    /// Decodes and takes all that there is.
    fn events(&mut self) -> Vec<String> {
        let mut events = Vec::new();
        loop {
            events.extend(iter::from_fn(|| self.poll()));
            if self.decoding.is_empty() {
                return events;
            }
            self.decode(0);
        }
    }

    fn cursor(&self) -> Option<u64> {
        self.watch.status().cursor
    }
}
