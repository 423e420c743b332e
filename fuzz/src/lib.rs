//! What the fuzz targets share. `docs/internals/fuzzing.md` says what each of them checks.

pub mod json;
pub mod protobuf;

mod choice;
mod runtime;
mod script;

pub use choice::{choose, parts};
pub use runtime::paused_runtime;
pub use script::Script;
