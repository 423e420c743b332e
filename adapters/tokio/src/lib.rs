//! Runs keelwatch's machines on tokio, against any [`Source`] of objects.
//!
//! To use an API server, add `keelwatch-kube` instead. Use this crate to write a source of your
//! own, or to run informers without kube-rs.
//!
//! Everything here runs on tokio's clock and its tasks, so with a [seed](FactoryBuilder::seed) it
//! repeats exactly on a paused single-threaded runtime.
//!
//! ```
//! use keelwatch_core::factory::Identity;
//! use keelwatch_core::informer::{self, ListRequest, WatchRequest};
//! use keelwatch_core::{Failure, ResourceType};
//! use keelwatch_tokio::{Factory, Feed, Request, Source};
//! use keelwatch_wire::{Frame, PageEnd, Raw};
//! use std::time::Duration;
//!
//! struct OneNode;
//!
//! #[keelwatch_tokio::async_trait]
//! impl Source for OneNode {
//!     async fn list(&self, _: &ListRequest, feed: &mut Feed<'_>) -> Result<PageEnd, Failure> {
//!         feed.push(Frame::Object(Raw::json(br#"{"metadata":{"name":"node-1"}}"#))).await;
//!         Ok(PageEnd::new("1", None))
//!     }
//!
//!     async fn watch(&self, _: &WatchRequest, feed: &mut Feed<'_>) -> Result<(), Failure> {
//!         feed.opened();
//!         std::future::pending().await
//!     }
//! }
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let config = informer::Config::default().streaming(false);
//! let factory = Factory::builder(OneNode).informer_config(config).build();
//!
//! let nodes = Identity::new(ResourceType::new("", "v1", "Node", "nodes"));
//! let nodes = factory.informer(Request::new(nodes));
//! factory.start();
//! factory.wait_for_sync(Duration::from_secs(5)).await?;
//! assert!(nodes.get(None, "node-1")?.is_some());
//! # Ok(()) }
//! ```

pub mod endpoints;
pub mod fanout;
#[doc(hidden)]
pub mod internal;
pub mod registrar;

mod factory;
mod informer;
mod request;
mod source;

pub use async_trait::async_trait;
pub use factory::{Factory, FactoryBuilder};
pub use informer::{
    Feed, Index, Informer, Snapshot, Status, Subscription, SyncError, set_decoded_budget,
};
pub use request::Request;
pub use source::Source;
#[doc(no_inline)]
pub use {keelwatch_core, keelwatch_wire};
