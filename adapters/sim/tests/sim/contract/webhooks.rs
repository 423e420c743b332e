//! One router serves both servers: the simulator in process, and the real one over loopback.

use std::sync::Arc;

use axum::Router;
use axum::extract::Path;
use axum::routing::post as on_post;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;

use super::pair::*;

const CONFIGURATIONS: &str = "/apis/admissionregistration.k8s.io/v1";

/// The path and the request of each admission review.
type Seen = Arc<Mutex<Vec<Value>>>;

/// Does as the path says. An annotation named `do` makes `/judge` misbehave.
fn respond(path: &str, request: &Value) -> Value {
    let (object, mut response) =
        (&request["object"], json!({ "uid": request["uid"], "allowed": true }));
    let add = |path: &str, value: Value| {
        json!([{ "op": "add", "path": path, "value": value }]).to_string()
    };
    let extra = match (path, object["metadata"]["annotations"]["do"].as_str()) {
        ("convert", _) => return convert(request),
        ("copy", _) if object["spec"]["size"].is_number() => {
            let patch = add("/spec/note", object["spec"]["size"].to_string().into());
            json!({ "patchType": "JSONPatch", "patch": STANDARD.encode(patch) })
        }
        // kube sends a patch as a list of numbers.
        ("default", _) if object["spec"].is_object() && object["spec"]["size"].is_null() => {
            json!({ "patchType": "JSONPatch", "patch": add("/spec/size", 3.into()).into_bytes() })
        }
        ("judge", Some("deny")) => json!({ "allowed": false, "status": { "message": "no" } }),
        ("judge", Some("invalid")) => {
            json!({ "allowed": false, "status": { "code": 422, "reason": "Invalid" } })
        }
        ("judge", Some("warn")) => json!({ "warnings": ["mind the \"gap\""] }),
        ("judge", Some("patch")) => {
            json!({ "patchType": "JSONPatch", "patch": STANDARD.encode("[]") })
        }
        ("judge", Some("uid")) => json!({ "uid": "another" }),
        _ => json!({}),
    };
    ::json_patch::merge(&mut response, &extra);
    response
}

/// `v2` calls `size` `count`, and has no way to say 13.
fn convert(request: &Value) -> Value {
    let (version, mut objects) = (&request["desiredAPIVersion"], request["objects"].clone());
    let is_up = version.as_str().unwrap().ends_with("v2");
    let (from, to) = if is_up { ("size", "count") } else { ("count", "size") };
    for object in objects.as_array_mut().unwrap() {
        if object["spec"]["count"] == 13 {
            return json!({ "uid": request["uid"], "result": { "status": "Failure", "message": "unlucky" } });
        }
        (object["apiVersion"], object["spec"]) =
            (version.clone(), json!({ to: object["spec"][from] }));
    }
    json!({ "uid": request["uid"], "result": { "status": "Success" }, "convertedObjects": objects })
}

fn router(seen: Seen) -> Router {
    let answer = move |Path(path): Path<String>, body: String| async move {
        let mut review: Value = serde_json::from_str(&body).unwrap();
        let request = review["request"].take();
        review["response"] = respond(&path, &request);
        if path != "convert" {
            seen.lock().push(json!({ "path": path, "request": request }));
        }
        ([("content-type", "application/json")], review.to_string())
    };
    Router::new().route("/{path}", on_post(answer))
}

struct Served {
    pair: Pair,
    seen: [Seen; 2],
    client_config: Value,
}

impl Served {
    async fn new(case: &str) -> Self {
        let (pair, seen) = (Pair::new(case).await, [Seen::default(), Seen::default()]);
        pair.cluster.serve_webhooks(router(seen[0].clone()));
        let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let key = PrivatePkcs8KeyDer::from(issued.signing_key.serialize_der());
        #[allow(deprecated, reason = "the workspace builds no other provider")]
        let provider = tokio_rustls::rustls::crypto::ring::default_provider();
        let config = ServerConfig::builder_with_provider(Arc::new(provider));
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let config = config.with_single_cert(vec![issued.cert.der().clone()], key.into()).unwrap();
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        let (acceptor, router) = (TlsAcceptor::from(Arc::new(config)), router(seen[1].clone()));
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (stream, service) =
                    (acceptor.accept(stream), TowerToHyperService::new(router.clone()));
                tokio::spawn(async move {
                    let http = hyper::server::conn::http1::Builder::new();
                    http.serve_connection(TokioIo::new(stream.await.ok()?), service).await.ok()
                });
            }
        });
        let client_config = json!({ "url": url, "caBundle": STANDARD.encode(issued.cert.pem()) });
        Self { pair, seen, client_config }
    }

    fn at(&self, path: &str) -> Value {
        let url = format!("{}/{path}", self.client_config["url"].as_str().unwrap());
        with(&self.client_config, json!({ "url": url }))
    }

    fn hook(&self, path: &str, group: &str, resources: &[&str], rest: Value) -> Value {
        let hook = json!({
            "name": format!("{}.keelwatch.test", path.replace('/', ".")), "clientConfig": self.at(path),
            "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "namespaceSelector": { "matchLabels": { "kubernetes.io/metadata.name": self.pair.namespace } },
            "rules": [{ "apiGroups": [group], "apiVersions": ["v1"], "operations": ["*"], "resources": resources }],
        });
        with(&hook, rest)
    }

    async fn configure(&self, stage: &str, hooks: Value) {
        let configuration =
            json!({ "metadata": { "name": self.pair.namespace }, "webhooks": hooks });
        self.pair
            .add(&format!("{CONFIGURATIONS}/{stage}webhookconfigurations"), configuration)
            .await;
    }

    /// Sends `request`, and returns the paths of the reviews, on which both servers must agree.
    async fn expect(&mut self, code: u16, request: Request) -> (Value, Vec<String>) {
        self.seen.iter().for_each(|seen| seen.lock().clear());
        let reply = self.pair.expect(code, request.clone()).await;
        let [simulated, real] = self.seen.each_ref().map(|seen| last_attempt(&seen.lock()));
        assert_eq!(json!(simulated).to_string(), json!(real).to_string(), "{request:?}");
        (reply, real.iter().map(|seen| seen["path"].as_str().unwrap().to_owned()).collect())
    }
}

/// A busy server first tries an update on an older version from its cache.
fn last_attempt(reviews: &[Value]) -> Vec<Value> {
    let version =
        |seen: &Value| seen["request"]["oldObject"]["metadata"]["resourceVersion"].clone();
    let latest = reviews.last().map(version).unwrap_or_default();
    let is_outdated =
        |seen: &&Value| seen["request"]["operation"] == "UPDATE" && version(seen) != latest;
    reviews.iter().skip_while(is_outdated).map(essence).collect()
}

/// A review without the values that each server makes up.
fn essence(seen: &Value) -> Value {
    let mut seen = with(seen, json!({ "request": { "uid": null, "userInfo": { "uid": null } } }));
    for field in ["object", "oldObject"] {
        let metadata = seen["request"][field].get_mut("metadata").and_then(Value::as_object_mut);
        let Some(metadata) = metadata else { continue };
        metadata.remove("managedFields");
        for (name, value) in metadata {
            if ["uid", "resourceVersion", "creationTimestamp"].contains(&&**name) {
                *value = "made up".into();
            }
        }
    }
    seen
}

fn doing(name: &str, what: &str) -> Value {
    widget(name, json!({ "metadata": { "annotations": { "do": what } }, "spec": {} }))
}

#[tokio::test]
async fn webhooks_get_the_same_reviews_and_their_answers_count_alike() {
    let mut served = Served::new("webhooks").await;
    let hook = |path, resources: &[&str], rest| served.hook(path, GROUP, resources, rest);
    let picky = json!({
        "objectSelector": { "matchLabels": { "picky": "yes" } },
        "matchConditions": [{ "name": "big", "expression": "request.operation == 'UPDATE' && object.spec.size > 5" }],
    });
    let mutating = json!([
        hook("copy", &["widgets"], json!({ "reinvocationPolicy": "IfNeeded" })),
        hook("default", &["widgets"], json!({})),
        hook("picky", &["*"], picky),
        hook("not/there", &["widgets"], json!({ "failurePolicy": "Ignore" })),
    ]);
    let validating = json!([hook("judge", &["widgets", "widgets/status"], json!({}))]);
    served.configure("mutating", mutating).await;
    served.configure("validating", validating).await;
    let all = served.pair.widgets();
    let (a, trial) =
        (format!("{all}/a"), |what| post(&all, doing("trial", what)).query("dryRun=All"));
    served.pair.until(&trial("deny"), |code, _| code == 400).await;
    served.pair.until(&trial(""), |_, reply| reply["spec"]["size"] == 3).await;

    let (created, paths) = served.expect(201, post(&all, doing("a", ""))).await;
    assert_eq!(created["spec"], json!({ "mode": "slow", "size": 3, "note": "3" }));
    assert_eq!(paths, ["copy", "default", "copy", "judge"]);
    let label = json!({ "metadata": { "labels": { "picky": "yes" } } });
    assert_eq!(served.expect(200, merge(&a, label)).await.1, ["copy", "default", "judge"]);
    let grow = json!({ "spec": { "size": 6 } });
    assert_eq!(served.expect(200, merge(&a, grow)).await.1, ["copy", "default", "picky", "judge"]);
    let status = merge(&format!("{a}/status"), json!({ "status": { "phase": "Up" } }));
    assert_eq!(served.expect(200, status).await.1, ["judge"]);
    assert!(
        !served
            .expect(422, merge(&a, json!({ "spec": { "size": -1 } })))
            .await
            .1
            .contains(&"judge".into())
    );
    served.expect(201, apply(&format!("{all}/b"), "test", doing("b", ""))).await;
    served.expect(409, post(&all, doing("a", ""))).await;
    for (code, what) in [(400, "deny"), (422, "invalid"), (500, "patch"), (500, "uid")] {
        served.expect(code, trial(what)).await;
    }
    let background = json!({ "propagationPolicy": "Background" });
    assert_eq!(served.expect(200, delete(&a, background)).await.1, ["copy", "default", "judge"]);
    served.expect(200, delete(&all, json!({}))).await;

    for (side, seen) in served.pair.sides.iter().zip(&served.seen) {
        seen.lock().clear();
        let nameless =
            with(&doing("", "warn"), json!({ "metadata": { "name": null, "generateName": "c-" } }));
        let request = http::Request::post(&all).header("content-type", "application/json");
        let reply = side
            .client
            .send(request.body(nameless.to_string().into_bytes().into()).unwrap())
            .await
            .unwrap();
        assert_eq!(reply.headers()["warning"], r#"299 - "mind the \"gap\"""#);
        let created: Value =
            serde_json::from_slice(&reply.into_body().collect_bytes().await.unwrap()).unwrap();
        let seen = seen.lock();
        let (first, last) = (&seen[0]["request"], &seen.last().unwrap()["request"]);
        assert!(first["name"].is_null() && first["object"]["metadata"]["name"].is_null());
        for field in ["name", "uid"] {
            assert_eq!(last["object"]["metadata"][field], created["metadata"][field]);
        }
    }
}

#[tokio::test]
async fn a_scale_and_an_eviction_are_reviewed_in_place_of_their_objects() {
    let mut served = Served::new("reviewed").await;
    let resources = ["deployments", "deployments/scale", "pods", "pods/eviction"];
    let (pods, deployments) =
        (served.pair.path("v1", "pods"), served.pair.path("apps/v1", "deployments"));
    let (labels, spec) =
        (json!({ "app": "a" }), json!({ "containers": [{ "name": "a", "image": "a:1" }] }));
    let template = json!({ "metadata": { "labels": labels }, "spec": spec });
    let deployment =
        json!({ "spec": { "selector": { "matchLabels": labels }, "template": template } });
    served.pair.add(&deployments, object("apps/v1", "Deployment", "a", deployment)).await;
    served.pair.add(&pods, object("v1", "Pod", "a", template)).await;
    served.configure("validating", json!([served.hook("judge", "*", &resources, json!({}))])).await;
    let denied = json!({ "metadata": { "annotations": { "do": "deny" } } });
    served
        .pair
        .until(&merge(&format!("{pods}/a"), denied.clone()).query("dryRun=All"), |code, _| {
            code == 400
        })
        .await;

    let scale = merge(&format!("{deployments}/a/scale"), json!({ "spec": { "replicas": 2 } }));
    assert_eq!(served.expect(200, scale).await.1, ["judge"]);
    let eviction =
        |rest| post(&format!("{pods}/a/eviction"), object("policy/v1", "Eviction", "a", rest));
    assert_eq!(served.expect(400, eviction(denied)).await.1, ["judge"]);
    assert_eq!(served.expect(201, eviction(json!({}))).await.1, ["judge"]);
}

#[tokio::test]
async fn a_webhook_converts_for_reads_writes_watches_and_other_webhooks() {
    let (mut served, group) = (Served::new("conversion").await, "conversion.keelwatch.test");
    let version = |name: &str, field: &str| {
        let spec = json!({ "type": "object", "properties": { field: { "type": "integer" } } });
        let schema = json!({ "type": "object", "properties": { "spec": spec } });
        json!({ "name": name, "served": true, "storage": name == "v1", "schema": { "openAPIV3Schema": schema } })
    };
    let webhook =
        json!({ "clientConfig": served.at("convert"), "conversionReviewVersions": ["v1"] });
    let spec = json!({
        "versions": [version("v1", "size"), version("v2", "count")],
        "conversion": { "strategy": "Webhook", "webhook": webhook },
    });
    served.pair.add(CRDS, with(&widget_crd(group), json!({ "spec": spec }))).await;
    served
        .configure("validating", json!([served.hook("judge", group, &["widgets"], json!({}))]))
        .await;
    served.pair.narrow = |reply| {
        let items = reply.get_mut("items").and_then(Value::as_array_mut).into_iter().flatten();
        items.for_each(|item| *item = with(item, json!({ "metadata": { "managedFields": null } })));
        reply
            .get_mut("metadata")
            .and_then(Value::as_object_mut)
            .map(|map| map.remove("managedFields"));
    };
    let [v1, v2] =
        ["v1", "v2"].map(|version| served.pair.path(&format!("{group}/{version}"), "widgets"));
    let counting = |name, count: u8| {
        object(&format!("{group}/v2"), "Widget", name, json!({ "spec": { "count": count } }))
    };
    let denied =
        with(&counting("a", 1), json!({ "metadata": { "annotations": { "do": "deny" } } }));
    served.pair.until(&post(&v2, denied).query("dryRun=All"), |code, _| code == 400).await;

    let (created, paths) = served.expect(201, post(&v2, counting("a", 1))).await;
    assert_eq!((&created["spec"], &paths[..]), (&json!({ "count": 1 }), &["judge".to_owned()][..]));
    assert_eq!(served.seen[0].lock()[0]["request"]["object"]["spec"], json!({ "size": 1 }));
    let pair = &mut served.pair;
    assert_eq!(pair.expect(200, get(&format!("{v1}/a"))).await["spec"], json!({ "size": 1 }));
    pair.expect(200, merge(&format!("{v1}/a"), json!({ "spec": { "size": 2 } }))).await;
    assert_eq!(pair.expect(200, get(&v2)).await["items"][0]["spec"], json!({ "count": 2 }));
    pair.expect(200, merge(&format!("{v2}/a"), json!({ "spec": { "count": 3 } }))).await;
    assert_eq!(pair.cluster.list_json(group, "widgets")[0]["spec"], json!({ "count": 3 }));
    for side in &pair.sides {
        assert_eq!(side.raw(&post(&v2, counting("b", 13))).await.0, 500);
    }
    pair.expect(200, delete(&format!("{v2}/a"), json!({}))).await;
    pair.expect(201, post(&v2, counting("end", 4))).await;
    for side in &mut pair.sides {
        let events = side.events(&get(&v2).query("watch=true&resourceVersion=~list~")).await;
        assert_eq!(summary(&events), ["MODIFIED a", "DELETED a", "ADDED end"]);
        assert_eq!(
            Vec::from_iter(events.iter().map(|event| &event["object"]["spec"]["count"])),
            [3, 3, 4]
        );
    }
    // Or else the real server would go on calling a webhook that has gone.
    pair.expect(200, delete(&format!("{v2}/end"), json!({}))).await;
}
