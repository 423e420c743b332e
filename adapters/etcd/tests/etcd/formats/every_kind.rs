//! Every kind that the server stores, over protobuf and from etcd, against the server's own JSON.
//!
//! The samples would not pass validation, so they go straight into etcd. `scripts/test` also runs
//! this against the oldest Kubernetes in the table.

use std::collections::BTreeMap;

use http::Request;
use http_body_util::BodyExt;
use keelwatch_etcd::Range;
use keelwatch_kube::Informers;
use keelwatch_testbed::{PATIENCE, Proxy, User};
use keelwatch_wire::protobuf::{MEDIA_TYPE, is_known};
use kube::core::DynamicObject;

use super::samples::{FILLINGS, Sampler};
use super::*;

const SELECTOR: &str = "sample=yes";

struct Comparison {
    plane: ControlPlane,
    admin: Admin,
    proxy: Proxy,
    codec: Codec,
    /// How many objects were compared, and what differed.
    objects: usize,
    differences: Vec<String>,
}

#[tokio::test]
async fn every_kind_is_the_servers_json_over_protobuf_and_from_etcd() {
    let plane = ControlPlane::start(&[
        "--runtime-config=api/beta=true",
        "--feature-gates=AllBeta=true",
        "--watch-cache=false",
        // Its controller would crash on the samples.
        "--enable-priority-and-fairness=false",
    ])
    .await;
    let (admin, proxy) = (plane.admin(), Proxy::start(&plane, &User::admin()).await);
    let version = admin.get("/version").await["gitVersion"].take();
    let number = |at| text(&version).split(['.', '-', '+']).nth(at).unwrap().parse().unwrap();
    let codec = Codec::default().kubernetes_release(number(1), number(2));
    let mut comparison = Comparison {
        plane,
        admin: admin.clone(),
        proxy,
        codec,
        objects: 0,
        differences: Vec::new(),
    };

    let mut paths = vec!["api/v1".to_owned()];
    for group in members(&admin.get("/apis").await["groups"]) {
        let versions = members(&group["versions"]).iter();
        paths.extend(versions.map(|version| format!("apis/{}", text(&version["groupVersion"]))));
    }
    for path in paths {
        let (listing, document) = (format!("/{path}"), format!("/openapi/v3/{path}"));
        let (listing, document) = (admin.get(&listing).await, admin.get(&document).await);
        let api_version = text(&listing["groupVersion"]);
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        for entry in members(&listing["resources"]) {
            let resource =
                ResourceType::new(group, version, text(&entry["kind"]), text(&entry["name"]));
            if members(&entry["verbs"]).contains(&"watch".into()) {
                assert!(is_known(&resource), "{resource}");
                let namespace = (entry["namespaced"] == true).then_some("default");
                comparison.compare(resource, namespace, &document).await;
            }
        }
    }
    assert_eq!(comparison.differences, Vec::<String>::new());
    assert!(comparison.objects > 50 * FILLINGS.len(), "{}", comparison.objects);
    eprintln!("compared {} objects with Kubernetes {version}", comparison.objects);
}

impl Comparison {
    async fn compare(&mut self, resource: ResourceType, namespace: Option<&str>, document: &Value) {
        let identity = Identity::new(resource.clone());
        let identity = namespace.into_iter().fold(identity, Identity::with_namespace);
        let (path, prefix) = (path_of(&identity), prefix_of(&identity));
        // The server's own controller of APIServices cannot bear a name without a dot.
        let names = FILLINGS.map(|filling| format!("{filling:?}.example.io").to_lowercase());
        for (filling, name) in FILLINGS.into_iter().zip(&names) {
            let (key, path) = (format!("{prefix}{name}"), format!("{path}/{name}"));
            let mut sample = Sampler::object(document, &resource, filling);
            for (field, value) in [
                ("name", json!(name)),
                ("namespace", json!(namespace)),
                ("labels", json!({ "sample": "yes" })),
                ("selfLink", json!("")),
            ] {
                sample["metadata"][field] = value;
            }
            // Without a finalizer to hold it, the server's next write would delete it.
            if members(&sample["metadata"]["finalizers"]).is_empty() {
                sample["metadata"]["deletionTimestamp"] = Value::Null;
            }
            let etcd = self.plane.etcd();
            etcd.put(&key, sample.to_string().as_bytes()).await;
            // The server adds defaults as it reads, and more once protobuf has made empty lists absent.
            for _ in 0..2 {
                etcd.put(&key, &self.get(&path, MEDIA_TYPE).await).await;
            }
        }

        // The server's controllers write to a few kinds, so all three must be read at one version.
        let read_at_one_version = async || loop {
            let (served, stored) = (self.served(&resource).await, self.stored(&prefix).await);
            let mut expected = BTreeMap::new();
            for name in &names {
                let json = self.get(&format!("{path}/{name}"), "application/json").await;
                expected
                    .insert(name.clone(), String::from_utf8(json).unwrap().trim_end().to_owned());
            }
            let is_current = |object: &Object| {
                let member = format!(r#""resourceVersion":"{}""#, object.metadata().version());
                expected[object.metadata().name()].contains(&member)
            };
            if served.iter().chain(&stored).all(is_current) {
                break (served, stored, expected);
            }
        };
        let (served, stored, expected) = patiently("a quiet moment", read_at_one_version()).await;
        self.check("protobuf", &resource, served, &expected, true);
        self.check("etcd", &resource, stored, &expected, false);
        for name in &names {
            self.plane.etcd().delete(&format!("{prefix}{name}")).await;
        }
    }

    async fn served(&self, resource: &ResourceType) -> Vec<Object> {
        let (informers, before) = (Informers::new(self.proxy.client()), self.proxy.log().len());
        let informer =
            informers.select_resource::<DynamicObject>(resource).labels(SELECTOR).informer();
        informers.start();
        informer.wait_for_sync(PATIENCE).await.unwrap();
        let log = &self.proxy.log()[before..];
        assert!(log.iter().all(|answer| answer.is_protobuf || answer.uri == "/version"), "{log:?}");
        informer.state().unwrap().cached().map(|it| it.unwrap().object().clone()).collect()
    }

    async fn stored(&self, prefix: &str) -> Vec<Object> {
        let etcd =
            Etcd::builder([self.plane.etcd().url()]).codec(self.codec.clone()).build().unwrap();
        let selection = Selection::new(Range::prefix(prefix).unwrap()).labels(SELECTOR).unwrap();
        stored(&etcd, selection).await.unwrap().0
    }

    fn check(
        &mut self,
        way: &str,
        resource: &ResourceType,
        objects: Vec<Object>,
        expected: &BTreeMap<String, String>,
        is_bytewise: bool,
    ) {
        assert_eq!(objects.len(), expected.len(), "{resource} by {way}");
        self.objects += usize::from(is_bytewise) * objects.len();
        for object in objects {
            let (name, ours) = (object.metadata().name(), object.json());
            let theirs = &expected[name];
            let is_same = match is_bytewise {
                true => ours == *theirs,
                false => json_of(&object) == serde_json::from_str::<Value>(theirs).unwrap(),
            };
            if !is_same || object.metadata().is_incomplete() {
                let same = ours.chars().zip(theirs.chars()).take_while(|(a, b)| a == b).count();
                let around = |json: &str| {
                    String::from_iter(json.chars().skip(same.saturating_sub(60)).take(120))
                };
                let (ours, theirs) = (around(&ours), around(theirs));
                self.differences
                    .push(format!("{resource} {name} by {way}: {ours} is not {theirs}"));
            }
        }
    }

    async fn get(&self, path: &str, accept: &str) -> Vec<u8> {
        let request = Request::get(path).header("accept", accept).body(Vec::new().into()).unwrap();
        let (head, body) = self.admin.client().send(request).await.unwrap().into_parts();
        let body = body.collect().await.unwrap().to_bytes();
        assert!(head.status.is_success(), "{path}: {}", String::from_utf8_lossy(&body));
        body.into()
    }
}

/// Kinds that are not yet stable are under their plural, as nearly all others are.
fn prefix_of(identity: &Identity) -> String {
    let namespace = identity.namespace().map(|name| format!("{name}/")).unwrap_or_default();
    let usual = format!("/registry/{}/{namespace}", identity.resource().plural());
    Layout::default().select(identity).map_or(usual, |selection| selection.range().to_string())
}
