//! Leader election on a Lease, which client-go's candidates can contend for too.
//!
//! No clocks are compared. A candidate takes over once it has itself seen the Lease stay
//! unchanged for the Lease's duration. A leader steps down a margin before that can happen,
//! counting from when it *sent* its last successful renewal.
//!
//! ```
//! use keelwatch_core::lease::{Config, Input, Lease, Output, Record};
//! use keelwatch_core::{Instant, Machine};
//!
//! let (now, mut lease) = (Instant::ORIGIN, Lease::new("pod-1", Config::default(), 1));
//! lease.handle_timeout(now);
//! let Some(Output::Read(ticket)) = lease.poll_output() else { unreachable!() };
//! lease.handle(now, Input::Absent(ticket));
//!
//! let Some(Output::Write(ticket, write)) = lease.poll_output() else { unreachable!() };
//! let stored = Record::new("7", write.holder(), write.duration(), write.transitions());
//! lease.handle(now, Input::Stored(ticket, stored));
//! assert_eq!(lease.poll_output(), Some(Output::Acquired));
//! assert!(lease.term(now).is_some());
//! ```
//!
//! # How it works
//!
//! A lease's candidate may work only until its last confirmed write is too old:
//!
//! ```text
//!                 free, or unchanged for its duration, and our write is confirmed
//!   Contending -------------------------------------------------------------------> Leading
//!    |      ^                                                                       |    |
//!    |      +------------------ not renewed in time, or taken ----------------------+    |
//!    +--- release ---> Releasing <------------------- release ---------------------------+
//!                          +--- confirmed, not needed or given up ---> Finished
//! ```

mod config;
mod machine;
mod protocol;

pub use config::{Config, InvalidTimings};
pub use machine::Lease;
pub use protocol::{Input, Output, Record, Write};
