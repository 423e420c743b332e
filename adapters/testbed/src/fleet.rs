//! The objects of a fleet's hub, written as its members and its other controllers would.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{Admin, Shop};

const API_VERSION: &str = "networking.fleet.azure.com/v1alpha1";

/// A hub whose members have the namespaces `fleet-member-NAME`, and whose Services are in `default`.
#[derive(Clone, Debug)]
pub struct Fleet(pub Admin);

impl Fleet {
    /// The annotation that names a Service's importers.
    pub const IN_USE_BY: &str = "networking.fleet.azure.com/service-in-use-by";
    /// The hub's finalizer.
    pub const FINALIZER: &str = "networking.fleet.azure.com/endpointsliceexport-cleanup";

    /// The namespace of a member.
    pub fn member(&self, name: &str) -> Shop {
        Shop::new(self.0.clone(), &format!("fleet-member-{name}"))
    }

    /// Creates the namespaces of members.
    pub async fn admit(&self, members: &[&str]) {
        for name in members {
            self.0.namespace(&format!("fleet-member-{name}")).await;
        }
    }

    /// The spec of a slice of `service` that `member` exports.
    pub fn spec(member: &str, service: &str, addresses: &[&str]) -> Value {
        json!({
            "addressType": "IPv4",
            "endpoints": Value::from_iter(addresses.iter().map(|it| json!({ "addresses": [it] }))),
            "ports": [{ "name": "http", "port": 8080, "protocol": "TCP" }],
            "endpointSliceReference": {
                "clusterId": member, "kind": "EndpointSlice", "namespace": "default", "name": "slice",
                "namespacedName": "default/slice", "uid": "0", "resourceVersion": "1", "generation": 1,
            },
            "ownerServiceReference": { "namespace": "default", "name": service, "namespacedName": format!("default/{service}") },
        })
    }

    /// Creates an `EndpointSliceExport` or `EndpointSliceImport` of `member`, or merges `spec` into it.
    pub async fn put(&self, kind: &str, member: &str, name: &str, spec: Value) {
        let object = json!({ "apiVersion": API_VERSION, "kind": kind, "metadata": { "name": name }, "spec": spec });
        self.member(member).put(&format!("{}s", kind.to_lowercase()), object).await;
    }

    /// Sets the `accepted` exporters of `service`, and its annotation.
    pub async fn share(&self, service: &str, accepted: &[&str], annotation: Option<String>) {
        let (shop, annotations) =
            (Shop::new(self.0.clone(), "default"), json!({ Self::IN_USE_BY: annotation }));
        let path = shop.path(&format!("serviceimports/{service}"));
        shop.put("serviceimports", json!({ "apiVersion": API_VERSION, "kind": "ServiceImport", "metadata": { "name": service } })).await;
        self.0.patch(&path, json!({ "metadata": { "annotations": annotations } })).await;
        let clusters = Value::from_iter(accepted.iter().map(|it| json!({ "cluster": it })));
        self.0
            .patch(&format!("{path}/status"), json!({ "status": { "clusters": clusters } }))
            .await;
    }

    /// The annotation that names these members as importers.
    pub fn importers(members: &[&str]) -> Option<String> {
        let members =
            BTreeMap::from_iter(members.iter().map(|it| (format!("fleet-member-{it}"), it)));
        Some(json!({ "MemberClusters": members }).to_string())
    }
}
