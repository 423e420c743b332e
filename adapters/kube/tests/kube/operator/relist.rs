//! A relist in two pages, the second of them late, on both runtimes.

use std::time::Duration;

use keelwatch_sim::{Cluster, Env, Fault, Faults, RequestClass, Simulation};
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::contenders::{on_keelwatch, on_kube_rs};
use super::operator::{Site, SiteSpec};
use super::simulation::install_crd;

const GAP_BEGINS: Duration = Duration::from_secs(10);

/// Names each site that is behind, with the generation last reconciled.
fn none_is_behind(cluster: &Cluster) -> Result<(), String> {
    let observed = |site: &Site| site.status.as_ref().map(|status| status.observed_generation);
    let behind = cluster
        .list::<Site>()
        .into_iter()
        .filter(|site| observed(site) != site.metadata.generation);
    let behind: Vec<_> =
        behind.map(|site| format!("{} at {:?}", site.name_any(), observed(&site))).collect();
    if behind.is_empty() { Ok(()) } else { Err(behind.join(", ")) }
}

fn with_a_slow_relist(contender: Simulation) -> Simulation {
    let workload = async |env: Env| {
        let sites = Api::<Site>::default_namespaced(env.client());
        let create = async |name| {
            sites.create(&Default::default(), &Site::new(name, SiteSpec { pages: [].into() })).await
        };
        create("changed").await?;
        create("unchanged").await?;
        tokio::time::sleep(GAP_BEGINS + Duration::from_secs(2)).await;
        create("added").await?;
        let edit = Patch::Merge(json!({ "spec": { "pages": { "a": "b" } } }));
        sites.patch("changed", &PatchParams::default(), &edit).await?;
        Ok(())
    };
    let script = Faults::script([
        Fault::short_pages(2),
        Fault::lose_history(Duration::from_secs(5)).at(GAP_BEGINS),
        Fault::delay(Duration::from_millis(100)).at(GAP_BEGINS).on(RequestClass::NextPage, 1),
    ]);
    contender
        .setup(install_crd)
        .workload(workload)
        .faults(script)
        .eventually("none is behind", none_is_behind)
}

#[test]
fn kube_rs_misses_what_changed_on_the_first_page() {
    let failure = with_a_slow_relist(Simulation::new(on_kube_rs)).run(0).unwrap_err();
    assert_eq!(failure.message(), "added at None, changed at Some(1)");
}

#[test]
fn keelwatch_does_not() {
    let run = with_a_slow_relist(Simulation::new(on_keelwatch)).run(0).unwrap();
    assert_eq!(run.faults(), 3, "{}", run.timeline());
}
