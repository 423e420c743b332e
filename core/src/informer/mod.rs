//! A cache of one resource that follows the server through any failure.
//!
//! An [`Informer`] lists, then watches from the list's version. After a break it resumes where it
//! left off, and it lists again only when the server's history is unusable. The old contents stay
//! readable meanwhile. When the new list is whole, subscribers hear of every difference,
//! deletions included.
//!
//! A server can be restored from a backup during a break, and show no sign of it. So after a
//! break the informer also [verifies](Output::Verify) its contents in the background.
//!
//! ```
//! use keelwatch_core::informer::{Change, Config, Informer, Input, Item, Output, Reply};
//! use keelwatch_core::{Instant, Key, Machine, Object};
//!
//! #[derive(Clone, Debug, PartialEq)]
//! struct Node(Key);
//!
//! impl Object for Node {
//!     fn key(&self) -> &Key { &self.0 }
//!     fn uid(&self) -> &str { "a1" }
//!     fn version(&self) -> &str { "5" }
//! }
//!
//! let (now, seed) = (Instant::ORIGIN, 1);
//! let mut informer = Informer::new(Config::default().streaming(false), seed);
//! let subscriber = informer.subscribe(now, Default::default())?;
//! informer.start(now);
//!
//! let Some(Output::List { ticket, .. }) = informer.poll_output() else { unreachable!() };
//! let node = Node(Key::cluster_scoped("node-1"));
//! let end = Reply::page_end("7", None);
//! for reply in [Reply::Object(Item::new(node.clone())), end] {
//!     informer.handle(now, Input::Reply { ticket, reply });
//! }
//!
//! assert_eq!(informer.get(None, "node-1")?, Some(&node));
//! assert_eq!(informer.poll_change(subscriber), Some(Change::Added(node)));
//! assert_eq!(informer.poll_change(subscriber), Some(Change::Synced));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # How it works
//!
//! An informer follows the server with one request at a time:
//!
//! ```text
//!              whole list                       closed with progress
//!   Listing ---------------> Watching ------------------------------> Watching
//!    ^  ^                     ^    |
//!    |  |   server is behind  |    | silent
//!    |  +------------------- Probing <--+
//!    |                          ^
//!    | history lost             | otherwise
//!    +------- Backing off ------+            any failure leads to Backing off
//! ```
//!
//! After a failure, a verifier runs beside the watch. It starts out doubting every stored key. A matching
//! item of its list, or any event of the watch, clears a key. If some are left once the watch has caught
//! up with the list, the informer goes back to Listing.
//!
//! A watch that goes silent counts as a failure if the server had been sending bookmarks, or should have ended
//! it. A verification that fails is repeated with backoff, and does not disturb the watch.
//!
//! # Lists without a version
//!
//! Some aggregated APIs, such as OpenShift's projects, put no `resourceVersion` on a list, so a watch
//! cannot start where the list ended. The informer then watches from the present, and verifies its cache
//! each time a watch opens, at most every 5 s. After a failure it relists. If a kind's lists used to have a
//! version, one without is refused as malformed.

mod barriers;
mod catch_up;
mod change;
mod config;
mod health;
mod index;
mod link;
mod machine;
mod paging;
mod pending;
mod protocol;
mod read;
mod staging;
mod store;
mod subscribers;
mod verifier;
mod write;

pub use change::Change;
pub use config::Config;
pub use health::{Activity, Health, Status};
pub use index::{IndexId, Item};
pub use machine::Informer;
pub use protocol::{Input, ListRequest, Notice, Output, Reply, WatchRequest};
pub use read::{NotReady, ReadError};
pub use subscribers::{Handover, Subscribe, SubscriberId};
pub use write::{Effect, Write};
