//! Keeps copies of any [`Sources`] in any [`Cluster`]s.
//!
//! `keelwatch_controllers::fanout` has both ports for Kubernetes objects, and an example.

mod driver;
mod handle;
mod meters;
mod perform;
mod ports;

pub use handle::{Builder, Fanout};
pub use ports::{Cluster, Sources};
