//! Services, Pods and slices, written as the kubelet and the slice controller would.

use http::{Method, Request};
use serde_json::{Value, json};

use crate::Admin;

const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

/// One namespace, whose Services all select `app=web` and have ports 80 (`http`) and 443 (`https`).
#[derive(Clone, Debug)]
pub struct Shop {
    /// What it makes its requests with.
    pub admin: Admin,
    namespace: String,
}

impl Shop {
    /// The annotation that asks for groups.
    pub const REQUEST: &str = "keelwatch.dev/endpoint-groups";
    /// The annotation that says which exist.
    pub const STATUS: &str = "keelwatch.dev/endpoint-groups-status";
    /// The readiness gate.
    pub const GATE: &str = "keelwatch.dev/endpoint-group-ready";

    /// The namespace of this name, which must exist.
    pub fn new(admin: Admin, namespace: &str) -> Self {
        Self { admin, namespace: namespace.into() }
    }

    /// The path of a collection, such as `pods`, or of an object, such as `pods/a`.
    pub fn path(&self, rest: &str) -> String {
        let root = match rest.split('/').next().unwrap() {
            "nodes" => return format!("/api/v1/{rest}"),
            "customresourcedefinitions" => return rest.replace("customresourcedefinitions", CRDS),
            "endpointgroups" => "/apis/keelwatch.dev/v1",
            "endpointsliceexports" | "endpointsliceimports" | "serviceimports" => {
                "/apis/networking.fleet.azure.com/v1alpha1"
            }
            "endpointslices" => "/apis/discovery.k8s.io/v1",
            "ingresses" => "/apis/networking.k8s.io/v1",
            _ => "/api/v1",
        };
        format!("{root}/namespaces/{}/{rest}", self.namespace)
    }

    /// An object or a list, or null if there is none.
    pub async fn get(&self, rest: &str) -> Value {
        self.if_found(Method::GET, &self.path(rest), &Value::Null).await.unwrap_or_default()
    }

    async fn if_found(&self, method: Method, path: &str, body: &Value) -> Option<Value> {
        match self.admin.request(method, path, body).await {
            Err(kube::Error::Api(status)) if status.code == 404 => None,
            found => Some(found.unwrap()),
        }
    }

    /// Creates an object, or merges it into the one that exists.
    pub async fn put(&self, plural: &str, object: Value) {
        let path = self.path(&format!("{plural}/{}", object["metadata"]["name"].as_str().unwrap()));
        // Its last finalizer may come off between the two requests.
        if self.admin.status_of(&path).await == Some(404)
            || self.if_found(Method::PATCH, &path, &object).await.is_none()
        {
            self.admin.create(&self.path(plural), object).await;
        }
    }

    /// Deletes an object at once, if it exists.
    pub async fn remove(&self, rest: &str) {
        if !self.get(rest).await.is_null() {
            let path = format!("{}?gracePeriodSeconds=0", self.path(rest));
            self.if_found(Method::DELETE, &path, &Value::Null).await;
        }
    }

    /// Creates a node, or changes its zone and address.
    pub async fn node(&self, name: &str, zone: &str, address: &str) {
        let metadata = json!({ "name": name, "labels": { "topology.kubernetes.io/zone": zone } });
        self.put("nodes", json!({ "metadata": metadata })).await;
        let status =
            json!({ "status": { "addresses": [{ "type": "InternalIP", "address": address }] } });
        self.admin.patch(&self.path(&format!("nodes/{name}/status")), status).await;
    }

    /// Creates a Service, or changes its annotations.
    pub async fn service(&self, name: &str, annotations: Value) {
        let port = |name, number| json!({ "name": name, "port": number, "targetPort": name });
        let spec = json!({ "selector": { "app": "web" }, "ports": [port("http", 80), port("https", 443)] });
        self.put(
            "services",
            json!({ "metadata": { "name": name, "annotations": annotations }, "spec": spec }),
        )
        .await;
    }

    /// Creates a running Pod that declares `gate`.
    pub async fn pod(&self, name: &str, address: &str, node: &str, gate: &str) {
        let spec = json!({ "nodeName": node, "readinessGates": [{ "conditionType": gate }] });
        self.pod_with(name, address, spec).await;
    }

    /// Creates a running Pod whose spec has one container besides.
    pub async fn pod_with(&self, name: &str, address: &str, mut spec: Value) {
        spec["containers"] = json!([{ "name": "web", "image": "web" }]);
        self.put(
            "pods",
            json!({ "metadata": { "name": name, "labels": { "app": "web" } }, "spec": spec }),
        )
        .await;
        let conditions = json!([{ "type": "ContainersReady", "status": "True" }]);
        let status = json!({ "phase": "Running", "podIP": address, "podIPs": [{ "ip": address }], "conditions": conditions });
        self.admin
            .patch(&self.path(&format!("pods/{name}/status")), json!({ "status": status }))
            .await;
    }

    /// Sets the one slice of `service`, whose ports are 8080 and 8443. Each Pod has its name, its
    /// address and whether it is terminating.
    pub async fn slice(&self, service: &str, pods: &[(impl AsRef<str>, impl AsRef<str>, bool)]) {
        let endpoints = pods.iter().map(|(name, address, terminating)| {
            json!({
                "addresses": [address.as_ref()],
                "conditions": { "ready": false, "terminating": terminating },
                "targetRef": { "kind": "Pod", "namespace": self.namespace, "name": name.as_ref() },
            })
        });
        let slice = json!({
            "metadata": { "name": service, "labels": { "kubernetes.io/service-name": service } },
            "addressType": "IPv4",
            "ports": [{ "name": "http", "port": 8080 }, { "name": "https", "port": 8443 }],
            "endpoints": Value::from_iter(endpoints),
        });
        self.put("endpointslices", slice).await;
    }

    /// Sets one condition of a Pod or a node and keeps the others, as the kubelet does.
    pub async fn set_condition(&self, rest: &str, condition: Value) {
        let patch = json!({ "status": { "conditions": [condition] } });
        let request = Request::patch(self.path(&format!("{rest}/status")))
            .header("content-type", "application/strategic-merge-patch+json");
        let request = request.body(patch.to_string().into()).unwrap();
        self.admin.client().request::<Value>(request).await.unwrap();
    }

    /// The condition of this type of an object, or null.
    pub async fn condition(&self, rest: &str, kind: &str) -> Value {
        let conditions = self.get(rest).await["status"]["conditions"].take();
        conditions
            .as_array()
            .into_iter()
            .flatten()
            .find(|it| it["type"] == kind)
            .cloned()
            .unwrap_or_default()
    }

    /// Our Events on a Service, as `Reason: message`.
    pub async fn events(&self, service: &str) -> Vec<String> {
        let events = self.get("events").await;
        let own = events["items"]
            .as_array()
            .unwrap()
            .iter()
            // The server's repair of cluster IPs warns of some new Services, and gives no source.
            .filter(|it| it["source"]["component"].is_string())
            .filter(|it| it["involvedObject"]["name"] == service);
        own.map(|it| {
            format!("{}: {}", it["reason"].as_str().unwrap(), it["message"].as_str().unwrap())
        })
        .collect()
    }
}
