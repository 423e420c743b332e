//! Ready-made controllers built on `keelwatch-kube`. The `keelwatch` command runs them, and your
//! own process can too.
//!
//! | Controller | Does |
//! |---|---|
//! | [`mirror`] | Copies the kinds that Gatekeeper's `SyncSet`s and `Config` name to a folder or a sink of yours |
//! | [`endpoints`] | Keeps a load balancer's groups equal to the endpoints of Services |
//! | [`fleet`] | Distributes the EndpointSlices that the members of an Azure fleet export |
//! | [`fanout`] | Keeps copies of objects of your choice in other namespaces and clusters |

pub mod endpoints;
pub mod fanout;
pub mod fleet;
pub mod mirror;

mod error;
mod events;
mod found;
mod streams;
mod task;

pub use error::BuildError;
