//! Small, independent models of the world, for driving keelwatch's machines.
//!
//! Each module has an `Op` that says what happens next, and a `run` that applies a sequence of
//! them. It panics if safety is violated after any step, or if the machine does not converge and
//! fall quiet once the faults stop. It returns a trace, so that two runs can be compared.

pub mod controller;
pub mod discovery;
pub mod endpoints;
pub mod factory;
pub mod fanout;
pub mod informer;
pub mod lease;
pub mod queue;
pub mod registrar;
pub mod shards;
pub mod storage_watch;
pub mod syncer;
pub mod watch_set;

mod thing;
mod watches;

pub use thing::Thing;
