//! An HTTP server for probes, metrics and a look inside. Nothing listens unless you start it.
//!
//! | Path | Answer |
//! |---|---|
//! | `/healthz` | 200 while the process can answer |
//! | `/readyz` | 200, or 503 with a line for each thing that it waits for |
//! | `/status` | Each report as JSON, under its name |
//! | `/metrics` | Whatever the function given to [`Server::metrics`] renders |
//!
//! It has no TLS or authentication. It shows the names of objects, but never their contents.
//!
//! ```no_run
//! # use k8s_openapi::api::core::v1::Pod;
//! use keelwatch_kube::ops::Server;
//!
//! # async fn example(informers: keelwatch_kube::Informers) -> std::io::Result<()> {
//! let controller = keelwatch_kube::Controller::new(informers.typed::<Pod>());
//! let server = Server::new()
//!     .require("pods", controller.handle())
//!     .show("informers", informers)
//!     .listen("127.0.0.1:8080")
//!     .await?;
//! println!("listening on {}", server.address());
//! # Ok(()) }
//! ```

mod report;
mod server;

pub use report::Report;
pub use server::{Listening, Server};
