//! Keeps copies of Kubernetes objects in other namespaces and clusters.
//!
//! [`Originals`] says what each object [demands](Demand), and [`Copies`] stands for one cluster. A
//! [`Fanout`] adds finalizers, creates, repairs and withdraws the copies, and records Events.
//!
//! ```no_run
//! use k8s_openapi::api::core::v1::ConfigMap;
//! use keelwatch_controllers::fanout::{Collection, Content, Copies, Demand, Fanout, Originals, Target};
//! use kube::{Client, core::ApiResource};
//!
//! # async fn example(hub: Client, east: Client) {
//! const NAME: &str = "example.io/copies";
//! let maps = |client| Collection::new(client, ApiResource::erase::<ConfigMap>(&()));
//! let originals = Originals::new(maps(hub), NAME, |map| match (map.metadata().label(NAME), map.decode()) {
//!     (None, _) => Demand::Nothing,
//!     (Some(namespace), Ok(json)) => Demand::Copies(Content::of(&json, &["data"]), [Target::new("east", namespace)].into()),
//!     (_, Err(unreadable)) => Demand::Invalid(unreadable.to_string()),
//! });
//! let fanout = Fanout::builder(originals).build();
//! fanout.join("east", Copies::new(maps(east), NAME, &["data"]));
//! fanout.run().await;
//! # }
//! ```
//!
//! # Repairs and orphans
//!
//! - An update or a deletion carries the `resourceVersion` that it was decided on, and a deletion the UID.
//! - A write that lands after the finalizer has gone, as after a crash or a timeout, leaves an orphan.
//! - An orphan is collected, once the original's own server has confirmed that the original is gone.
//! - An edited or deleted copy is repaired as soon as the watch shows it. One that is terminating is made
//!   again when it has gone. After five repairs in quick succession, further ones back off. So do
//!   those of a finalizer.
//! - What a server defaults or prunes is written again at each start of the process, and when someone
//!   else changes the copy.
//!
//! # Unreadable objects
//!
//! An object may be unreadable, for example if it is too large.
//!
//! If that object is an original, its copies and its finalizer stay as they are, and `status` shows the problem.
//! It also gets an Event, unless it has been unreadable since the start.
//!
//! If it is in a cluster that copies go to, the fan-out reads it directly after each change. Until that read
//! succeeds, the originals of the same name keep their finalizers. If even its name is unreadable, all originals do.

#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzzing;

mod collection;
mod content;
mod copies;
mod mark;
mod originals;
mod patches;
mod refusal;
mod update;

pub use collection::Collection;
pub(crate) use collection::is_namespace;
pub use content::Content;
pub use copies::Copies;
pub use keelwatch_core::Reference;
pub use keelwatch_core::fanout::{
    ClusterStatus, Config, Demand, Existing, News, Problem, Source, SourceStatus, Status, Target,
};
pub use keelwatch_tokio::fanout::{Builder, Cluster, Fanout, Sources};
pub use originals::Originals;
