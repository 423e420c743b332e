//! The mirror under fault schedules, with crashes, failing watches and a failing sink.

use std::collections::{BTreeMap, BTreeSet};
use std::future::pending;
use std::time::Duration;

use http::Method;
use keelwatch_controllers::mirror::{Mirror, crds};
use keelwatch_kube::registrar::{Held, Sink, Write, async_trait};
use keelwatch_kube::{Errors, Key};
use keelwatch_sim::{Cluster, Env, FaultKind, Faults, Simulation};
use keelwatch_testbed::Admin;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::fakes::{Dice, flaky, injected};
use super::sources::{config, entries, sync_set};
use super::*;

const SEEDS: u64 = 50;
const GROUP: &str = "example.io";
const NAMESPACES: [&str; 2] = ["default", "gatekeeper-system"];

/// Each with its plural. Nodes are also named to the mirror.
fn kinds() -> [(Gvk, &'static str); 4] {
    [
        (core("Node"), "nodes"),
        (core("ConfigMap"), "configmaps"),
        (core("Secret"), "secrets"),
        (widgets(GROUP), "widgets"),
    ]
}

/// What outlives a crash, and is made anew for each seed.
#[derive(Clone)]
struct Outside {
    sink: Arc<Memory>,
    dice: Arc<Dice>,
}

impl Outside {
    fn new(seed: u64) -> Self {
        let (sink, dice) = (Arc::new(Memory::default()), Dice::new(seed, 15));
        let sink_dice = dice.clone();
        *sink.keeper.script.lock() = Some(Box::new(move |writes| match sink_dice.fail() {
            true => Err(injected().into()),
            false => Errors::each(
                (0..writes.len()).filter(|_| sink_dice.fail()).map(|at| (at, injected())),
            ),
        }));
        Self { sink, dice }
    }
}

fn simulation(forgets_inventory: bool) -> Simulation {
    let outside = Arc::new(Mutex::new(Outside::new(0)));
    let [for_mirror, for_setup, for_workload] = [(); 3].map(|()| outside.clone());
    Simulation::new(move |env| run_mirror(env, for_mirror.lock().clone(), forgets_inventory))
        .setup(move |env: Env| {
            *for_setup.lock() = Outside::new(env.seed());
            async move {
                Admin::new(env.client()).namespace(NAMESPACES[1]).await;
                Ok(())
            }
        })
        .workload(move |env: Env| {
            let dice = for_workload.lock().dice.clone();
            async move {
                let definitions = definitions();
                for _ in 0..120 {
                    sleep(Duration::from_millis(env.random_below(2000))).await;
                    edit(&env, &definitions).await;
                }
                *dice.percent.lock() = 0;
                Ok(())
            }
        })
        .eventually("the sink equals the wanted part of the cluster", move |cluster: &Cluster| {
            let (expected, held) = (expected(cluster), outside.lock().sink.objects.lock().clone());
            if held == expected {
                Ok(())
            } else {
                Err(format!("it has {held:?}, not {expected:?}"))
            }
        })
}

async fn run_mirror(env: Env, Outside { sink, dice }: Outside, forgets_inventory: bool) {
    let process = Process::new(env.client(), env.seed());
    let builder = Mirror::builder(&process.informers, &process.discovery)
        .kinds(["no".parse().unwrap()])
        .seed(env.seed());
    let watches = flaky(process.watches(), dice);
    let _mirror = match forgets_inventory {
        true => builder.start_with(watches, Forgetful(sink)).unwrap(),
        false => builder.start_with(watches, sink).unwrap(),
    };
    pending().await
}

/// Does not say what it holds.
struct Forgetful(Arc<Memory>);

#[async_trait]
impl Sink for Forgetful {
    async fn write(&self, writes: &[Write]) -> Result<(), Errors<usize>> {
        self.0.write(writes).await
    }
}

/// Creates, changes or deletes one thing: a definition, a source or an object.
async fn edit(env: &Env, definitions: &[Value]) {
    let pick = |count: usize| env.random_below(count as u64) as usize;
    let some_kinds = || {
        entries(
            &kinds().into_iter().map(|(kind, _)| kind).filter(|_| pick(2) == 0).collect::<Vec<_>>(),
        )
    };
    let (collection, object) = match pick(10) {
        0 | 1 => (CRDS.into(), definitions[pick(3)].clone()),
        2 | 3 => (SYNC_SETS.into(), sync_set(["a", "b"][pick(2)], json!({ "gvks": some_kinds() }))),
        4 => {
            let entry =
                json!({ "processes": ["sync"], "excludedNamespaces": NAMESPACES[..pick(2)] });
            (
                CONFIGS.into(),
                config("config", json!({ "sync": { "syncOnly": some_kinds() }, "match": [entry] })),
            )
        }
        _ => {
            let (kind, plural) = kinds()[pick(4)].clone();
            let collection = match plural {
                "nodes" => "/api/v1/nodes".into(),
                "widgets" => format!("/apis/{GROUP}/v1/widgets"),
                _ => format!("/api/v1/namespaces/{}/{plural}", NAMESPACES[pick(2)]),
            };
            let metadata = json!({ "name": format!("o{}", pick(3)), "labels": { "edit": pick(1000).to_string() } });
            (
                collection,
                json!({ "apiVersion": kind.api_version(), "kind": kind.kind(), "metadata": metadata }),
            )
        }
    };
    let (admin, path) = (
        Admin::new(env.client()),
        format!("{collection}/{}", object["metadata"]["name"].as_str().unwrap()),
    );
    match (admin.status_of(&collection).await, admin.status_of(&path).await) {
        (Some(404), _) => {}
        (_, Some(404)) => drop(admin.create(&collection, object).await),
        _ if pick(4) == 0 => admin.delete(&path).await,
        _ => drop(admin.request(Method::PATCH, &path, &object).await.unwrap()),
    }
}

fn definitions() -> Vec<Value> {
    let schema = json!({ "openAPIV3Schema": { "type": "object" } });
    let versions = json!([{ "name": "v1", "served": true, "storage": true, "schema": schema }]);
    let names = json!({ "plural": "widgets", "kind": "Widget" });
    let spec = json!({ "group": GROUP, "scope": "Cluster", "names": names, "versions": versions });
    let widgets = json!({ "metadata": { "name": format!("widgets.{GROUP}") }, "spec": spec });
    crds().into_iter().map(|crd| json!(crd)).chain([widgets]).collect()
}

fn expected(cluster: &Cluster) -> BTreeMap<Held, String> {
    let sources = [
        cluster.list_json("syncset.gatekeeper.sh", "syncsets"),
        cluster.list_json("config.gatekeeper.sh", "configs"),
    ]
    .concat();
    let at =
        |pointer| sources.iter().filter_map(move |it| it.pointer(pointer)?.as_array()).flatten();
    let mut wanted: BTreeSet<_> = at("/spec/gvks")
        .chain(at("/spec/sync/syncOnly"))
        .filter_map(|it| it["kind"].as_str())
        .collect();
    wanted.insert("Node");
    let mut expected = BTreeMap::new();
    for (kind, plural) in kinds().into_iter().filter(|(kind, _)| wanted.contains(kind.kind())) {
        for object in cluster.list_json(kind.group(), plural) {
            let text = |field| object["metadata"][field].as_str().unwrap_or_default();
            if at("/spec/match/0/excludedNamespaces").all(|excluded| excluded != text("namespace"))
            {
                let key = Key::namespaced(text("namespace"), text("name"));
                expected.insert(Held::new(kind.clone(), key), text("resourceVersion").into());
            }
        }
    }
    expected
}

#[test]
fn the_mirror_converges_through_faults_and_crashes() {
    simulation(false).assert_seeds(0..5);
}

#[test]
fn a_sink_that_does_not_say_what_it_holds_is_caught() {
    let simulation = simulation(true).faults(Faults::only([FaultKind::Crash]));
    let failure = (0..SEEDS).find_map(|seed| simulation.run(seed).err()).expect("some seed fails");
    assert!(failure.to_string().contains("the sink equals"), "{failure}");
}
