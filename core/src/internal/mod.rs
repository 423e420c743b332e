//! Decisions that only keelwatch's own adapters use. They may change in any release.

pub mod follower;
pub mod inquiry;
pub mod renewal;
pub mod shelf;
