//! Discovery, in the aggregated form and the older one.

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, ETAG, IF_NONE_MATCH};
use serde_json::{Value, json};

use super::refusal::{Refusal, Result, whole};
use super::resource::{Registry, Resource, traits};
use super::subresources::{self, EDITING};
use super::{Payload, builtins, crd, json, request};

pub(super) fn answer(
    registry: &Registry,
    request: &http::Request<Bytes>,
    path: &[&str],
) -> Result<http::Response<Payload>> {
    if request.method() != http::Method::GET {
        return Err(Refusal::not_allowed(format!("{} is read-only", request.uri().path())));
    }
    let accept = request::header(request, ACCEPT);
    let aggregate = accept.contains("as=APIGroupDiscoveryList");
    let mut groups: Vec<&str> = Vec::new();
    for resource in registry.served() {
        if !resource.group.is_empty() && !groups.contains(&&*resource.group) {
            groups.push(&resource.group);
        }
    }
    let document = match *path {
        ["api"] if aggregate => return Ok(aggregated(registry, request, &[""])),
        ["apis"] if aggregate => return Ok(aggregated(registry, request, &groups)),
        ["api"] => {
            json!({ "kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": [] })
        }
        ["apis"] => {
            let groups: Vec<_> = groups.iter().map(|name| group(registry, name)).collect();
            json!({ "kind": "APIGroupList", "apiVersion": "v1", "groups": groups })
        }
        ["apis", name] if groups.contains(&name) => {
            let mut document = group(registry, name);
            (document["kind"], document["apiVersion"]) = ("APIGroup".into(), "v1".into());
            document
        }
        ["apis", name, ref rest @ ..] if builtins::is_left_out(name, &rest.concat(), None) => {
            return Err(Refusal::unmodelled(request.uri().path()));
        }
        ["api", version] => resource_list(registry, "", version)?,
        ["apis", name, version] => resource_list(registry, name, version)?,
        ["apis", _] => return Err(Refusal::no_route()),
        ["version"] => json!({
            "major": "1", "minor": "34", "gitVersion": "v1.34.0+keelwatch-sim", "gitCommit": "",
            "gitTreeState": "", "buildDate": "", "goVersion": "", "compiler": "", "platform": "",
        }),
        _ => return Err(Refusal::unmodelled(request.uri().path())),
    };
    Ok(whole(200, document.to_string()))
}

/// The preferred one comes first.
fn versions<'a>(registry: &'a Registry, group: &str) -> Vec<&'a str> {
    let members = registry.served().filter(|resource| resource.group == group);
    let mut versions: Vec<&str> = members.map(|resource| &*resource.version).collect();
    versions.sort_by_key(|version| crd::preference(version));
    versions.dedup();
    versions
}

fn members<'a>(registry: &'a Registry, group: &str, version: &str) -> Vec<&'a Resource> {
    let members = registry.served().filter(|it| it.group == group && it.version == version);
    members.map(|resource| &**resource).collect()
}

fn verbs(resource: &Resource) -> Vec<&'static str> {
    let all = ["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"];
    let allowed = |verb: &&str| *verb != "deletecollection" || resource.builtin() != "Namespace";
    all.into_iter().filter(allowed).collect()
}

fn group(registry: &Registry, name: &str) -> Value {
    let entry =
        |version| json!({ "groupVersion": format!("{name}/{version}"), "version": version });
    let versions: Vec<_> = versions(registry, name).into_iter().map(entry).collect();
    json!({ "name": name, "preferredVersion": versions.first(), "versions": versions })
}

fn resource_list(registry: &Registry, group: &str, version: &str) -> Result<Value> {
    let members = members(registry, group, version);
    let api_version = &members.first().ok_or_else(Refusal::no_route)?.api_version;
    let mut entries = Vec::new();
    for resource in &members {
        let entry = |name: &str, singular: &str, verbs: &[&str]| {
            json!({
                "name": name, "singularName": singular, "kind": resource.kind, "verbs": verbs,
                "namespaced": resource.has(traits::NAMESPACED),
            })
        };
        let main = entry(&resource.plural, &resource.singular, &verbs(resource));
        entries.push(with_short_names(main, resource));
        if resource.has(traits::STATUS) {
            entries.push(entry(&format!("{}/status", resource.plural), "", EDITING));
        }
        for part in subresources::of(resource) {
            let mut entry = entry(&format!("{}/{}", resource.plural, part.name), "", part.verbs);
            entry["kind"] = part.kind.into();
            if !part.group.is_empty() {
                (entry["group"], entry["version"]) = (part.group.into(), "v1".into());
            }
            entries.push(entry);
        }
    }
    Ok(json!({
        "kind": "APIResourceList", "apiVersion": "v1", "groupVersion": api_version,
        "resources": entries,
    }))
}

fn with_short_names(mut entry: Value, resource: &Resource) -> Value {
    let names = resource.short_names.iter().map(|name| name.as_str().into());
    json::set_list(&mut entry, "shortNames", names.collect());
    entry
}

fn aggregated(
    registry: &Registry,
    request: &http::Request<Bytes>,
    groups: &[&str],
) -> http::Response<Payload> {
    let tag = format!("\"{}\"", registry.edition());
    let mut response = match request::header(request, IF_NONE_MATCH) == tag {
        true => whole(304, ""),
        false => whole(200, discovery_list(registry, groups).to_string()),
    };
    let media = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
    response.headers_mut().insert(CONTENT_TYPE, http::HeaderValue::from_static(media));
    response.headers_mut().insert(ETAG, tag.parse().expect("it has only numbers and punctuation"));
    response
}

fn discovery_list(registry: &Registry, groups: &[&str]) -> Value {
    let entry = |resource: &Resource| {
        let kind =
            json!({ "group": resource.group, "version": resource.version, "kind": resource.kind });
        let mut entry = json!({
            "resource": resource.plural,
            "singularResource": resource.singular,
            "responseKind": kind,
            "scope": if resource.has(traits::NAMESPACED) { "Namespaced" } else { "Cluster" },
            "verbs": verbs(resource),
        });
        let parts = subresources::of(resource).iter().map(|part| {
            let kind = json!({ "group": part.group, "version": "v1", "kind": part.kind });
            json!({ "subresource": part.name, "responseKind": kind, "verbs": part.verbs })
        });
        let status = json!({ "subresource": "status", "responseKind": kind, "verbs": EDITING });
        let parts = parts.chain(resource.has(traits::STATUS).then_some(status));
        json::set_list(&mut entry, "subresources", parts.collect());
        with_short_names(entry, resource)
    };
    let items = groups.iter().map(|group| {
        let versions = versions(registry, group).into_iter().map(|version| {
            let resources: Value =
                members(registry, group, version).into_iter().map(entry).collect();
            json!({ "version": version, "resources": resources, "freshness": "Current" })
        });
        let metadata = if group.is_empty() { json!({}) } else { json!({ "name": group }) };
        json!({ "metadata": metadata, "versions": Value::from_iter(versions) })
    });
    json!({
        "kind": "APIGroupDiscoveryList", "apiVersion": "apidiscovery.k8s.io/v2", "metadata": {},
        "items": Value::from_iter(items),
    })
}
