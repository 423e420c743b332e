//! The harness and its faults, tested with small controllers written over `kube::Api`.

mod admission;
mod checks;
mod cleanups;
mod copier;
mod faults;
mod lifecycle;
mod meddling;
mod os;
mod page;
mod processes;
mod reports;
mod samples;
mod unasked;
mod webhooks;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use keelwatch_sim::{Check, Env, Faults, Simulation};
use kube::api::{Api, Patch, PatchParams};
use serde_json::json;

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn millis(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

fn maps(env: &Env) -> Api<ConfigMap> {
    Api::default_namespaced(env.client())
}

/// Creates or updates a ConfigMap with one value, in one request.
async fn put(
    maps: &Api<ConfigMap>,
    name: &str,
    role: &str,
    value: &str,
) -> kube::Result<ConfigMap> {
    let map = json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": { "name": name, "labels": { "role": role } },
        "data": { "value": value },
    });
    maps.patch(name, &PatchParams::apply("test").force(), &Patch::Apply(map)).await
}

fn value(map: &ConfigMap) -> String {
    map.data.as_ref().map(|data| data["value"].clone()).unwrap_or_default()
}

/// A simulation whose controller does nothing, without faults.
fn idle() -> Simulation {
    Simulation::new(|_| std::future::pending()).faults(Faults::none())
}

/// For a test that logs what happens in the run with faults, and in no other.
fn one_run(simulation: Simulation) -> Simulation {
    let checks = [Check::EndState, Check::Churn, Check::Backwards, Check::Deletion, Check::Drift];
    checks.into_iter().fold(simulation, |simulation, check| simulation.accept(check, "*"))
}

/// A panic's message without its place, which must be in the tests.
fn placeless(message: &str) -> &str {
    let (message, place) = message.split_once(" (at ").unwrap_or((message, "tests/sim"));
    assert!(place.contains("tests/sim"), "{place}");
    message
}

/// What a controller saw, for the test to read afterwards.
struct Log<T>(Rc<RefCell<Vec<T>>>);

impl<T> Log<T> {
    fn new() -> Self {
        Self(Rc::default())
    }

    fn push(&self, item: T) {
        self.0.borrow_mut().push(item);
    }

    fn take(&self) -> Vec<T> {
        self.0.take()
    }

    /// Gives each call of `program` its own handle on this log.
    fn with<F, P: Fn(Env, Self) -> F>(&self, program: P) -> impl Fn(Env) -> F + use<T, F, P> {
        let items = self.0.clone();
        move |env| program(env, Self(items.clone()))
    }
}
