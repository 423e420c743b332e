//! The decisions of a Kubernetes controller, as deterministic state machines with no I/O.
//!
//! Most controllers want `keelwatch-kube`, which runs these machines against a cluster. Use this
//! crate to bring your own client, runtime or clock.
//!
//! | Machine | Decides |
//! |---|---|
//! | [`informer`] | when to list, watch and relist; what is cached; what each subscriber is told |
//! | [`factory`] | which informers are shared, where they read from, when they start and stop |
//! | [`discovery`] | which resource a name stands for, and when to ask the server again |
//! | [`queue`] | which key to work on next, and when to try it again |
//! | [`controller`] | when a reconciler starts, runs, waits for its own writes and stops |
//! | [`lease`] | when to take, renew and give up a Lease, and when work must stop |
//! | [`shards`] | which replica works on which keys, and when they may change hands |
//! | [`watch_set`] | which kinds to watch, stop and purge, as sources come and go at run time |
//! | [`registrar`] | what to write to a sink, so that it holds the objects of a watch set |
//! | [`syncer`] | when each Service port's worker starts and stops, and when its group is cleaned up |
//! | [`endpoints`] | what to attach to and detach from a load balancer, and when a Pod counts as ready |
//! | [`fanout`] | which copies of an object to create, update and withdraw, and when its finalizer may go |
//! | [`storage_watch`] | where a watch of etcd starts and resumes, and which events its changes come to |
//!
//! Each implements [`Machine`], which shows the loop that drives it.
//!
//! # What every machine promises
//!
//! - Time and the random seed are arguments, so equal inputs give equal outputs.
//! - Every request carries a [`Ticket`]. A late, repeated or unknown reply is harmless.
//! - Any input is safe in any order. Only a broken internal invariant may panic.
//! - Memory is bounded by what is live, never by history.

#![no_std]

extern crate alloc;

pub mod controller;
pub mod discovery;
pub mod endpoints;
pub mod factory;
pub mod fanout;
pub mod informer;
#[doc(hidden)]
pub mod internal;
pub mod lease;
pub mod queue;
pub mod registrar;
pub mod shards;
pub mod storage_watch;
pub mod syncer;
pub mod watch_set;

mod attempts;
mod backoff;
mod collections;
mod errors;
mod failure;
mod gvk;
mod in_flight;
mod machine;
mod object;
mod random;
mod resource;
mod text;
mod time;
mod timers;

pub use backoff::Backoff;
pub use errors::Errors;
pub use failure::{Failure, FailureKind};
pub use gvk::Gvk;
pub use machine::{BrokenInvariant, Machine, Stopped, Ticket};
pub use object::{Key, Object, Reference, Unreadable};
pub use resource::ResourceType;
pub use text::Printable;
pub use time::Instant;
