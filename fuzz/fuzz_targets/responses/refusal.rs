use std::time::Duration;

use keelwatch_core::FailureKind;
use keelwatch_fuzz::json::unambiguous;
use keelwatch_wire::failure_from_response;

const CODES: [u16; 14] = [200, 302, 400, 401, 403, 404, 407, 409, 410, 422, 429, 500, 503, 504];

pub(crate) fn check(input: &[u8]) {
    let Some((code, body)) = input.split_first() else { return };
    let code = CODES[usize::from(*code) % CODES.len()];
    let failure = failure_from_response(code, None, body);
    let message = failure.message();

    assert!(!message.contains(char::is_control), "{message:?} could forge a log line");
    let lower_case = message.to_ascii_lowercase();
    if let Some((_, after)) = lower_case.split_once("bearer ") {
        assert_eq!(after, format!("(http {code})"), "a token is quoted");
    }
    // These make an informer relist or drop a kind, so no body may bring them about or hide them.
    assert_eq!(failure.kind() == FailureKind::Expired, code == 410);
    assert_eq!(failure.kind() == FailureKind::NotFound, code == 404);

    let with_header = failure_from_response(code, Some("7"), body);
    assert_eq!(with_header, failure.clone().with_retry_after(Duration::from_secs(7)));
    if let Some(status) = unambiguous(body).filter(|it| it["message"].is_string()) {
        let respelled = failure_from_response(code, None, format!("{status:#}").as_bytes());
        assert_eq!(respelled, failure, "its layout matters");
    }
}
