//! The messages of `rbac.authorization.k8s.io/v1`. Each kind shares one with its cluster-wide twin.

use prost::Message;
use serde::Serialize;

use super::meta::LabelSelector;
use super::text::{Text, text, texts};
use super::{is_empty, null_if_empty};

#[derive(Message, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Role {
    #[prost(message, repeated, tag = "2")]
    #[serde(serialize_with = "null_if_empty")]
    rules: Vec<Rule>,
    #[prost(message, optional, tag = "3")]
    #[serde(skip_serializing_if = "is_empty")]
    aggregation_rule: Option<Aggregation>,
}

#[derive(Message, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
struct Rule {
    #[prost(bytes, repeated, tag = "1")]
    #[serde(serialize_with = "texts")]
    verbs: Vec<Text>,
    #[prost(bytes, repeated, tag = "2")]
    #[serde(skip_serializing_if = "is_empty", serialize_with = "texts")]
    api_groups: Vec<Text>,
    #[prost(bytes, repeated, tag = "3")]
    #[serde(skip_serializing_if = "is_empty", serialize_with = "texts")]
    resources: Vec<Text>,
    #[prost(bytes, repeated, tag = "4")]
    #[serde(skip_serializing_if = "is_empty", serialize_with = "texts")]
    resource_names: Vec<Text>,
    #[prost(bytes, repeated, tag = "5")]
    #[serde(
        rename = "nonResourceURLs",
        skip_serializing_if = "is_empty",
        serialize_with = "texts"
    )]
    non_resource_urls: Vec<Text>,
}

#[derive(Message, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
struct Aggregation {
    #[prost(message, repeated, tag = "1")]
    #[serde(skip_serializing_if = "is_empty")]
    cluster_role_selectors: Vec<LabelSelector>,
}

#[derive(Message, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Binding {
    #[prost(message, repeated, tag = "2")]
    #[serde(skip_serializing_if = "is_empty")]
    subjects: Vec<Subject>,
    #[prost(message, required, tag = "3")]
    role_ref: RoleRef,
}

#[derive(Message, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
struct Subject {
    #[prost(string, tag = "1")]
    kind: String,
    #[prost(string, tag = "2")]
    #[serde(skip_serializing_if = "is_empty")]
    api_group: String,
    #[prost(bytes, tag = "3")]
    #[serde(serialize_with = "text")]
    name: Text,
    #[prost(bytes, tag = "4")]
    #[serde(skip_serializing_if = "is_empty", serialize_with = "text")]
    namespace: Text,
}

#[derive(Message, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
struct RoleRef {
    #[prost(string, tag = "1")]
    api_group: String,
    #[prost(string, tag = "2")]
    kind: String,
    #[prost(bytes, tag = "3")]
    #[serde(serialize_with = "text")]
    name: Text,
}
