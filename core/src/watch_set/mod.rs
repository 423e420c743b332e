//! Decides which kinds to watch, when that is known only at run time.
//!
//! *Sources* ask for kinds, and the *wanted* set is their union. Each wanted kind gets one watch.
//! When a kind stops being wanted it is *purged* from your store, and its watch is *dangling* until
//! its stop is confirmed. Every step may fail, and is then repeated.
//!
//! This machine never sees an object, so it fits whatever runs your watches and stores their
//! contents. The [`registrar`](crate::registrar) adds the objects.
//!
//! A watch that dangles and comes back:
//!
//! ```
//! use keelwatch_core::watch_set::{Config, Input, Kinds, Output, WatchSet};
//! use keelwatch_core::{Errors, Failure, FailureKind, Gvk, Instant, Machine};
//!
//! /// Does all that `set` asks. Nothing fails but the stops of the kinds in `stuck`.
//! fn obey(set: &mut WatchSet, now: Instant, stuck: &Kinds) {
//!     while let Some(output) = set.poll_output() {
//!         match output {
//!             Output::Replace { ticket, stop, .. } => {
//!                 let failed = stop.iter().filter(|watch| stuck.contains(watch.kind()));
//!                 let busy = Failure::new(FailureKind::Conflict, "busy");
//!                 let errors = failed.map(|watch| (watch.kind().clone(), busy.clone()));
//!                 set.handle(now, Input::Replaced(ticket, Errors::each(errors)));
//!             }
//!             Output::Purge { ticket, .. } => set.handle(now, Input::Purged(ticket, Ok(()))),
//!             _ => {}
//!         }
//!     }
//! }
//!
//! let (now, mut set) = (Instant::ORIGIN, WatchSet::new(Config::default(), 1));
//! let (pods, nothing) = (Kinds::from([Gvk::new("", "v1", "Pod")]), Kinds::new());
//! set.set_source(now, "policy", pods.clone());
//! set.start(now);
//! obey(&mut set, now, &nothing);
//! assert_eq!(set.running(), &pods);
//!
//! // The stop fails. The kind is purged all the same, and the stop will be repeated.
//! set.remove_source(now, "policy");
//! assert_eq!(set.pending_purge(), &pods);
//! obey(&mut set, now, &pods);
//! assert_eq!((set.dangling(), set.pending_purge()), (&pods, &nothing));
//! assert!(set.deadline().is_some());
//!
//! // Wanted again, it gets a new watch once the old one is known to be gone.
//! set.set_source(now, "audit", pods.clone());
//! assert_eq!(set.wanted() & set.dangling(), pods);
//! obey(&mut set, now, &nothing);
//! assert_eq!((set.running(), set.dangling()), (&pods, &nothing));
//! ```
//!
//! # How it works
//!
//! A watch set has at most one watch per kind:
//!
//! ```text
//!             wanted              confirmed             first list stored
//!   Stopped ----------> Starting -----------> Listing -------------------> Synced
//!      ^                 |    |                  |                           |
//!      +--- start failed +    | outcome unknown  | dropped, or ended         |
//!      |                      v                  v                           |
//!      +---- stop confirmed ------- Dangling <-------------------------------+
//! ```

mod config;
mod entry;
mod machine;
mod protocol;
mod readiness;
mod replies;
mod sources;
mod status;
mod table;

pub use config::Config;
pub use machine::WatchSet;
pub use protocol::{Input, Kinds, Output, Progress, WatchId};
pub use status::{KindStatus, Remark, SourceStatus, State, Status, Subject};
