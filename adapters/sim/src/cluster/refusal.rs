//! Unsuccessful replies.

use std::fmt::Display;

use bytes::Bytes;
use http::StatusCode;
use serde_json::{Value, json};

use super::Payload;
use super::json::{self, text};
use super::resource::Resource;

pub(super) type Result<T> = std::result::Result<T, Refusal>;

/// What the server says of a resource that it does not serve.
pub(crate) const NO_ROUTE: &str = "the server could not find the requested resource";

/// Why the server turns a request down. The client sees it as a `Status`.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message} (HTTP {code})")]
pub struct Refusal {
    code: u16,
    reason: String,
    message: String,
    details: Option<Box<Value>>,
}

impl Refusal {
    /// A refusal with an HTTP status and a `reason` such as `Invalid`. A `code` that is no HTTP
    /// error becomes 400, as it does when a webhook gives it.
    pub fn new(code: u16, reason: impl Into<String>, message: impl Into<String>) -> Self {
        let code = if (400..600).contains(&code) { code } else { 400 };
        Self { code, reason: reason.into(), message: message.into(), details: None }
    }

    /// 403 `Forbidden`.
    pub fn forbidden(message: impl Into<String>) -> Self {
        Self::new(403, "Forbidden", message)
    }

    pub(super) fn bad_request(message: impl Into<String>) -> Self {
        Self::new(400, "BadRequest", message)
    }

    /// A real server would answer, and the simulator will not guess how.
    pub(super) fn unmodelled(what: impl Display) -> Self {
        let message =
            format!("keelwatch-sim does not model {what}; answer the request with Cluster::stub");
        Self::new(501, "NotImplemented", message)
    }

    pub(super) fn no_route() -> Self {
        Self::new(404, "NotFound", NO_ROUTE)
    }

    pub(super) fn not_allowed(message: impl Into<String>) -> Self {
        Self::new(405, "MethodNotAllowed", message)
    }

    pub(super) fn not_found(resource: &Resource, name: &str) -> Self {
        Self::new(404, "NotFound", format!("{resource} {name:?} not found")).about(resource, name)
    }

    pub(super) fn conflict(resource: &Resource, name: &str, why: impl Display) -> Self {
        let message = format!("Operation cannot be fulfilled on {resource} {name:?}: {why}");
        Self::new(409, "Conflict", message).about(resource, name)
    }

    pub(super) fn invalid(kind: &str, name: &str, field: &str, why: impl Display) -> Self {
        let why = why.to_string();
        let reason = match why.split(':').next().unwrap_or_default() {
            "Duplicate value" => "FieldValueDuplicate",
            "Forbidden" => "FieldValueForbidden",
            "Not found" => "FieldValueNotFound",
            "Required value" => "FieldValueRequired",
            "Too long" => "FieldValueTooLong",
            "Unsupported value" => "FieldValueNotSupported",
            _ => "FieldValueInvalid",
        };
        let cause = json!({ "reason": reason, "field": field, "message": why });
        Self::new(422, "Invalid", format!("{kind} {name:?} is invalid: {field}: {why}"))
            .with_details(json!({ "name": name, "kind": kind, "causes": [cause] }))
    }

    pub(super) fn expired(message: impl Into<String>) -> Self {
        Self::new(410, "Expired", message)
    }

    pub(super) fn too_new(asked: u64, current: u64) -> Self {
        let message = format!("Timeout: Too large resource version: {asked}, current: {current}");
        let cause =
            json!({ "reason": "ResourceVersionTooLarge", "message": "Too large resource version" });
        Self::new(504, "Timeout", message)
            .with_details(json!({ "causes": [cause], "retryAfterSeconds": 1 }))
    }

    pub(super) fn about(self, resource: &Resource, name: &str) -> Self {
        self.with_details(details(resource, name))
    }

    pub(super) fn with_details(self, details: Value) -> Self {
        Self { details: Some(Box::new(details)), ..self }
    }

    pub(super) fn status(&self) -> Value {
        let mut status = json!({
            "kind": "Status",
            "apiVersion": "v1",
            "metadata": {},
            "status": "Failure",
            "message": self.message,
            "reason": self.reason,
            "code": self.code,
        });
        json::set(&mut status, "details", self.details.as_deref().cloned());
        if text(&status["reason"]).is_empty() {
            json::take(&mut status, "reason");
        }
        status
    }

    pub(super) fn response(&self) -> http::Response<Payload> {
        let status = self.status();
        let mut response = whole(self.code, status.to_string());
        if let Some(seconds) = status["details"]["retryAfterSeconds"].as_u64() {
            response.headers_mut().insert(http::header::RETRY_AFTER, seconds.into());
        }
        response
    }
}

/// How a `Status` names an object.
pub(super) fn details(resource: &Resource, name: &str) -> Value {
    let mut details = json!({ "name": name, "kind": resource.plural });
    json::set(
        &mut details,
        "group",
        (!resource.group.is_empty()).then(|| (*resource.group).into()),
    );
    details
}

pub(super) fn whole(code: u16, body: impl Into<Bytes>) -> http::Response<Payload> {
    respond(code, Payload::Whole(body.into()))
}

pub(super) fn respond(code: u16, payload: Payload) -> http::Response<Payload> {
    let mut response = http::Response::new(payload);
    *response.status_mut() = StatusCode::from_u16(code).expect("codes are checked when made");
    let media = http::HeaderValue::from_static("application/json");
    response.headers_mut().insert(http::header::CONTENT_TYPE, media);
    response
}
