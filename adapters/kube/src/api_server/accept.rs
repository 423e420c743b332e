//! The forms that a request asks for, best first.

use keelwatch_core::factory::Identity;
use keelwatch_core::informer::{ListRequest, WatchRequest};
use keelwatch_wire::protobuf;

const WHOLE: &str = "application/json";
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
pub(crate) const METADATA_LIST_OR_WHOLE: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

pub(super) fn for_list(identity: &Identity, request: &ListRequest) -> String {
    let json = match (request.is_for_versions_only(), identity.is_metadata_only()) {
        (true, _) => METADATA_LIST_OR_WHOLE,
        (false, true) => METADATA_LIST,
        (false, false) => WHOLE,
    };
    protobuf_first(json, identity, request.allows_protobuf())
}

pub(super) fn for_watch(identity: &Identity, request: &WatchRequest) -> String {
    let json = if identity.is_metadata_only() { METADATA } else { WHOLE };
    protobuf_first(json, identity, request.allows_protobuf())
}

/// Even a custom resource has protobuf for its metadata.
fn protobuf_first(json: &str, identity: &Identity, is_allowed: bool) -> String {
    if !is_allowed || json == WHOLE && !protobuf::is_known(identity.resource()) {
        return json.into();
    }
    let best = json.split(',').next().unwrap_or(json);
    format!("{},{json}", best.replace(WHOLE, protobuf::MEDIA_TYPE))
}
