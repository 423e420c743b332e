//! Names, finalizers and owners, whose rules differ from kind to kind.

use serde_json::{Value, json};

use super::builtins::common_kinds;
use super::pair::*;

/// Creates and says whether both servers took it, or both called it invalid.
async fn is_accepted(pair: &mut Pair, path: &str, object: Value) -> bool {
    let (code, _) = pair.send(post(path, object).query("dryRun=All")).await;
    assert!(matches!(code, 201 | 422), "{code}");
    code == 201
}

fn status_only(body: &mut Value) {
    *body = json!({});
}

#[tokio::test]
async fn each_kind_has_its_own_rule_for_names() {
    let mut pair = Pair::new("names").await;
    pair.narrow = status_only;
    let [n52, n53, n63, n64] = [52, 53, 63, 64].map(|length| "a".repeat(length));
    for (api_version, kind, plural, rest) in common_kinds() {
        let (all, mut refused) = (pair.path(api_version, plural), Vec::new());
        for name in ["1a", "a.b", "A:b", &n52, &n53, &n63, &n64] {
            if !is_accepted(&mut pair, &all, object(api_version, kind, name, rest.clone())).await {
                refused.push(name);
            }
        }
        let expected: &[&str] = match kind {
            "Service" => &["1a", "a.b", "A:b", &n64],
            "StatefulSet" => &["a.b", "A:b", &n64],
            "Job" => &["A:b", &n64],
            "CronJob" => &["A:b", &n53, &n63, &n64],
            "Role" | "RoleBinding" | "PodDisruptionBudget" => &[],
            _ => &["A:b"],
        };
        assert_eq!(refused, expected, "{kind}");
    }

    let (.., mut manual) = common_kinds().into_iter().find(|it| it.1 == "Job").unwrap();
    manual["spec"]["manualSelector"] = true.into();
    manual["spec"]["selector"]["matchLabels"] =
        manual["spec"]["template"]["metadata"]["labels"].clone();
    let jobs = pair.path("batch/v1", "jobs");
    assert!(is_accepted(&mut pair, &jobs, object("batch/v1", "Job", &n64, manual)).await);
}

#[tokio::test]
async fn most_built_in_kinds_refuse_a_finalizer_without_a_slash() {
    let mut pair = Pair::new("bare-finalizers").await;
    pair.narrow = status_only;
    let custom = format!("{GROUP}/v1");
    let mut kinds = common_kinds();
    kinds.push(("coordination.k8s.io/v1", "Lease", "leases", json!({})));
    kinds.push((&custom, "Widget", "widgets", json!({})));
    let subject = json!({ "namespace": pair.namespace });
    kinds.push(("v1", "Event", "events", json!({ "involvedObject": subject })));
    let event = json!({
        "regarding": subject, "eventTime": "2030-01-01T00:00:00.000000Z", "type": "Normal",
        "reason": "Tested", "action": "Test", "reportingController": "a", "reportingInstance": "a",
    });
    let events = pair.path("events.k8s.io/v1", "events");
    assert!(
        is_accepted(&mut pair, &events, object("events.k8s.io/v1", "Event", "a", event.clone()))
            .await
    );
    kinds.push(("events.k8s.io/v1", "Event", "events", event));
    let mut accepting = Vec::new();
    for (api_version, kind, plural, mut rest) in kinds {
        rest["metadata"]["finalizers"] = json!(["cleanup.keelwatch.test"]);
        let all = pair.path(api_version, plural);
        if is_accepted(&mut pair, &all, object(api_version, kind, "a", rest)).await {
            accepting.push(kind);
        }
    }
    assert_eq!(accepting, ["PodDisruptionBudget", "Lease", "Widget", "Event"]);
    let mut crd = widget_crd("bare-finalizers.keelwatch.test");
    crd["metadata"]["finalizers"] = json!(["cleanup.keelwatch.test"]);
    assert!(is_accepted(&mut pair, CRDS, crd).await);
}

fn owner(api_version: &str, kind: &str) -> Value {
    json!({ "apiVersion": api_version, "kind": kind, "name": "o", "uid": "1", "controller": true })
}

#[tokio::test]
async fn a_repeated_owner_is_dropped() {
    let mut pair = Pair::new("repeated-owners").await;
    let (all, owner) = (pair.config_maps(), owner("v1", "Secret"));
    let twice = json!({ "metadata": { "ownerReferences": [owner, owner] } });
    let created = pair.expect(201, post(&all, config_map("a", twice))).await;
    assert_eq!(created["metadata"]["ownerReferences"].as_array().unwrap().len(), 1);
    let again = json!([{ "op": "add", "path": "/metadata/ownerReferences/-", "value": owner }]);
    let patched = pair.expect(200, json_patch(&format!("{all}/a"), again)).await;
    assert_eq!(patched, created);
}

#[tokio::test]
async fn an_owner_has_a_well_formed_version_and_is_no_event() {
    let mut pair = Pair::new("bad-owners").await;
    for owner in [owner("a/b/c", "Secret"), owner("apps/", "Deployment"), owner("v1", "Event")] {
        let owned = config_map("a", json!({ "metadata": { "ownerReferences": [owner] } }));
        pair.expect(422, post(&pair.config_maps(), owned)).await;
    }
}

#[tokio::test]
async fn a_namespace_keeps_the_finalizers_in_its_spec() {
    let mut pair = Pair::new("spec-finalizers").await;
    let spec = json!({ "spec": { "finalizers": ["keelwatch.test/hold"] } });
    let held = object("v1", "Namespace", "contract-held", spec);
    let created = pair.expect(201, post("/api/v1/namespaces", held)).await;
    assert_eq!(created["spec"]["finalizers"], json!(["keelwatch.test/hold", "kubernetes"]));
}

#[tokio::test]
async fn selectable_fields_differ_by_kind() {
    let mut pair = Pair::new("selectable").await;
    for all in ["/api/v1/nodes", "/api/v1/namespaces"] {
        pair.expect(400, get(all).query("fieldSelector=metadata.namespace%3Da")).await;
    }
    let all = pair.path("v1", "events");
    pair.narrow = |body| *body = json!(names(body));
    for (name, mut rest) in [
        ("a", json!({ "source": { "component": "x" } })),
        ("b", json!({ "source": { "component": "y" }, "reportingComponent": "x" })),
        ("c", json!({ "reportingComponent": "x" })),
    ] {
        rest["involvedObject"] = json!({ "namespace": pair.namespace });
        pair.expect(201, post(&all, object("v1", "Event", name, rest))).await;
    }
    let from_x = pair.expect(200, get(&all).query("fieldSelector=source%3Dx")).await;
    assert_eq!(from_x, json!(["a", "c"]));
}
