use std::fmt;

use http::{Method, Request};
use kube::Client;
use kube::client::Body;
use serde_json::{Value, json};

use crate::{User, eventually};

const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";

/// Changes a cluster, in plain JSON.
#[derive(Clone)]
pub struct Admin(Client);

impl Admin {
    /// Makes its requests with `client`.
    pub fn new(client: Client) -> Self {
        Self(client)
    }

    /// The client that it uses.
    pub fn client(&self) -> Client {
        self.0.clone()
    }

    /// Makes a request that may fail. A `PATCH` is a merge patch.
    pub async fn request(&self, method: Method, path: &str, body: &Value) -> kube::Result<Value> {
        let media = if method == Method::PATCH {
            "application/merge-patch+json"
        } else {
            "application/json"
        };
        let body = if body.is_null() { Vec::new() } else { body.to_string().into() };
        let request = Request::builder().method(method).uri(path).header("content-type", media);
        self.0.request(request.body(body).unwrap()).await
    }

    /// The HTTP status of a GET, if the server answers.
    pub async fn status_of(&self, path: &str) -> Option<u16> {
        let response = self.0.send(Request::get(path).body(Body::empty()).unwrap()).await;
        Some(response.ok()?.status().as_u16())
    }

    /// Reads an object or a list.
    pub async fn get(&self, path: &str) -> Value {
        self.request(Method::GET, path, &Value::Null).await.unwrap()
    }

    /// Creates an object in `collection`.
    pub async fn create(&self, collection: &str, object: Value) -> Value {
        self.request(Method::POST, collection, &object).await.unwrap()
    }

    /// Creates an object that has only a name.
    pub async fn create_named(&self, collection: &str, name: &str) -> Value {
        self.create(collection, json!({ "metadata": { "name": name } })).await
    }

    /// Merges `patch` into an object.
    pub async fn patch(&self, path: &str, patch: Value) -> Value {
        self.request(Method::PATCH, path, &patch).await.unwrap()
    }

    /// Sets one label of an object.
    pub async fn label(&self, path: &str, name: &str, value: &str) -> Value {
        self.patch(path, json!({ "metadata": { "labels": { name: value } } })).await
    }

    /// Deletes an object.
    pub async fn delete(&self, path: &str) {
        self.request(Method::DELETE, path, &Value::Null).await.unwrap();
    }

    /// Creates a namespace, and returns the path of its ConfigMaps.
    pub async fn namespace(&self, name: &str) -> String {
        self.create_named("/api/v1/namespaces", name).await;
        format!("/api/v1/namespaces/{name}/configmaps")
    }

    /// Lets `user` list and watch ConfigMaps in `namespace`, and returns the binding's path.
    pub async fn grant_config_maps(&self, user: &User, namespace: &str, name: &str) -> String {
        let scope = format!("{RBAC}/namespaces/{namespace}");
        self.grant(user, (&scope, "Role"), name, ("", "configmaps")).await
    }

    /// Lets `user` list and watch everything in `group`, and returns the binding's path.
    pub async fn grant_group(&self, user: &User, group: &str) -> String {
        let name = format!("{}-{group}", user.name());
        self.grant(user, (RBAC, "ClusterRole"), &name, (group, "*")).await
    }

    async fn grant(
        &self,
        user: &User,
        (scope, role_kind): (&str, &str),
        name: &str,
        (group, resource): (&str, &str),
    ) -> String {
        let (role, metadata) =
            (format!("{scope}/{}", role_kind.to_lowercase()), json!({ "name": name }));
        let rules =
            json!([{ "apiGroups": [group], "resources": [resource], "verbs": ["list", "watch"] }]);
        self.create(&format!("{role}s"), json!({ "metadata": metadata, "rules": rules })).await;
        let binding = json!({
            "metadata": metadata,
            "roleRef": { "kind": role_kind, "name": name },
            "subjects": [{ "kind": "User", "name": user.name() }],
        });
        self.create(&format!("{role}bindings"), binding).await;
        format!("{role}bindings/{name}")
    }

    /// How many watches of the resources in `group` are open, by the server's own metrics.
    pub async fn open_watches(&self, group: &str) -> usize {
        let metrics = self.0.request_text(Request::get("/metrics").body(Vec::new()).unwrap()).await;
        let labels = [format!("group=\"{group}\""), "verb=\"WATCH\"".into()];
        let counts = |line: &&str| {
            line.starts_with("apiserver_longrunning_requests{")
                && labels.iter().all(|label| line.contains(label))
        };
        let value = |line: &str| line.rsplit(' ').next().unwrap().parse::<usize>().unwrap();
        metrics.unwrap().lines().filter(counts).map(value).sum()
    }

    /// Defines cluster-scoped `Widget`s in `group`, at `v1` and with any contents. Returns the
    /// path of the CRD.
    pub async fn define_widgets(&self, group: &str) -> String {
        let (name, names) =
            (format!("widgets.{group}"), json!({ "plural": "widgets", "kind": "Widget" }));
        let spec = json!({ "group": group, "scope": "Cluster", "names": names, "versions": versions(&["v1"]) });
        self.create(CRDS, json!({ "metadata": { "name": name }, "spec": spec })).await;
        self.await_widgets(group, "v1").await;
        format!("{CRDS}/{name}")
    }

    /// Deletes the definition of the widgets of `group`, and waits until it is gone.
    pub async fn undefine_widgets(&self, group: &str) {
        let path = format!("{CRDS}/widgets.{group}");
        self.delete(&path).await;
        eventually("a CRD to go", async || self.status_of(&path).await == Some(404)).await;
    }

    /// Serves the widgets of `group` at exactly these of `v1` and `v2`.
    pub async fn serve_widgets_at(&self, group: &str, served: &[&str]) {
        let patch = json!({ "spec": { "versions": versions(served) } });
        self.patch(&format!("{CRDS}/widgets.{group}"), patch).await;
        self.await_widgets(group, served[0]).await;
    }

    /// Creates a widget.
    pub async fn create_widget(&self, group: &str, name: &str, spec: Value) {
        let (api_version, metadata) = (format!("{group}/v1"), json!({ "name": name }));
        let widget = json!({ "apiVersion": api_version, "kind": "Widget", "metadata": metadata, "spec": spec });
        self.create(&format!("/apis/{api_version}/widgets"), widget).await;
    }

    async fn await_widgets(&self, group: &str, version: &str) {
        let path = format!("/apis/{group}/{version}/widgets");
        eventually("a CRD to be served", async || self.status_of(&path).await == Some(200)).await;
    }
}

fn versions(served: &[&str]) -> Value {
    let schema = json!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true });
    Value::from_iter(["v1", "v2"].map(|name| {
        let (served, storage) = (served.contains(&name), name == "v1");
        json!({ "name": name, "served": served, "storage": storage, "schema": { "openAPIV3Schema": schema } })
    }))
}

impl fmt::Debug for Admin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Admin")
    }
}
