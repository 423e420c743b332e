//! What keelwatch's own adapters share. It may change in any release.

mod clock;
mod contain;
mod driven;
mod driver;
mod term;

use std::error::Error;
use std::hash::{BuildHasher, RandomState};
use std::iter;

pub use clock::Clock;
pub use contain::contained;
pub use driven::Driven;
pub use driver::Driver;
pub(crate) use term::{Slot, Term};

/// The seed of whatever the user has given none.
pub fn random_seed() -> u64 {
    RandomState::new().hash_one(())
}

/// An error and its sources, of which the last says most: the others only that it failed.
pub fn causes<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    iter::successors(Some(error), |&error| error.source()).take(16)
}
