//! Requests through the user's client, with the response bytes left to us.
//!
//! kube's own readers buffer whole pages, always decode, and log bodies that they cannot parse.

use bytes::Bytes;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::BodyExt;
use keelwatch_core::{Failure, FailureKind};
use keelwatch_tokio::internal::causes;
use keelwatch_wire::protobuf;
use kube::Client;
use kube::client::Body;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const MAX_ERROR_BYTES: usize = 64 << 10;

/// Begins a GET of `uri`.
pub(crate) fn get(uri: &str, accept: &str) -> http::request::Builder {
    Request::get(uri).header(ACCEPT, accept)
}

/// Newer servers compress each event separately, and kube's decompressor stops after the first.
pub(crate) fn uncompressed(request: http::request::Builder) -> http::request::Builder {
    request.header(ACCEPT_ENCODING, "identity")
}

/// The response, if it is a success or a 304.
pub(crate) async fn send(
    client: &Client,
    request: http::request::Builder,
) -> Result<Response<Body>, Failure> {
    send_body(client, request, Body::empty()).await
}

/// The same, for any method.
pub(crate) async fn send_json(
    client: &Client,
    method: Method,
    path: &str,
    body: Option<&serde_json::Value>,
) -> Result<Response<Body>, Failure> {
    let request =
        get(path, "application/json").method(method).header(CONTENT_TYPE, "application/json");
    send_body(
        client,
        request,
        body.map_or_else(Body::empty, |json| json.to_string().into_bytes().into()),
    )
    .await
}

async fn send_body(
    client: &Client,
    request: http::request::Builder,
    body: Body,
) -> Result<Response<Body>, Failure> {
    let request = request.body(body).map_err(|error| {
        Failure::new(FailureKind::Rejected, format!("the request cannot be made: {error}"))
    })?;
    let wants_protobuf = names_protobuf(request.headers().get(ACCEPT));
    let response = client.send(request).await.map_err(client_failure)?;
    if response.status().is_success() || response.status() == StatusCode::NOT_MODIFIED {
        return Ok(response);
    }
    let (head, mut body) = response.into_parts();
    // The status says enough, even if the body breaks off.
    let mut text = read_up_to(&mut body, MAX_ERROR_BYTES).await.unwrap_or_default();
    if is_protobuf(&head.headers) {
        text = protobuf::status_to_json(&text).unwrap_or_default();
    }
    let retry_after = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok());
    let failure = keelwatch_wire::failure_from_response(head.status.as_u16(), retry_after, &text);
    Err(match failure.kind() {
        FailureKind::Unauthorized => advised(&failure, "renew the credentials"),
        _ if wants_protobuf && head.status == StatusCode::NOT_ACCEPTABLE => {
            Failure::new(FailureKind::ProtobufUnreadable, failure.message())
        }
        _ => failure,
    })
}

pub(crate) fn is_protobuf(headers: &HeaderMap) -> bool {
    names_protobuf(headers.get(CONTENT_TYPE))
}

/// Of a list of media types, only the first counts.
fn names_protobuf(header: Option<&HeaderValue>) -> bool {
    let types = header.and_then(|value| value.to_str().ok()).unwrap_or_default();
    let media_type = types.split([';', ',']).next().unwrap_or_default();
    media_type.trim().eq_ignore_ascii_case(protobuf::MEDIA_TYPE)
}

/// The same failure, saying what to do about it.
pub(crate) fn advised(failure: &Failure, advice: &str) -> Failure {
    failure.with_message(format!("{}; {advice}", failure.message()))
}

pub(crate) async fn next_chunk(body: &mut Body) -> Result<Option<Bytes>, Failure> {
    while let Some(frame) = body.frame().await {
        if let Ok(chunk) = frame.map_err(client_failure)?.into_data() {
            return Ok(Some(chunk));
        }
    }
    Ok(None)
}

/// Stops after the chunk that reaches `limit`.
pub(crate) async fn read_up_to(body: &mut Body, limit: usize) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    while bytes.len() < limit
        && let Some(chunk) = next_chunk(body).await?
    {
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

/// The path of a group and version, followed by `rest`. Each part stays one segment.
pub(crate) fn api_path(group: &str, version: &str, rest: &[&str]) -> Result<String, Failure> {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    let root = if group.is_empty() { &["api", version][..] } else { &["apis", group, version] };
    root.iter().chain(rest).try_fold(String::new(), |path, &segment| match segment {
        // A server decodes an escaped slash before it routes.
        _ if matches!(segment, "" | "." | "..") || segment.contains('/') => {
            let message =
                format!("{segment:?} cannot be a namespace, name, group, version or plural");
            Err(Failure::new(FailureKind::Rejected, message))
        }
        _ => Ok(format!("{path}/{}", utf8_percent_encode(segment, ESCAPED))),
    })
}

/// The class and the cause of one of kube's errors, for a port that makes its requests with kube.
///
/// Unlike the error itself, it never quotes a credential plugin or a body that did not parse. It is
/// [not found](FailureKind::NotFound) only if the server has said that of an object.
pub fn failure_of(error: kube::Error) -> Failure {
    match error {
        // A proxy or an unserved version says 404 too, and that is no word on the object.
        kube::Error::Api(status)
            if status.code == 404
                && status.details.as_ref().is_none_or(|it| it.name.is_empty()) =>
        {
            Failure::new(
                FailureKind::Server,
                "404 for the whole resource; see whether it is served",
            )
        }
        kube::Error::Api(status) => {
            let body = serde_json::to_vec(&status).unwrap_or_default();
            keelwatch_wire::failure_from_response(status.code, None, &body)
        }
        kube::Error::SerdeError(_) => {
            Failure::new(FailureKind::Malformed, "an object does not fit its type")
        }
        kube::Error::BuildRequest(error) => Failure::new(FailureKind::Rejected, error.to_string()),
        other => client_failure(other),
    }
}

fn client_failure(error: kube::Error) -> Failure {
    // These errors quote the output of credential plugins, which may hold a token.
    if causes(&error).any(|error| error.is::<kube::client::AuthError>()) {
        let message = "no credentials could be obtained; check that the kubeconfig's token file \
                       or credential plugin works, and log in again if need be";
        return Failure::new(FailureKind::Unauthorized, message);
    }
    let root_cause = causes(&error).last().map(ToString::to_string).unwrap_or_default();
    Failure::new(FailureKind::Connection, root_cause)
}
