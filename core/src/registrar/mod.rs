//! Decides what to write to a sink, so that it holds the objects of a [watch set](crate::watch_set).
//!
//! For each object it compares what the watch last said with what the sink last confirmed. So a
//! dropped kind or an excluded namespace removes exactly its own objects, a slow sink skips states
//! but gets the last, and an object that the sink rejects is retried without delaying the others.
//! A terminating object stays in the sink until it is gone.
//!
//! ```
//! use keelwatch_core::informer::Change;
//! use keelwatch_core::registrar::{Config, Event, Input, Output, Registrar};
//! use keelwatch_core::{Gvk, Instant, Key, Machine};
//! # #[derive(Clone)] struct Pod(Key);
//! # impl keelwatch_core::Object for Pod {
//! #     fn key(&self) -> &Key { &self.0 }
//! #     fn uid(&self) -> &str { "1" }
//! #     fn version(&self) -> &str { "1" }
//! # }
//!
//! let (now, mut registrar) = (Instant::ORIGIN, Registrar::new(Config::default(), 1));
//! registrar.set_source(now, "policy", [Gvk::new("", "v1", "Pod")]);
//! registrar.set_exclusions(now, ["kube-*".parse()?]);
//! registrar.start(now);
//!
//! let mut written = Vec::new();
//! while let Some(output) = registrar.poll_output() {
//!     match output {
//!         Output::Inventory(ticket) => registrar.handle(now, Input::Inventory(ticket, Ok(vec![]))),
//!         Output::Replace { ticket, start, .. } => {
//!             registrar.handle(now, Input::Replaced(ticket, Ok(())));
//!             let added = |namespace| Change::Added(Pod(Key::namespaced(namespace, "dns")));
//!             for change in [added("kube-system"), added("shop"), Change::Synced] {
//!                 registrar.handle(now, Input::Event(start[0].clone(), Event::Change(change)));
//!             }
//!         }
//!         Output::Write { ticket, writes, .. } => {
//!             written.extend(writes.iter().map(|write| write.key().to_string()));
//!             registrar.handle(now, Input::Written(ticket, Ok(())));
//!         }
//!         Output::Announce { ticket, .. } => registrar.handle(now, Input::Announced(ticket, Ok(()))),
//!         _ => {}
//!     }
//! }
//! assert_eq!(written, ["shop/dns"]);
//! assert!(registrar.watch_set().is_ready());
//! # Ok::<(), keelwatch_core::registrar::InvalidPattern>(())
//! ```
//!
//! # How it works
//!
//! The watch's state of an object and the sink's are both handles that it shares with the informer.
//! A write is derived from the two when its turn comes,
//! so a purge or a refill can never overtake a newer state. While nothing is due, it asks the sink whether
//! it still has what it confirmed.

mod audit;
mod config;
mod entry;
mod events;
mod exclusions;
mod ledger;
mod leftovers;
mod machine;
mod protocol;
mod shelf;
mod sink;
mod status;
mod writes;

pub use config::Config;
pub use exclusions::{InvalidPattern, NamespacePattern};
pub use ledger::Reasons;
pub use machine::Registrar;
pub use protocol::{Event, Held, Input, Output, Removal, Write};
pub use status::{Counts, Status};
