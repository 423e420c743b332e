//! What passes between a replica and the world.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use crate::lease::{self, Record, Write};
use crate::{Failure, Ticket};

/// One of the Leases of a set of shards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Name {
    /// The set's own, which a single leader would contend for too.
    Set,
    /// That of the replica whose identity has this hash.
    Member(u64),
    /// That of a bucket.
    Bucket(u32),
}

impl Name {
    /// What the Lease is called in the set named `set`.
    pub fn within(self, set: &str) -> String {
        match self {
            Self::Set => set.into(),
            Self::Member(hash) => format!("{set}-member-{hash:016x}"),
            Self::Bucket(bucket) => format!("{set}-bucket-{bucket}"),
        }
    }

    /// Which member's or bucket's Lease of `set` is called `name`, if any is.
    pub fn parse(name: &str, set: &str) -> Option<Self> {
        let parsed = match name.strip_prefix(set)?.rsplit_once('-')? {
            ("-member", hash) => Self::Member(u64::from_str_radix(hash, 16).ok()?),
            ("-bucket", bucket) => Self::Bucket(bucket.parse().ok()?),
            _ => return None,
        };
        (parsed.within(set) == name).then_some(parsed)
    }
}

/// Something that happened to a [`Shards`](super::Shards).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Input {
    /// The watch shows a member's or a bucket's Lease.
    Seen(Name, Record),
    /// The watch shows that one was deleted.
    Gone(Name),
    /// The watch has shown all that exist.
    Synced,
    /// The answer to a request. That to a deletion is `Absent`.
    Reply(lease::Input),
}

/// Something that a [`Shards`](super::Shards) wants done or known.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Output {
    /// Read a Lease from the server, not from a cache.
    Read(Ticket, Name),
    /// Create or replace a Lease.
    Write(Ticket, Name, Write),
    /// Delete a Lease, if it still has this version or none is given.
    Delete(Ticket, Name, Option<String>),
    /// Drop this request.
    Cancel(Ticket),
    /// This replica has come to hold a bucket.
    Acquired(u32),
    /// It no longer does. Unless it released the bucket, the permits for it have ended.
    Lost(u32),
    /// There are now this many members.
    Members(usize),
    /// The set's own Lease has this other holder, so this replica does nothing. `None` ends that.
    Refused(Option<String>),
    /// Requests have begun to fail, or now fail for another reason.
    Failing(Failure),
    /// It has left. Nothing more follows.
    Finished,
}

/// Keeps a bucket from being handed over while some work is under way.
#[derive(Debug, PartialEq, Eq)]
#[must_use = "give it back with `end_work`"]
pub struct Permit {
    pub(super) bucket: u32,
    pub(super) number: u64,
}

/// A report on a replica.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The identities of the replicas that want a share.
    pub members: Vec<String>,
    /// Each bucket, by its number.
    pub buckets: Vec<BucketStatus>,
    /// Who holds the set's own Lease, if that is a single leader or replicas with other settings.
    pub refused_by: Option<String>,
    /// Why a request has failed, unless the next for that Lease has succeeded.
    pub failure: Option<Failure>,
}

/// Where a bucket is, and where it is going.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BucketStatus {
    /// The identity of the replica that holds it.
    pub holder: Option<String>,
    /// The one that is to hold it.
    pub assignee: Option<String>,
    /// How many pieces of work this replica has under way in it.
    pub running: usize,
}
