//! Objects as the API server stores them in etcd.
//!
//! A [`Layout`] says where a kind's keys are, a [`Codec`] makes a value into an
//! [`Object`](crate::Object), and a [`Selection`] says whether that is wanted.
//!
//! ```
//! use keelwatch_core::ResourceType;
//! use keelwatch_core::factory::Identity;
//! use keelwatch_core::storage_watch::{Decoded, Entry};
//! use keelwatch_wire::storage::{Codec, Layout};
//!
//! let widgets = Identity::new(ResourceType::new("example.io", "v1", "Widget", "widgets"));
//! let selection = Layout::default().select(&widgets.with_labels("size in (s, m)"))?;
//! assert_eq!(selection.range().start(), b"/registry/example.io/widgets/");
//!
//! let value = r#"{"metadata":{"name":"a","labels":{"size":"s"}}}"#;
//! let entry = Entry::new("/registry/example.io/widgets/a", value, 7);
//! let Decoded::Wanted(widget) = selection.decode(&Codec::default(), &entry) else { panic!() };
//! assert_eq!(widget.metadata().version(), "7");
//! # Ok::<(), keelwatch_core::Failure>(())
//! ```

mod built_ins;
mod codec;
mod json;
mod layout;
mod selection;

pub use built_ins::built_ins;
pub use codec::Codec;
pub use layout::Layout;
pub use selection::Selection;
