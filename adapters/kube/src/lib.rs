//! Shared, compact Kubernetes informers that never lose a change, over your own [`kube::Client`].
//!
//! ```no_run
//! use futures_util::StreamExt;
//! use k8s_openapi::api::core::v1::Pod;
//! use keelwatch_kube::{Change, Connector, Informers};
//! use std::time::Duration;
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let informers = Informers::new(Connector::new().connect().await?);
//! let pods = informers.typed::<Pod>();
//! let by_node = pods.index("node", |pod: &Pod| pod.spec.as_ref()?.node_name.clone())?;
//! informers.start();
//! informers.wait_for_sync(Duration::from_secs(60)).await?;
//!
//! println!("{} pods on node-1", by_node.get("node-1")?.len());
//!
//! let mut changes = pods.subscribe()?;
//! while let Some(change) = changes.next().await {
//!     if let Change::Deleted { object, .. } = change {
//!         println!("{} is gone", object.metadata().key());
//!     }
//! }
//! # Ok(()) }
//! ```
//!
//! Start at [`Informers`]. [`Informer`] explains reading and its cost, [`Controller`] runs a
//! reconciler, [`Discovery`] finds kinds that are known only at run time, and a [`registrar`] feeds
//! a changing set of kinds to a store of yours.
//!
//! This crate chooses neither a Kubernetes version nor a TLS stack. Your binary does, through the
//! features of `k8s-openapi` and `kube`.
//!
//! # Features of `serde_json`
//!
//! Another crate of your program may turn on `serde_json`'s feature `raw_value` or `arbitrary_precision`.
//! `serde_json` then gives a special meaning to map keys such as `$serde_json::private::RawValue`. If an
//! object has such a key, keelwatch still treats it as data. If you decode that object into a type that
//! would hold the key in a `Value`, you get an error that names the feature.

pub mod controller;
pub mod finalizer;
#[cfg(feature = "ops")]
pub mod ops;
pub mod registrar;

mod api_server;
mod cached;
mod connector;
mod discovery;
mod http;
mod index;
mod informer;
mod informers;
mod key;
mod leader;
mod select;
mod shards;
mod subscription;
mod watcher_events;
mod writes;

pub use cached::{Cached, Objects};
pub use connector::{ConnectError, Connector};
pub use controller::{Action, Controller, Watch};
pub use discovery::{Answers, Discovery};
pub use finalizer::finalizer;
pub use http::failure_of;
pub use index::Index;
pub use informer::Informer;
pub use informers::{Informers, InformersBuilder};
pub use keelwatch_core::discovery::{InvalidKindName, Kind, KindName, Unresolved};
pub use keelwatch_core::factory::{Hold, Identity, Phase};
pub use keelwatch_core::informer::{
    Change, Config as InformerConfig, NotReady, ReadError, Subscribe,
};
pub use keelwatch_core::lease::{Config as LeaseConfig, InvalidTimings};
pub use keelwatch_core::shards::{BucketStatus, Status as ShardsStatus};
pub use keelwatch_core::{
    Backoff, Errors, Failure, FailureKind, Gvk, Key, ResourceType, Stopped, Unreadable,
};
pub use keelwatch_tokio::{Status as InformerStatus, SyncError, set_decoded_budget};
pub use keelwatch_wire::{Config as ObjectConfig, Metadata, Object, Owner, Retention, Transform};
pub use key::AsKey;
pub use kube::runtime::{Predicate, predicates};
pub use leader::{LeaderElection, Leadership};
pub use select::Select;
pub use shards::{Sharding, Shards};
pub use subscription::Subscription;

/// What it takes to write a source for [`InformersBuilder::source_for`].
pub mod source {
    pub use async_trait::async_trait;
    pub use keelwatch_core::informer::{ListRequest, WatchRequest};
    pub use keelwatch_tokio::{Feed, Source};
    pub use keelwatch_wire::{Frame, PageEnd, Raw};
}
