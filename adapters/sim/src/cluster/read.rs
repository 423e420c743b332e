//! Get and list.

use std::sync::Arc;

use http::Response;
use serde_json::{Value, json};

use super::refusal::{Refusal, Result, whole};
use super::request::Call;
use super::resource::traits;
use super::selector::Selector;
use super::store::{Store, Stored, scan};
use super::view::{self, Form};
use super::webhooks::conversion;
use super::{Cluster, Extent, Payload, Shown};

pub(super) fn get(
    cluster: &Cluster,
    call: &Call<'_>,
    name: &str,
    lag: u64,
) -> Result<Response<Payload>> {
    let store = &cluster.0.state.read().store;
    let revision = match call.number("resourceVersion")? {
        Some(asked) => not_older_than(store, asked, lag)?,
        None => store.revision(),
    };
    let objects = store.objects_at(&call.resource, revision);
    let stored = objects.get(&call.place(name).key);
    let stored = stored.ok_or_else(|| Refusal::not_found(&call.resource, name))?;
    conversion::require(cluster, call, [stored])?;
    let (collection, extent) =
        (call.resource.collection.clone(), Extent::One(call.place(name).key));
    let response = whole(200, view::encode(&call.resource, stored, call.form).json);
    Ok(Shown { collection, extent, revision }.on(response))
}

pub(super) fn list(cluster: &Cluster, call: &Call<'_>, lag: u64) -> Result<Response<Payload>> {
    let store = &cluster.0.state.read().store;
    let selector = Selector::of(call)?;
    let asked = call.number::<u64>("resourceVersion")?;
    let mut limit = call.number::<i64>("limit")?.filter(|limit| *limit > 0);
    let (token, matching) = (call.param("continue"), call.param("resourceVersionMatch"));
    if call.param("sendInitialEvents").is_some() {
        return Err(bad_option("sendInitialEvents", "only a watch may have it"));
    }
    let (revision, after) = match (token, matching, asked) {
        (Some(_), Some(_), _) => return Err(bad_match("it cannot go with continue")),
        (_, Some(_), None) => return Err(bad_match("it needs a resourceVersion")),
        (_, Some("Exact"), Some(0)) => return Err(bad_match("Exact cannot go with version 0")),
        (Some(_), _, Some(1..)) => {
            return Err(Refusal::bad_request("resourceVersion cannot go with continue"));
        }
        (Some(token), ..) => {
            let parts = token.split_once('/').and_then(|(at, key)| Some((at.parse().ok()?, key)));
            let (at, key) =
                parts.ok_or_else(|| Refusal::bad_request("continue key is not valid"))?;
            (exactly(store, at)?, key)
        }
        (_, None, None) => (store.revision(), ""),
        (_, Some("Exact"), Some(asked)) => (exactly(store, asked)?, ""),
        (_, None, Some(asked @ 1..)) if limit.is_some() => (exactly(store, asked)?, ""),
        (_, None | Some("NotOlderThan"), Some(asked)) => {
            // The watch cache answers version 0, and it does not page.
            limit = limit.filter(|_| asked != 0);
            (not_older_than(store, asked, lag)?, "")
        }
        (_, Some(_), _) => return Err(bad_match("it must be Exact or NotOlderThan")),
    };

    let objects = store.objects_at(&call.resource, revision);
    conversion::require(
        cluster,
        call,
        scan(&objects, call.namespace, after).map(|(_, stored)| stored),
    )?;
    let mut rest = scan(&objects, call.namespace, after);
    let selected = rest.by_ref().filter(|(_, stored)| selector.matches(&call.resource, stored));
    let page: Vec<_> = selected.take(limit.map_or(usize::MAX, |limit| limit as usize)).collect();
    let mut metadata = json!({ "resourceVersion": revision.to_string() });
    // As on a real server, the next page may turn out empty if a selector is in use.
    if let (Some((last, _)), remaining @ 1..) = (page.last(), rest.count()) {
        metadata["continue"] = format!("{revision}/{last}").into();
        if selector.is_empty() {
            metadata["remainingItemCount"] = remaining.into();
        }
    }
    let response = list_response(call, &metadata, page.into_iter().map(|(_, stored)| stored));
    let extent = if metadata["continue"].is_null() { Extent::Whole } else { Extent::Page };
    Ok(Shown { collection: call.resource.collection.clone(), extent, revision }.on(response))
}

pub(super) fn list_response<'a>(
    call: &Call<'_>,
    metadata: &Value,
    items: impl ExactSizeIterator<Item = &'a Arc<Stored>>,
) -> Response<Payload> {
    let resource = &call.resource;
    let (kind, api_version) = match call.form {
        Form::Full => (json!(resource.list_kind), json!(resource.api_version)),
        Form::Metadata => (json!("PartialObjectMetadataList"), json!("meta.k8s.io/v1")),
    };
    let head =
        format!(r#"{{"kind":{kind},"apiVersion":{api_version},"metadata":{metadata},"items":"#);
    if call.form == Form::Metadata && items.len() == 0 {
        return whole(200, head + "null}");
    }
    let mut body = (head + "[").into_bytes();
    for (index, stored) in items.enumerate() {
        body.extend((index > 0).then_some(b','));
        let encoded = view::encode(resource, stored, call.form);
        if call.form == Form::Full && !resource.has(traits::CUSTOM) {
            encoded.append_untyped(&mut body);
        } else {
            body.extend_from_slice(&encoded.json);
        }
    }
    body.extend_from_slice(b"]}");
    whole(200, body)
}

pub(super) fn not_older_than(store: &Store, asked: u64, lag: u64) -> Result<u64> {
    if asked > store.revision() {
        return Err(Refusal::too_new(asked, store.revision()));
    }
    // Revision 0 would mean "any" to the watch that follows.
    Ok(store.revision().saturating_sub(lag).max(asked).max(store.horizon()).max(1))
}

fn exactly(store: &Store, asked: u64) -> Result<u64> {
    if asked < store.horizon() {
        return Err(Refusal::expired(format!("version {asked} is too old to list; start again")));
    }
    not_older_than(store, asked, u64::MAX)
}

pub(super) fn bad_option(field: &str, why: &str) -> Refusal {
    Refusal::invalid("ListOptions", "", field, format_args!("Forbidden: {why}"))
}

pub(super) fn bad_match(why: &str) -> Refusal {
    bad_option("resourceVersionMatch", why)
}
