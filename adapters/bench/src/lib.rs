//! What passes between the `bench` program and each `contender` process that it runs.
//!
//! Everything here panics on failure: a measurement that went wrong must not become a figure.

mod contents;

use std::collections::BTreeMap;

use kube::core::{ApiResource, GroupVersionKind, NotUsed, Object};
use serde::{Deserialize, Serialize};

pub use contents::Contents;

/// The name of the object whose arrival ends a stream.
pub const END: &str = "end";
/// The name of the object that arrives after a tenth of a stream.
pub const TENTH: &str = "tenth";
/// A replaying server holds its events back until this is requested.
pub const GO: &str = "/go";

/// Who does the work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Contender {
    /// keelwatch with default settings.
    Keelwatch,
    /// The same, with an index on `spec.nodeName`.
    Indexed,
    /// The same, decoding each state of each object once.
    Decoding,
    /// The same, with a second subscriber that never reads.
    Stalled,
    /// A kube-rs reflector with default settings.
    KubeRs,
    /// The same, dropping `managedFields`.
    KubeRsLean,
    /// Reads the responses and discards them.
    Floor,
}

/// What a contender does.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Job {
    /// Syncs Pods.
    SyncPods,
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
    /// The highest RSS, over the same span as the CPU time.
    Peak,
    /// RSS before the first request.
    Empty,
    /// RSS after the sync.
    Steady,
    /// RSS at the [`TENTH`].
    Early,
    /// How many objects a consumer was told of after the sync.
    Notified,
    /// How many bytes the floor read.
    Bytes,
    /// Getting the same object again.
    HotGet,
    /// Getting each object in turn.
    ColdGet,
    /// Finding the Pods of the same node again.
    HotNode,
    /// Finding the Pods of each node in turn.
    ColdNode,
    /// The same, with every Pod kept decoded.
    KeptNode,
    /// Counting the Pods of a node by looking at every Pod.
    Scan,
    /// The same, through a narrow view.
    ViewScan,
    /// The same, with every Pod kept decoded.
    KeptScan,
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
