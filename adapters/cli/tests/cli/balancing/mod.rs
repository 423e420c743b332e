//! `keelwatch endpoints` between a real API server and a real HAProxy, in a network of their own.

mod app;
mod deletions;
mod gated;
mod names;
mod nodes;
mod problems;
mod readiness;
mod scene;
mod soak;
mod starting;
mod traffic;

use std::time::Duration;

use keelwatch_testbed::{Origin, Shop, http_answer, in_network_namespace};
use tokio::time::sleep;

use super::*;
use app::App;
use scene::{Scene, reports};
use traffic::{answers, settles_on, under_load};

/// Where the manual's frontend for the group `web` listens.
const FRONTEND: &str = "127.0.0.1:8000";

/// The annotations that ask for a group of this name for port 80.
fn asking(group: &str) -> Value {
    json!({ Shop::REQUEST: json!({ "exposed_ports": { "80": { "name": group } } }).to_string() })
}

/// The text of the manual's page from `start` up to `end`.
fn documented(start: &str, end: &str) -> String {
    let page = manual("guides/endpoints");
    let rest = &page[page.find(start).expect(start)..];
    rest[..rest.find(end).expect(end)].into()
}
