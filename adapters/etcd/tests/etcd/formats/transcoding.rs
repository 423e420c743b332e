//! Our JSON for a stored object against the API server's.

use http::Request;

use super::*;

const AWKWARD: &str = "<é>&\"\\ \u{0}\u{7f}\n\u{2028}\u{feff}\u{fffd}\u{202e}日本🦀";

/// Each object as we read it, beside the server's at the same revision.
async fn both_views(plane: &ControlPlane, identity: &Identity) -> Vec<(Object, Value)> {
    let (ours, revision) = stored(&etcd_of(plane), select(identity)).await.unwrap();
    let query = format!("resourceVersion={revision}&resourceVersionMatch=Exact");
    let list = plane.admin().get(&format!("{}?{query}", path_of(identity))).await;
    let mut theirs = members(&list["items"]).to_vec();
    for object in &mut theirs {
        object["apiVersion"] = identity.resource().api_version().into();
        object["kind"] = identity.resource().kind().into();
    }
    assert_eq!(ours.len(), theirs.len(), "{identity:?}");
    ours.into_iter().zip(theirs).collect()
}

async fn assert_same(plane: &ControlPlane, identity: &Identity, at_least: usize) {
    let views = both_views(plane, identity).await;
    assert!(views.len() >= at_least, "{identity:?} has only {}", views.len());
    for (ours, theirs) in views {
        assert_eq!(ours.decode::<Value>().unwrap(), theirs);
    }
}

/// Creates `body` with all the metadata that a client can set, and returns its path.
async fn create_in_full(admin: &Admin, identity: &Identity, mut body: Value) -> String {
    let owner = |uid| json!({ "apiVersion": "x.io/v1", "kind": "K", "name": AWKWARD, "uid": uid });
    let mut owners = ["plain", "yes", "no"].map(owner);
    for (owner, flag) in owners[1..].iter_mut().zip([true, false]) {
        owner["controller"] = flag.into();
        owner["blockOwnerDeletion"] = (!flag).into();
    }
    body["metadata"] = json!({
        "generateName": "full-", "generation": 3,
        "labels": { "formats": "full", "x.io/empty": "" },
        "annotations": { "awkward": AWKWARD, "empty": "" },
        "ownerReferences": owners, "finalizers": ["x.io/b", "x.io/a"],
    });
    let created =
        admin.create(&format!("{}?fieldManager=t%C3%A9st", path_of(identity)), body).await;
    format!("{}/{}", path_of(identity), text(&created["metadata"]["name"]))
}

#[tokio::test]
async fn the_bootstrap_objects_are_the_same() {
    let plane = ControlPlane::shared().await;
    for (kind, at_least) in
        [("clusterroles", 60), ("clusterrolebindings", 40), ("roles", 7), ("rolebindings", 7)]
    {
        assert_same(plane, &built_in(kind), at_least).await;
    }
    assert_same(plane, &built_in("namespaces"), 3).await;
    assert_same(plane, &built_in("apiservices"), 15).await;
}

#[tokio::test]
async fn rbac_objects_with_every_field_or_none_are_the_same() {
    let plane = ControlPlane::shared().await;
    let admin = plane.admin();
    admin.namespace("transcoding").await;
    let namespaced = |kind| built_in(kind).with_namespace("transcoding");
    let rule = json!({
        "verbs": ["get", AWKWARD], "apiGroups": ["", "apps"], "resources": ["pods", "*/scale"],
        "resourceNames": ["", AWKWARD],
    });
    let urls = json!({ "verbs": ["get"], "nonResourceURLs": ["/healthz", "/x/*"] });
    let expressions = json!([
        { "key": "a", "operator": "In", "values": ["b", ""] }, { "key": "c", "operator": "Exists" },
    ]);
    let selectors = json!([{ "matchLabels": { "a": "" }, "matchExpressions": expressions }, {}]);
    let aggregation = json!({ "clusterRoleSelectors": selectors });
    let subjects = json!([
        { "kind": "User", "name": AWKWARD }, { "kind": "Group", "name": "g" },
        { "kind": "ServiceAccount", "name": "s", "namespace": "n" },
    ]);
    let role_ref = json!({ "kind": "ClusterRole", "name": "日本:<é>" });
    let binding = json!({ "subjects": subjects, "roleRef": role_ref });
    for (identity, full) in [
        (namespaced("roles"), json!({ "rules": [rule] })),
        (
            built_in("clusterroles"),
            json!({ "rules": [rule, urls], "aggregationRule": aggregation }),
        ),
        (namespaced("rolebindings"), binding.clone()),
        (built_in("clusterrolebindings"), binding),
    ] {
        let metadata = json!({ "name": "日本 <é>:🦀", "labels": { "formats": "bare" } });
        let bare =
            json!({ "metadata": metadata, "rules": [], "subjects": [], "roleRef": role_ref });
        admin.create(&path_of(&identity), bare).await;
        create_in_full(&admin, &identity, full.clone()).await;
        admin.delete(&create_in_full(&admin, &identity, full).await).await;
        assert_same(plane, &identity, 3).await;
    }
}

#[tokio::test]
async fn a_terminating_namespace_with_conditions_is_the_same() {
    let plane = ControlPlane::shared().await;
    let (admin, namespaces) = (plane.admin(), built_in("namespaces"));
    let spec = json!({ "spec": { "finalizers": ["x.io/hold"] } });
    let path = create_in_full(&admin, &namespaces, spec).await;
    let times = [
        "2024-02-29T12:00:00.75+02:00",
        "1970-01-01T00:00:00Z",
        "0000-01-01T00:00:00Z",
        "0001-01-01T00:00:00Z",
        "9999-12-31T23:59:59Z",
    ];
    let mut conditions = Vec::from(times.map(|time| {
        json!({ "type": time, "status": "True", "lastTransitionTime": time, "reason": "R", "message": AWKWARD })
    }));
    conditions.push(json!({}));
    admin.patch(&format!("{path}/status"), json!({ "status": { "conditions": conditions } })).await;
    admin.delete(&path).await;
    assert_same(plane, &namespaces, 4).await;

    let mut finalized = admin.get(&path).await;
    finalized["spec"] = json!({});
    admin.request(http::Method::PUT, &format!("{path}/finalize"), &finalized).await.unwrap();
    assert_same(plane, &namespaces, 4).await;
}

/// A length-delimited protobuf field.
fn field(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let contents = parts.concat();
    let length = u16::try_from(contents.len()).unwrap();
    // A varint may be longer than it needs to be.
    [&[tag << 3 | 2, length as u8 | 0x80, (length >> 7) as u8], &contents[..]].concat()
}

/// Go cuts strings between bytes, and a client that speaks protobuf sends them as they are.
#[tokio::test]
async fn text_that_is_not_utf8_is_the_same() {
    let plane = ControlPlane::shared().await;
    let admin = plane.admin();
    admin.namespace("not-utf8").await;
    let cut = |tag| field(tag, &[b"a\xe2\x82b\xff"]);
    let annotation = field(12, &[&field(1, &[b"note"]), &cut(2)]);
    let owner = field(13, &[&cut(1), &cut(3), &cut(4), &cut(5)]);
    let metadata = field(1, &[&cut(1), &cut(2), &annotation, &owner]);
    let rule = field(2, &[&cut(1), &cut(2), &cut(3), &cut(4)]);
    let subject = field(2, &[&field(1, &[b"User"]), &cut(3), &cut(4)]);
    let role_ref = field(3, &[&field(2, &[b"Role"]), &cut(3)]);
    for (kind, body) in [("Role", rule), ("RoleBinding", [subject, role_ref].concat())] {
        let identity = built_in(kind).with_namespace("not-utf8");
        let api_version = field(1, &[identity.resource().api_version().as_bytes()]);
        let head = field(1, &[&api_version, &field(2, &[kind.as_bytes()])]);
        let value = [b"k8s\0".into(), head, field(2, &[&metadata, &body])].concat();
        let request = Request::post(path_of(&identity))
            .header("content-type", "application/vnd.kubernetes.protobuf");
        admin.client().request::<Value>(request.body(value).unwrap()).await.unwrap();
        assert_same(plane, &identity, 1).await;
    }
}

#[tokio::test]
async fn a_terminating_object_and_its_metadata_alone_are_the_same() {
    let plane = ControlPlane::shared().await;
    let admin = plane.admin();
    admin.namespace("terminating").await;
    // A Pod has a grace period only while it is on a node.
    let pod = json!({ "spec": { "nodeName": "n", "containers": [{ "name": "c", "image": "i" }] } });
    for (kind, body) in [("configmaps", json!({ "data": { "a": AWKWARD } })), ("pods", pod)] {
        let identity = built_in(kind).with_namespace("terminating");
        create_in_full(&admin, &identity, body.clone()).await;
        admin.delete(&create_in_full(&admin, &identity, body).await).await;

        let views = both_views(plane, &identity).await;
        let (partial, _) =
            stored(&etcd_of(plane), select(&identity.with_metadata_only(true))).await.unwrap();
        assert_eq!((views.len(), partial.len()), (2, 2));
        for ((ours, theirs), partial) in views.into_iter().zip(partial) {
            assert_eq!(partial.decode::<Value>().unwrap()["metadata"], theirs["metadata"]);
            assert_eq!(json_of(&ours), theirs);
        }
    }
}

#[tokio::test]
async fn a_custom_resource_is_the_same() {
    let plane = ControlPlane::shared().await;
    let (admin, group) = (plane.admin(), "formats.io");
    let widgets = Identity::new(ResourceType::new(group, "v1", "Widget", "widgets"));
    admin.define_widgets(group).await;
    let spec = json!({ "text": AWKWARD, "numbers": [i64::MAX, 1.5], "metadata": {} });
    let widget = json!({ "apiVersion": "formats.io/v1", "kind": "Widget", "spec": spec });
    admin.delete(&create_in_full(&admin, &widgets, widget).await).await;
    assert_same(plane, &widgets, 1).await;
}

#[tokio::test]
async fn a_definition_is_stored_in_an_old_version_which_only_its_metadata_hides() {
    let plane = ControlPlane::shared().await;
    let (admin, etcd) = (plane.admin(), etcd_of(plane));
    let theirs = admin.get(&admin.define_widgets("old.io").await).await;
    let definition = built_in("crd").with_fields("metadata.name=widgets.old.io");

    let failure = stored(&etcd, select(&definition)).await.unwrap_err();
    assert!(failure.message().contains("stored as apiextensions.k8s.io/v1beta1"), "{failure}");
    let as_stored = Layout::default().any_version(true).select(&definition).unwrap();
    let (whole, _) = stored(&etcd, as_stored).await.unwrap();
    assert_eq!(json_of(&whole[0])["spec"]["names"], theirs["spec"]["names"]);
    let (partial, _) = stored(&etcd, select(&definition.with_metadata_only(true))).await.unwrap();
    assert_eq!(partial[0].metadata().uid(), theirs["metadata"]["uid"]);
}
