//! Copies with fields that cannot change, on kube-apiserver.

use http::Method;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim, Pod, Secret};
use keelwatch_controllers::fanout::{
    Collection, Content, Copies, Demand, Fanout, Originals, Target,
};
use keelwatch_kube::Object;
use keelwatch_testbed::{ControlPlane, eventually};
use kube::core::{ApiResource, DynamicObject, Resource};
use tokio::task::JoinSet;

use super::*;

/// A fan-out of one kind into a namespace of its own. Its source is a ConfigMap that holds the content
/// as text, so that it can ask for anything.
struct Copier {
    source: Shop,
    target: Shop,
    namespace: &'static str,
    collection: String,
    fanout: Fanout<Content>,
    running: JoinSet<()>,
}

impl Copier {
    async fn start<K: Resource<DynamicType = ()>>(
        namespace: &'static str,
        fields: &'static [&str],
    ) -> Self {
        let (admin, home) = (ControlPlane::shared().await.admin(), format!("{namespace}-source"));
        admin.namespace(namespace).await;
        admin.namespace(&home).await;
        let [source, target] = [&home, namespace].map(|name| Shop::new(admin.clone(), name));
        let demand = move |map: &Object| {
            if map.metadata().key().namespace() != Some(&home) {
                return Demand::Nothing;
            }
            let content = text(&map.decode().unwrap(), "/data/content").parse().unwrap();
            Demand::Copies(Content::of(&content, fields), [Target::new("here", namespace)].into())
        };
        let (name, resource) = (format!("example.io/{namespace}"), ApiResource::erase::<K>(&()));
        let collection = DynamicObject::url_path(&resource, Some(namespace));
        let maps = Collection::new(admin.client(), ApiResource::erase::<ConfigMap>(&()));
        let fanout = Fanout::builder(Originals::new(maps, &name, demand)).build();
        fanout.join("here", Copies::new(Collection::new(admin.client(), resource), name, fields));
        let mut copier =
            Self { source, target, namespace, collection, fanout, running: JoinSet::new() };
        copier.restart().await;
        copier
    }

    async fn restart(&mut self) {
        self.running.shutdown().await;
        let fanout = self.fanout.clone();
        self.running.spawn(async move { fanout.run().await });
    }

    async fn ask(&self, content: &Value) {
        let data = json!({ "content": content.to_string() });
        self.source.put("configmaps", json!({ "metadata": { "name": "x" }, "data": data })).await;
    }

    async fn copy(&self) -> Value {
        let path = format!("{}/x", self.collection);
        self.target.admin.request(Method::GET, &path, &Value::Null).await.unwrap_or_default()
    }

    async fn edit(&self, patch: Value) {
        self.target.admin.patch(&format!("{}/x", self.collection), patch).await;
    }

    /// Waits until the copy has `value` at `pointer` and all is done, and returns its UID.
    async fn comes_to(&self, pointer: &str, value: Value) -> Value {
        eventually(&format!("{pointer} to be {value}"), async || {
            self.copy().await.pointer(pointer) == Some(&value)
                && self.fanout.status().is_some_and(|status| {
                    status.synced && status.clusters[0].synced && status.clusters[0].pending == 0
                })
        })
        .await;
        self.copy().await["metadata"]["uid"].take()
    }

    /// Asks for `content`, which must be reported in these `words` and leave the copy as it is.
    async fn is_refused(&self, content: &Value, words: &str) {
        let before = self.copy().await;
        self.ask(content).await;
        eventually(words, async || {
            assert_eq!(self.copy().await, before);
            let sources = self.fanout.status().unwrap().sources;
            sources
                .iter()
                .flat_map(|source| &source.problems)
                .any(|problem| problem.to_string().contains(words))
        })
        .await;
    }

    /// Has the server deny `operation` on Secrets in the target, and waits until `probe` is denied.
    async fn forbid(&self, operation: &str, expression: &str, probe: (Method, &str, Value)) {
        const ROOT: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolic";
        let (admin, name) =
            (&self.target.admin, format!("{}-{}", self.namespace, operation.to_lowercase()));
        let rule = json!({ "apiGroups": [""], "apiVersions": ["v1"], "operations": [operation], "resources": ["secrets"] });
        let selector = json!({ "matchLabels": { "kubernetes.io/metadata.name": self.namespace } });
        let constraints = json!({ "resourceRules": [rule], "namespaceSelector": selector });
        let policy = json!({ "matchConstraints": constraints, "validations": [{ "expression": expression }] });
        let binding = json!({ "policyName": name, "validationActions": ["Deny"] });
        for (ending, spec) in [("ies", policy), ("ybindings", binding)] {
            admin
                .create(
                    &format!("{ROOT}{ending}"),
                    json!({ "metadata": { "name": name }, "spec": spec }),
                )
                .await;
        }
        let (method, rest, body) = probe;
        let path = format!("{}{rest}?dryRun=All", self.collection);
        eventually("the policy", async || {
            admin.request(method.clone(), &path, &body).await.is_err()
        })
        .await;
    }
}

const SECRET: &[&str] = &["type", "data", "immutable"];

fn secret(class: &str, value: &str) -> Value {
    json!({ "type": class, "data": { "key": value } })
}

#[tokio::test]
async fn a_secret_whose_type_or_sealed_data_changes_is_replaced() {
    let copier = Copier::start::<Secret>("replaced", SECRET).await;
    copier.ask(&secret("Opaque", "MQ==")).await;
    let first = copier.comes_to("/data/key", json!("MQ==")).await;

    // Another's finalizer is waited for, and what belonged to the old copy goes with it.
    let theirs = json!({ "finalizers": ["example.io/theirs"], "labels": { "theirs": "1" } });
    copier.edit(json!({ "metadata": theirs })).await;
    copier.ask(&secret("example.io/new", "Mg==")).await;
    eventually("the deletion", async || {
        copier.copy().await["metadata"]["deletionTimestamp"].is_string()
    })
    .await;
    copier.edit(json!({ "metadata": { "finalizers": null } })).await;
    let second = copier.comes_to("/data/key", json!("Mg==")).await;
    let copy = copier.copy().await;
    assert!(
        second != first && copy["type"] == "example.io/new" && copy["metadata"]["labels"].is_null()
    );

    let sealed = |data| json!({ "type": "example.io/new", "immutable": true, "data": data });
    copier.ask(&sealed(json!({ "a": "MQ==", "b": "MQ==" }))).await;
    assert_eq!(copier.comes_to("/immutable", json!(true)).await, second);
    for data in [json!({ "a": "Mg==", "b": "MQ==" }), json!({ "a": "Mg==" })] {
        copier.ask(&sealed(data.clone())).await;
        copier.comes_to("/data", data).await;
    }
}

#[tokio::test]
async fn a_copy_stays_if_validation_admission_or_a_quota_would_refuse_its_replacement() {
    let copier = Copier::start::<Secret>("kept", SECRET).await;
    let (good, words) = (secret("Opaque", "MQ=="), "a new copy in its place would fail too");
    let recover = async || {
        copier.ask(&good).await;
        eventually("the recovery", async || copier.fanout.status().unwrap().sources.is_empty())
            .await;
        copier.comes_to("/data/key", json!("MQ==")).await
    };
    copier.ask(&good).await;
    let uid = copier.comes_to("/data/key", json!("MQ==")).await;

    copier.is_refused(&secret("kubernetes.io/tls", "Mg=="), words).await;
    recover().await;

    let banned = json!({ "metadata": { "name": "probe" }, "type": "example.io/banned" });
    copier.forbid("CREATE", "object.type != 'example.io/banned'", (Method::POST, "", banned)).await;
    copier.is_refused(&secret("example.io/banned", "Mg=="), words).await;
    recover().await;

    // A rule against updates is no reason to delete, though a new copy would pass.
    let change = secret("Opaque", "Mg==");
    copier
        .forbid("UPDATE", "object.data == oldObject.data", (Method::PATCH, "/x", change.clone()))
        .await;
    copier.is_refused(&change, "rejected: the server's message is left out").await;
    recover().await;

    let (target, one) = (&copier.target, json!({ "secrets": "1" }));
    target
        .put("resourcequotas", json!({ "metadata": { "name": "one" }, "spec": { "hard": one } }))
        .await;
    let full = json!({ "status": { "hard": one, "used": one } });
    target.admin.patch(&target.path("resourcequotas/one/status"), full).await;
    let (path, probe) =
        (target.path("secrets?dryRun=All"), json!({ "metadata": { "name": "probe" } }));
    eventually("the quota", async || {
        let answer = target.admin.request(Method::POST, &path, &probe).await;
        answer.is_err_and(|error| error.to_string().contains("exceeded quota"))
    })
    .await;
    copier.is_refused(&secret("example.io/new", "MQ=="), "a quota is used up").await;
    assert_eq!(recover().await, uid);

    target.remove("resourcequotas/one").await;
    copier.ask(&secret("example.io/new", "MQ==")).await;
    copier.comes_to("/type", json!("example.io/new")).await;
}

#[tokio::test]
async fn a_job_is_not_replaced_for_what_the_server_has_added_to_it() {
    let mut copier = Copier::start::<Job>("job", &["spec"]).await;
    let job = |parallelism: u8, mut pod: Value| {
        (pod["restartPolicy"], pod["containers"]) =
            (json!("Never"), json!([{ "name": "a", "image": "a" }]));
        json!({ "spec": { "parallelism": parallelism, "template": { "spec": pod } } })
    };
    copier.ask(&job(2, json!({ "hostname": "a" }))).await;
    let uid = copier.comes_to("/spec/parallelism", json!(2)).await;
    copier.restart().await;
    assert_eq!(copier.comes_to("/spec/parallelism", json!(2)).await, uid);
    copier.ask(&job(3, json!({ "hostname": "a" }))).await;
    assert_eq!(copier.comes_to("/spec/parallelism", json!(3)).await, uid);

    // A field that the source drops is ours, and this one is immutable.
    copier.ask(&job(4, json!({}))).await;
    assert_ne!(copier.comes_to("/spec/parallelism", json!(4)).await, uid);
    assert!(copier.copy().await["spec"]["template"]["spec"]["hostname"].is_null());
}

#[tokio::test]
async fn a_claim_is_not_replaced_for_having_been_bound() {
    let mut copier = Copier::start::<PersistentVolumeClaim>("claim", &["spec"]).await;
    let resources = json!({ "requests": { "storage": "1Gi" } });
    copier
        .ask(&json!({ "spec": { "accessModes": ["ReadWriteOnce"], "resources": resources } }))
        .await;
    let uid = copier.comes_to("/spec/resources", resources).await;
    let path = format!("{}/x?fieldManager=binder", copier.collection);
    copier.target.admin.patch(&path, json!({ "spec": { "volumeName": "disk" } })).await;
    copier.restart().await;
    assert_eq!(copier.comes_to("/spec/volumeName", json!("disk")).await, uid);
    assert!(copier.copy().await["metadata"]["deletionTimestamp"].is_null());

    let resources = json!({ "requests": { "storage": "1Gi" } });
    let shared = json!({ "spec": { "accessModes": ["ReadWriteMany"], "resources": resources } });
    copier.is_refused(&shared, "spec is immutable").await;
}

#[tokio::test]
async fn a_pod_is_replaced_only_if_its_source_is_known_to_have_changed() {
    let mut copier = Copier::start::<Pod>("injected", &["spec"]).await;
    let pod = |name| json!({ "spec": { "containers": [{ "name": name, "image": "a" }] } });
    copier.ask(&pod("a")).await;
    copier.comes_to("/spec/containers/0/name", json!("a")).await;

    // Stored copies have these, so they must not change.
    let annotations = json!({
        "example.io/injected": "v1 injected-source/x to injected",
        "keelwatch.dev/content": "v1 b284f8dcff204392940f721b3f10796a9335318b3955e0c87370209271ecdb12",
    });
    assert_eq!(copier.copy().await["metadata"]["annotations"], annotations);

    // The copy as admission would have made it, with a mount whose name is random.
    copier.running.shutdown().await;
    let mut mounted = pod("a");
    mounted["metadata"] = json!({ "name": "x", "annotations": annotations });
    mounted["spec"]["volumes"] = json!([{ "name": "token-x7k2p", "emptyDir": {} }]);
    mounted["spec"]["containers"][0]["volumeMounts"] =
        json!([{ "name": "token-x7k2p", "mountPath": "/token" }]);
    copier.target.remove("pods/x").await;
    let made = copier.target.admin.create(&copier.collection, mounted).await;
    copier.restart().await;
    let uid = copier.comes_to("/spec/volumes/0/name", json!("token-x7k2p")).await;
    assert_eq!(uid, made["metadata"]["uid"]);

    copier.running.shutdown().await;
    copier.edit(json!({ "metadata": { "annotations": { "keelwatch.dev/content": null } } })).await;
    copier.restart().await;
    eventually("the status", async || copier.fanout.status().is_some()).await;
    copier.is_refused(&pod("b"), "may not change fields").await;
}

#[tokio::test]
async fn a_pod_is_not_replaced_for_what_admission_has_made_of_it() {
    let mut copier = Copier::start::<Pod>("pod", &["spec"]).await;
    let limits = json!({ "limits": [{ "type": "Container", "default": { "cpu": "1" } }] });
    copier
        .target
        .put("limitranges", json!({ "metadata": { "name": "cpu" }, "spec": limits }))
        .await;
    let pod = |name| json!({ "spec": { "containers": [{ "name": name, "image": "a" }] } });
    let (path, mut probe) = (copier.target.path("pods?dryRun=All"), pod("probe"));
    probe["metadata"] = json!({ "name": "probe" });
    let cpu = "/spec/containers/0/resources/limits/cpu";
    eventually("the limit", async || {
        copier.target.admin.create(&path, probe.clone()).await.pointer(cpu).is_some()
    })
    .await;

    copier.ask(&pod("a")).await;
    let uid = copier.comes_to(cpu, json!("1")).await;
    copier.restart().await;
    assert_eq!(copier.comes_to(cpu, json!("1")).await, uid);
    copier.ask(&pod("b")).await;
    assert_ne!(copier.comes_to("/spec/containers/0/name", json!("b")).await, uid);
}
