//! The hub of an Azure fleet: it copies each `EndpointSliceExport` to the members that import it.
//!
//! A [`Hub`] does the work of fleet-networking's EndpointSliceExport controller, with the same kinds,
//! annotation and finalizer, and can run beside it. It is a [fan-out](crate::fanout) within one cluster.
//!
//! ```no_run
//! use keelwatch_controllers::fleet::Hub;
//! use keelwatch_kube::{Discovery, Informers, LeaderElection};
//!
//! # async fn example(client: kube::Client, stop: impl Future<Output = ()>) -> Result<(), keelwatch_controllers::BuildError> {
//! let (informers, discovery) = (Informers::new(client.clone()), Discovery::new(client.clone()));
//! let leadership = LeaderElection::new(client.clone(), "fleet-system", "hub").start();
//! let hub = Hub::builder(client, &informers, &discovery).leader(&leadership).start()?;
//! informers.start();
//!
//! stop.await;
//! hub.shutdown().await;
//! leadership.release().await;
//! # Ok(()) }
//! ```
//!
//! # Beside fleet-networking
//!
//! Where the two controllers disagree, their writes still come to an end:
//!
//! | Case | fleet-networking | This hub |
//! |---|---|---|
//! | The exporter is not in `status.clusters` | Distributes the export | Withdraws each import and the finalizer once per start. What comes back is left, and listed as unowned |
//! | The `clusterId` is false | Distributes the export | Records an Event, and lists those imports as unowned |
//! | The annotation is `{}` or `null` | Withdraws the imports | Records an Event, and changes nothing |
//! | Two members export one name | Overwrites or deletes the other's import when an export changes | Restores an import that is missing, or that has its mark |
//! | The `spec` has fields that fleet-networking does not know | Drops them from what it writes | Gives the import those that the export still has |
//!
//! # A wrong pattern of namespaces
//!
//! If no export is in a namespace that fits the pattern, an export that is deleted keeps its finalizer, so that
//! its imports can still be withdrawn once the pattern is right.

mod builder;
mod exports;
mod pattern;
mod report;
mod resources;
#[cfg(test)]
mod tests;

pub use builder::Builder;
pub use pattern::{NamespacePattern, PatternError};
pub use resources::crds;

use crate::fanout::{Content, Fanout, Status};
use crate::task::Task;

/// A running hub. Clones are the same one, and it stops when the last is dropped. The
/// [module](self) has an example.
#[derive(Clone, Debug)]
#[must_use = "the hub stops when its last handle is dropped"]
pub struct Hub {
    fanout: Fanout<Content>,
    task: Task,
}

impl Hub {
    /// A report on the imports and on each export that has a problem, unless it is not at work, as on
    /// a standby.
    pub fn status(&self) -> Option<Status> {
        self.fanout.status()
    }

    /// Drops the calls under way, and stops. A lease can be
    /// [released](keelwatch_kube::Leadership::release) once this has returned.
    pub async fn shutdown(&self) {
        self.task.shutdown().await;
    }
}
