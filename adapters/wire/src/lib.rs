//! Turns Kubernetes API responses into compact shared objects, without I/O.
//!
//! A [`ListReader`] or [`WatchReader`] splits a response into [`Frame`]s, however its bytes were
//! chunked, and holds one object at a time. An [`Ingester`] makes each into an [`Object`]: parsed
//! metadata beside a packed body that is decoded on demand. With the feature `storage`, the module
//! of that name does the same for values in etcd.
//!
//! ```
//! use keelwatch_core::ResourceType;
//! use keelwatch_wire::{Config, Frame, Ingester, ListReader};
//!
//! let config = Config::default();
//! let mut ingester = Ingester::new(&ResourceType::new("", "v1", "Node", "nodes"), &config, None);
//! let mut reader = ListReader::new(&config);
//!
//! let mut chunk: &[u8] = br#"{"metadata":{"resourceVersion":"7"},"items":[
//!     {"metadata":{"name":"node-1"},"spec":{"unschedulable":true}}]}"#;
//! while let Some(Frame::Object(raw)) = reader.next(&mut chunk)? {
//!     let node: serde_json::Value = ingester.ingest(raw, 0, |_| None)?.decode()?;
//!     assert_eq!(node["kind"], "Node");
//!     assert_eq!(node["spec"]["unschedulable"], true);
//! }
//! assert_eq!(reader.finish()?.version(), "7");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[doc(hidden)]
pub mod protobuf;
#[cfg(feature = "storage")]
pub mod storage;

mod cache;
mod config;
mod head;
mod ingest;
mod intern;
mod metadata;
mod object;
mod pack;
mod reserved;
mod response;
#[cfg_attr(not(feature = "storage"), allow(dead_code))]
mod selector;
mod slices;
mod texts;
mod transform;

pub use cache::Retention;
#[doc(hidden)]
pub use cache::{Budget, Cache, Observer};
pub use config::Config;
pub use ingest::Ingester;
pub use metadata::{Metadata, Owner};
pub use object::Object;
pub use response::{Frame, ListReader, PageEnd, Raw, WatchReader, failure_from_response};
#[doc(hidden)]
pub use selector::selects_labels;
pub use transform::Transform;
