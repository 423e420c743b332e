//! Decides which keys to work on, and when to try each again.
//!
//! A key that is added many times runs once, and never twice at the same time. One that is added
//! while it runs is run once more afterwards. Failures back off per key, and live changes go
//! ahead of background work.
//!
//! ```
//! use keelwatch_core::queue::{Config, Input, Outcome, Output, Priority, Queue};
//! use keelwatch_core::{Instant, Machine};
//!
//! let (now, mut queue) = (Instant::ORIGIN, Queue::new(Config::default(), 1));
//! queue.add(now, "cart", Priority::Live);
//! queue.add(now, "cart", Priority::Live);
//!
//! let Some(Output::Run { ticket, key: "cart", .. }) = queue.poll_output() else { unreachable!() };
//! assert_eq!(queue.poll_output(), None);
//!
//! queue.handle(now, Input::Finished(ticket, Outcome::Failed));
//! queue.handle_timeout(queue.deadline().expect("it will be tried again"));
//! assert!(matches!(queue.poll_output(), Some(Output::Run { key: "cart", .. })));
//! ```
//!
//! # How it works
//!
//! A queue has one state per key:
//!
//! ```text
//!         added             due             a slot is free
//!   Idle -------> Delayed -------> Ready -----------------> Running ---- done ----> Idle
//!                    ^                                         |
//!                    +--- failed, requeued or added again -----+
//! ```

mod config;
mod lanes;
mod machine;
mod protocol;
mod retries;

pub use config::Config;
pub use machine::Queue;
pub use protocol::{Input, Outcome, Output, Priority, Status};
