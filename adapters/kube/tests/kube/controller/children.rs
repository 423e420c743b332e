//! An operator that makes children with generated names, and counts them in its cache.

use std::borrow::Borrow;
use std::error::Error;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use keelwatch_kube::LeaderElection;
use keelwatch_sim::{Env, FaultKind, Faults, Simulation};
use keelwatch_testbed::{ControlPlane, Fault, Proxy, User, eventually};
use kube::{Client, Resource};

use super::*;

const CHILD: &str = "example.io/child-of";

/// Each ConfigMap gets one Secret, with a label that names it.
fn operator(
    informers: &Informers,
    client: Client,
    namespace: &str,
) -> (Controller<ConfigMap>, Arc<Context>) {
    let parents = informers.select::<ConfigMap>().namespace(namespace).labels("parent").informer();
    let children = informers.select::<Secret>().namespace(namespace).labels(CHILD).informer();
    informers.start();
    let api = Api::namespaced(client, namespace);
    (Controller::new(parents).owns(&children), Arc::new(Context { children, api }))
}

struct Context {
    children: Informer<Secret>,
    api: Api<Secret>,
}

async fn reconcile(parent: Arc<ConfigMap>, context: Arc<Context>) -> kube::Result<Action> {
    let name = parent.name_any();
    if context.children.find(|child| child.labels()[CHILD] == name).unwrap().is_none() {
        let owners = [parent.controller_owner_ref(&())];
        let metadata = json!({ "generateName": "child-", "labels": { CHILD: name }, "ownerReferences": owners });
        let child = serde_json::from_value(json!({ "metadata": metadata })).unwrap();
        context.api.create(&Default::default(), &child).await?;
    }
    Ok(Action::await_change())
}

fn parent(number: u64, edit: u64) -> Value {
    let metadata =
        json!({ "name": format!("p{number}"), "labels": { "parent": edit.to_string() } });
    json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata })
}

async fn edit_parents(env: Env) -> Result<(), Box<dyn Error + Send + Sync>> {
    let maps = Api::<ConfigMap>::default_namespaced(env.client());
    for edit in 0..24 {
        sleep(Duration::from_millis(env.random_below(3000))).await;
        let map = Patch::Apply(parent(edit / 2, edit));
        maps.patch(&format!("p{}", edit / 2), &PatchParams::apply("test"), &map).await?;
    }
    Ok(())
}

fn has_twins(children: &[impl Borrow<Secret>]) -> bool {
    let parents = std::collections::BTreeSet::from_iter(
        children.iter().map(|child| &child.borrow().labels()[CHILD]),
    );
    parents.len() < children.len()
}

fn simulation(has_plain_client: bool) -> Simulation {
    let run = move |env: Env| async move {
        let informers = Informers::new(env.client());
        let client = if has_plain_client { env.client() } else { informers.client() };
        let (mut controller, context) = operator(&informers, client, "default");
        if env.seed().is_multiple_of(4) {
            let leadership = LeaderElection::new(env.client(), "default", "lease").start();
            controller = controller.leader(&leadership);
        }
        controller.run(reconcile, context).await.unwrap();
    };
    let faults =
        [FaultKind::LaggingReads, FaultKind::StalledWatch, FaultKind::LostReply, FaultKind::Crash];
    Simulation::new(run)
        .faults(Faults::only(faults))
        .workload(edit_parents)
        .always("one child each at most", |cluster| {
            if has_twins(&cluster.list::<Secret>()) { Err("twins".into()) } else { Ok(()) }
        })
        .eventually("one child each", |cluster| {
            if cluster.list::<Secret>().len() == 12 { Ok(()) } else { Err("too few".into()) }
        })
}

#[test]
fn no_schedule_makes_twins_unless_the_client_is_a_plain_one() {
    simulation(false).assert_seeds(0..40);
    let plain = simulation(true);
    let has_twins = |seed| plain.run(seed).is_err_and(|report| report.message().contains("twins"));
    assert!((0..40).any(has_twins));
}

#[tokio::test]
async fn on_a_real_server_a_lost_reply_makes_twins_only_with_a_plain_client() {
    for (namespace, has_plain_client) in [("twins", true), ("only-children", false)] {
        let plane = ControlPlane::shared().await;
        let (admin, maps) = (plane.admin(), plane.admin().namespace(namespace).await);
        let proxy = Proxy::start(plane, &User::admin()).await;
        // The first creation loses its reply, while the Secrets' watch is held at the proxy.
        let (gate, creations) = (keelwatch_testbed::Gate::default(), Arc::new(AtomicUsize::new(0)));
        let (held, counted) = (gate.clone(), creations.clone());
        proxy.intercept(move |uri| match uri.contains("/secrets") {
            true if uri.contains("watch=true") && !uri.contains("sendInitialEvents") => {
                Some(Fault::Hold(held.clone()))
            }
            true if !uri.contains("labelSelector") => {
                (counted.fetch_add(1, Relaxed) == 0).then_some(Fault::Truncate(1))
            }
            _ => None,
        });
        let paged = keelwatch_kube::InformerConfig::default().streaming(false);
        let informers = Informers::builder(proxy.client()).informer_config(paged).build();
        let client = if has_plain_client { proxy.client() } else { informers.client() };
        let (controller, context) = operator(&informers, client, namespace);
        let (handle, mut tasks) = (controller.handle(), tokio::task::JoinSet::new());
        tasks.spawn(controller.run(reconcile, context.clone()));
        admin.create(&maps, parent(0, 0)).await;

        let surveys =
            || proxy.log().iter().filter(|call| call.uri.contains("/secrets?limit")).count();
        let is_over = async || {
            creations.load(Relaxed) > 1 || surveys() > 1 && handle.status().queue.held == 1
        };
        eventually("a second creation, or a wait for the first", is_over).await;
        gate.open();
        eventually("the end of the work", async || {
            let queue = handle.status().queue;
            context.children.state().unwrap().len() > 0
                && queue.held + queue.failing + queue.running == 0
        })
        .await;
        let children =
            Api::<Secret>::namespaced(admin.client(), namespace).list(&Default::default()).await;
        assert_eq!(has_twins(&children.unwrap().items), has_plain_client);
    }
}
