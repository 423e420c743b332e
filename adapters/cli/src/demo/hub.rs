//! A slice is distributed, and withdrawn.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::future::pending;

use keelwatch_controllers::fleet::{Hub, crds};
use keelwatch_sim::{Cluster, Env};
use serde_json::{Value, json};

use super::act::{Act, connect};
use super::journal::Journal;
use super::user::{Edit, items, object, text};
use super::words::list;

const GROUP: &str = "networking.fleet.azure.com";
const API_VERSION: &str = "networking.fleet.azure.com/v1alpha1";
const IN_USE_BY: &str = "networking.fleet.azure.com/service-in-use-by";
const MEMBER: &str = "fleet-member-";
const EXPORTER: &str = "east";
const IMPORTERS: [&str; 2] = ["north", "west"];

pub(crate) struct Distribution {
    journal: Journal,
    /// The members that have ever had a copy.
    served: RefCell<BTreeSet<String>>,
}

impl Act for Distribution {
    const COMMAND: &str = "fleet-hub";
    const PURPOSE: &str = "copies one cluster's EndpointSlice to the clusters that import it";
    const SAFETY: &str = "no copy exists unless a finalizer holds its export";
    const GOAL: &str = "each importer has an equal copy, and nobody else";

    fn new(journal: Journal) -> Self {
        Self { journal, served: RefCell::default() }
    }

    fn setting() -> Vec<Edit> {
        let namespace = |member| object("v1", "Namespace", &format!("{MEMBER}{member}"), json!({}));
        let namespaces = IMPORTERS.into_iter().chain([EXPORTER]).map(namespace);
        let mut service = imported_by(&IMPORTERS);
        service["status"] = json!({ "clusters": [{ "cluster": EXPORTER }] });
        let definitions = crds().into_iter().map(|crd| json!(crd));
        definitions.chain(namespaces).chain([service]).map(Edit::Create).collect()
    }

    fn steps() -> Vec<Vec<Edit>> {
        vec![
            vec![Edit::Create(slice())],
            vec![Edit::Merge(imported_by(&IMPORTERS[1..]))],
            vec![Edit::Delete(slice())],
        ]
    }

    async fn control(&self, env: Env) {
        let ((informers, discovery), clock) = (connect(&env), env.clock());
        let _hub = Hub::builder(env.client(), &informers, &discovery)
            .wall_clock(move || clock.now())
            .seed(env.seed())
            .start()
            .expect("the settings are valid");
        pending().await
    }

    fn observe(&self, cluster: &Cluster) {
        let (export, copies) = (export(cluster), copies(cluster));
        match &export {
            Some(export) => self.note_export(export, cluster),
            None if self.journal.has_noted("finalizer") => {
                let text = "takes its finalizer off, and the export is gone".into();
                self.journal.note(Self::COMMAND, "finalizer", text);
            }
            None => {}
        }
        let mut served = self.served.borrow_mut();
        served.extend(copies.keys().cloned());
        let holders = list(copies.keys());
        let text = match Vec::from_iter(served.iter().filter(|it| !copies.contains_key(*it))) {
            _ if served.is_empty() => return,
            left if left.is_empty() => format!("has distributed the slice to {holders}"),
            left if copies.is_empty() => format!("has withdrawn the slice from {}", list(left)),
            left => {
                format!("has withdrawn the slice from {}, and left it in {holders}", list(left))
            }
        };
        self.journal.note(Self::COMMAND, "copies", text);
    }

    fn is_safe(&self, cluster: &Cluster) -> Result<(), String> {
        match copies(cluster) {
            copies if copies.is_empty() || export(cluster).is_some_and(|it| is_held(&it)) => Ok(()),
            copies => Err(format!("no finalizer guards the copy in {}", list(copies.keys()))),
        }
    }

    fn is_done(&self, cluster: &Cluster) -> Result<(), String> {
        let wanted = match export(cluster) {
            Some(export) if is_deleted(&export) => return Err("the export is not gone".into()),
            Some(export) => {
                importers(cluster).into_iter().map(|it| (it, export["spec"].clone())).collect()
            }
            None => BTreeMap::new(),
        };
        match copies(cluster) {
            found if found == wanted => Ok(()),
            found => Err(format!("the copies are {}, not {}", json!(found), json!(wanted))),
        }
    }
}

impl Distribution {
    fn note_export(&self, export: &Value, cluster: &Cluster) {
        let exporter = text(export, "/spec/endpointSliceReference/clusterId");
        let text = match is_deleted(export) {
            true => format!("{exporter} deletes its export"),
            false => format!("{exporter} exports a slice, wanted in {}", list(importers(cluster))),
        };
        self.journal.note("cluster", "export", text);
        if is_held(export) {
            self.journal.note(Self::COMMAND, "finalizer", "puts a finalizer on the export".into());
        }
    }
}

fn slice() -> Value {
    let spec = json!({
        "addressType": "IPv4",
        "endpoints": [{ "addresses": ["10.0.0.1"] }],
        "ports": [{ "name": "http", "port": 8080, "protocol": "TCP" }],
        "endpointSliceReference": {
            "clusterId": EXPORTER,
            "kind": "EndpointSlice",
            "namespace": "default",
            "name": "cart",
            "namespacedName": "default/cart",
            "uid": "1",
            "resourceVersion": "1",
            "generation": 1,
        },
        "ownerServiceReference":
            { "namespace": "default", "name": "cart", "namespacedName": "default/cart" },
    });
    let place = format!("{MEMBER}{EXPORTER}/cart");
    object(API_VERSION, "EndpointSliceExport", &place, json!({ "spec": spec }))
}

fn imported_by(members: &[&str]) -> Value {
    let members = BTreeMap::from_iter(members.iter().map(|it| (format!("{MEMBER}{it}"), it)));
    let annotations = json!({ IN_USE_BY: json!({ "MemberClusters": members }).to_string() });
    let rest = json!({ "metadata": { "annotations": annotations } });
    object(API_VERSION, "ServiceImport", "default/cart", rest)
}

fn export(cluster: &Cluster) -> Option<Value> {
    cluster.list_json(GROUP, "endpointsliceexports").pop()
}

fn is_held(export: &Value) -> bool {
    !items(export, "/metadata/finalizers").is_empty()
}

fn is_deleted(export: &Value) -> bool {
    !text(export, "/metadata/deletionTimestamp").is_empty()
}

fn importers(cluster: &Cluster) -> Vec<String> {
    let service = cluster.list_json(GROUP, "serviceimports").pop().unwrap_or_default();
    let annotation = service["metadata"]["annotations"][IN_USE_BY].as_str().unwrap_or_default();
    let users: Value = serde_json::from_str(annotation).unwrap_or_default();
    let members = users["MemberClusters"].as_object().into_iter().flatten();
    members.filter_map(|(_, member)| Some(member.as_str()?.into())).collect()
}

/// The spec of each copy, by its member.
fn copies(cluster: &Cluster) -> BTreeMap<String, Value> {
    let copies = cluster.list_json(GROUP, "endpointsliceimports").into_iter();
    let member = |copy: &Value| text(copy, "/metadata/namespace").replace(MEMBER, "");
    copies.map(|mut copy| (member(&copy), copy["spec"].take())).collect()
}
