//! Pods as Deployments and kubelets would make them: apps in 20 namespaces, on 1,000 nodes.

use fastrand::Rng;
use serde_json::{Value, json};

pub(crate) const NAMESPACES: u64 = 20;
const WORDS: [&str; 16] = [
    "alerts", "basket", "chat", "crawl", "edge", "events", "fraud", "kiosk", "login", "maps",
    "notify", "orders", "photos", "rank", "tax", "vault",
];

pub(crate) struct NewPod {
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) pod: Value,
    pub(crate) status: Value,
}

pub(crate) fn namespace(number: u64) -> String {
    format!("team-{}", number % NAMESPACES)
}

pub(crate) fn pod(number: u64, apps: u64) -> NewPod {
    let own = &mut Rng::with_seed(number + apps);
    let app_number = number % apps;
    let app = &mut Rng::with_seed(app_number);

    let (app_name, hash) = (format!("{}-{}-{app_number}", word(app), word(app)), hex(app, 10));
    let (namespace, set) = (namespace(app_number), format!("{app_name}-{hash}"));
    let mut containers = vec![container(app, &app_name, "http")];
    containers.extend(app.bool().then(|| container(app, "proxy", "admin")));
    let owner = json!({
        "apiVersion": "apps/v1", "kind": "ReplicaSet", "name": set, "uid": uid(app),
        "controller": true, "blockOwnerDeletion": true,
    });
    // A multiplier that is odd keeps the suffixes distinct.
    let name = format!("{set}-{:05x}", number * 0x9e377 % (1 << 20));
    let pod = json!({
        "metadata": {
            "name": name,
            "generateName": format!("{set}-"),
            "labels": { "app.kubernetes.io/name": app_name, "pod-template-hash": hash, "team": namespace },
            "annotations": { "checksum/config": hex(app, 64), "prometheus.io/scrape": "true" },
            "ownerReferences": [owner],
        },
        "spec": {
            "nodeName": format!("node-{}", own.u32(..1000)),
            "containers": containers,
            "volumes": [{ "name": "config", "configMap": { "name": app_name } }],
        },
    });
    NewPod { namespace, name, pod, status: status(own, number, &containers, &hex(app, 64)) }
}

fn container(app: &mut Rng, name: &str, port_name: &str) -> Value {
    let tag = format!("v{}.{}.{}", app.u8(1..10), app.u8(..41), app.u8(..10));
    let arguments =
        (0..app.u8(..6)).map(|_| format!("--{}-{}={}", word(app), word(app), hex(app, 6)));
    let arguments = Value::from_iter(arguments);
    let variables = Value::from_iter((0..app.u8(2..15)).map(|position| {
        let (name, digits) = (format!("{}_{}_{position}", word(app), word(app)), app.usize(4..25));
        json!({ "name": name.to_uppercase(), "value": hex(app, digits) })
    }));
    let (cpu, memory) = (format!("{}m", 50 * app.u32(1..21)), format!("{}Mi", 64 * app.u32(1..17)));
    json!({
        "name": name,
        "image": format!("registry.example/{}/{name}:{tag}", word(app)),
        "args": arguments,
        "env": variables,
        "ports": [{ "name": port_name, "containerPort": app.u16(3000..10_000) }],
        "resources": { "requests": { "cpu": cpu, "memory": memory }, "limits": { "memory": "2Gi" } },
        "readinessProbe": { "httpGet": { "path": "/healthz", "port": 8080 } },
        "volumeMounts": [{ "name": "config", "mountPath": format!("/etc/{name}"), "readOnly": true }],
    })
}

fn status(own: &mut Rng, number: u64, containers: &[Value], digest: &str) -> Value {
    let [day, hour, minute, second] = [1..29, 0..24, 0..60, 0..60].map(|range| own.u8(range));
    let time = format!("2026-11-{day:02}T{hour:02}:{minute:02}:{second:02}Z");
    let address = format!("198.18.{}.{}", number / 256 % 256, number % 256);
    let host = format!("198.19.{}.{}", own.u8(..4), own.u8(..250));
    let conditions =
        ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"]
            .map(|name| json!({ "type": name, "status": "True", "lastTransitionTime": time }));
    let states = containers.iter().map(|container| {
        let (repository, _) = container["image"].as_str().unwrap().split_once(':').unwrap();
        json!({
            "name": container["name"], "image": container["image"],
            "imageID": format!("{repository}@sha256:{digest}"),
            "containerID": format!("containerd://{}", hex(own, 64)),
            "ready": true, "started": true, "restartCount": 0,
            "state": { "running": { "startedAt": time } },
        })
    });
    json!({ "status": {
        "phase": "Running", "startTime": time, "conditions": conditions,
        "podIP": address, "podIPs": [{ "ip": address }], "hostIP": host, "hostIPs": [{ "ip": host }],
        "containerStatuses": Value::from_iter(states),
    } })
}

pub(crate) fn uid(random: &mut Rng) -> String {
    [8, 4, 4, 4, 12].map(|digits| hex(random, digits)).join("-")
}

pub(crate) fn hex(random: &mut Rng, digits: usize) -> String {
    (0..digits).map(|_| random.digit(16)).collect()
}

fn word(random: &mut Rng) -> &'static str {
    WORDS[random.usize(..WORDS.len())]
}
