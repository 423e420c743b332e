//! Two servers driven in step.

use std::time::Duration;

use http_body_util::BodyExt;
use keelwatch_sim::Cluster;
use keelwatch_testbed::{ControlPlane, User, eventually, patiently};
use serde_json::{Value, json};

pub(super) use super::requests::*;

/// One server, and the values that it has made up.
///
/// Replies show `~rv3~` for the fourth version seen, and so on, which keeps "the same version as
/// before" comparable. `~list~` and `~continue~` are those of the last list. Requests may use all of
/// these.
pub(super) struct Side {
    pub(super) client: kube::Client,
    aliases: Vec<(String, String)>,
}

impl Side {
    async fn open(&self, request: &Request) -> http::Response<kube::client::Body> {
        let mut request = request.clone();
        if !matches!(request.method, "GET" | "DELETE") && !request.path.contains("fieldManager") {
            request = request.query("fieldManager=test");
        }
        let resolve = |text: String| {
            self.aliases.iter().rev().fold(text, |text, (alias, value)| text.replace(alias, value))
        };
        let body = if request.body.is_null() { String::new() } else { request.body.to_string() };
        let (uri, body) = (resolve(request.path), resolve(body));
        loop {
            let head = http::Request::builder().method(request.method).uri(&uri);
            let head = head.header("content-type", request.media).header("accept", request.accept);
            let sent = self.client.send(head.body(body.clone().into_bytes().into()).unwrap());
            match sent.await.unwrap() {
                // A real server says this while it fills its cache for a new CRD.
                busy if busy.status() == 429 && !uri.contains("/eviction") => {
                    tokio::time::sleep(Duration::from_millis(50)).await
                }
                response => return response,
            }
        }
    }

    /// The status and the body, as they came.
    pub(super) async fn raw(&self, request: &Request) -> (u16, Value) {
        let response = patiently("a reply", self.open(request)).await;
        let code = response.status().as_u16();
        let body = response.into_body().collect_bytes().await.unwrap();
        // An unknown path gets plain text from a real server.
        (code, serde_json::from_slice(&body).unwrap_or(json!({ "reason": "NotFound" })))
    }

    pub(super) async fn events(&mut self, request: &Request) -> Vec<Value> {
        let (mut body, mut bytes) = (self.open(request).await.into_body(), Vec::new());
        let mut events = Vec::new();
        while let Some(frame) = body.frame().await {
            bytes.extend(frame.unwrap().into_data().unwrap());
            while let Some(end) = bytes.iter().position(|byte| *byte == b'\n') {
                let line: Vec<u8> = bytes.drain(..=end).collect();
                let mut event: Value = serde_json::from_slice(&line).unwrap();
                let metadata = event["object"]["metadata"].clone();
                if event["type"] == "BOOKMARK" && metadata["annotations"].is_null() {
                    continue;
                } else if event["type"] == "BOOKMARK" {
                    event["object"]["metadata"]["resourceVersion"].take();
                }
                self.normalise(&mut event["object"]);
                events.push(event);
                if metadata["name"] == "end" || metadata["name"].is_null() {
                    return events;
                }
            }
        }
        panic!("the watch ended early, after {events:?}");
    }

    fn alias(&mut self, prefix: &str, value: &mut Value) {
        let Some(text) = value.as_str() else { return };
        let prefix = format!("~{prefix}");
        let mut family = self.aliases.iter().filter(|(alias, _)| alias.starts_with(&prefix));
        let fresh = format!("{prefix}{}~", family.clone().count());
        let alias =
            family.find(|(_, known)| known == text).map_or(fresh.clone(), |it| it.0.clone());
        if alias == fresh {
            self.aliases.push((fresh, text.into()));
        }
        *value = alias.into();
    }

    fn normalise(&mut self, body: &mut Value) {
        if body["status"] == "Failure" || body["kind"].is_null() && body["reason"].is_string() {
            // Wording is free, except for which manager conflicts over which field.
            let causes = body["details"]["causes"].as_array().into_iter().flatten();
            let conflicts = causes.filter(|cause| cause["reason"] == "FieldManagerConflict");
            let mut conflicts: Vec<_> =
                conflicts.map(|it| [&it["field"], &it["message"]]).collect();
            conflicts.sort_by_key(|conflict| json!(conflict).to_string());
            *body = json!({ "reason": body["reason"], "conflicts": conflicts });
        } else if body["kind"].as_str().is_some_and(|kind| kind.ends_with("List")) {
            for (field, alias) in [("resourceVersion", "~list~"), ("continue", "~continue~")] {
                let value = body["metadata"].as_object_mut().and_then(|map| map.remove(field));
                if let Some(value) =
                    value.as_ref().and_then(Value::as_str).filter(|it| !it.is_empty())
                {
                    self.aliases.push((alias.into(), value.into()));
                    body["metadata"][field] = alias.into();
                }
            }
            body["items"].as_array_mut().into_iter().flatten().for_each(|it| self.mask(it));
        } else {
            self.mask(body);
            if body["kind"] == "Service" {
                // A port that it has given up may be drawn again, by one server and not the other.
                let spec = body["spec"].to_string();
                let is_given_up = |alias: &str| alias.starts_with("~port") && !spec.contains(alias);
                for (_, port) in self.aliases.iter_mut().filter(|(alias, _)| is_given_up(alias)) {
                    port.clear();
                }
            }
        }
    }

    fn mask(&mut self, value: &mut Value) {
        for (name, child) in value.as_object_mut().into_iter().flatten() {
            match name.as_str() {
                "resourceVersion" => self.alias("rv", child),
                "uid" | "controller-uid" | "batch.kubernetes.io/controller-uid" => {
                    self.alias("uid", child);
                }
                "clusterIP" if child != "None" => self.alias("ip", child),
                "clusterIPs" if child[0] != "None" => self.alias("ip", &mut child[0]),
                "nodePort" | "healthCheckNodePort" => {
                    *child = child.to_string().into();
                    self.alias("port", child);
                }
                "disruptedPods" => {
                    child.as_object_mut().unwrap().values_mut().for_each(|time| drop(time.take()));
                }
                "creationTimestamp"
                | "deletionTimestamp"
                | "lastTransitionTime"
                | "lastPhaseTransitionTime"
                    if !child.is_null() =>
                {
                    *child = "2000-01-01T00:00:00Z".into();
                }
                "managedFields" => {
                    // Their order depends on which writes fell in the same second.
                    let entries = child.as_array_mut().unwrap();
                    entries
                        .iter_mut()
                        .for_each(|it| drop(it.as_object_mut().unwrap().remove("time")));
                    entries.sort_by_key(|it| {
                        json!([it["manager"], it["operation"], it["subresource"], it["apiVersion"]])
                            .to_string()
                    });
                }
                _ => self.mask(child),
            }
        }
        value.as_array_mut().into_iter().flatten().for_each(|item| self.mask(item));
    }
}

pub(super) struct Pair {
    pub(super) cluster: Cluster,
    pub(super) sides: [Side; 2],
    pub(super) namespace: String,
    /// Removes what the simulator does not claim to model, before replies are compared.
    pub(super) narrow: fn(&mut Value),
    history: Vec<String>,
}

impl Pair {
    /// Both servers get a namespace, which no other case may use, and the `Widget` CRD.
    pub(super) async fn new(namespace: &str) -> Self {
        Self::on(ControlPlane::shared().await, namespace).await
    }

    pub(super) async fn on(plane: &ControlPlane, namespace: &str) -> Self {
        let cluster = Cluster::new(0);
        // The real control plane has no controller manager either.
        cluster.pause_collector();
        let clients = [cluster.client(), plane.client(&User::admin())];
        let sides = clients.map(|client| Side { client, aliases: Vec::new() });
        let namespace = format!("contract-{namespace}");
        let pair = Self { cluster, sides, namespace, narrow: |_| {}, history: Vec::new() };
        for side in &pair.sides {
            let namespace = json!({ "metadata": { "name": pair.namespace } });
            assert_eq!(side.raw(&post("/api/v1/namespaces", namespace)).await.0, 201);
            assert!(matches!(side.raw(&post(CRDS, widget_crd(GROUP))).await.0, 201 | 409));
        }
        pair.until(&get(&pair.widgets()), |code, _| code == 200).await;
        pair
    }

    pub(super) fn path(&self, api_version: &str, plural: &str) -> String {
        let root = if api_version == "v1" { "api" } else { "apis" };
        format!("/{root}/{api_version}/namespaces/{}/{plural}", self.namespace)
    }

    pub(super) fn config_maps(&self) -> String {
        self.path("v1", "configmaps")
    }

    pub(super) fn widgets(&self) -> String {
        self.path(&format!("{GROUP}/v1"), "widgets")
    }

    /// Keeps the version of the last list under another alias.
    pub(super) fn remember_list(&mut self, alias: &str) {
        for side in &mut self.sides {
            let (_, version) = side.aliases.iter().rfind(|it| it.0 == "~list~").unwrap();
            side.aliases.push((alias.into(), version.clone()));
        }
    }

    /// Waits for something that a real server does in the background.
    pub(super) async fn until(&self, request: &Request, done: impl Fn(u16, &Value) -> bool) {
        for side in &self.sides {
            eventually(&request.path, async || {
                let (code, body) = side.raw(request).await;
                done(code, &body)
            })
            .await;
        }
    }

    /// The answer on which both servers agree.
    pub(super) async fn send(&mut self, request: Request) -> (u16, Value) {
        let (mut answers, mut messages) = (Vec::new(), Vec::new());
        for side in &mut self.sides {
            let (code, mut body) = side.raw(&request).await;
            messages.push(format!("{code} {}", body["message"]));
            (self.narrow)(&mut body);
            side.normalise(&mut body);
            answers.push(json!({ "code": code, "body": body }));
        }
        let Request { method, path, media, body, .. } = request;
        self.history
            .push(format!("{method} {path} {media} {body}\n    -> {}", messages.join(" | ")));
        self.compare(&answers[0], &answers[1]);
        (answers[0]["code"].as_u64().unwrap() as u16, answers[0]["body"].take())
    }

    pub(super) async fn expect(&mut self, code: u16, request: Request) -> Value {
        let (actual, body) = self.send(request).await;
        assert_eq!(actual, code, "{}", self.history.last().unwrap());
        body
    }

    /// Both servers must call the write invalid, and find the same kind of fault with `field`.
    pub(super) async fn refuse(&self, field: &str, request: Request) {
        let (mut faults, mut replies) = (Vec::new(), String::new());
        for side in &self.sides {
            let (code, body) = side.raw(&request).await;
            let mut causes = body["details"]["causes"].as_array().into_iter().flatten();
            let cause = causes.find(|cause| cause["field"] == field);
            faults.push(cause.filter(|_| code == 422).map(|cause| cause["reason"].clone()));
            replies += &format!("\n{code} {}", body["details"]["causes"]);
        }
        assert!(
            faults[0].is_some() && faults[0] == faults[1],
            "{field}: {}{replies}",
            request.body
        );
    }

    /// The events on which both agree, up to an object named `end`, an error or the bookmark that
    /// ends a streaming list.
    pub(super) async fn watch(&mut self, request: Request) -> Vec<Value> {
        let request = request.query("watch=true");
        let simulated = patiently("events", self.sides[0].events(&request)).await;
        let real = patiently("events", self.sides[1].events(&request)).await;
        self.history.push(format!("GET {}", request.path));
        self.compare(&json!(simulated), &json!(real));
        simulated
    }

    fn compare(&self, simulated: &Value, real: &Value) {
        let mut found = Vec::new();
        differences(String::new(), Some(simulated), Some(real), &mut found);
        found.truncate(8);
        assert!(found.is_empty(), "{}\n{}", self.history.join("\n"), found.join("\n"));
    }
}

fn differences(
    path: String,
    simulated: Option<&Value>,
    real: Option<&Value>,
    out: &mut Vec<String>,
) {
    match (simulated, real) {
        _ if simulated == real => {}
        (Some(Value::Object(a)), Some(Value::Object(b))) => {
            for key in a.keys().chain(b.keys().filter(|key| !a.contains_key(*key))) {
                differences(format!("{path}/{key}"), a.get(key), b.get(key), out);
            }
        }
        (Some(Value::Array(a)), Some(Value::Array(b))) => {
            for index in 0..a.len().max(b.len()) {
                differences(format!("{path}/{index}"), a.get(index), b.get(index), out);
            }
        }
        _ => {
            let [simulated, real] =
                [simulated, real].map(|it| it.map_or("absent".into(), Value::to_string));
            out.push(format!("DIFFERENT {path}: simulated {simulated}, real {real}"));
        }
    }
}

/// `ADDED a`, `DELETED b` and so on.
pub(super) fn summary(events: &[Value]) -> Vec<String> {
    let line = |event: &Value| {
        let name = event["object"]["metadata"]["name"].as_str().unwrap_or_default();
        format!("{} {name}", event["type"].as_str().unwrap()).trim().to_owned()
    };
    events.iter().map(line).collect()
}

pub(super) fn names(list: &Value) -> Vec<&str> {
    let items = list["items"].as_array().into_iter().flatten();
    items.map(|item| item["metadata"]["name"].as_str().unwrap()).collect()
}
