//! Watches Kubernetes objects directly in etcd, without an API server. It only ever reads.
//!
//! An [`Etcd`] is a source for informers, which can then sync before the API server starts:
//!
//! ```no_run
//! use k8s_openapi::api::rbac::v1::Role;
//! use keelwatch_etcd::Etcd;
//! use keelwatch_kube::Informers;
//!
//! # fn example(client: kube::Client) -> Result<(), Box<dyn std::error::Error>> {
//! let etcd = Etcd::builder(["http://127.0.0.1:2379"]).build()?;
//! let informers =
//!     Informers::builder(client).source_for("rbac.authorization.k8s.io", "roles", etcd).build();
//! let roles = informers.typed::<Role>();
//! # Ok(()) }
//! ```
//!
//! [`Etcd::watch`] gives a plain stream of events instead.
//!
//! Building this crate takes `protoc`, on the `PATH` or named by `PROTOC`.
//!
//! # Limits
//!
//! | Limit | Default | Setting | Past it |
//! |---|---|---|---|
//! | One value | 16 MiB | `Codec::max_value_bytes` | It is unreadable |
//! | The JSON that protobuf becomes | 128 MiB | | The same |
//! | Nesting in protobuf | 100 | | The same |
//! | Time to read a page or to open a watch | 30 s | `Config::response_timeout` | The next member is asked |
//! | Time to decode a value | The same | | The watch ends before it, and an informer tries again |
//! | Keys in a page | 1,000, and at most 10,000 | `Config::page_size` | |
//! | One response | 64 MiB | | A page is halved and read again |
//! | One revision | 256 MiB | `Config::max_revision_bytes` | The watch ends |
//! | Events that wait for the consumer | 100, or 16 MiB, plus one response | `Config::buffer` | Reading pauses |
//! | Values being decoded | 10 | `Config::concurrency` | |
//!
//! A dead connection is noticed within 20 s.

mod builder;
mod driver;
mod etcd;
mod failure;
mod frames;
mod session;
mod source;
mod watch;
mod whole_revisions;

pub use builder::{BuildError, EtcdBuilder};
pub use etcd::Etcd;
pub use keelwatch_core::discovery::Catalog;
pub use keelwatch_core::factory::Identity;
pub use keelwatch_core::storage_watch::{BadValue, Config, Event, InvalidRange, Range};
pub use keelwatch_core::{Backoff, Failure, FailureKind, Key, ResourceType, Unreadable};
pub use keelwatch_wire::storage::{Codec, Layout, Selection, built_ins};
pub use keelwatch_wire::{Metadata, Object};
pub use watch::Watch;
