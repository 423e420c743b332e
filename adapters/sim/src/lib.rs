//! Runs a kube-rs controller through thousands of seeded fault schedules, in virtual time.
//!
//! A [`Cluster`] is an API server inside the process, behind a real `kube::Client`. A
//! [`Simulation`] starts a controller against one, applies a workload while [`Faults`] strike, and
//! checks the result. The controller needs no other part of keelwatch.
//!
//! ```
//! use std::time::Duration;
//!
//! use k8s_openapi::api::core::v1::ConfigMap;
//! use keelwatch_sim::{Env, Simulation};
//! use kube::api::{Api, Patch};
//! use kube::{Client, ResourceExt};
//! use serde_json::json;
//!
//! /// Labels every ConfigMap that lacks the label.
//! async fn label_all(client: Client) -> kube::Result<()> {
//!     let maps = Api::<ConfigMap>::default_namespaced(client);
//!     let patch = Patch::Merge(json!({ "metadata": { "labels": { "seen": "yes" } } }));
//!     for map in maps.list(&Default::default()).await? {
//!         if !map.labels().contains_key("seen") {
//!             maps.patch(&map.name_any(), &Default::default(), &patch).await?;
//!         }
//!     }
//!     Ok(())
//! }
//!
//! Simulation::new(|env: Env| async move {
//!     loop {
//!         let _ = label_all(env.client()).await;
//!         tokio::time::sleep(Duration::from_secs(20)).await;
//!     }
//! })
//! .workload(|env: Env| async move {
//!     let maps = Api::<ConfigMap>::default_namespaced(env.client());
//!     let map = serde_json::from_value(json!({ "metadata": { "name": "settings" } }))?;
//!     maps.create(&Default::default(), &map).await?;
//!     Ok(())
//! })
//! .eventually("labelled", |cluster| match cluster.get::<ConfigMap>(Some("default"), "settings") {
//!     Some(map) if map.labels().contains_key("seen") => Ok(()),
//!     _ => Err("settings has no label".into()),
//! })
//! .assert_seeds(0..20);
//! ```
//!
//! A seed that fails is run again, to see that it repeats, and shrunk to the few faults that
//! matter. The [`Report`] gives those, a [`Timeline`], and the value of `KEELWATCH_SEED` that
//! replays it. A known race can be written out by hand with [`Faults::script`].
//!
//! # What the controller must do
//!
//! Nothing, as a rule: inside a run the system's clocks are virtual and its randomness is seeded
//! ([`Simulation::real_os`] says where they are not). Services other than Kubernetes need fakes.
//! Reads of `SystemTime` at one instant are a nanosecond apart.
//! A controller that starts threads, or keeps state from one run to the next, is still tested, but
//! its failures may not replay; the report then shows the first [`Divergence`].

mod checks;
mod cluster;
mod connection;
mod faults;
mod harness;
mod samples;
mod workloads;

pub use checks::Check;
pub use cluster::api::*;
pub use connection::Connection;
pub use faults::{Fault, FaultKind, Faults, RequestClass};
pub use harness::{
    Clock, Divergence, Env, FailedRun, ParseReplayError, Replay, Report, Run, Simulation, Timeline,
};
pub use workloads::{Image, Workloads};
