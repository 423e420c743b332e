//! Ready-made controllers built on `keelwatch-kube`. The `keelwatch` command runs them, and your
//! own process can too.
//!
//! | Controller | Does |
//! |---|---|
//! | [`mirror`] | Copies the kinds that Gatekeeper's `SyncSet`s and `Config` name to a folder or a sink of yours |
//! | [`endpoints`] | Keeps a load balancer's groups equal to the endpoints of Services |

pub mod endpoints;
pub mod mirror;
