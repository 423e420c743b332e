//! Under fault schedules, with crashes and a load balancer that fails.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use http::Method;
use keelwatch_sim::{Check, Cluster, Env, Fault, Faults, RequestClass, Simulation};
use keelwatch_testbed::Admin;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::sleep;

use super::flaky::Mishaps;
use super::*;
use crate::fakes::{Dice, FlakyBackend, briefly};

const SEEDS: u64 = 40;
const NODES: [(&str, &str); 2] = [("n0", "x"), ("n1", "y")];

/// What outlives a crash, and is made anew for each seed.
#[derive(Clone)]
struct Outside {
    backend: Arc<MemoryBackend>,
    dice: Arc<Dice>,
    /// The addresses that have passed a check.
    passed: Arc<Mutex<BTreeSet<String>>>,
    /// The Pods whose gate has been seen open.
    opened: Arc<Mutex<BTreeSet<String>>>,
    /// How often the load balancer has been about to begin or to end a call.
    moments: Arc<AtomicU32>,
}

#[derive(Clone, Copy, Default)]
struct Plan {
    failure_percent: u8,
    /// The moment of a call to the load balancer at which the controller dies.
    death: Option<u32>,
    /// It is told that it is another cluster after each crash, and so leaks its groups.
    changes_identity: bool,
}

type Shared = Arc<Mutex<Outside>>;

fn outside(seed: u64, plan: Plan) -> Outside {
    let (backend, passed, opened, moments) = Default::default();
    Outside { backend, dice: Dice::new(seed, plan.failure_percent), passed, opened, moments }
}

fn shop(env: &Env) -> Shop {
    Shop::new(Admin::new(env.client()), "default")
}

fn simulation<F>(plan: Plan, workload: impl Fn(Env) -> F + 'static) -> (Simulation, Shared)
where
    F: Future<Output = ()> + 'static,
{
    let shared = Arc::new(Mutex::new(outside(0, plan)));
    let [controller, setup, work, checker, always, eventually] = [(); 6].map(|()| shared.clone());
    let simulation = Simulation::new(move |env| control(env, controller.lock().clone(), plan))
        .setup(move |env: Env| {
            *setup.lock() = outside(env.seed(), plan);
            async move {
                define_records(&shop(&env)).await;
                shop(&env).admin.namespace("kube-system").await;
                for (name, zone) in NODES {
                    shop(&env).node(name, zone, "10.1.0.1").await;
                }
                Ok(())
            }
        })
        .workload(move |env: Env| {
            let (edits, dice) = (workload(env), work.lock().dice.clone());
            async move {
                edits.await;
                *dice.percent.lock() = 0;
                Ok(())
            }
        })
        .actor(move |env: Env| {
            let Outside { backend, passed, .. } = checker.lock().clone();
            async move {
                let mut followed = 0;
                loop {
                    sleep(Duration::from_secs(2)).await;
                    check_health(&backend, |it| {
                        let passes = env.random_below(3) == 0;
                        passed.lock().extend(passes.then(|| it.into()));
                        passes
                    });
                    let revision = env.cluster().revision();
                    if revision != followed {
                        followed = revision;
                        follow_gates(&env).await;
                    }
                }
            }
        })
        .always(
            "no group lacks its record, and no gate opens early or shuts again",
            move |cluster| is_safe(cluster, &always.lock()),
        )
        .eventually("all is as asked", move |cluster| {
            has_converged(cluster, &eventually.lock().backend)
        });
    (simulation, shared)
}

async fn control(env: Env, Outside { backend, dice, moments, .. }: Outside, plan: Plan) {
    let (death, clock, for_death) = (Arc::new(Notify::new()), env.clock(), dice.clone());
    let dies = move || {
        let is_planned = Some(moments.fetch_add(1, Ordering::Relaxed)) == plan.death;
        is_planned || for_death.fail() && for_death.fail()
    };
    let identity = if plan.changes_identity { env.random_below(1 << 20) } else { 0 };
    let hazards = Mishaps { dice, dies: Box::new(dies), death: death.clone() };
    let limits = keelwatch_tokio::endpoints::GroupBackend::limits(&backend).with_batch(2);
    let _endpoints = builder(env.client(), env.seed())
        .cluster_id(format!("sim{identity}"))
        .wall_clock(move || clock.now())
        .start(FlakyBackend { inner: backend, hazards, limits })
        .unwrap();
    death.notified().await;
}

fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

fn gate_of(pod: &Value) -> Option<&Value> {
    pod["status"]["conditions"].as_array()?.iter().find(|it| it["type"] == Shop::GATE)
}

fn is_open(pod: &Value) -> bool {
    gate_of(pod).is_some_and(|gate| gate["status"] == "True")
}

fn pod_of(cluster: &Cluster, endpoint: &Value) -> Option<Value> {
    cluster.get_json("", "pods", Some("default"), text(endpoint, "/targetRef/name"))
}

/// Makes the endpoints ready whose gates have opened, as the kubelet and the slice controller would.
async fn follow_gates(env: &Env) {
    let (shop, cluster) = (shop(env), env.cluster());
    for old in cluster.list_json("discovery.k8s.io", "endpointslices") {
        let mut new = old.clone();
        for endpoint in new.get_mut("endpoints").and_then(Value::as_array_mut).into_iter().flatten()
        {
            let is_ready = endpoint["conditions"]["terminating"] != true
                && pod_of(cluster, endpoint).is_some_and(|pod| is_open(&pod));
            endpoint["conditions"]["ready"] = is_ready.into();
        }
        if new != old {
            // If the workload has been quicker, this fails, and the next round follows that.
            let path = shop.path(&format!("endpointslices/{}", text(&old, "/metadata/name")));
            _ = shop.admin.request(Method::PUT, &path, &new).await;
        }
    }
}

/// Without the reservations, which are in `kube-system`.
fn records(cluster: &Cluster) -> Vec<Value> {
    let mut records = cluster.list_json("keelwatch.dev", "endpointgroups");
    records.retain(|record| record["metadata"]["namespace"] == "default");
    records
}

fn is_safe(cluster: &Cluster, outside: &Outside) -> Result<(), String> {
    let records = records(cluster);
    for group in outside.backend.groups().into_keys() {
        let is_its = |it: &Value| {
            text(it, "/metadata/name") == group.name().as_str()
                && text(it, "/spec/service") == group.service().name()
        };
        if !records.iter().any(is_its) {
            return Err(format!("{group} has no record"));
        }
    }
    let pods = cluster.list_json("", "pods");
    for pod in &pods {
        let (uid, mut opened) = (text(pod, "/metadata/uid"), outside.opened.lock());
        if is_open(pod) {
            opened.insert(uid.into());
        } else if opened.contains(uid) {
            return Err(format!("{pod} has had its gate shut"));
        }
    }
    let is_early = |pod: &&Value| {
        gate_of(pod).is_some_and(|gate| gate["reason"] == "Healthy")
            && !outside.passed.lock().contains(text(pod, "/status/podIP"))
    };
    pods.iter().find(is_early).map_or(Ok(()), |pod| Err(format!("{pod} is ready early")))
}

/// Every Service must by now ask for names that no other asks for.
fn has_converged(cluster: &Cluster, backend: &MemoryBackend) -> Result<(), String> {
    let (mut expected, mut names) = (BTreeSet::new(), BTreeSet::new());
    for service in cluster.list_json("", "services") {
        let annotation = |name: &str| {
            serde_json::from_str::<Value>(
                service["metadata"]["annotations"][name].as_str().unwrap_or("null"),
            )
            .unwrap()
        };
        let (request, mut groups) = (annotation(Shop::REQUEST), BTreeMap::new());
        let slice = cluster.get_json(
            "discovery.k8s.io",
            "endpointslices",
            Some("default"),
            text(&service, "/metadata/name"),
        );
        let serving = |terminating: bool| {
            let endpoints = slice.iter().flat_map(|slice| slice["endpoints"].as_array()).flatten();
            let alike =
                endpoints.filter(|endpoint| endpoint["conditions"]["terminating"] == terminating);
            Vec::from_iter(alike.filter_map(|endpoint| pod_of(cluster, endpoint)))
        };
        let live = serving(false);
        let wanted = if live.is_empty() { serving(true) } else { live.clone() };
        for (port, attributes) in request["exposed_ports"].as_object().into_iter().flatten() {
            let (name, target) =
                (text(attributes, "/name"), if port == "80" { 8080 } else { 8443 });
            groups.insert(port, name);
            names.insert(name.to_owned());
            if let Some(pod) = live.iter().find(|pod| !is_open(pod)) {
                return Err(format!("{} still waits", text(pod, "/metadata/name")));
            }
            for (node, zone) in NODES {
                let pods =
                    Vec::from_iter(wanted.iter().filter(|pod| text(pod, "/spec/nodeName") == node));
                expected.extend(pods.is_empty().then(|| format!("{name} {zone}")));
                expected.extend(pods.iter().map(|it| {
                    format!("{name} {zone} {}:{target} on {node}", text(it, "/status/podIP"))
                }));
            }
        }
        let status = (!groups.is_empty())
            .then(|| json!({ "network_endpoint_groups": groups, "zones": ["x", "y"] }));
        if annotation(Shop::STATUS) != json!(status) {
            return Err(format!("{service} should advertise {status:?}"));
        }
    }
    let records = records(cluster);
    let synced = |it: &Value| {
        format!("{} {}", text(it, "/metadata/name"), text(it, "/status/conditions/1/status"))
    };
    let records = Vec::from_iter(records.iter().map(synced));
    match members(backend) {
        found if !found.iter().eq(&expected) => {
            Err(format!("the backend has {found:?}, not {expected:?}"))
        }
        _ if !records.iter().cloned().eq(names.iter().map(|name| format!("{name} True"))) => {
            Err(format!("the records are {records:?}"))
        }
        _ => Ok(()),
    }
}

fn asking(ports: &[(&str, &str)]) -> Value {
    let ports =
        BTreeMap::from_iter(ports.iter().map(|(port, name)| (port, json!({ "name": name }))));
    json!({ Shop::REQUEST: json!({ "exposed_ports": ports }).to_string() })
}

async fn edit_at_random(env: Env) {
    let (shop, pick) = (shop(&env), |count: usize| env.random_below(count as u64) as usize);
    let mut pods = Vec::<(String, String, bool)>::new();
    for step in 0..80 {
        sleep(Duration::from_millis(env.random_below(2500))).await;
        let (service, names) = (["a", "b"][pick(2)], ["web", "api", "tls"]);
        match pick(12) {
            0 => shop.remove(&format!("services/{service}")).await,
            1 => shop.service(service, json!({ Shop::REQUEST: (["{", "{}"][pick(2)]) })).await,
            2 | 3 => {
                shop.service(service, asking(&[("80", names[pick(3)]), ("443", "tls")][..=pick(2)]))
                    .await
            }
            4..=6 => {
                pods.push((format!("p{step}"), format!("10.0.0.{step}"), false));
                shop.pod(
                    &format!("p{step}"),
                    &format!("10.0.0.{step}"),
                    NODES[pick(2)].0,
                    Shop::GATE,
                )
                .await;
            }
            7 if !pods.is_empty() => {
                let at = pick(pods.len());
                pods[at].2 = true;
            }
            8 if !pods.is_empty() => shop.remove(&format!("pods/{}", pods.remove(0).0)).await,
            _ => shop.slice(service, &pods).await,
        }
    }
    shop.service("a", asking(&[("80", "web"), ("443", "tls")][..=pick(2)])).await;
    match pick(2) {
        0 => shop.service("b", asking(&[("80", "api")])).await,
        _ => shop.remove("services/b").await,
    }
}

/// A group is made, has its Pod replaced, and passes to another Service.
async fn one_life(env: Env) {
    let (shop, pause) = (shop(&env), || sleep(Duration::from_secs(10)));
    shop.service("a", asking(&[("80", "web")])).await;
    for (pod, address) in [("p1", "10.0.0.1"), ("p2", "10.0.0.2")] {
        shop.pod(pod, address, "n0", Shop::GATE).await;
        shop.slice("a", &[(pod, address, false)]).await;
        pause().await;
    }
    shop.service("b", asking(&[("443", "web")])).await;
    shop.slice("b", &[("p1", "10.0.0.1", false)]).await;
    pause().await;
    shop.remove("services/a").await;
}

#[test]
fn it_converges_through_faults_crashes_and_a_failing_backend() {
    let plan = Plan { failure_percent: 10, ..Plan::default() };
    // An open gate stays open, a deleted record stays terminating while its group is wanted, and a
    // name stays reserved once its group has gone. So all show what the controller had time to do.
    (simulation(plan, edit_at_random).0)
        .accept(Check::EndState, "Pod:status")
        .accept(Check::EndState, "EndpointGroup")
        .assert_seeds(0..5);
}

#[test]
fn a_controller_that_disowns_its_groups_is_caught() {
    let plan = Plan { failure_percent: 10, changes_identity: true, ..Plan::default() };
    let (simulation, _) = simulation(plan, edit_at_random);
    let failure = (0..SEEDS).find_map(|seed| simulation.run(seed).err()).expect("some seed fails");
    assert!(failure.message().contains("has no record"), "{failure}");
}

#[test]
fn it_converges_after_a_crash_at_each_request_to_the_server() {
    for crash in
        [Fault::crash, Fault::crash_before_reply].map(|crash| crash(Duration::from_secs(3)))
    {
        let strikes = |nth: &u32| {
            let faults = Faults::script([crash.on(RequestClass::Any, *nth)]);
            let run = briefly(simulation(Plan::default(), one_life).0, faults).run(1);
            run.unwrap_or_else(|failure| panic!("request {nth}: {failure}")).faults() == 1
        };
        let requests = (1..200).take_while(strikes).count();
        assert!((20..199).contains(&requests), "{requests}");
    }
}

#[test]
fn it_converges_after_a_crash_before_and_after_each_call_to_the_backend() {
    let run = |death| {
        let (simulation, outside) = simulation(Plan { death, ..Plan::default() }, one_life);
        // A controller that dies in the quiet period fails the run for that alone.
        let outcome = briefly(simulation, Faults::none()).run(1);
        (outcome, outside.lock().moments.load(Ordering::Relaxed))
    };
    let (undisturbed, moments) = run(None);
    undisturbed.unwrap();
    // The last two minutes have nothing but the periodic listings, of two moments each.
    let busy = moments - 2 * 120 / 15;
    assert!(busy > 30, "{busy}");
    for moment in 0..busy {
        run(Some(moment)).0.unwrap_or_else(|failure| panic!("moment {moment}: {failure}"));
    }
}
