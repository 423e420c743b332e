//! The message of a `v1` Namespace.

use prost::Message;
use serde::Serialize;

use super::is_empty;
use super::meta::Time;
use super::text::{Text, text};

#[derive(Message, PartialEq, Serialize)]
pub(super) struct Namespace {
    #[prost(message, required, tag = "2")]
    spec: Spec,
    #[prost(message, required, tag = "3")]
    status: Status,
}

#[derive(Message, PartialEq, Serialize)]
struct Spec {
    #[prost(string, repeated, tag = "1")]
    #[serde(skip_serializing_if = "is_empty")]
    finalizers: Vec<String>,
}

#[derive(Message, PartialEq, Serialize)]
struct Status {
    #[prost(string, tag = "1")]
    #[serde(skip_serializing_if = "is_empty")]
    phase: String,
    #[prost(message, repeated, tag = "2")]
    #[serde(skip_serializing_if = "is_empty")]
    conditions: Vec<Condition>,
}

#[derive(Message, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
struct Condition {
    #[prost(bytes, tag = "1")]
    #[serde(serialize_with = "text")]
    r#type: Text,
    #[prost(bytes, tag = "2")]
    #[serde(serialize_with = "text")]
    status: Text,
    #[prost(message, required, tag = "4")]
    last_transition_time: Time,
    #[prost(bytes, tag = "5")]
    #[serde(skip_serializing_if = "is_empty", serialize_with = "text")]
    reason: Text,
    #[prost(bytes, tag = "6")]
    #[serde(skip_serializing_if = "is_empty", serialize_with = "text")]
    message: Text,
}
