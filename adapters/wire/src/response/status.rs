//! What a server's refusals mean.

use std::time::Duration;

use keelwatch_core::{Failure, FailureKind};
use serde::Deserialize;

use super::malformed;

#[derive(Default, Deserialize)]
struct Status {
    code: Option<u16>,
    message: Option<String>,
    details: Option<Details>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Details {
    causes: Option<Vec<Cause>>,
    retry_after_seconds: Option<u64>,
}

#[derive(Deserialize)]
struct Cause {
    reason: Option<String>,
}

/// The meaning of an unsuccessful HTTP response, given its status, its `Retry-After` header and
/// the start of its body, which may be a `Status`, plain text or a web page.
///
/// ```
/// use keelwatch_core::FailureKind;
///
/// let failure = keelwatch_wire::failure_from_response(429, Some("1"), b"Too many requests\n");
/// assert_eq!(failure.kind(), FailureKind::Throttled);
/// assert_eq!(failure.message(), "Too many requests (HTTP 429)");
/// ```
pub fn failure_from_response(code: u16, retry_after: Option<&str>, body: &[u8]) -> Failure {
    let mut status: Status = serde_json::from_slice(body).unwrap_or_default();
    let from_api_server = status.message.is_some();
    status.message.get_or_insert_with(|| describe(code, body));
    let failure = classify(code, status, from_api_server);
    match retry_after.and_then(|seconds| seconds.trim().parse().ok()) {
        Some(seconds) => failure.with_retry_after(Duration::from_secs(seconds)),
        None => failure,
    }
}

/// The meaning of the object of an `ERROR` event.
pub(super) fn failure_from_event(json: &[u8]) -> Failure {
    match serde_json::from_slice::<Status>(json) {
        Ok(status) => classify(status.code.unwrap_or(500), status, true),
        Err(_) => malformed("an ERROR event is unreadable"),
    }
}

fn classify(code: u16, status: Status, from_api_server: bool) -> Failure {
    let message = status.message.unwrap_or_default();
    let details = status.details.unwrap_or_default();
    let mentions = |words: &[&str]| words.iter().any(|word| message.contains(word));
    let mut causes = details.causes.iter().flatten().filter_map(|cause| cause.reason.as_deref());

    let kind = match code {
        400 | 422 if mentions(&["sendInitialEvents", "resourceVersionMatch"]) => {
            FailureKind::StreamingUnsupported
        }
        500 if mentions(&["RequestWatchProgress"]) => FailureKind::StreamingUnsupported,
        504 if causes.any(|cause| cause == "ResourceVersionTooLarge") => FailureKind::Rewound,
        401 => FailureKind::Unauthorized,
        403 => FailureKind::Forbidden,
        404 => FailureKind::NotFound,
        408 => FailureKind::Timeout,
        409 => FailureKind::Conflict,
        410 => FailureKind::Expired,
        429 => FailureKind::Throttled,
        400 | 405 | 422 if from_api_server => FailureKind::Rejected,
        400.. => FailureKind::Server,
        _ => FailureKind::Malformed,
    };
    let failure = Failure::new(kind, format!("{} (HTTP {code})", without_credentials(&message)));
    match details.retry_after_seconds {
        Some(seconds) => failure.with_retry_after(Duration::from_secs(seconds)),
        None => failure,
    }
}

/// Only plain text is quoted. Anything else is long, and may hold an object's contents.
fn describe(code: u16, body: &[u8]) -> String {
    match body.trim_ascii_start() {
        [] => "no explanation".into(),
        [b'<', ..] => "a web page, so probably from a proxy rather than the API server".into(),
        [b'{' | b'[', ..] => "JSON that is not a Status".into(),
        _ if matches!(code, 401 | 407) => "the credentials were refused".into(),
        text => {
            let first_line = text.iter().take_while(|&&byte| byte != b'\n').take(200);
            String::from_utf8_lossy(&first_line.copied().collect::<Vec<_>>()).trim_end().into()
        }
    }
}

/// Some gateways quote the `Authorization` header that they refused.
fn without_credentials(message: &str) -> &str {
    let lower_case = message.to_ascii_lowercase();
    let after = |word: &str| lower_case.find(word).map(|at| at + word.len());
    let ends = ["bearer ", "basic ", "authorization:"].into_iter().filter_map(after);
    ends.min().map_or(message, |end| message[..end].trim_end())
}
