//! The ways to take a finalizer off, and which of them spare the finalizers of others.

use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use keelwatch_sim::{Check, Env, Faults, Simulation};
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{maps, put, secs};

const OWN: &str = "example.com/cleanup";

/// Says what to send for an object that is being deleted, if anything yet.
type Removal = fn(&ConfigMap) -> Option<Patch<Value>>;

fn applying(finalizers: &[&str]) -> Patch<Value> {
    let metadata = json!({ "name": "a", "finalizers": finalizers });
    Patch::Apply(json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata }))
}

fn clear_all(_: &ConfigMap) -> Option<Patch<Value>> {
    Some(Patch::Merge(json!({ "metadata": { "finalizers": null } })))
}

/// An operator that polls, and whose cleanup takes `work`.
fn cleaning_up(work: Duration, removal: Removal) -> Simulation {
    let operator = move |env: Env| async move {
        loop {
            sleep(secs(10)).await;
            let Some(map) = maps(&env).get_opt("a").await.unwrap() else { continue };
            let is_guarded = map.finalizers().contains(&OWN.into());
            let patch = match (map.metadata.deletion_timestamp.is_some(), is_guarded) {
                (false, false) => Some(applying(&[OWN])),
                (true, true) => {
                    sleep(work).await;
                    removal(&map)
                }
                _ => None,
            };
            if let Some(patch) = patch {
                maps(&env).patch("a", &PatchParams::apply("operator"), &patch).await.unwrap();
            }
        }
    };
    Simulation::new(operator)
        .faults(Faults::none())
        .workload(async |env| Ok(put(&maps(&env), "a", "source", "one").await.map(drop)?))
}

fn assert_goes(simulation: Simulation) {
    let timeline = simulation.run(0).unwrap().timeline().to_string();
    let is_deletion = |line: &str| line.contains("default/a @") && line.ends_with("deleted");
    assert!(timeline.lines().any(is_deletion), "{timeline}");
}

#[test]
fn clearing_the_list_is_caught_after_a_quick_or_a_slow_cleanup() {
    for work in [secs(0), secs(200)] {
        let failure = cleaning_up(work, clear_all).run(0).unwrap_err();
        assert_eq!(failure.check(), "lost update", "{failure}");
    }
    assert_goes(cleaning_up(secs(0), clear_all).accept(Check::LostUpdate, "ConfigMap"));
}

#[test]
fn removing_the_first_without_a_test_is_caught() {
    let remove_first: Removal = |_| {
        let operations = json!([{ "op": "remove", "path": "/metadata/finalizers/0" }]);
        Some(Patch::Json(serde_json::from_value(operations).unwrap()))
    };
    let failure = cleaning_up(secs(0), remove_first).run(0).unwrap_err();
    assert_eq!(failure.check(), "lost update", "{failure}");
}

#[test]
fn applying_without_the_finalizer_passes() {
    for work in [secs(0), secs(200), secs(600)] {
        assert_goes(cleaning_up(work, |_| Some(applying(&[]))));
    }
}

#[test]
fn waiting_to_be_the_last_passes() {
    assert_goes(cleaning_up(secs(0), |map| clear_all(map).filter(|_| map.finalizers() == [OWN])));
}
