//! Keeps copies of any [`Sources`] in any [`Cluster`]s.
//!
//! `keelwatch_controllers::fanout` has both ports for Kubernetes objects, and an example.

mod driver;
mod handle;
mod meters;
mod perform;
mod ports;

pub use async_trait::async_trait;
pub use handle::{Builder, Fanout};
pub use keelwatch_core::fanout::{Config, Demand, Existing, News, Problem, Source, Status, Target};
pub use keelwatch_core::{Failure, FailureKind, Key, Reference};
pub use ports::{Cluster, Sources};
