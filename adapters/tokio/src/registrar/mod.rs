//! Keeps a [`Sink`] equal to the kinds that its sources want, over any [`Watches`].
//!
//! `keelwatch_kube::registrar` has the watches for a cluster, and an example.

mod driver;
mod handle;
mod meters;
mod ports;

pub use handle::{Builder, Registrar};
pub use ports::{Outlet, Sink, Watches};

/// What a watch says.
pub type Event = keelwatch_core::registrar::Event<keelwatch_wire::Object>;

/// Stores or removes one object.
pub type Write = keelwatch_core::registrar::Write<keelwatch_wire::Object>;
