//! Decides how to keep copies of objects in other namespaces and clusters, and to withdraw them.
//!
//! Each *source* makes a [`Demand`], and each *target* is a namespace of a cluster. [`plan`] says what
//! one source needs, and a [`Fanout`] does that for all of them, through failures and lagging caches:
//!
//! - A source gets its finalizer before its first copy, and loses it after its last withdrawal has been
//!   confirmed.
//! - A copy belongs to a source by its provenance. Anything else under that name is reported, and
//!   never written to. An object without a mark is adopted only by a source that shows that it owns it.
//! - Edited and deleted copies are repaired, and those without a source are collected.
//! - Each cluster has its own view, backoff and limit. One that is unreachable delays no other, and
//!   never counts as empty.
//! - Nothing is written for a source that is unreadable. A copy that a view cannot read is read directly.
//!
//! ```
//! use keelwatch_core::fanout::*;
//! use keelwatch_core::{Instant, Key, Machine, Reference};
//!
//! /// Does all that `fanout` asks.
//! fn obey(fanout: &mut Fanout<&str>, now: Instant) -> Vec<String> {
//!     let mut done = Vec::new();
//!     while let Some(output) = fanout.poll_output() {
//!         match output {
//!             Output::Source(ticket, request) => {
//!                 done.push(request.to_string());
//!                 fanout.handle(now, Input::Done(ticket, Ok(())));
//!             }
//!             Output::Copy { ticket, cluster, key, request, .. } => {
//!                 done.push(format!("{request} {key} in {cluster}"));
//!                 let made = matches!(request, CopyRequest::Create { .. }).then(|| Existing::new("uid-2", "1"));
//!                 fanout.handle(now, Input::Copied(ticket, Ok(made)));
//!             }
//!             _ => {}
//!         }
//!     }
//!     done
//! }
//!
//! let (now, mut fanout) = (Instant::ORIGIN, Fanout::new(Config::default(), 1));
//! let key = Key::namespaced("shop", "settings");
//! let source = |has_finalizer, demand| {
//!     let source = Source::new(Reference::new(key.clone(), "uid-1"), demand).with_finalizer(has_finalizer);
//!     Input::Sources(News::Put(key.clone(), source))
//! };
//! fanout.join(now, "east");
//! fanout.handle(now, Input::Copies("east".into(), News::Synced));
//! fanout.handle(now, source(false, Demand::Copies("a=1", [Target::new("east", "edge")].into())));
//! fanout.handle(now, Input::Sources(News::Synced));
//! assert_eq!(obey(&mut fanout, now), ["add the finalizer to shop/settings", "create edge/settings in east"]);
//!
//! // The view of the copies has yet to show it, and it is withdrawn all the same.
//! fanout.handle(now, source(true, Demand::Nothing));
//! assert_eq!(obey(&mut fanout, now), ["withdraw edge/settings in east", "remove the finalizer from shop/settings"]);
//! ```
//!
//! # How it works
//!
//! A fan-out takes each source through these states:
//!
//! ```text
//!               wants copies, and the finalizer is confirmed
//!   Unguarded ------------------------------------------------> Distributing
//!       ^                                                        |       ^
//!       |                                       wants nothing    v       | wants copies
//!       +--- every copy is gone, and then the finalizer ------- Withdrawing
//! ```
//!
//! It hears of each copy from both a watch and the replies to its own writes, and compares versions
//! only for equality. While a reply is ahead of the watch, it ignores the versions that it has overwritten.
//! Anything else that differs makes the place unknown, and is settled by a read.

mod adoption;
mod answers;
mod cluster;
mod config;
mod copies;
mod fight;
mod invariants;
mod machine;
mod place;
mod plan;
mod protocol;
mod replacement;
mod source;
mod sources;
mod status;
mod unreadable;
mod warnings;

pub use config::Config;
pub use machine::Fanout;
pub use plan::{Existing, Step, Target, plan};
pub use protocol::{CopyRequest, Demand, Input, News, Output, Source, SourceRequest};
pub use status::{ClusterStatus, Problem, SourceStatus, Status};
