//! Running an async reconciler over informers.
//!
//! ```no_run
//! use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
//! use keelwatch_kube::{Action, Controller, Informers};
//! use std::{sync::Arc, time::Duration};
//!
//! async fn reconcile(deployment: Arc<Deployment>, client: Arc<kube::Client>) -> kube::Result<Action> {
//!     Ok(Action::requeue(Duration::from_secs(3600)))
//! }
//!
//! # async fn example(client: kube::Client) -> Result<(), keelwatch_kube::Stopped> {
//! let informers = Informers::new(client);
//! informers.start();
//!
//! Controller::new(informers.typed::<Deployment>())
//!     .owns(informers.metadata::<ReplicaSet>())
//!     .shutdown_on_signal()
//!     .run(reconcile, Arc::new(informers.client()))
//!     .await?;
//! # Ok(()) }
//! ```

mod action;
mod builder;
mod cache;
mod coordination;
mod driver;
mod error;
mod handle;
mod meters;
mod route;
mod running;
mod signals;
mod watch;
mod work;

pub use action::Action;
pub use builder::Controller;
pub use error::Error;
pub use handle::{Added, Handle, Status};
pub use keelwatch_core::controller::Trigger;
pub use keelwatch_core::queue::{Config, Status as QueueStatus};
pub use running::Running;
pub use watch::Watch;
