//! What can go wrong between a controller and the server, and the connection that does it.

mod class;
mod draw;
mod fault;
mod injector;
mod kind;
mod meddling;
mod pace;
mod passage;
mod process;
mod replies;
mod transport;
mod watch;

pub use class::RequestClass;
pub(crate) use class::{is_for_lease, is_routine, object_path, target};
pub use draw::Faults;
pub use fault::Fault;
pub(crate) use injector::Position;
pub use kind::FaultKind;
pub(crate) use meddling::{RIVAL, add_mark, is_held_by_rival, remove_mark};
pub(crate) use pace::Pace;
pub(crate) use process::RESTART_DELAY;
pub(crate) use transport::Network;

/// Derives an independent seed, so that no stream of draws disturbs another.
pub(crate) fn mix(seed: u64, salt: u64) -> u64 {
    // The finaliser of SplitMix64, which is fixed for ever, unlike the standard hasher.
    let mut bits = seed ^ salt.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}
