//! A port changes, and its syncer is replaced.

mod balancer;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use keelwatch_controllers::endpoints::{Endpoints, GroupBackend, State, Status, crds};
use keelwatch_sim::{Cluster, Env};
use keelwatch_tokio::endpoints::MemoryBackend;
use serde_json::{Value, json};

use super::act::{Act, connect};
use super::journal::Journal;
use super::user::{Edit, items, object, text};
use balancer::{describe, routes, unreliable};

const REQUEST: &str = "keelwatch.dev/endpoint-groups";
const PODS: [(&str, &str); 2] = [("cart-1", "10.0.0.1"), ("cart-2", "10.0.0.2")];

pub(crate) struct PortChange {
    journal: Journal,
    pub(crate) groups: Arc<MemoryBackend>,
    /// The ports that had a syncer at the last look, which may have been before a crash.
    synced_ports: RefCell<BTreeSet<u16>>,
}

impl Act for PortChange {
    const COMMAND: &str = "endpoints";
    const PURPOSE: &str = "keeps a load balancer equal to a Service, with one syncer per port";
    const SAFETY: &str = "every group has a record, so no crash can leak one";
    const GOAL: &str = "the groups and records are those asked for";

    fn new(journal: Journal) -> Self {
        Self { journal, groups: Arc::default(), synced_ports: RefCell::default() }
    }

    fn setting() -> Vec<Edit> {
        let others = [object("v1", "Node", "node-1", json!({}))].into_iter().chain(PODS.map(pod));
        crds().iter().map(|crd| json!(crd)).chain(others).map(Edit::Create).collect()
    }

    fn steps() -> Vec<Vec<Edit>> {
        vec![
            vec![Edit::Create(service("http", 80)), Edit::Create(slice("http", 8080))],
            vec![Edit::Merge(service("https", 443)), Edit::Merge(slice("https", 8443))],
        ]
    }

    async fn control(&self, env: Env) {
        self.keep(self.groups.clone(), env).await;
    }

    fn observe(&self, cluster: &Cluster) {
        for (group, port) in requests(cluster) {
            let text = format!("a Service asks for the group {group} on its port {port}");
            self.journal.note("cluster", "request", text);
        }
    }

    fn is_safe(&self, cluster: &Cluster) -> Result<(), String> {
        let records = records(cluster);
        let groups = self.groups.groups().into_keys();
        let mut unrecorded =
            groups.filter(|it| !records.contains(&(it.name().to_string(), it.port())));
        unrecorded.next().map_or(Ok(()), |group| Err(format!("the group {group} has no record")))
    }

    fn is_done(&self, cluster: &Cluster) -> Result<(), String> {
        let (requests, records) = (requests(cluster), records(cluster));
        let wanted = requests.iter().map(|request| (request.clone(), members(cluster))).collect();
        let found = routes(&self.groups);
        if found != wanted {
            return Err(format!(
                "the balancer has {}, not {}",
                describe(&found),
                describe(&wanted)
            ));
        }
        if records != requests {
            return Err(format!("the records are {records:?}, not {requests:?}"));
        }
        Ok(())
    }
}

impl PortChange {
    /// `backend` must keep its groups in [`Self::groups`].
    pub(crate) async fn keep(&self, backend: impl GroupBackend, env: Env) {
        let ((informers, discovery), clock) = (connect(&env), env.clock());
        let (groups, journal) = (self.groups.clone(), self.journal.clone());
        let endpoints = Endpoints::builder(env.client(), &informers, &discovery)
            .cluster_id("demo")
            .wall_clock(move || clock.now())
            .seed(env.seed())
            .start(unreliable(backend, groups, journal, env))
            .expect("the cluster's identifier is valid");
        let informed = || endpoints.status().filter(|status| status.awaited.is_empty());
        self.journal.keep_looking(|| informed().iter().for_each(|status| self.note(status))).await;
    }

    fn note(&self, status: &Status) {
        let groups = status.services.iter().flat_map(|service| &service.groups);
        let alive = groups.filter(|group| group.state != State::Stopped);
        let now = BTreeSet::from_iter(alive.map(|group| group.claim.port()));
        let before = self.synced_ports.replace(now.clone());
        let retired = before.difference(&now).map(|port| ("retires the", port));
        for (deed, port) in retired.chain(now.difference(&before).map(|port| ("starts a", port))) {
            let text = format!("{deed} syncer for port {port}");
            self.journal.note(Self::COMMAND, &text, text.clone());
        }
    }
}

fn pod((name, address): (&str, &str)) -> Value {
    let rest = json!({
        "metadata": { "labels": { "app": "cart" } },
        "spec": { "nodeName": "node-1", "containers": [{ "name": "cart", "image": "cart" }] },
        "status": { "phase": "Running", "podIP": address, "podIPs": [{ "ip": address }] },
    });
    object("v1", "Pod", &format!("default/{name}"), rest)
}

fn service(port_name: &str, port: u16) -> Value {
    let request = json!({ "exposed_ports": { port.to_string(): { "name": "web" } } });
    let ports = json!([{ "name": port_name, "port": port, "targetPort": port_name }]);
    let rest = json!({
        "metadata": { "annotations": { REQUEST: request.to_string() } },
        "spec": { "selector": { "app": "cart" }, "ports": ports },
    });
    object("v1", "Service", "default/cart", rest)
}

/// What Kubernetes would write for the Service.
fn slice(port_name: &str, port: u16) -> Value {
    let endpoints = PODS.map(|(name, address)| {
        let pod = json!({ "kind": "Pod", "namespace": "default", "name": name });
        json!({ "addresses": [address], "targetRef": pod })
    });
    let rest = json!({
        "metadata": { "labels": { "kubernetes.io/service-name": "cart" } },
        "addressType": "IPv4",
        "ports": [{ "name": port_name, "port": port }],
        "endpoints": endpoints,
    });
    object("discovery.k8s.io/v1", "EndpointSlice", "default/cart", rest)
}

/// The name and the port of each group that is asked for.
fn requests(cluster: &Cluster) -> BTreeSet<(String, u16)> {
    let mut requests = BTreeSet::new();
    for service in cluster.list_json("", "services") {
        let annotation = service["metadata"]["annotations"][REQUEST].as_str().unwrap_or_default();
        let request: Value = serde_json::from_str(annotation).unwrap_or_default();
        for (port, group) in request["exposed_ports"].as_object().into_iter().flatten() {
            requests.extend(port.parse().map(|port| (text(group, "/name").into(), port)));
        }
    }
    requests
}

/// The same of each record.
fn records(cluster: &Cluster) -> BTreeSet<(String, u16)> {
    let records = cluster.list_json("keelwatch.dev", "endpointgroups");
    let port = |record: &Value| record["spec"]["port"].as_u64()?.try_into().ok();
    records.iter().filter_map(|it| Some((text(it, "/metadata/name").into(), port(it)?))).collect()
}

/// Each endpoint of the Service, as `ADDRESS:PORT`.
fn members(cluster: &Cluster) -> BTreeSet<String> {
    let mut members = BTreeSet::new();
    for slice in cluster.list_json("discovery.k8s.io", "endpointslices") {
        let port = &slice["ports"][0]["port"];
        let addresses = items(&slice, "/endpoints").iter().map(|it| text(it, "/addresses/0"));
        members.extend(addresses.map(|address| format!("{address}:{port}")));
    }
    members
}
