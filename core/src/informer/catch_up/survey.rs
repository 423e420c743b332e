//! One list of the objects that some writes may have changed, and the wait for the store to match it.
//!
//! The list's own version may never be reached, as it counts the writes of all kinds. But each object
//! that it has must come as an event, and so must the deletion of each that it lacks.

use alloc::collections::BTreeSet;
use alloc::vec::Vec;

use crate::informer::link::Link;
use crate::informer::paging::{Paging, Turn};
use crate::informer::protocol::Outbox;
use crate::informer::store::Store;
use crate::informer::write::Scope;
use crate::informer::{Config, ListRequest, Output, Reply};
use crate::{Failure, FailureKind, Instant, Key, Object, Ticket};

#[derive(Debug)]
pub(super) struct Survey {
    pub(super) writes: Vec<Ticket>,
    pub(super) request: Option<Ticket>,
    /// When the request or the pause ends, or the wait for the store is begun afresh.
    pub(super) until: Instant,
    scope: Scope,
    paging: Paging,
    listed: BTreeSet<Key>,
    /// The highest version of an object in the list.
    newest: u128,
    /// That of the list, from its first page on.
    version: Option<u128>,
    is_listed: bool,
    /// Stored and not listed. They are looked for once the store has `newest`.
    ghosts: Option<Vec<Key>>,
}

impl Survey {
    pub(super) fn begin<O>(
        now: Instant,
        scope: Scope,
        writes: Vec<Ticket>,
        config: &Config,
        out: &mut Outbox<O>,
    ) -> Self {
        let (request, listed, newest, version, is_listed, ghosts) = Default::default();
        let paging = Paging::new(config, false);
        let mut survey = Self {
            writes,
            request,
            until: now,
            scope,
            paging,
            listed,
            newest,
            version,
            is_listed,
            ghosts,
        };
        survey.request_page(now, config, out);
        survey
    }

    pub(super) fn is_listed(&self) -> bool {
        self.is_listed
    }

    pub(super) fn is_fetching_widely(&self) -> bool {
        !self.is_listed && self.scope.name.is_none()
    }

    /// Makes it wait for this version too.
    pub(super) fn awaiting(self, newest: u128) -> Self {
        Self { newest, ..self }
    }

    fn request_page<O>(&mut self, now: Instant, config: &Config, out: &mut Outbox<O>) {
        let (ticket, scope) = (out.tickets.ticket(), self.scope.clone());
        (self.request, self.until) = (Some(ticket), now + config.response_timeout);
        let request =
            ListRequest { versions_only: true, scope, ..self.paging.request(out.allows_protobuf) };
        out.push(Output::Verify { ticket, request });
    }

    pub(super) fn hear<O: Object>(
        &mut self,
        now: Instant,
        reply: Reply<O>,
        config: &Config,
    ) -> Result<(), Failure> {
        let (key, version) = match &reply {
            Reply::Exists { key, version, .. } => (Some(key), &**version),
            Reply::Object(item) => (Some(item.object.key()), item.object.version()),
            Reply::Unreadable(object) => (object.key(), object.version().unwrap_or_default()),
            Reply::PageEnd { version, next } => {
                self.request = None;
                self.version = self.version.or(Some(version.parse().unwrap_or_default()));
                (self.is_listed, self.until) =
                    match self.paging.turn(version.clone(), next.clone(), self.listed.len())? {
                        Turn::Next(pause) => (false, now + pause),
                        Turn::End(_) => (true, now + config.response_timeout),
                    };
                return Ok(());
            }
            Reply::Failed(failure) => {
                self.request = None;
                return Err(failure.clone());
            }
            Reply::Closed => {
                return Err(Failure::new(FailureKind::Connection, "the list was cut short"));
            }
            _ => return Ok(()),
        };
        // A source may ignore the scope.
        if let Some(key) = key.filter(|key| self.scope.has(key)) {
            self.newest = self.newest.max(version.parse().unwrap_or_default());
            self.listed.insert(key.clone());
        }
        if self.listed.len() > config.max_objects { Err(config.too_many_objects()) } else { Ok(()) }
    }

    /// Says whether the store is as new as the list.
    pub(super) fn advance<O: Object>(
        &mut self,
        now: Instant,
        link: &Link,
        store: &Store<O>,
        out: &mut Outbox<O>,
    ) -> Result<bool, Failure> {
        // A version that is no number has no order, so there is nothing to wait for.
        let Some(cursor) = link.cursor().and_then(|cursor| cursor.parse::<u128>().ok()) else {
            return Ok(true);
        };
        if self.version.is_some_and(|version| version <= cursor) {
            return Ok(true);
        }
        if self.is_listed && self.newest <= cursor {
            let is_stored = |key: &Key| store.items.contains_key(key) || store.is_unreadable(key);
            let ghosts = self.ghosts.get_or_insert_with(|| match &self.scope {
                Scope { namespace, name: Some(name) } if namespace.is_some() => {
                    let key = Key::namespaced(namespace.clone().unwrap_or_default(), name.clone());
                    Vec::from_iter((!self.listed.contains(&key)).then_some(key))
                }
                scope => {
                    let stored = store.items.keys().chain(store.unreadable.keys());
                    stored
                        .filter(|key| scope.has(key) && !self.listed.contains(key))
                        .cloned()
                        .collect()
                }
            });
            while ghosts.pop_if(|ghost| !is_stored(ghost)).is_some() {}
            if ghosts.is_empty() {
                return Ok(true);
            }
        }
        if self.until <= now {
            if self.request.is_some() {
                return Err(Failure::unanswered(link.config().response_timeout));
            }
            // The server may have been restored, and have gone back on that list.
            if self.is_listed {
                *self = Self::begin(
                    now,
                    self.scope.clone(),
                    core::mem::take(&mut self.writes),
                    link.config(),
                    out,
                );
            } else {
                self.request_page(now, link.config(), out);
            }
        }
        Ok(false)
    }

    pub(super) fn end<O>(self, out: &mut Outbox<O>) -> Vec<Ticket> {
        self.request.into_iter().for_each(|ticket| out.push(Output::CancelVerify(ticket)));
        self.writes
    }
}
