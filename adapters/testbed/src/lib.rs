//! A real etcd, kube-apiserver and HAProxy on loopback, and a proxy that makes an API server
//! misbehave.
//!
//! Everything here panics on failure, since it is only for tests.

mod admin;
mod certificates;
mod control_plane;
mod etcd;
mod fleet;
mod haproxy;
mod home;
mod namespace;
mod origin;
mod processes;
mod proxy;
mod relay;
mod shop;
mod tunnel;

use std::time::Duration;

pub use admin::Admin;
pub use certificates::{Authority, Certificate};
pub use control_plane::{ControlPlane, User};
pub use etcd::Etcd;
pub use fleet::Fleet;
pub use haproxy::Haproxy;
pub use home::Home;
pub use namespace::in_network_namespace;
pub use origin::{Origin, http_answer};
pub use processes::{free_port, program};
pub use proxy::{Exchange, Fault, Gate, Proxy};
pub use relay::Relay;
pub use shop::Shop;
pub use tunnel::Tunnel;

/// How long to wait for something that must happen. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(150);

/// Polls `check` until it holds.
pub async fn eventually(what: &str, mut check: impl AsyncFnMut() -> bool) {
    let polling = async {
        while !check().await {
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
    };
    patiently(what, polling).await;
}

/// The status and body that a plain HTTP server at `address` answers for `path`.
pub async fn http_get(address: impl std::fmt::Display, path: &str) -> (u16, String) {
    let client = plain_client(&format!("http://{address}"));
    let request = http::Request::get(path).body(kube::client::Body::empty()).unwrap();
    let (head, body) = client.send(request).await.unwrap().into_parts();
    (head.status.as_u16(), String::from_utf8(body.collect_bytes().await.unwrap().into()).unwrap())
}

fn plain_client(url: &str) -> kube::Client {
    let mut config = kube::Config::new(url.parse().unwrap());
    config.default_retry = false;
    // Or it would read all of the system's certificates.
    config.root_cert = Some(Vec::new());
    config.try_into().unwrap()
}

/// Awaits `future`, but not for ever.
pub async fn patiently<T>(what: &str, future: impl Future<Output = T>) -> T {
    let outcome = tokio::time::timeout(PATIENCE, future).await;
    outcome.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// Compiles the examples in the manual. They are here because this crate is never packaged, so it
/// may reach outside its folder.
#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/guides/informers.md")]
#[doc = include_str!("../../../docs/guides/connecting.md")]
#[doc = include_str!("../../../docs/guides/controllers.md")]
#[doc = include_str!("../../../docs/guides/sharding.md")]
#[doc = include_str!("../../../docs/guides/moving-from-kube-rs.md")]
#[doc = include_str!("../../../docs/guides/watch-sets.md")]
#[doc = include_str!("../../../docs/guides/syncers.md")]
#[doc = include_str!("../../../docs/guides/fan-out.md")]
#[doc = include_str!("../../../docs/guides/etcd.md")]
#[doc = include_str!("../../../docs/guides/simulation.md")]
#[doc = include_str!("../../../docs/reference/simulated-cluster.md")]
#[doc = include_str!("../../../docs/reference/simulation-checks.md")]
struct Manual;
