//! Carries out each operation, and routes requests and replies.

use std::collections::BTreeMap;
use std::time::Duration;

use keelwatch_core::informer::{
    Change, Config, IndexId, Informer, Input, Item, ListRequest, Notice, Output, Reply, Subscribe,
};
use keelwatch_core::{Failure, FailureKind, Instant, Key, Machine, Ticket};

use super::Op;
use super::server::{Response, Server};
use super::view::View;
use crate::Thing;

pub(super) const KEYS: u8 = 6;
pub(super) const INDEX_VALUES: u64 = 3;
const FAULTS: [FailureKind; 11] = [
    FailureKind::Connection,
    FailureKind::Rejected,
    FailureKind::Unauthorized,
    FailureKind::Forbidden,
    FailureKind::NotFound,
    FailureKind::Expired,
    FailureKind::Throttled,
    FailureKind::Server,
    FailureKind::StreamingUnsupported,
    FailureKind::ProtobufUnreadable,
    FailureKind::Malformed,
];

pub(super) struct World {
    now: Instant,
    pub(super) informer: Informer<Thing>,
    pub(super) server: Server,
    /// The outstanding request, and its response once the server has begun one.
    request: Option<(Ticket, Output<Thing>, Option<Response>)>,
    verification: Option<(Ticket, ListRequest, Option<Response>)>,
    /// A restore takes time, so the next request is refused if none was under way.
    is_down: bool,
    pub(super) restores_seen: usize,
    pub(super) views: Vec<View>,
    pub(super) indexes: Vec<IndexId>,
    index_requests: Vec<(Ticket, IndexId, Vec<Thing>)>,
    inputs: Vec<Input<Thing>>,
    pub(super) trace: Vec<Output<Thing>>,
}

impl World {
    pub(super) fn new(seed: u64) -> Self {
        let config = Config::default().page_size(2).streaming(seed & 1 == 0);
        let mut world = Self {
            now: Instant::ORIGIN,
            informer: Informer::new(config, seed),
            server: Server::new(seed & 6 != 0, seed & 56 != 0),
            request: None,
            verification: None,
            is_down: false,
            restores_seen: 0,
            views: Vec::new(),
            indexes: Vec::new(),
            index_requests: Vec::new(),
            inputs: Vec::new(),
            trace: Vec::new(),
        };
        world.informer.start(world.now);
        world.apply(Op::Subscribe(0));
        world
    }

    pub(super) fn apply(&mut self, op: Op) {
        match op {
            Op::Put(key) => self.server.put(&name(key), false),
            Op::Garble(key) => self.server.put(&name(key), true),
            Op::Delete(key) => self.server.delete(&name(key)),
            Op::Compact => self.server.compact(),
            Op::Restore(back) => {
                self.server.restore(usize::from(back % 8));
                self.is_down = self.request.is_none();
                self.apply(Op::FailVerification(0));
                self.apply(Op::Fail(0));
            }
            Op::Serve(count) => (0..=count % 8).for_each(|_| _ = self.serve()),
            Op::ServeVerification(count) => {
                (0..=count % 8).for_each(|_| _ = self.serve_verification())
            }
            Op::FailVerification(fault) => self.reply_to_verification(failure(fault)),
            Op::Bookmark => {
                let response = self.request.as_ref().and_then(|(.., response)| response.as_ref());
                response.and_then(Response::bookmark).into_iter().for_each(|b| self.reply(b));
            }
            Op::Fail(fault) => self.reply(failure(fault)),
            Op::Close => self.reply(Reply::Closed),
            Op::Repeat => self.inputs.last().cloned().into_iter().for_each(|i| self.feed(i)),
            Op::Late(which) => {
                let running = [
                    self.request.as_ref().map(|(ticket, ..)| *ticket),
                    self.verification.as_ref().map(|(ticket, ..)| *ticket),
                ];
                match pick(&self.inputs, which).map(|at| self.inputs[at].clone()) {
                    Some(Input::Reply { ticket, .. }) if running.contains(&Some(ticket)) => {}
                    input => input.into_iter().for_each(|i| self.informer.handle(self.now, i)),
                }
            }
            Op::Wait(seconds) => self.wait_until(self.now + Duration::from_secs(seconds.into())),
            Op::Timeout => self.wait_until(self.informer.deadline().expect("it never gives up")),
            Op::RetryNow => self.informer.retry_now(self.now),
            Op::Subscribe(resync) => self.subscribe(resync.into(), BTreeMap::new()),
            Op::SubscribeHolding(at) => {
                // Holding a state that the informer has yet to reach would be the caller's error.
                let cursor = self.cursor().unwrap_or(0);
                let past = self.server.contents_at(usize::from(at) % (cursor + 1)).next();
                let readable = past.into_iter().flatten().filter(|(_, stored)| !stored.garbled);
                let held = readable.map(|(key, stored)| (key.clone(), stored.thing.clone()));
                self.subscribe(0, held.collect());
            }
            Op::Poll(which) => {
                pick(&self.views, which).into_iter().for_each(|at| _ = self.poll(at))
            }
            Op::Unsubscribe(which) => {
                if let Some(at) = pick(&self.views, which) {
                    self.informer.unsubscribe(self.views.remove(at).id);
                }
            }
            Op::AddIndex => self.indexes.push(self.informer.add_index(self.now).expect("running")),
            Op::RemoveIndex(which) => {
                if let Some(at) = pick(&self.indexes, which) {
                    self.informer.remove_index(self.indexes.remove(at));
                }
            }
            Op::AnswerIndex(which) => {
                if let Some(at) = pick(&self.index_requests, which) {
                    let (ticket, index, things) = self.index_requests.remove(at);
                    let items = things.into_iter().map(|thing| indexed(thing, &[index])).collect();
                    self.feed(Input::Indexed { ticket, items });
                }
            }
        }
        self.drain_outputs();
    }

    fn subscribe(&mut self, resync: u64, held: BTreeMap<Key, Thing>) {
        let (resync, things) = (Duration::from_secs(resync * 60), held.values().cloned().collect());
        let options = Subscribe::default().resync(resync);
        let options = if self.views.len() % 3 == 1 { options.every_state() } else { options };
        let id = self.informer.subscribe_holding(self.now, options, things);
        self.views.push(View::new(id.expect("running"), held));
    }

    fn poll(&mut self, view: usize) -> Option<Change<Thing>> {
        let view = Some(&mut self.views[view]).filter(|view| !view.asleep)?;
        let change = self.informer.poll_change(view.id);
        view.asleep = change.is_none();
        view.fold(change.clone()?, self.server.restores() > 0);
        change
    }

    fn wait_until(&mut self, then: Instant) {
        self.now = self.now.max(then);
        self.informer.handle_timeout(self.now);
        assert!(self.informer.deadline() > Some(self.now), "a deadline is not in the future");
    }

    /// Delivers the server's next reply, if it has one.
    fn serve(&mut self) -> bool {
        if self.request.is_some() && std::mem::take(&mut self.is_down) {
            self.reply(failure(0));
        }
        let Some((_, request, response)) = &mut self.request else { return false };
        let response = response.get_or_insert_with(|| match request {
            Output::Watch { request, .. } => self.server.watch(request, self.restores_seen),
            Output::List { request, .. } | Output::Probe { request, .. } => {
                self.server.list(request)
            }
            _ => unreachable!("only requests are kept"),
        });
        let Some(reply) = response.next(&self.server) else { return false };
        self.reply(match reply {
            // Some objects arrive with index values, and the others are backfilled.
            Reply::Object(item) if self.inputs.len().is_multiple_of(2) => {
                Reply::Object(indexed(item.object().clone(), &self.indexes))
            }
            reply => reply,
        });
        true
    }

    fn serve_verification(&mut self) -> bool {
        let Some((_, request, response)) = &mut self.verification else { return false };
        let response = response.get_or_insert_with(|| self.server.list(request));
        let reply = response.next(&self.server).expect("a list has an end");
        self.reply_to_verification(reply);
        true
    }

    fn reply_to_verification(&mut self, reply: Reply<Thing>) {
        let Some(&(ticket, ..)) = self.verification.as_ref() else { return };
        self.verification.take_if(|_| matches!(reply, Reply::PageEnd { .. } | Reply::Failed(_)));
        self.feed(Input::Reply { ticket, reply });
    }

    fn reply(&mut self, reply: Reply<Thing>) {
        let Some(&(ticket, ..)) = self.request.as_ref() else { return };
        if matches!(reply, Reply::PageEnd { .. } | Reply::Closed | Reply::Failed(_)) {
            self.request = None;
        }
        self.feed(Input::Reply { ticket, reply });
    }

    fn feed(&mut self, input: Input<Thing>) {
        self.inputs.push(input.clone());
        self.informer.handle(self.now, input);
        self.drain_outputs();
    }

    fn drain_outputs(&mut self) {
        while let Some(output) = self.informer.poll_output() {
            match &output {
                Output::List { ticket, .. }
                | Output::Probe { ticket, .. }
                | Output::Watch { ticket, .. } => {
                    let running = self.request.replace((*ticket, output.clone(), None));
                    assert!(running.is_none(), "two requests at once");
                }
                Output::Cancel(ticket) => {
                    assert_eq!(self.request.take().map(|(running, ..)| running), Some(*ticket));
                }
                Output::Verify { ticket, request, .. } => {
                    let running = self.verification.replace((*ticket, request.clone(), None));
                    assert!(running.is_none(), "two verifications at once");
                }
                Output::CancelVerify(ticket) => {
                    let running = self.verification.take().map(|(running, ..)| running);
                    assert_eq!(running, Some(*ticket));
                }
                Output::Index { ticket, index, objects, .. } => {
                    self.index_requests.push((*ticket, *index, objects.clone()));
                }
                Output::Wake(id) => {
                    self.views.iter_mut().filter(|v| v.id == *id).for_each(|v| v.asleep = false);
                }
                Output::Notice(Notice::Listed { .. }) => {
                    self.restores_seen = self.server.restores()
                }
                _ => {}
            }
            self.trace.push(output);
        }
    }

    /// Returns how many real changes subscribers were given.
    pub(super) fn run_without_faults(&mut self, duration: Duration) -> usize {
        let (end, mut changes) = (self.now + duration, 0);
        while self.now < end {
            let served =
                (0..1000).take_while(|_| self.serve() || self.serve_verification()).count();
            assert!(served < 1000, "requests follow each other without end");
            while !self.index_requests.is_empty() {
                self.apply(Op::AnswerIndex(0));
            }
            for view in 0..self.views.len() {
                while let Some(change) = self.poll(view) {
                    changes += usize::from(!matches!(change, Change::Resynced(_)));
                }
            }
            self.check_safety();
            self.apply(Op::Timeout);
        }
        changes
    }

    pub(super) fn cursor(&self) -> Option<usize> {
        let cursor = self.informer.status().cursor.filter(|_| self.server.has_history())?;
        Some(cursor.parse().expect("the server's version"))
    }
}

fn failure(fault: u8) -> Reply<Thing> {
    Reply::Failed(Failure::new(FAULTS[usize::from(fault) % FAULTS.len()], "injected"))
}

pub(super) fn name(key: u8) -> String {
    char::from(b'a' + key % KEYS).to_string()
}

fn pick<T>(among: &[T], which: u8) -> Option<usize> {
    usize::from(which).checked_rem(among.len())
}

/// Between none and two values, which may be equal, or a failure.
pub(super) fn values(thing: &Thing) -> Option<Vec<String>> {
    let both = [thing.contents, thing.contents / 2].map(|n| (n % INDEX_VALUES).to_string());
    both.get(..thing.contents as usize % 4).map(<[String]>::to_vec)
}

fn indexed(thing: Thing, indexes: &[IndexId]) -> Item<Thing> {
    let values = values(&thing);
    indexes.iter().fold(Item::new(thing), |item, &index| match values.clone() {
        Some(values) => item.indexed(index, values),
        None => item.unindexed(index, "does not fit"),
    })
}
