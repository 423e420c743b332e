//! Keeps a load balancer's groups equal to the endpoints of the Services that ask for them.
//!
//! An [`Endpoints`] controller follows Services, Ingresses, EndpointSlices, Pods and Nodes. It gives
//! each port that asks a group in any [`GroupBackend`], records that as an `EndpointGroup`, opens the
//! readiness gates of Pods that the load balancer finds healthy, and cleans up.
//!
//! ```no_run
//! use keelwatch_controllers::endpoints::{Endpoints, GroupBackend};
//! use keelwatch_kube::{Discovery, Informers, LeaderElection};
//!
//! # async fn example(client: kube::Client, balancer: impl GroupBackend, stop: impl Future<Output = ()>) -> Result<(), Box<dyn std::error::Error>> {
//! let (informers, discovery) = (Informers::new(client.clone()), Discovery::new(client.clone()));
//! let leadership = LeaderElection::new(client.clone(), "edge", "edge-endpoints").start();
//! let endpoints = Endpoints::builder(client, &informers, &discovery)
//!     .named("edge")
//!     .annotations("example.io/groups", "example.io/groups-status")
//!     .gate("example.io/in-group")
//!     .class_domain("example.io")
//!     .leader(&leadership)
//!     .start(balancer)?;
//! informers.start();
//!
//! stop.await;
//! endpoints.shutdown().await;
//! leadership.release().await;
//! # Ok(()) }
//! ```
//!
//! # Details
//!
//! - Groups that a Service keeps through a bad request or a conflict stay synced, also after a restart.
//! - If the wording of a failure changes, its Event is rewritten at most every 30 s.
//! - Of two equally ready Pods with one address, the first by name is used.

#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzzing;

mod annotations;
mod builder;
mod cluster;
mod gate;
mod news;
mod records;
mod report;
mod reservations;
mod resource;
mod running;
mod server;
mod views;

pub use builder::Builder;
use builder::Names;
pub use keelwatch_core::endpoints::{
    Awaited, Config, Counts, GroupStatus, Reason, ServiceStatus, Status, View, Warning, Zone,
};
pub use keelwatch_core::syncer::{Claim, GroupName, State};
pub use keelwatch_tokio::endpoints::GroupBackend;
pub use resource::crds;
pub use running::Endpoints;
