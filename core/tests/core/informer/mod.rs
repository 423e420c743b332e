//! A rig that plays the server by hand.

mod indexes;
mod listing;
mod misbehaving;
mod own_writes;
mod protobuf;
mod reading;
mod recovery;
mod status;
mod subscribers;
mod surveys;
mod unreadable;
mod verifying;

use std::iter;
use std::time::Duration;

use keelwatch_core::informer::{
    Activity, Change, Config, Informer, Input, Item, ListRequest, Notice, Output, Reply, Subscribe,
    SubscriberId,
};
use keelwatch_core::{Failure, FailureKind, Instant, Machine, Ticket};
use keelwatch_models::Thing;

struct Rig {
    informer: Informer<Thing>,
    now: Instant,
    ticket: Option<Ticket>,
    verification: Option<Ticket>,
    /// Each request so far, in a few words.
    requests: Vec<String>,
    /// Whether the latest request allowed protobuf.
    allows_protobuf: bool,
    notices: Vec<Notice>,
    others: Vec<Output<Thing>>,
}

impl Rig {
    fn new(config: Config) -> Self {
        Self::seeded(config, 7)
    }

    fn seeded(config: Config, seed: u64) -> Self {
        let (now, ticket, verification, requests, allows_protobuf, notices, others) =
            Default::default();
        let informer = Informer::new(config, seed);
        let mut rig = Self {
            informer,
            now,
            ticket,
            verification,
            requests,
            allows_protobuf,
            notices,
            others,
        };
        rig.informer.start(rig.now);
        rig.drain();
        rig
    }

    fn paged() -> Self {
        Self::new(Config::default().streaming(false))
    }

    /// Has listed `things` at version 10, and is watching.
    fn synced(things: &[Thing]) -> Self {
        let mut rig = Self::paged();
        rig.page(things, 10, None);
        rig.reply(Reply::Opened);
        rig.requests.clear();
        rig.notices.clear();
        rig
    }

    fn drain(&mut self) {
        self.informer.check_invariants().unwrap();
        while let Some(output) = self.informer.poll_output() {
            self.allows_protobuf = match &output {
                Output::List { request, .. }
                | Output::Probe { request, .. }
                | Output::Verify { request, .. } => request.allows_protobuf(),
                Output::Watch { request, .. } => request.allows_protobuf(),
                _ => self.allows_protobuf,
            };
            let (ticket, words) = match output {
                Output::List { ticket, request, .. } => (ticket, describe("list", &request)),
                Output::Verify { ticket, request, .. } => {
                    self.verification = Some(ticket);
                    let verb = if request.is_for_versions_only() { "verify" } else { "compare" };
                    self.requests.push(describe(verb, &request));
                    continue;
                }
                Output::CancelVerify(ticket) => {
                    assert_eq!(self.verification, Some(ticket));
                    self.requests.push("cancel verify".into());
                    continue;
                }
                Output::Probe { ticket, .. } => (ticket, "probe".into()),
                Output::Watch { ticket, request, .. } => {
                    (ticket, request.after().map_or("stream".into(), |at| format!("watch {at}")))
                }
                Output::Cancel(ticket) => (ticket, "cancel".into()),
                Output::Notice(notice) => {
                    self.notices.push(notice);
                    continue;
                }
                other => {
                    self.others.push(other);
                    continue;
                }
            };
            self.ticket = Some(ticket);
            self.requests.push(words);
        }
    }

    fn reply(&mut self, reply: Reply<Thing>) {
        self.informer.handle(self.now, Input::Reply { ticket: self.ticket.unwrap(), reply });
        self.drain();
    }

    fn put(&mut self, thing: Thing) {
        self.reply(Reply::Object(Item::new(thing)));
    }

    fn page(&mut self, things: &[Thing], version: u64, next: Option<&str>) {
        things.iter().for_each(|thing| self.put(thing.clone()));
        self.reply(Reply::page_end(version.to_string(), next.map(Into::into)));
    }

    fn fail(&mut self, kind: FailureKind) {
        self.reply(Reply::Failed(Failure::new(kind, "as scripted")));
    }

    /// Ends the watch with a 410 and waits until the list is asked for.
    fn expire(&mut self) {
        self.fail(FailureKind::Expired);
        if !matches!(self.informer.status().activity, Activity::Listing { .. }) {
            self.timeout();
        }
    }

    fn wait(&mut self, seconds: u64) {
        self.now = self.now + Duration::from_secs(seconds);
        self.informer.handle_timeout(self.now);
        self.drain();
    }

    /// Jumps to the next deadline, and says how far off it was.
    fn timeout(&mut self) -> Duration {
        let before = std::mem::replace(&mut self.now, self.informer.deadline().unwrap());
        self.wait(0);
        self.now.since(before)
    }

    fn last_request(&self) -> &str {
        self.requests.last().map_or("", String::as_str)
    }

    /// A subscriber that has taken everything so far.
    fn subscriber(&mut self) -> SubscriberId {
        let subscriber = self.informer.subscribe(self.now, Subscribe::default()).unwrap();
        self.changes(subscriber);
        subscriber
    }

    fn changes(&mut self, subscriber: SubscriberId) -> Vec<Change<Thing>> {
        self.drain();
        iter::from_fn(|| self.informer.poll_change(subscriber)).collect()
    }

    fn stored(&self) -> Vec<Thing> {
        let mut things: Vec<_> = self.informer.objects().unwrap().flatten().cloned().collect();
        things.sort_by(|a, b| a.key.cmp(&b.key));
        things
    }

    fn last_failure(&self) -> &Failure {
        let failure = self.notices.iter().rev().find_map(|notice| match notice {
            Notice::Failed { failure, .. } => Some(failure),
            _ => None,
        });
        failure.expect("a failure was reported")
    }
}

fn describe(verb: &str, request: &ListRequest) -> String {
    assert_eq!(request.is_for_versions_only(), verb == "verify");
    match request.token() {
        Some(token) => format!("{verb} {token}"),
        None if request.limit() == u32::MAX => format!("{verb} whole"),
        None => verb.into(),
    }
}

fn thing(name: &str, version: u64) -> Thing {
    Thing::new(name, version)
}

fn tombstone(object: Thing) -> Change<Thing> {
    Change::tombstone(object)
}
