//! An informer between a faulty server and unreliable subscribers.

mod server;
mod view;

use std::collections::BTreeMap;
use std::time::Duration;

use keelwatch_core::informer::{
    Change, Config, Health, IndexId, Informer, Input, Item, Notice, Output, Reply, Subscribe,
};
use keelwatch_core::{Failure, FailureKind, Instant, Key, Machine, Ticket};

use crate::Thing;
use server::{Contents, Response, Server};
use view::View;

const KEYS: u8 = 6;
const INDEX_VALUES: u64 = 3;
const FAULTS: [FailureKind; 10] = [
    FailureKind::Connection,
    FailureKind::Rejected,
    FailureKind::Unauthorized,
    FailureKind::Forbidden,
    FailureKind::NotFound,
    FailureKind::Expired,
    FailureKind::Throttled,
    FailureKind::Server,
    FailureKind::StreamingUnsupported,
    FailureKind::Malformed,
];

/// One thing that happens. Numbers that pick something wrap around, so every value is valid.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub enum Op {
    /// An object is created or updated.
    Put(u8),
    /// An object is written so that it cannot be read.
    Garble(u8),
    /// An object is deleted.
    Delete(u8),
    /// The server forgets its history.
    Compact,
    /// The server is restored to this many versions ago, which breaks the connection.
    Restore(u8),
    /// Up to this many replies arrive.
    Serve(u8),
    /// A bookmark arrives.
    Bookmark,
    /// The request fails.
    Fail(u8),
    /// The connection closes cleanly, whatever was under way.
    Close,
    /// The last input arrives again.
    Repeat,
    /// A reply to a finished request arrives.
    Late(u8),
    /// This many seconds pass.
    Wait(u8),
    /// Time passes until the machine's deadline.
    Timeout,
    /// The backoff is cut short.
    RetryNow,
    /// A subscriber joins, with this resync period in minutes.
    Subscribe(u8),
    /// A subscriber joins, holding what the server had at some version.
    SubscribeHolding(u8),
    /// A subscriber takes one change.
    Poll(u8),
    /// A subscriber leaves.
    Unsubscribe(u8),
    /// An index is added.
    AddIndex,
    /// An index is removed.
    RemoveIndex(u8),
    /// One request for index values is answered.
    AnswerIndex(u8),
}

/// Runs `ops`, then lets the informer recover.
///
/// After every step, the store is something that the server held at the informer's cursor, the
/// indexes agree with it, and no subscriber has seen an impossible or older state. At the end,
/// the store and every subscriber equal the server, and an idle hour causes no list or change.
pub fn run(seed: u64, ops: &[Op]) -> Vec<Output<Thing>> {
    let mut world = World::new(seed);
    for &op in ops {
        world.apply(op);
        world.check_safety();
    }
    world.run_without_faults(Duration::from_secs(900));
    world.check_converged();

    let converged_at = world.trace.len();
    let changes = world.run_without_faults(Duration::from_secs(3600));
    assert_eq!(changes, 0, "changes were delivered while the server was idle");
    let noise = world.trace[converged_at..].iter().find(|output| match output {
        Output::Watch { request, .. } => request.after().is_none(),
        output => matches!(output, Output::List { .. } | Output::Notice(_)),
    });
    assert_eq!(noise, None, "the informer is not quiet");
    world.trace
}

struct World {
    now: Instant,
    informer: Informer<Thing>,
    server: Server,
    /// The outstanding request, and its response once the server has begun one.
    request: Option<(Ticket, Output<Thing>, Option<Response>)>,
    restores_seen: usize,
    views: Vec<View>,
    indexes: Vec<IndexId>,
    index_requests: Vec<(Ticket, IndexId, Vec<Thing>)>,
    inputs: Vec<Input<Thing>>,
    trace: Vec<Output<Thing>>,
}

impl World {
    fn new(seed: u64) -> Self {
        let config = Config::default().page_size(2).streaming(seed & 1 == 0);
        let mut world = Self {
            now: Instant::ORIGIN,
            informer: Informer::new(config, seed),
            server: Server::new(seed & 6 != 0),
            request: None,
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

    fn apply(&mut self, op: Op) {
        match op {
            Op::Put(key) => self.server.put(&name(key), false),
            Op::Garble(key) => self.server.put(&name(key), true),
            Op::Delete(key) => self.server.delete(&name(key)),
            Op::Compact => self.server.compact(),
            Op::Restore(back) => {
                self.server.restore(usize::from(back % 8));
                self.apply(Op::Fail(0));
            }
            Op::Serve(count) => (0..=count % 8).for_each(|_| _ = self.serve()),
            Op::Bookmark => {
                let response = self.request.as_ref().and_then(|(.., response)| response.as_ref());
                response.and_then(Response::bookmark).into_iter().for_each(|b| self.reply(b));
            }
            Op::Fail(fault) => {
                let kind = FAULTS[usize::from(fault) % FAULTS.len()];
                self.reply(Reply::Failed(Failure::new(kind, "injected")));
            }
            Op::Close => self.reply(Reply::Closed),
            Op::Repeat => self.inputs.last().cloned().into_iter().for_each(|i| self.feed(i)),
            Op::Late(which) => {
                let running = self.request.as_ref().map(|(ticket, ..)| *ticket);
                match pick(&self.inputs, which).map(|at| self.inputs[at].clone()) {
                    Some(Input::Reply { ticket, .. }) if Some(ticket) == running => {}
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
    fn run_without_faults(&mut self, duration: Duration) -> usize {
        let (end, mut changes) = (self.now + duration, 0);
        while self.now < end {
            let served = (0..1000).take_while(|_| self.serve()).count();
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

    fn cursor(&self) -> Option<usize> {
        self.informer.status().cursor.map(|cursor| cursor.parse().expect("the server's version"))
    }

    fn store_equals(&self, contents: &Contents) -> bool {
        (0..KEYS).map(name).all(|name| {
            match (self.informer.get(None, &name), contents.get(&Key::cluster_scoped(name))) {
                (Ok(held), None) => held.is_none(),
                (Ok(held), Some(stored)) => !stored.garbled && held == Some(&stored.thing),
                (Err(_), stored) => stored.is_some_and(|stored| stored.garbled),
            }
        })
    }

    fn check_safety(&self) {
        self.informer.check_invariants().unwrap();
        let Some(cursor) = self.cursor() else { return };
        let mut past = self.server.contents_at(cursor);
        assert!(past.any(|contents| self.store_equals(contents)), "the server never held this");
        for &index in &self.indexes {
            for value in (0..INDEX_VALUES).map(|value| value.to_string()) {
                let Ok(found) = self.informer.lookup(index, &value) else { continue };
                let by_key = |thing: &Thing| (thing.key.clone(), thing.clone());
                let all = self.informer.objects().unwrap().flatten();
                let scanned = all.filter(|thing| values(thing).is_some_and(|v| v.contains(&value)));
                assert_eq!(
                    found.flatten().map(by_key).collect::<BTreeMap<_, _>>(),
                    scanned.map(by_key).collect(),
                );
            }
        }
    }

    fn check_converged(&self) {
        let contents = self.server.contents();
        assert!(self.informer.is_synced() && self.store_equals(contents), "the store is wrong");
        assert!(matches!(self.informer.health(), Health::Live { .. }));
        assert!(self.indexes.iter().all(|&index| self.informer.index_ready(index).is_ok()));
        for view in &self.views {
            assert!(view.synced);
            for key in (0..KEYS).map(|key| Key::cluster_scoped(name(key))) {
                let stored = contents.get(&key);
                if !stored.is_some_and(|stored| stored.garbled) {
                    assert_eq!(view.things.get(&key), stored.map(|stored| &stored.thing));
                }
            }
        }
    }
}

fn name(key: u8) -> String {
    char::from(b'a' + key % KEYS).to_string()
}

fn pick<T>(among: &[T], which: u8) -> Option<usize> {
    usize::from(which).checked_rem(among.len())
}

/// Between none and two values, which may be equal, or a failure.
fn values(thing: &Thing) -> Option<Vec<String>> {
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
