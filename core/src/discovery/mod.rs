//! Finds the resource that a name stands for, and keeps the answer current.
//!
//! A [`Catalog`] is what a server said that it serves, and resolves a [`KindName`] as kubectl
//! would. The [`Discovery`] machine fetches the catalog again while any name is wanted, and says
//! when an answer changes.
//!
//! ```
//! use keelwatch_core::ResourceType;
//! use keelwatch_core::discovery::{Catalog, Kind, Unresolved};
//!
//! let pods = Kind::new(ResourceType::new("", "v1", "Pod", "pods"), true).with_short_names(["po"]);
//! let mut catalog = Catalog::default();
//! catalog.add(pods.clone());
//! catalog.add_unavailable("metrics.k8s.io", "v1beta1");
//!
//! assert_eq!(catalog.resolve(&"po".parse()?), Ok(pods));
//! assert!(matches!(catalog.resolve(&"widgets.example.io".parse()?), Err(Unresolved::Unknown { .. })));
//! assert!(matches!(catalog.resolve(&"pods.metrics.k8s.io".parse()?), Err(Unresolved::Unavailable { .. })));
//! # Ok::<(), keelwatch_core::discovery::InvalidKindName>(())
//! ```
//!
//! # How it works
//!
//! Discovery asks only while a name is wanted:
//!
//! ```text
//!          a name is wanted              answer, failure or timeout
//!   Idle --------------------> Fetching ----------------------------> Pausing
//!    ^                          |   ^                                  |   |
//!    |                          |   +------ due, or asked again -------+   |
//!    +--------------------------+------- no name is wanted ----------------+
//! ```
//!
//! If a new answer would rest on something that the documents lack, Fetching has a second step, in which
//! the server itself is asked.

mod catalog;
mod machine;
mod name;
mod spelling;
mod want;

pub use catalog::{Catalog, Kind, Unresolved};
pub use machine::{Discovery, Input, Output, WantId};
pub use name::{InvalidKindName, KindName};
