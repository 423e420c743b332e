//! Responses in JSON.
//!
//! JSON crates need a whole value in memory before they can say where it ends, so they can
//! neither stream a page nor step over an oversized object. This module therefore finds the
//! boundaries itself, and leaves checking what lies between them to `serde_json`.

mod capture;
mod envelope;
mod list;
mod watch;

pub(super) use list::List;
pub(super) use watch::{Watch, bookmark};
