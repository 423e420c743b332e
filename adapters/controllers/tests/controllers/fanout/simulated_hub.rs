//! The hub under fault schedules.

use std::collections::BTreeMap;
use std::future::pending;

use super::*;

const GROUP: &str = "networking.fleet.azure.com";

fn fleet(env: &Env) -> Fleet {
    Fleet(Admin::new(env.client()))
}

fn simulation<F: Future<Output = ()> + 'static>(workload: fn(Env) -> F) -> Simulation {
    Simulation::new(|env: Env| async move {
        let _hub = hub(env.client(), env.seed()).start().unwrap();
        pending().await
    })
    .setup(|env: Env| async move {
        define_fleet(&fleet(&env).0).await;
        fleet(&env).admit(&["a", "b", "c"]).await;
        Ok(())
    })
    .workload(move |env| async move {
        workload(env).await;
        Ok(())
    })
    .always("an import's export has had its finalizer", is_guarded)
    .eventually("the imports equal the requests", has_converged)
}

/// Only an export that is gone, or asks for nothing, may be without it.
fn is_guarded(cluster: &Cluster) -> Result<(), String> {
    let imports = cluster.list_json(GROUP, "endpointsliceimports");
    for export in cluster.list_json(GROUP, "endpointsliceexports") {
        let is_its = |it: &Value| {
            it["spec"]["endpointSliceReference"]["uid"]
                == export["spec"]["endpointSliceReference"]["uid"]
        };
        if export["metadata"]["finalizers"].is_null() && imports.iter().any(is_its) {
            return Err(format!("{export} has an import and no finalizer"));
        }
    }
    Ok(())
}

/// Every `ServiceImport` must by now be sound, and accept someone.
fn has_converged(cluster: &Cluster) -> Result<(), String> {
    let place = |it: &Value, namespace: &str| format!("{namespace}/{}", text(it, "/metadata/name"));
    let mut expected = BTreeMap::new();
    for export in cluster.list_json(GROUP, "endpointsliceexports") {
        let service = cluster
            .get_json(
                GROUP,
                "serviceimports",
                Some("default"),
                text(&export, "/spec/ownerServiceReference/name"),
            )
            .unwrap();
        let exporter = json!({ "cluster": export["spec"]["endpointSliceReference"]["clusterId"] });
        let is_accepted = service["status"]["clusters"].as_array().unwrap().contains(&exporter);
        let annotation =
            service["metadata"]["annotations"][Fleet::IN_USE_BY].as_str().filter(|_| is_accepted);
        if export["metadata"]["deletionTimestamp"].is_string()
            || annotation.is_some()
                != (export["metadata"]["finalizers"] == json!([Fleet::FINALIZER]))
        {
            return Err(format!("the finalizer of {export} is wrong"));
        }
        let importers: Value = serde_json::from_str(annotation.unwrap_or("null")).unwrap();
        let namespaces =
            importers["MemberClusters"].as_object().into_iter().flat_map(|it| it.keys());
        expected.extend(
            namespaces.map(|namespace| (place(&export, namespace), export["spec"].clone())),
        );
    }
    let imports = cluster.list_json(GROUP, "endpointsliceimports");
    let found = BTreeMap::from_iter(
        imports.iter().map(|it| (place(it, text(it, "/metadata/namespace")), it["spec"].clone())),
    );
    if found == expected { Ok(()) } else { Err(format!("there are {found:?}, not {expected:?}")) }
}

/// Each export has a source UID of its own, by which its imports can be told from those of a predecessor.
async fn export(fleet: &Fleet, (member, service): (&str, &str), step: usize) {
    let (name, mut spec) = (
        format!("{member}-{service}"),
        Fleet::spec(member, service, &[&*format!("10.0.0.{step}")][..step % 4 / 2]),
    );
    let earlier = fleet.member(member).get(&format!("endpointsliceexports/{name}")).await;
    spec["endpointSliceReference"]["uid"] = earlier
        .pointer("/spec/endpointSliceReference/uid")
        .cloned()
        .unwrap_or(json!(step.to_string()));
    fleet.put(EXPORT, member, &name, spec).await;
}

async fn edit_at_random(env: Env) {
    let (fleet, pick) = (fleet(&env), |count: usize| env.random_below(count as u64) as usize);
    let some = || Vec::from_iter(["a", "b", "c"].into_iter().filter(|_| pick(3) > 0));
    for step in 0..80 {
        sleep(Duration::from_millis(env.random_below(2500))).await;
        let (member, service) = (["a", "b"][pick(2)], ["cart", "shop"][pick(2)]);
        let (importer, import) = (
            fleet.member(["a", "b", "c"][pick(3)]),
            format!("endpointsliceimports/{member}-{service}"),
        );
        match pick(12) {
            0 | 1 => {
                fleet
                    .member(member)
                    .remove(&format!("endpointsliceexports/{member}-{service}"))
                    .await
            }
            2 | 3 => fleet.share(service, &some(), Fleet::importers(&some())).await,
            4 => {
                fleet
                    .share(
                        service,
                        &some(),
                        [None, Some("{}".into()), Some("{".into())][pick(3)].clone(),
                    )
                    .await
            }
            5 => {
                _ = fleet
                    .0
                    .request(http::Method::DELETE, &importer.path(&import), &Value::Null)
                    .await
            }
            6 => {
                _ = fleet
                    .0
                    .request(
                        http::Method::PATCH,
                        &importer.path(&import),
                        &json!({ "spec": { "extra": step } }),
                    )
                    .await
            }
            _ => export(&fleet, (member, service), step).await,
        }
    }
    for service in ["cart", "shop"] {
        fleet
            .share(
                service,
                &["a", "b"][..=pick(2)],
                Fleet::importers(&some()).filter(|_| pick(4) > 0),
            )
            .await;
    }
}

async fn one_life(env: Env) {
    let (fleet, pause) = (fleet(&env), || sleep(Duration::from_secs(8)));
    fleet.share("cart", &["a", "b"], Fleet::importers(&["a", "b"])).await;
    for (member, step) in [("a", 1), ("b", 2), ("a", 3)] {
        export(&fleet, (member, "cart"), step).await;
        pause().await;
    }
    fleet.share("cart", &["a", "b"], Fleet::importers(&["b", "c"])).await;
    pause().await;
    fleet.member("a").remove("endpointsliceexports/a-cart").await;
}

#[test]
fn the_hub_converges_through_faults_and_crashes() {
    simulation(edit_at_random).assert_seeds(0..5);
}

/// In this schedule the hub writes an export's old state, and only then hears that it was changed back.
#[test]
fn undoing_a_write_that_a_users_change_has_overtaken_is_not_going_backwards() {
    simulation(edit_at_random).run(239).unwrap();
}

/// In this one a relist is throttled after its first page, so the cache stays as it was.
#[test]
fn a_child_that_is_made_during_an_unfinished_relist_is_not_churn() {
    simulation(edit_at_random).run(648).unwrap();
}

#[test]
fn the_hub_converges_after_a_crash_at_each_request() {
    assert_survives_each_crash(|| simulation(one_life));
}
