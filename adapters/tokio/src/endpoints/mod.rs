//! Keeps the groups of any [`GroupBackend`] equal to the endpoints of Services.

pub mod contract;

mod backend;
mod memory;

pub use async_trait::async_trait;
pub use backend::GroupBackend;
pub use keelwatch_core::endpoints::{
    Endpoint, Group, Health, Limits, Listing, Membership, Outcome, Zone,
};
pub use keelwatch_core::syncer::{Claim, GroupName};
pub use keelwatch_core::{Errors, Failure, FailureKind, Key};
pub use memory::MemoryBackend;
