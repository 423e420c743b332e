//! Syncers.

mod claim;

pub use claim::{Claim, GroupName, InvalidName};
