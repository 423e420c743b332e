//! The answers that faults give in the server's place.

use futures_util::{StreamExt, stream};
use http::{HeaderValue, Response, StatusCode, header};
use serde_json::{Value, json};

use crate::cluster::{Line, Payload, Stillborn};

pub(super) fn rejection(code: u16) -> Response<Payload> {
    let reason = match code {
        429 => return throttled(),
        403 => "Forbidden",
        503 => "ServiceUnavailable",
        504 => "Timeout",
        _ => "InternalError",
    };
    whole(code, "application/json", status(code, reason, "a simulated fault").to_string())
}

/// Priority and fairness answers in plain text, which trips clients that expect a Status.
fn throttled() -> Response<Payload> {
    let mut response = whole(
        429,
        "text/plain; charset=utf-8",
        "Too many requests, please try again later.\n".into(),
    );
    response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
    response
}

/// Clients recognise these two by their wording, so it is the real server's.
pub(super) fn no_streaming(in_stream: bool) -> Response<Payload> {
    if in_stream {
        let message = "a watch stream was requested by the client but the required storage feature \
                       RequestWatchProgress is disabled";
        return failed_watch(500, "InternalError", message);
    }
    let cause = "Forbidden: sendInitialEvents is forbidden for watch unless the WatchList feature gate is enabled";
    let message = format!("ListOptions.meta.k8s.io \"\" is invalid: sendInitialEvents: {cause}");
    let mut status = status(422, "Invalid", &message);
    status["details"] = json!({
        "group": "meta.k8s.io",
        "kind": "ListOptions",
        "causes": [{ "reason": "FieldValueForbidden", "message": cause, "field": "sendInitialEvents" }],
    });
    whole(422, "application/json", status.to_string())
}

pub(super) fn failed_watch(code: u16, reason: &str, message: &str) -> Response<Payload> {
    let event = json!({ "type": "ERROR", "object": status(code, reason, message) });
    let lines = stream::iter([Line { revision: None, bytes: format!("{event}\n").into() }]);
    let mut response = respond(200, "application/json", Payload::Watch(lines.boxed()));
    response.extensions_mut().insert(Stillborn(event["object"].clone()));
    response
}

fn status(code: u16, reason: &str, message: &str) -> Value {
    json!({
        "kind": "Status",
        "apiVersion": "v1",
        "metadata": {},
        "status": "Failure",
        "message": message,
        "reason": reason,
        "code": code,
    })
}

fn whole(code: u16, content_type: &'static str, body: String) -> Response<Payload> {
    respond(code, content_type, Payload::Whole(body.into()))
}

fn respond(code: u16, content_type: &'static str, payload: Payload) -> Response<Payload> {
    let mut response = Response::new(payload);
    *response.status_mut() =
        StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
