//! Discovery against a server in this process, which answers with the input.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::future::ready;

use keelwatch_fuzz::json::unambiguous;
use keelwatch_fuzz::{parts, paused_runtime};
use keelwatch_kube::{Discovery, Kind, KindName, Unresolved};
use kube::client::Body;
use serde_json::{Value, json};

type Documents = BTreeMap<String, String>;

/// The lines are a name, the answer to `/apis`, and the answer to `/apis/g/v1`.
pub(crate) fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let [name, root, list] = parts(&text, '\n');
    let Ok(name) = name.parse::<KindName>() else { return };
    let documents = [("/apis", root), ("/apis/g/v1", list)].map(|(a, b)| (a.into(), b.into()));
    let answer = resolve(&name, documents.into());

    if serde_json::from_str::<serde::de::IgnoredAny>(root).is_err() {
        assert!(matches!(answer, Err(Unresolved::Unavailable { .. })), "unknown is not empty");
    }
    let aggregated =
        unambiguous(root.as_bytes()).filter(|it| it["kind"] == "APIGroupDiscoveryList");
    let is_understood = !matches!(answer, Err(Unresolved::Unavailable { .. }));
    if let Some(older) = aggregated.filter(|_| is_understood).and_then(|it| older_form(&it)) {
        assert_eq!(resolve(&name, older), answer, "the two forms differ");
    }
}

fn resolve(name: &KindName, mut documents: Documents) -> Result<Kind, Unresolved> {
    documents.insert("/api".into(), json!({ "kind": "APIVersions", "versions": [] }).to_string());
    let server = tower::service_fn(move |request: http::Request<Body>| {
        let document = documents.get(request.uri().path()).cloned().unwrap_or_default();
        ready(Ok::<_, Infallible>(http::Response::new(Body::from(document.into_bytes()))))
    });
    paused_runtime().block_on(async {
        Discovery::with_seed(kube::Client::new(server, "default"), 0).resolve(name.clone()).await
    })
}

/// The same kinds, with a document for each version. `None` if that form cannot say the same.
fn older_form(aggregated: &Value) -> Option<Documents> {
    let (mut documents, mut groups) = (Documents::new(), Vec::new());
    for group in aggregated["items"].as_array()? {
        let (name, mut versions) = (segment(&group["metadata"]["name"])?, Vec::new());
        for served in group["versions"].as_array()? {
            let version = segment(&served["version"]).filter(|_| served["freshness"] != "Stale")?;
            let resources = served["resources"].as_array()?.iter().map(older_resource);
            let list = json!({ "resources": resources.collect::<Option<Value>>()? });
            if documents.insert(format!("/apis/{name}/{version}"), list.to_string()).is_some() {
                return None;
            }
            versions.push(json!({ "version": version }));
        }
        groups.push(json!({ "name": name, "versions": versions }));
    }
    let root = json!({ "kind": "APIGroupList", "groups": groups });
    documents.insert("/apis".into(), root.to_string());
    Some(documents)
}

fn older_resource(it: &Value) -> Option<Value> {
    Some(json!({
        "name": segment(&it["resource"])?,
        "kind": segment(&it["responseKind"]["kind"])?,
        "namespaced": it["scope"] == "Namespaced",
        "singularName": it["singularResource"],
        "verbs": it["verbs"],
        "shortNames": it["shortNames"],
        "categories": it["categories"],
    }))
}

/// Text that is the same in a path.
fn segment(value: &Value) -> Option<&str> {
    let is_letter = |c: char| c.is_ascii_alphanumeric();
    value
        .as_str()
        .filter(|it| it.starts_with(is_letter) && it.chars().all(|c| is_letter(c) || c == '.'))
}
