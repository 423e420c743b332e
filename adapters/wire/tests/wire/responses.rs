use std::time::Duration;

use keelwatch_core::FailureKind::*;
use keelwatch_wire::failure_from_response;

use super::*;

fn list(body: &str) -> Result<(Vec<Seen>, PageEnd), Failure> {
    read_list(body.as_bytes(), 7, &Config::default())
}

fn watch(body: &str) -> (Vec<Seen>, Result<(), Failure>) {
    read_watch(body.as_bytes(), 7, &Config::default())
}

fn event(event_type: &str, object: &Value) -> String {
    format!("{{\"type\":\"{event_type}\",\"object\":{object}}}\n")
}

#[test]
fn a_list_may_put_its_version_last_and_may_have_null_for_items() {
    let (seen, end) =
        list(r#"{"items":null,"metadata":{"continue":"next","resourceVersion":"9"}}"#).unwrap();
    assert_eq!((seen, end), (vec![], PageEnd::new("9", Some("next".into()))));
}

#[test]
fn what_is_not_a_whole_list_is_an_error() {
    for (body, kind, message) in [
        ("", Connection, "cut short"),
        (r#"{"items":[{"metadata":{"name":"a"}}"#, Connection, "cut short"),
        ("\n<!DOCTYPE html><p>Sign in", Malformed, "a web page"),
        (r#"{"kind":"Status","metadata":{"resourceVersion":"9"}}"#, Malformed, "no items"),
        (r#"{"items":{}}"#, Malformed, "no items"),
        (r#"{"items":[,]}"#, Malformed, "missing"),
        (r#"{"items":[],"metadata":7}"#, Malformed, "metadata"),
        (r#"{"items":[]}{"items":[]}"#, Malformed, "not the JSON"),
        (&format!(r#"{{"items":[{}"#, "[".repeat(20_000)), OverLimit, "nested"),
    ] {
        let failure = list(body).unwrap_err();
        assert!(failure.kind() == kind && failure.message().contains(message), "{failure}");
    }
}

#[test]
fn a_bad_item_is_named_where_possible_and_costs_only_itself() {
    let good = pod("good", json!({}));
    for (item, key) in [
        (r#"{"metadata":{"labels":7,"name":"a","namespace":"ns"}}"#, Some("ns/a")),
        (r#"{"spec":tru,"metadata":{"name":"\u0061"}}"#, Some("a")),
        (r#"{"metadata":{"ownerReferences":[{"name":"owner"}]},"spec":{"name":"x"}}"#, None),
        (r#"{"metadata":{"name":"a","namespace":7}}"#, None),
        (r#"{"metadata":{"name":""}}"#, None),
        (r#"{"metadata":"a"}"#, None),
        ("null", None),
    ] {
        let (seen, _) = list(&format!(r#"{{"items":[{item},{good}]}}"#)).unwrap();
        let [Seen::Unreadable(bad), Seen::Object(next)] = &seen[..] else { panic!("{seen:?}") };
        assert_eq!(bad.key().map(ToString::to_string).as_deref(), key, "{item}");
        assert_eq!(next, &good);
    }
}

#[test]
fn an_oversized_object_is_named_even_if_its_metadata_comes_last() {
    let config = Config::default().max_object_bytes(1000);
    for size in [2_000, 200_000] {
        let mut big = pod("big", json!({}));
        big["data"] = json!({ "name": "decoy", "blob": "\\\"".repeat(size) });
        let small = pod("small", json!({}));
        let listed =
            read_list(json!({ "items": [big, small] }).to_string().as_bytes(), 999, &config);
        let watched =
            read_watch((event("ADDED", &big) + &event("ADDED", &small)).as_bytes(), 999, &config);

        for seen in [listed.unwrap().0, watched.0] {
            let [Seen::Unreadable(bad), Seen::Object(_)] = &seen[..] else { panic!("{seen:?}") };
            assert_eq!(bad.key().unwrap().to_string(), "ns/big");
            assert_eq!(bad.version(), Some("5"));
            assert!(bad.reason().contains("max_object_bytes"));
        }
    }
}

#[test]
fn an_endless_line_is_refused() {
    let mut reader = WatchReader::new(&Config::default());
    reader.next(&mut &br#"{"type":"ADDED","object":{"data":""#[..]).unwrap();
    let megabyte = vec![b'x'; 1 << 20];
    let failure = (0..129).find_map(|_| reader.next(&mut &megabyte[..]).err());
    assert_eq!(failure.unwrap().kind(), OverLimit);
}

#[test]
fn nesting_that_the_server_allows_is_stored_and_fails_only_its_reader() {
    let deep =
        format!(r#"{{"metadata":{{"name":"a"}},"x":{}{}}}"#, "[".repeat(9999), "]".repeat(9999));
    let (seen, _) = list(&format!(r#"{{"items":[{deep}]}}"#)).unwrap();
    assert!(matches!(&seen[..], [Seen::Unreadable(bad)] if bad.reason().contains("does not fit")));
}

#[test]
fn a_fragment_after_a_bookmark_is_dropped() {
    let bookmark = event("BOOKMARK", &json!({ "metadata": { "resourceVersion": "50" } }));
    let (seen, end) = watch(&(bookmark + r#"{"type":"ADDED","object":{"metadata":{"na"#));
    assert_eq!(seen, [Seen::Other(r#"Bookmark("50")"#.into())]);
    assert_eq!(end.unwrap_err().kind(), Connection);
}

#[test]
fn the_annotated_bookmark_ends_the_initial_events() {
    let annotations = json!({ "k8s.io/initial-events-end": "true" });
    let object = json!({ "metadata": { "resourceVersion": "50", "annotations": annotations } });
    let (seen, end) = watch(&event("BOOKMARK", &object));
    assert_eq!((seen, end), (vec![Seen::Other(r#"InitialEventsEnd("50")"#.into())], Ok(())));
}

#[test]
fn a_bad_line_ends_the_watch_after_the_events_before_it() {
    let good = pod("a", json!({}));
    for (line, kind) in [
        (event("ERROR", &json!({ "code": 410, "message": "too old" })), Expired),
        (event("ERROR", &json!(7)), Malformed),
        (event("RENAMED", &good), Malformed),
        (event("BOOKMARK", &json!({})), Malformed),
        ("{\"type\":\"ADDED\"}\n".into(), Malformed),
        ("{\"type\":\"ADDED\",\"object\":{\"a\":\"\n".into(), Malformed),
        ("<html>\n".into(), Malformed),
        (json!({ "items": [good] }).to_string(), Malformed),
    ] {
        let (seen, end) = watch(&(event("DELETED", &good) + &line + &event("ADDED", &good)));
        assert_eq!(seen, [Seen::Deleted(good.clone())], "{line}");
        assert_eq!(end.unwrap_err().kind(), kind, "{line}");
    }
}

#[test]
fn refusals_are_classified_by_status_first() {
    let too_large = json!({ "details": { "causes": [{ "reason": "ResourceVersionTooLarge" }] } });
    let says = |message: &str| json!({ "message": message }).to_string();
    for (code, body, kind) in [
        (400, says("unable to parse requirement"), Rejected),
        (422, says("sendInitialEvents: Forbidden"), StreamingUnsupported),
        (500, says("storage feature RequestWatchProgress is disabled"), StreamingUnsupported),
        (504, too_large.to_string(), Rewound),
        (504, says("timed out"), Server),
        (400, "<html>".into(), Server),
        (421, says("misdirected"), Server),
        (401, String::new(), Unauthorized),
        (403, json!({ "code": 200 }).to_string(), Forbidden),
        (404, "404 page not found\n".into(), NotFound),
        (410, "{\n  \"code\": 410\n}".into(), Expired),
        (302, "<a href=/login>".into(), Malformed),
    ] {
        assert_eq!(
            failure_from_response(code, None, body.as_bytes()).kind(),
            kind,
            "{code} {body}"
        );
    }
}

#[test]
fn retry_after_is_heeded_within_reason() {
    let in_body = br#"{"details":{"retryAfterSeconds":3}}"#;
    for (header, seconds) in
        [(Some("7"), 7), (None, 3), (Some("soon"), 3), (Some("99999999"), 3600)]
    {
        let failure = failure_from_response(429, header, in_body);
        assert_eq!(failure.retry_after(), Some(Duration::from_secs(seconds)));
    }
}

#[test]
fn a_refusal_cannot_leak_credentials_or_steer_a_terminal() {
    for (body, message) in [
        ("refused bearer s3cret", "refused bearer (HTTP 502)"),
        ("Authorization: Token s3cret", "Authorization: (HTTP 502)"),
        (r#"{"data":{"token":"s3cret"}}"#, "JSON that is not a Status (HTTP 502)"),
        (r#"{"message":"a\u001b[2J\nb"}"#, r"a\u{1b}[2J\nb (HTTP 502)"),
    ] {
        assert_eq!(failure_from_response(502, None, body.as_bytes()).message(), message);
    }
    assert!(
        !failure_from_response(401, None, b"unknown token s3cret").message().contains("s3cret")
    );
}
