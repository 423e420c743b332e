use alloc::format;
use alloc::vec::Vec;

use super::barriers::Barriers;
use super::catch_up::CatchUp;
use super::link::{Link, Role};
use super::protocol::Outbox;
use super::store::{Audience, Store};
use super::subscribers::Subscribers;
use super::verifier::{Doubt, Verifier};
use super::{
    Change, Config, Effect, Handover, Health, IndexId, Input, Notice, Output, Reply, Status,
    Subscribe, SubscriberId, Write,
};
use crate::collections::Hasher;
use crate::machine::ensure;
use crate::time::earliest;
use crate::{
    BrokenInvariant, Failure, FailureKind, Instant, Key, Machine, Object, Stopped, Ticket,
};

/// A cache of one resource, with indexes and subscribers. The [module](super) has an example.
#[derive(Debug)]
pub struct Informer<O> {
    link: Link,
    pub(super) store: Store<O>,
    subscribers: Subscribers<O>,
    barriers: Barriers,
    catch_up: CatchUp,
    verifier: Verifier,
    out: Outbox<O>,
    synced: bool,
    /// The list that the store's staging area belongs to.
    staged_list: Option<u64>,
}

impl<O: Object> Informer<O> {
    /// An informer that does nothing until it is [started](Self::start). The `seed` decides its
    /// jitter and keys its hash tables.
    pub fn new(config: Config, seed: u64) -> Self {
        let hasher = Hasher::with_seed(seed);
        Self {
            out: Outbox::new(config.protobuf),
            verifier: Verifier::new(config.clone(), seed),
            link: Link::new(config, seed),
            store: Store::new(hasher.clone()),
            subscribers: Subscribers::new(hasher),
            barriers: Barriers::default(),
            catch_up: CatchUp::new(seed),
            synced: false,
            staged_list: None,
        }
    }

    /// Begins the first list. Later calls do nothing.
    pub fn start(&mut self, now: Instant) {
        self.link.start(now, &mut self.out);
        self.settle(now);
    }

    /// Cancels the request and all timers, for good. The contents stay readable, and subscribers
    /// can still poll what was pending.
    pub fn stop(&mut self) {
        self.link.stop(&mut self.out);
        self.verifier.reset(&mut self.out);
        self.subscribers.cancel_resyncs();
        self.settle(Instant::ORIGIN);
    }

    /// Cuts a backoff short, because the cause is known to be gone. `Retry-After` still holds.
    pub fn retry_now(&mut self, now: Instant) {
        self.link.retry_now(now);
        self.handle_timeout(now);
    }

    /// Adds a subscriber. It gets the contents as additions, then [`Change::Synced`], then
    /// changes, with no gap or repeat.
    pub fn subscribe(&mut self, now: Instant, options: Subscribe) -> Result<SubscriberId, Stopped> {
        self.subscribe_holding(now, options, Vec::new())
    }

    /// Adds a subscriber that already holds some objects. Instead of the whole contents, it gets
    /// the changes that turn `held` into them, as after a relist.
    pub fn subscribe_holding(
        &mut self,
        now: Instant,
        options: Subscribe,
        held: Vec<O>,
    ) -> Result<SubscriberId, Stopped> {
        self.require_running()?;
        let id = self.subscribers.add(options, self.link.config().resync, held);
        if self.synced {
            self.subscribers.welcome(now, &self.store, &mut self.out);
        }
        Ok(id)
    }

    /// Removes a subscriber, with whatever it had yet to poll.
    pub fn unsubscribe(&mut self, subscriber: SubscriberId) {
        self.subscribers.remove(subscriber);
    }

    /// Removes a subscriber so that it can carry on at another informer without losing a change.
    pub fn hand_over(&mut self, subscriber: SubscriberId) -> Option<Handover<O>> {
        self.subscribers.hand_over(subscriber, &self.store)
    }

    /// The subscriber's next change. After `None`, an [`Output::Wake`] announces the next one.
    pub fn poll_change(&mut self, subscriber: SubscriberId) -> Option<Change<O>> {
        self.subscribers.poll(subscriber)
    }

    /// Adds an index. Values for the objects already here are asked for with [`Output::Index`].
    pub fn add_index(&mut self, now: Instant) -> Result<IndexId, Stopped> {
        self.require_running()?;
        let id = self.store.add_index();
        self.settle(now);
        Ok(id)
    }

    /// Removes an index.
    pub fn remove_index(&mut self, index: IndexId) {
        self.store.remove_index(index, &mut self.out);
    }

    /// Asks for an [`Output::Reached`] once the store is at least as new as `version`, which a
    /// write of this resource returned.
    ///
    /// A write that this informer cannot see is given up on after five live minutes. A version
    /// that is not a number has no order, and is reached at once. So is any, after a stop.
    pub fn await_version(&mut self, now: Instant, version: &str) -> Ticket {
        let ticket = self.out.tickets.ticket();
        match version.parse() {
            Ok(version) => self.barriers.add(now, ticket, version),
            Err(_) => self.out.push(Output::Reached(ticket)),
        }
        self.settle(now);
        ticket
    }

    /// Asks for an [`Output::Reached`] once the store shows `write`, or is known never to.
    ///
    /// If no event settles that soon, it asks with [`Output::Verify`] what it should have of the
    /// objects that the write may have changed. That takes a tenth of a second if the write
    /// `may_be_unselected`, since one outside the selectors causes no event.
    pub fn await_write(&mut self, now: Instant, write: Write, may_be_unselected: bool) -> Ticket {
        let ticket = self.out.tickets.ticket();
        if let Effect::Stored(version) = &write.effect {
            self.barriers.add(now, ticket, version.parse().unwrap_or_default());
        }
        self.catch_up.add(now, (ticket, write), may_be_unselected, &self.store, &mut self.out);
        self.settle(now);
        ticket
    }

    fn reach(&mut self, tickets: impl IntoIterator<Item = Ticket>) {
        for ticket in tickets {
            if self.barriers.remove(ticket) | self.catch_up.forget(ticket) {
                self.out.push(Output::Reached(ticket));
            }
        }
    }

    /// Whether a whole list has ever been stored. This never reverts.
    pub fn is_synced(&self) -> bool {
        self.synced
    }

    /// Whether it is keeping up with the server.
    pub fn health(&self) -> &Health {
        self.link.health()
    }

    /// A full report.
    pub fn status(&self) -> Status {
        Status {
            synced: self.synced,
            health: self.health().clone(),
            activity: self.link.activity(self.store.staging.len()),
            cursor: self.link.cursor().map(Into::into),
            awaits_verification: self.verifier.has_doubt(),
            objects: self.store.items.len(),
            unreadable: self.unreadable().cloned().collect(),
            subscribers: self.subscribers.len(),
            backlog: self.subscribers.longest_backlog(),
        }
    }

    fn require_running(&self) -> Result<(), Stopped> {
        if *self.health() == Health::Stopped { Err(Stopped) } else { Ok(()) }
    }

    fn handle_reply(&mut self, now: Instant, role: Role, reply: Reply<O>) {
        let Self { link, verifier, store, out, .. } = self;
        match (role, reply) {
            (_, Reply::Failed(failure)) => link.fail(now, failure, out),
            (_, Reply::Closed) => link.closed(now, out),
            (Role::Stream | Role::Watch, Reply::Opened) => link.opened(now),
            (Role::Watch, Reply::Reconnected) => verifier.doubt(Doubt::Outage),
            (Role::Watch, Reply::MayDropEvents) => verifier.doubt(Doubt::LossyWatch),
            (_, Reply::Reconnected | Reply::MayDropEvents) => {}
            (Role::Probe, Reply::PageEnd { version, .. }) => link.probed(now, &version, out),
            (Role::Probe, _) => {}
            (Role::Page, Reply::PageEnd { version, next }) => {
                if link.page_end(now, (version, next), store.staging.len(), out) {
                    self.commit(now);
                }
            }
            (Role::Stream, Reply::InitialEventsEnd(version)) => {
                if link.stream_end(now, version, out) {
                    self.commit(now);
                }
            }
            (Role::Page | Role::Stream, reply) => self.stage(now, reply),
            (Role::Watch, Reply::Bookmark(version) | Reply::InitialEventsEnd(version)) => {
                link.bookmark(now, &version, out);
            }
            (Role::Watch, reply) => self.apply(now, reply),
        }
    }

    fn stage(&mut self, now: Instant, reply: Reply<O>) {
        let is_new = |key: Option<&Key>| key.is_none_or(|key| !self.store.staging.has(key));
        let new_version = match &reply {
            Reply::Object(item) => is_new(Some(item.object.key())).then(|| item.object.version()),
            Reply::Unreadable(unreadable) => {
                is_new(unreadable.key()).then(|| unreadable.version().unwrap_or_default())
            }
            _ => None,
        };
        self.link.staged(now, new_version);
        match reply {
            Reply::Object(item) => self.store.stage(item),
            Reply::Unreadable(unreadable) => self.store.stage_unreadable(unreadable),
            Reply::Deleted(object) => self.store.unstage(object.key()),
            Reply::DeletedUnreadable(unreadable) => {
                unreadable.key().into_iter().for_each(|key| self.store.unstage(key));
            }
            _ => {}
        }
        let (staging, config) = (&self.store.staging, self.link.config());
        let excess = if staging.len() > config.max_objects {
            config.too_many_objects()
        } else if staging.weight() > config.max_list_bytes {
            let limit = config.max_list_bytes;
            let message = format!("the list takes more than {limit} bytes (max_list_bytes)");
            Failure::new(FailureKind::OverLimit, message)
        } else {
            return;
        };
        self.link.abandon(now, excess, &mut self.out);
    }

    fn commit(&mut self, now: Instant) {
        let Self { store, subscribers, out, .. } = self;
        store.commit(&mut Audience { subscribers, out });
        subscribers.settle_inherited(store, out);
        subscribers.note_gap(out);
        subscribers.welcome(now, store, out);
        out.notice(Notice::Listed { objects: store.items.len(), first: !self.synced });
        self.synced = true;
    }

    fn apply(&mut self, now: Instant, event: Reply<O>) {
        let Self { link, verifier, store, subscribers, out, .. } = self;
        let (key, version) = match &event {
            Reply::Object(item) => (Some(item.object.key()), item.object.version()),
            Reply::Deleted(object) => (Some(object.key()), object.version()),
            Reply::Unreadable(unreadable) | Reply::DeletedUnreadable(unreadable) => {
                (unreadable.key(), unreadable.version().unwrap_or_default())
            }
            _ => return,
        };
        if !link.event(now, version, out) {
            return;
        }
        key.into_iter().for_each(|key| verifier.hear_event(key));
        let was_unreadable = key.filter(|key| store.is_unreadable(key)).cloned();
        let key = key.cloned();
        let shown = match &event {
            Reply::Deleted(object) => self.catch_up.hear_deletion(object.uid()),
            _ => Vec::new(),
        };
        let audience = &mut Audience { subscribers, out };
        match (event, key) {
            (Reply::Object(item), _) => store.put(item, audience),
            (Reply::Deleted(object), Some(key)) => store.delete(&key, Some(object), audience),
            (Reply::DeletedUnreadable(_), Some(key)) => store.delete(&key, None, audience),
            (Reply::Unreadable(unreadable) | Reply::DeletedUnreadable(unreadable), key) => {
                store.mark_unreadable(unreadable, out);
                if key.is_none() {
                    link.relist_soon(now);
                }
            }
            _ => {}
        }
        if let Some(key) = was_unreadable {
            subscribers.settle_inherited(store, out);
            if !store.is_unreadable(&key) {
                out.notice(Notice::NoLongerUnreadable(key));
            }
        }
        self.reach(shown);
    }

    /// Derives what else must happen from the state that an input left behind.
    fn settle(&mut self, now: Instant) {
        self.verify(now);
        self.discard_abandoned_list();
        while let Some(ticket) = self.barriers.next_due(now, self.link.cursor(), self.link.health())
        {
            self.reach([ticket]);
        }
        let shown = self.catch_up.advance(now, &self.link, &self.store, &mut self.out);
        self.reach(shown);
        if self.require_running().is_ok() {
            self.store.request_backfills(now, &mut self.out);
        }
    }

    fn verify(&mut self, now: Instant) {
        let Self { link, verifier, store, out, .. } = self;
        link.doubt.take().into_iter().for_each(|doubt| verifier.doubt(doubt));
        if !verifier.has_doubt() {
            return;
        }
        if link.current_list().is_some() {
            verifier.reset(out);
        } else if let Some(mismatch) = verifier.advance(now, link, store, out) {
            verifier.reset(out);
            link.relist(now, mismatch, out);
        }
    }

    fn discard_abandoned_list(&mut self) {
        if self.staged_list != self.link.current_list() {
            self.staged_list = self.link.current_list();
            self.store.take_staging();
        }
    }
}

impl<O> crate::machine::Sealed for Informer<O> {}

impl<O: Object> Machine for Informer<O> {
    type Input = Input<O>;
    type Output = Output<O>;

    fn handle(&mut self, now: Instant, input: Input<O>) {
        if self.require_running().is_err() {
            return;
        }
        match input {
            Input::Reply { ticket, reply } => match self.link.role(ticket) {
                Some(role) => self.handle_reply(now, role, reply),
                None if self.catch_up.is_asking(ticket) => {
                    let hopeless = self.catch_up.handle(
                        now,
                        (ticket, reply),
                        self.link.config(),
                        &mut self.out,
                    );
                    self.reach(hopeless);
                }
                None => self.verifier.handle(now, (ticket, reply), &self.store, &mut self.out),
            },
            Input::Indexed { ticket, items } => {
                self.store.backfilled(now, ticket, items, &mut self.out);
            }
        }
        self.settle(now);
    }

    fn handle_timeout(&mut self, now: Instant) {
        self.link.handle_timeout(now, &mut self.out);
        self.subscribers.resync_due(now, &self.store, &mut self.out);
        self.settle(now);
    }

    fn poll_output(&mut self) -> Option<Output<O>> {
        self.out.pop()
    }

    fn deadline(&self) -> Option<Instant> {
        self.require_running().ok()?;
        earliest([
            self.link.deadline(),
            self.verifier.deadline(&self.link),
            self.subscribers.deadline(),
            self.store.backfill_deadline(),
            self.barriers.deadline(self.health()),
            self.catch_up.deadline(),
        ])
    }

    fn check_invariants(&self) -> Result<(), BrokenInvariant> {
        let listing = self.link.current_list().is_some();
        ensure(listing || self.store.staging.len() == 0, "only a list under way is staged")?;
        ensure(self.synced || self.store.items.is_empty(), "nothing is stored before a sync")?;
        ensure(self.synced == self.link.cursor().is_some(), "the cursor comes from a list")?;
        ensure(!listing || !self.verifier.has_doubt(), "a list settles every doubt")?;
        self.store.check_invariants()?;
        self.subscribers.check_invariants()
    }
}
