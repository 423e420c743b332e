//! What passes between the `bench` program and each `contender` process that it runs.
//!
//! Everything here panics on failure: a measurement that went wrong must not become a figure.

pub mod protobuf;

mod contents;

use std::collections::BTreeMap;

use kube::core::{ApiResource, GroupVersionKind, NotUsed, Object};
use serde::{Deserialize, Serialize};

pub use contents::Contents;

/// The name of the object whose arrival ends a stream.
pub const END: &str = "end";
/// The name of the object that arrives after a tenth of a stream.
pub const TENTH: &str = "tenth";
/// A replaying server holds each batch of its events back until this is requested.
pub const GO: &str = "/go";

/// The media type of protobuf.
pub const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";

/// How many Pods each object of [`Job::Operate`] owns.
pub const PODS_EACH: usize = 10;

/// Whether an object of this UID is among the one in 256 that stand for a very large store.
pub fn is_sampled(uid: &str) -> bool {
    uid.ends_with("00")
}

/// Who does the work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Contender {
    /// keelwatch with default settings.
    Keelwatch,
    /// The same, with protobuf turned off.
    Json,
    /// The same, with an index on `spec.nodeName`.
    Indexed,
    /// The same, decoding each state of each object once.
    Decoding,
    /// The same, with a second subscriber that never reads.
    Stalled,
    /// The same, reading through a narrow view.
    Narrow,
    /// The same, with a budget of so many bytes for decoded values.
    Budgeted(usize),
    /// A kube-rs reflector with default settings.
    KubeRs,
    /// The same, dropping `managedFields`.
    KubeRsLean,
    /// Reads the responses and discards them.
    Floor,
    /// The same, asking for protobuf.
    ProtobufFloor,
}

/// What a contender does.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Job {
    /// Syncs Pods.
    SyncPods,
    /// Syncs so many Pods, and digests only [a sample](is_sampled).
    SyncManyPods(usize),
    /// Syncs Secrets.
    SyncSecrets,
    /// Syncs this many kinds of [`Gadget`].
    SyncGadgets(usize),
    /// Syncs Pods, and then follows them up to the [`END`].
    FollowPods,
    /// The same for ConfigMaps.
    FollowConfigMaps,
    /// Syncs Pods, and reads them in several ways, each for this many milliseconds.
    ReadPods(u64),
    /// Syncs Pods, and scans them once and then for this many milliseconds.
    ScanPods(u64),
    /// Syncs Pods, scans them three times, and leaves them alone for this many seconds.
    RestAfterScans(u64),
    /// Reconciles so many ConfigMaps, reading the Pods that each owns. Then, in each round, so many
    /// of them have a Pod changed.
    #[allow(missing_docs)]
    Operate { objects: usize, rounds: usize, changes: usize },
    /// Reconciles all of so many ConfigMaps, so many times.
    #[allow(missing_docs)]
    Reconcile { objects: usize, rounds: usize },
}

/// One number that a contender reports. Times are in seconds, and sizes in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Figure {
    /// User and system time: of the process up to its sync, or else of the work after that.
    Cpu,
    /// Elapsed time of the work after the sync.
    Wall,
    /// Elapsed time from the first request to the sync.
    Synced,
    /// User and system time of the real API server, while the contender ran.
    ServerCpu,
    /// The highest RSS, over the same span as the CPU time.
    Peak,
    /// RSS before the first request.
    Empty,
    /// RSS after the sync.
    Steady,
    /// RSS at the [`TENTH`].
    Early,
    /// RSS after one scan.
    Scanned,
    /// The heap in use after the sync.
    HeapBefore,
    /// The same, long after the last scan.
    HeapAfter,
    /// How many objects a consumer was told of after the sync.
    Notified,
    /// How many bytes the floor read.
    Bytes,
    /// Getting the same object again.
    HotGet,
    /// Getting each object in turn.
    EachGet,
    /// Finding the Pods of each node in turn.
    EachNode,
    /// Counting the Pods of a node by looking at every Pod.
    Scan,
    /// The same, before any Pod has been read.
    FirstScan,
}

/// What a contender prints when it is done.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Report {
    /// What it measured.
    pub figures: BTreeMap<Figure, f64>,
    /// What its store held afterwards.
    pub contents: Contents,
}

/// A small custom resource.
pub type Gadget = Object<GadgetSpec, NotUsed>;

/// The spec of a [`Gadget`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct GadgetSpec {
    pub image: String,
    pub replicas: u32,
    pub zones: Vec<String>,
}

/// One of the kinds of [`Gadget`].
pub fn gadget_kind(number: usize) -> ApiResource {
    let kind = GroupVersionKind::gvk(&format!("g{number}.example.io"), "v1", "Gadget");
    ApiResource::from_gvk(&kind)
}

/// Has a replaying server send its next batch of events.
pub async fn release_events(client: &kube::Client) {
    client.request_text(http::Request::get(GO).body(Vec::new()).unwrap()).await.unwrap();
}
