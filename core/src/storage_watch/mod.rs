//! Watches objects in etcd, as the API server does for its own storage.
//!
//! The machine asks for pages and watches, and has each value decoded by the caller, several at a
//! time. It delivers [`Event`]s in the order of etcd's revisions, resumes on any member after a
//! disconnection, and ends with an error rather than pass over a change.
//!
//! ```
//! use keelwatch_core::storage_watch::{
//!     Config, Decoded, Entry, Event, Input, Output, Range, Reply, StorageWatch,
//! };
//! use keelwatch_core::{Instant, Machine};
//!
//! let (now, nodes) = (Instant::ORIGIN, Range::prefix("/registry/minions/")?);
//! let mut watch = StorageWatch::new(nodes, Config::default(), 1);
//! watch.start(now);
//!
//! let Some(Output::Read { ticket, .. }) = watch.poll_output() else { unreachable!() };
//! let entries = vec![Entry::new("/registry/minions/a", "node a", 5)];
//! let reply = Reply::page(7, entries, false);
//! watch.handle(now, Input::Reply { ticket, reply });
//!
//! let Some(Output::Decode { ticket, entry, .. }) = watch.poll_output() else { unreachable!() };
//! let decoded = Decoded::Wanted(String::from_utf8(entry.value().into())?);
//! watch.handle(now, Input::Decoded { ticket, decoded });
//! assert_eq!(watch.poll_event(now), Some(Ok(Event::Added("node a".into()))));
//!
//! assert!(matches!(watch.poll_output(), Some(Output::Watch { revision: 7, .. })));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # How it works
//!
//! A storage watch makes one request at a time, and none while its buffer is full:
//!
//! ```text
//!   Reading pages --- last page ---> Watching --- disconnected ---> next member, or backing off
//!                                       ^                                    |
//!                                       +------ Checking the revision <------+
//! ```
//!
//! It takes in only whole revisions, so it can resume after the last of them. It asks etcd to start *at*
//! that revision and skips its events: started one later, etcd 3.4 drops a delete without a word if a
//! compaction landed exactly there.

mod config;
mod event;
mod link;
mod machine;
mod pipeline;
mod protocol;
mod range;
mod revisions;
mod token;

pub use config::Config;
pub use event::{BadValue, Event};
pub use machine::{Status, StorageWatch};
pub use protocol::{Change, Decoded, Entry, Input, Output, Read, Reply};
pub use range::{InvalidRange, Range};
