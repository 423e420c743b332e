//! Informers: a machine behind a lock, the task that drives it, and the handles that read it.

mod budget;
mod cell;
mod driver;
mod feed;
mod handle;
mod index;
mod log;
mod meters;
mod snapshot;
mod status;
mod subscription;
mod verification;

pub use budget::set_decoded_budget;
pub(crate) use cell::Cell;
pub(crate) use driver::Driver;
pub use feed::Feed;
pub use handle::Informer;
pub use index::Index;
pub use snapshot::Snapshot;
pub(crate) use status::wait_for_sync;
pub use status::{Status, SyncError};
pub use subscription::Subscription;
