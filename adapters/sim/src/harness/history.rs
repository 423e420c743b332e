//! Who stored what in a run, and what each process had been shown by then.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{Method, Request, Uri};
use serde_json::Value;
use tokio::time::Instant;

use super::{Incarnation, Role};
use crate::cluster::{Extent, Shown, Write, is_deleting, meta, owners, text};
use crate::faults::Position;

pub(super) const LEASES: &str = "leases.coordination.k8s.io";

/// A request, without its body.
#[derive(Clone)]
pub(crate) struct Origin {
    pub(crate) role: Role,
    pub(crate) method: Method,
    pub(crate) uri: Uri,
    pub(crate) is_apply: bool,
    pub(crate) sent: Instant,
    pub(crate) position: Option<Position>,
}

impl Origin {
    pub(crate) fn of(role: Role, request: &Request<Bytes>) -> Self {
        let media = request.headers().get(CONTENT_TYPE);
        Self {
            role,
            method: request.method().clone(),
            uri: request.uri().clone(),
            is_apply: media.is_some_and(|media| media.as_bytes().starts_with(b"application/apply")),
            sent: Instant::now(),
            position: None,
        }
    }
}

pub(crate) enum Author {
    Request(Arc<Origin>),
    /// The collector, or what keeps up the status of CRDs.
    Server,
    Workloads,
    /// Through `Cluster::client`.
    Direct,
}

impl fmt::Display for Author {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Request(origin) => origin.role.fmt(f),
            Self::Server => f.pad("server"),
            Self::Workloads => f.pad("workloads"),
            Self::Direct => f.pad("the test"),
        }
    }
}

/// A place in the store, which one object after another may hold: a collection, and a key in it.
pub(crate) type Slot = (Arc<str>, Arc<str>);

/// A stored change, with its author.
pub(crate) struct Record {
    pub(crate) write: Write,
    pub(crate) author: Author,
}

impl Record {
    pub(crate) fn slot(&self) -> Slot {
        (self.write.collection.clone(), self.write.key.clone())
    }

    /// The object as this change left it, or as it last was.
    pub(crate) fn object(&self) -> &Value {
        self.write.new.as_ref().or(self.write.old.as_ref()).expect("a change has a side")
    }

    pub(crate) fn uid(&self) -> &str {
        meta(self.object(), "uid")
    }

    pub(crate) fn origin(&self) -> Option<&Origin> {
        if let Author::Request(origin) = &self.author { Some(origin) } else { None }
    }

    pub(crate) fn is_by(&self, role: Role) -> bool {
        self.origin().is_some_and(|origin| origin.role == role)
    }

    /// The process under test that sent it, if one did.
    pub(crate) fn sender(&self) -> Option<(Incarnation, &Origin)> {
        let origin = self.origin()?;
        if let Role::Controller(who) = origin.role { Some((who, origin)) } else { None }
    }

    pub(crate) fn is_by_controller(&self) -> bool {
        self.sender().is_some()
    }

    pub(crate) fn is_by_user(&self) -> bool {
        self.is_by(Role::Workload) || self.is_by(Role::Setup)
    }

    pub(crate) fn is_delete_request(&self) -> bool {
        self.origin().is_some_and(|origin| origin.method == Method::DELETE)
    }

    /// Whether it is of an Event or a Lease, which may change at any time.
    pub(crate) fn is_routine(&self) -> bool {
        matches!(&*self.write.collection, "events" | LEASES)
    }
}

/// The changes to one object, from its creation on.
#[derive(Clone, Copy)]
pub(crate) struct Life<'a>(pub(crate) &'a [Arc<Record>]);

impl<'a> Life<'a> {
    pub(crate) fn birth(self) -> &'a Record {
        &self.0[0]
    }

    pub(crate) fn last(self) -> &'a Record {
        &self.0[self.0.len() - 1]
    }

    pub(crate) fn records(self) -> impl DoubleEndedIterator<Item = &'a Record> + Clone {
        self.0.iter().map(|record| &**record)
    }

    /// The object, unless it is gone.
    pub(crate) fn object(self) -> Option<&'a Value> {
        self.last().write.new.as_deref()
    }
}

struct Sighting {
    at: Instant,
    who: Incarnation,
    extent: Extent,
    revision: u64,
}

#[derive(Default)]
pub(crate) struct History {
    /// In order of revision.
    pub(crate) records: Vec<Arc<Record>>,
    slots: BTreeMap<Slot, Vec<Arc<Record>>>,
    /// By UID, the revision at which an object's deletion began.
    ends: BTreeMap<String, u64>,
    /// The requests behind changes that have no record yet.
    origins: BTreeMap<u64, Arc<Origin>>,
    /// By collection, in order of time.
    sightings: BTreeMap<Arc<str>, Vec<Sighting>>,
}

impl History {
    pub(crate) fn attribute(&mut self, revisions: RangeInclusive<u64>, origin: &Arc<Origin>) {
        self.origins.extend(revisions.map(|revision| (revision, origin.clone())));
    }

    pub(crate) fn show(&mut self, who: Incarnation, Shown { collection, extent, revision }: Shown) {
        let sighting = Sighting { at: Instant::now(), who, extent, revision };
        self.sightings.entry(collection).or_default().push(sighting);
    }

    pub(super) fn add(&mut self, write: Write, is_by_workloads: bool) -> Arc<Record> {
        let author = match self.origins.remove(&write.revision) {
            _ if is_by_workloads => Author::Workloads,
            _ if write.is_reaction => Author::Server,
            origin => origin.map_or(Author::Direct, Author::Request),
        };
        let record = Arc::new(Record { write, author });
        if record.write.new.as_deref().is_none_or(is_deleting) {
            self.ends.entry(record.uid().into()).or_insert(record.write.revision);
        }
        self.slots.entry(record.slot()).or_default().push(record.clone());
        self.records.push(record.clone());
        record
    }

    pub(crate) fn until(&self, revision: u64) -> &[Arc<Record>] {
        prefix(&self.records, revision)
    }

    /// Every change to whatever has had this name.
    pub(crate) fn of(&self, slot: &Slot) -> &[Arc<Record>] {
        self.slots.get(slot).map_or(&[], Vec::as_slice)
    }

    /// The objects that had had this name by `revision`, oldest first.
    pub(crate) fn namesakes(&self, slot: &Slot, revision: u64) -> impl Iterator<Item = Life<'_>> {
        lives_in(prefix(self.of(slot), revision))
    }

    /// Every object that had been made by `revision`, but for Events and Leases.
    pub(crate) fn lives(&self, revision: u64) -> impl Iterator<Item = Life<'_>> {
        let lives =
            self.slots.values().flat_map(move |records| lives_in(prefix(records, revision)));
        lives.filter(|life| !life.birth().is_routine())
    }

    /// Whether it creates an object for owners that are all gone or going. Only a stale cache leads
    /// to that, and the collector mends it.
    pub(crate) fn is_stillborn(&self, record: &Record) -> bool {
        let end_of = |owner: &Value| self.ends.get(text(&owner["uid"]));
        let has_ended = |owner| end_of(owner).is_some_and(|end| *end < record.write.revision);
        let owners = owners(record.object());
        record.write.old.is_none() && !owners.is_empty() && owners.iter().all(has_ended)
    }

    /// Whether its sender had lost a Lease to another process, rather than released it. No operator
    /// can help finishing a step as it loses one.
    pub(crate) fn is_by_deposed(&self, record: &Record) -> bool {
        let Some((who, _)) = record.sender() else { return false };
        let holder =
            |change: &'_ Record| text(&change.object()["spec"]["holderIdentity"]).to_owned();
        let mut leases = self.slots.iter().filter(|((collection, _), _)| **collection == *LEASES);
        leases.any(|(_, changes)| {
            let changes = prefix(changes, record.write.revision);
            let last_own = changes.iter().rfind(|change| change.is_by(Role::Controller(who)));
            last_own.zip(changes.last()).is_some_and(|(own, latest)| {
                !holder(own).is_empty() && holder(own) != holder(latest)
            })
        })
    }

    /// Whether a user had made a change that was still on its way to a cache of the sender. One that
    /// any process had been shown does not count: a cache that goes back in time can be noticed.
    pub(crate) fn precedes_news(&self, record: &Record) -> bool {
        let Some((who, &Origin { sent, .. })) = record.sender() else { return false };
        self.sightings.iter().any(|(collection, sightings)| {
            let cached = sightings.iter().filter(|it| it.at <= sent && it.extent == Extent::Whole);
            let newest = cached.map(|sighting| sighting.revision).max().unwrap_or_default();
            let mut news = self.until(record.write.revision).iter().skip(self.until(newest).len());
            self.cached(who, collection, sent).is_some()
                && news.any(|change| change.is_by_user() && change.write.collection == *collection)
        })
    }

    /// The collections that any process has read.
    pub(crate) fn collections_read(&self) -> impl Iterator<Item = &Arc<str>> {
        self.sightings.keys()
    }

    /// The revision of the last list or watch event of a collection that a process had by then.
    pub(crate) fn cached(&self, who: Incarnation, collection: &str, time: Instant) -> Option<u64> {
        let mut sightings = self.sightings_by(who, collection, time).rev();
        sightings
            .find(|sighting| sighting.extent == Extent::Whole)
            .map(|sighting| sighting.revision)
    }

    /// The newest revision at which a process had been shown this name by then, in any way.
    pub(crate) fn known(&self, who: Incarnation, slot: &Slot, time: Instant) -> Option<u64> {
        let covers =
            |sighting: &&Sighting| !matches!(&sighting.extent, Extent::One(key) if *key != slot.1);
        self.sightings_by(who, &slot.0, time).filter(covers).map(|sighting| sighting.revision).max()
    }

    fn sightings_by(
        &self,
        who: Incarnation,
        collection: &str,
        time: Instant,
    ) -> impl DoubleEndedIterator<Item = &Sighting> {
        let all = self.sightings.get(collection).map_or(&[][..], Vec::as_slice);
        let earlier = &all[..all.partition_point(|sighting| sighting.at <= time)];
        earlier.iter().filter(move |sighting| sighting.who == who)
    }
}

fn prefix(records: &[Arc<Record>], revision: u64) -> &[Arc<Record>] {
    &records[..records.partition_point(|record| record.write.revision <= revision)]
}

fn lives_in(records: &[Arc<Record>]) -> impl Iterator<Item = Life<'_>> {
    records.split_inclusive(|record| record.write.new.is_none()).map(Life)
}
