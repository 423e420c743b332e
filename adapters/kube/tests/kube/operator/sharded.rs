//! The example operator on several replicas at once.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use http::Method;
use k8s_openapi::api::core::v1::ConfigMap;
use keelwatch_kube::{Informers, Sharding, Shards};
use keelwatch_sim::{Check, Env, Faults, Simulation};
use keelwatch_testbed::{ControlPlane, eventually};
use kube::api::Patch;
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::operator::{self, Context, Site};
use super::simulation::simulation;
use super::sweeper;

/// Notices when one replica goes on with a site after another has begun on it.
#[derive(Default)]
struct Referee {
    /// How many reconciliations of each site have begun.
    turns: Mutex<BTreeMap<String, u64>>,
    overlap: Mutex<Option<String>>,
}

impl Referee {
    /// A frozen process still has its futures, so what counts is whether they are polled again.
    async fn watch<T>(&self, name: String, work: impl Future<Output = T>) -> T {
        let turn =
            *self.turns.lock().entry(name.clone()).and_modify(|turns| *turns += 1).or_default();
        let mut work = std::pin::pin!(work);
        std::future::poll_fn(|cx| {
            if self.turns.lock()[&name] != turn {
                self.overlap.lock().get_or_insert(format!("two replicas reconcile {name}"));
            }
            work.as_mut().poll(cx)
        })
        .await
    }
}

async fn run_replica(env: Env, referee: Arc<Referee>, is_sharded: bool) {
    let informers = Informers::new(env.client());
    let (mut controller, context) = operator::controller(&informers).unwrap();
    let (mut sweeper, for_sweeper) = sweeper::controller(&informers);
    informers.start();
    if is_sharded {
        let shards = Sharding::new(env.client(), "default", "sites").buckets(5).start();
        (controller, sweeper) = (controller.sharded(&shards), sweeper.sharded(&shards));
    }
    // Slow enough that many a bucket has work under way when it is to move.
    let reconcile = move |site: Arc<Site>, context: Arc<Context>| {
        let (referee, name) = (referee.clone(), site.name_any());
        let work = async {
            sleep(Duration::from_millis(700)).await;
            operator::reconcile(site, context).await
        };
        async move { referee.watch(name, work).await }
    };
    let controller = controller.graceful_shutdown_on(env.shutdown_requested());
    let sweeper = sweeper.graceful_shutdown_on(env.shutdown_requested());
    tokio::try_join!(
        controller.run(reconcile, context),
        sweeper.run(sweeper::reconcile, for_sweeper)
    )
    .unwrap();
}

fn refereed(replicas: u32, is_sharded: bool) -> Simulation {
    let referee = Arc::new(Referee::default());
    let overlaps = referee.clone();
    // Renewals go on for ever, so long periods would be spent on little else.
    let checks = [Check::EndState, Check::Churn, Check::Backwards, Check::Deletion, Check::Drift];
    let simulation = simulation(move |env| run_replica(env, referee.clone(), is_sharded))
        .replicas(replicas)
        .convergence_period(Duration::from_secs(120))
        .quiet_period(Duration::from_secs(20))
        .always("no overlap", move |_| overlaps.overlap.lock().take().map_or(Ok(()), Err));
    checks.into_iter().fold(simulation, |simulation, check| simulation.accept(check, "*"))
}

#[test]
fn replicas_never_overlap_and_converge_through_every_kind_of_fault() {
    for seed in 0..8 {
        if let Some(report) = refereed(2 + seed as u32 % 4, true).diagnose(seed) {
            panic!("{report}");
        }
    }
}

#[test]
fn three_replicas_never_overlap_under_aimed_faults() {
    refereed(3, true).assert_seeds([7]);
}

#[test]
#[ignore = "for sweeps of many seeds"]
fn two_replicas_never_overlap_under_aimed_faults() {
    refereed(2, true).assert_seeds([7]);
}

#[test]
#[ignore = "for sweeps of many seeds"]
fn five_replicas_never_overlap_under_aimed_faults() {
    refereed(5, true).assert_seeds([7]);
}

#[test]
fn an_entry_that_lands_after_its_site_has_gone_is_swept_away() {
    let simulation = refereed(2, true).faults(Faults::script([])).workload(async |env| {
        let maps = Api::<ConfigMap>::default_namespaced(env.client());
        let late = Patch::Merge(json!({ "data": { "gone": "page-1" } }));
        Ok(maps.patch(operator::DIRECTORY, &Default::default(), &late).await.map(drop)?)
    });
    simulation.run(0).unwrap();
}

#[test]
fn replicas_without_shards_are_caught_overlapping() {
    let failure = refereed(2, false).run(0).unwrap_err();
    assert!(failure.message().contains("two replicas reconcile"), "{failure}");
}

#[tokio::test]
async fn on_a_real_server_the_documented_role_is_enough_to_share_crash_and_leave() {
    let plane = ControlPlane::shared().await;
    let (admin, user) = (plane.admin(), plane.new_user());
    admin.namespace("operators").await;
    let page = include_str!("../../../../../docs/reference/permissions.md");
    let yaml = page.split("```yaml").find(|block| block.contains("name: shop-operator")).unwrap();
    let role: Value = serde_saphyr::from_str(yaml.split("```").next().unwrap()).unwrap();
    let rbac = "/apis/rbac.authorization.k8s.io/v1/namespaces/operators";
    let binding = json!({
        "metadata": { "name": "shop-operator" },
        "subjects": [{ "kind": "User", "name": user.name() }],
        "roleRef": { "kind": "Role", "name": "shop-operator" },
    });
    admin.create(&format!("{rbac}/roles"), role).await;
    admin.create(&format!("{rbac}/rolebindings"), binding).await;

    let start = |identity: &str| {
        let shards = Sharding::new(plane.client(&user), "operators", "shop")
            .identity(identity)
            .buckets(6)
            .start();
        shards.holds(&keelwatch_kube::Key::cluster_scoped("any"));
        shards
    };
    let leases = "/apis/coordination.k8s.io/v1/namespaces/operators/leases";
    let settles_on = async |replicas: &[&Shards]| {
        eventually("fair shares, and no other Lease", async || {
            let listed = admin.request(Method::GET, leases, &Value::Null).await.unwrap();
            let all = listed["items"].as_array().unwrap();
            let held_by = |shards: &&Shards| {
                all.iter()
                    .filter(|lease| lease["spec"]["holderIdentity"] == shards.identity())
                    .count()
            };
            all.len() == 7 + replicas.len()
                && replicas.iter().all(|it| held_by(it) == 1 + 6 / replicas.len())
        })
        .await;
    };
    let [a, b, c] = ["a", "b", "c"].map(start);
    settles_on(&[&a, &b, &c]).await;
    drop(c);
    settles_on(&[&a, &b]).await;
    b.release().await;
    settles_on(&[&a]).await;

    let bucket = admin.get(&format!("{leases}/shop-bucket-5")).await["metadata"].take();
    let layout = "shards v1: 6 buckets by namespace/name, for 15s";
    assert_eq!(bucket["labels"], json!({ "keelwatch.dev/shards": "shop" }));
    assert_eq!(bucket["annotations"], json!({ "keelwatch.dev/shards-layout": layout }));
    assert_eq!(admin.get(&format!("{leases}/shop")).await["spec"]["holderIdentity"], layout);
    assert_eq!(a.status().failure, None);
}
