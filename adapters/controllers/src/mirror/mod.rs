//! Copies the kinds that Gatekeeper's `SyncSet`s and `Config` ask for, and any that you name.
//!
//! A [`Mirror`] only reads the cluster. It gives sources to a [`Registrar`], which writes to a
//! [`Directory`] or to any other [`Sink`](keelwatch_kube::registrar::Sink). Its sources are named `SyncSet/NAME`, `Config/NAME` and
//! `kind/NAME`; `SyncSets` and `Configs` stand for those lists while they are unread or failing.
//!
//! ```no_run
//! use keelwatch_controllers::mirror::{Directory, Mirror};
//! use keelwatch_kube::{Discovery, Informers};
//!
//! # async fn example(client: kube::Client) -> Result<(), Box<dyn std::error::Error>> {
//! let (informers, discovery) = (Informers::new(client.clone()), Discovery::new(client));
//! let mirror = Mirror::builder(&informers, &discovery)
//!     .kinds(["deployments.apps".parse()?])
//!     .exclude_namespaces(["kube-*".parse()?])
//!     .start(Directory::open("snapshot")?)?;
//! informers.start();
//! mirror.caught_up().await?;
//! # Ok(()) }
//! ```
//!
//! A malformed SyncSet or Config keeps its last meaning. If it has had none in this process, it asks for
//! nothing, and the kinds that the sink has from an earlier process stay.

#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzzing;

mod builder;
mod directory;
mod gatekeeper;
mod named;
mod resources;

use std::sync::Arc;

use keelwatch_kube::Stopped;
use keelwatch_kube::ops::Report;
use keelwatch_kube::registrar::Registrar;
use serde_json::Value;
use tokio::task::JoinSet;

pub use builder::{Builder, DEFAULT_CONFIG_NAMESPACE};
pub use directory::{Directory, OpenError};
pub use keelwatch_kube::registrar::{Config, NamespacePattern, Status};
pub use resources::crds;

/// A running mirror. Clones are the same one, and it stops when the last is dropped. The
/// [module](self) has an example.
#[derive(Clone, Debug)]
#[must_use = "the mirror stops when its last handle is dropped"]
pub struct Mirror {
    registrar: Registrar,
    _followers: Arc<JoinSet<()>>,
}

impl Mirror {
    /// A report on every source and kind.
    pub fn status(&self) -> Status {
        self.registrar.status()
    }

    /// Waits until start-up is done, as [`Registrar::ready`] does.
    pub async fn ready(&self) -> Result<(), Stopped> {
        self.registrar.ready().await
    }

    /// Waits until the sink has one whole copy, as [`Registrar::caught_up`] does.
    pub async fn caught_up(&self) -> Result<(), Stopped> {
        self.registrar.caught_up().await
    }

    /// Lets the sink's calls finish, and stops. The sink keeps what it has.
    pub async fn shutdown(&self) {
        self.registrar.shutdown().await;
    }
}

impl Report for Mirror {
    fn report(&self) -> Value {
        self.registrar.report()
    }

    fn waiting_for(&self) -> Vec<String> {
        self.registrar.waiting_for()
    }
}
