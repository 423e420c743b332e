//! Where objects begin and end, and what cannot be read.

use keelwatch_wire::protobuf::status_to_json;
use keelwatch_wire::{Transform, failure_from_response};

use super::*;

fn list(body: &[u8], chunk: usize, config: &Config) -> Result<(Vec<Seen>, PageEnd), Failure> {
    read_list_with(ListReader::protobuf(config, Release::newest()), body, chunk, config)
}

fn watch(body: &[u8], chunk: usize, config: &Config) -> (Vec<Seen>, Result<(), Failure>) {
    read_watch_with(WatchReader::protobuf(config, Release::newest()), body, chunk, config)
}

fn map(value: impl AsRef<[u8]>) -> Vec<u8> {
    [metadata(&[]), map_entry(2, "key", value)].concat()
}

fn enveloped(map: &[u8]) -> Vec<u8> {
    protobuf("v1", "ConfigMap", &[map.into()])
}

fn json_of_map(value: &str) -> Value {
    let metadata = json!({ "name": "a", "namespace": "ns" });
    json!({ "kind": "ConfigMap", "apiVersion": "v1", "metadata": metadata, "data": { "key": value } })
}

fn status(code: i64, more: &[Vec<u8>]) -> Vec<u8> {
    protobuf("v1", "Status", &[field(3, "no"), number(6, code), number(99, 1), more.concat()])
}

#[test]
fn a_list_is_the_same_however_it_is_chunked_and_no_part_passes_for_it() {
    let (config, long) = (Config::default(), "x".repeat(300));
    let body = list_of("v1", "ConfigMap", &[map(""), map(&long)]);
    for chunk in 1..=body.len() {
        let items = ["", &long].map(|value| Seen::Object(json_of_map(value)));
        assert_eq!(
            list(&body, chunk, &config),
            Ok((items.into(), PageEnd::new("7", Some("more".into()))))
        );
    }
    // The last four bytes are two empty fields of the envelope.
    for length in 0..body.len() - 4 {
        assert_eq!(list(&body[..length], 9, &config).unwrap_err().kind(), FailureKind::Connection);
    }
}

#[test]
fn a_watch_is_the_same_however_it_is_chunked_and_ends_only_between_events() {
    let bookmark = |more| {
        let metadata = nested(1, &[field(6, "9"), more]);
        event("BOOKMARK", &enveloped(&[metadata, number(99, 0)].concat()))
    };
    let events = [
        event("ADDED", &enveloped(&map("1"))),
        bookmark(map_entry(12, "k8s.io/initial-events-end", "true")),
        event("MODIFIED", &enveloped(&map("2"))),
        event("DELETED", &enveloped(&map("2"))),
        bookmark(number(99, 0)),
    ];
    let (body, config) = (events.concat(), Config::default());
    for chunk in 1..=body.len() {
        let expected = [
            Seen::Object(json_of_map("1")),
            Seen::Other(r#"InitialEventsEnd("9")"#.into()),
            Seen::Object(json_of_map("2")),
            Seen::Deleted(json_of_map("2")),
            Seen::Other(r#"Bookmark("9")"#.into()),
        ];
        assert_eq!(watch(&body, chunk, &config), (expected.into(), Ok(())));
    }
    for length in 1..events[0].len() {
        let (seen, end) = watch(&body[..length], 3, &config);
        assert_eq!((seen, end.unwrap_err().kind()), (vec![], FailureKind::Connection));
    }
}

#[test]
fn a_status_means_what_it_does_in_json() {
    let cause = nested(4, &[field(1, "ResourceVersionTooLarge")]);
    let too_large = status(504, &[nested(5, &[cause, number(5, 3)])]);
    let in_watch = watch(&event("ERROR", &too_large), 5, &Config::default()).1.unwrap_err();
    assert_eq!((in_watch.kind(), in_watch.message()), (FailureKind::Rewound, "no (HTTP 504)"));
    assert_eq!(in_watch.retry_after(), Some(std::time::Duration::from_secs(3)));
    assert_eq!(failure_from_response(504, None, &status_to_json(&too_large).unwrap()), in_watch);
    assert_eq!(status_to_json(b"hunter2"), None);
}

#[test]
fn an_object_that_would_lose_anything_ends_the_response_after_those_before_it() {
    let with = |more: Vec<u8>| [map("hunter2"), more].concat();
    let cbor = nested(17, &[nested(7, &[field(1, b"\xd9\xd9\xf7\xa0")])]);
    for (object, words) in [
        (with(field(99, "hunter2")), "field 99 of v1.ConfigMap is unknown"),
        (with(number(99, 0)), "field 99 of v1.ConfigMap is unknown"),
        (with(field(4, "hunter2")), "field 4 of v1.ConfigMap is unknown"),
        (with(nested(2, &[field(3, "hunter2")])), "field 3 of a map is unknown"),
        (metadata(&[number(99, 1)]), "field 99 of meta.k8s.io/v1.ObjectMeta is unknown"),
        (metadata(&[cbor]), "an embedded value is not JSON"),
        (with(metadata(&[])), "a message comes twice"),
        (with(claim(2, u64::MAX)), "a field is cut short"),
        (with(vec![0xff; 11]), "a number is too long"),
        (with(varint(9 << 3 | 3)), "no known wire type"),
    ] {
        let config = Config::default();
        let body = list_of("v1", "ConfigMap", &[map("1"), object.clone()]);
        assert_needs_json(list(&body, 7, &config).unwrap_err(), words);
        for verb in ["MODIFIED", "DELETED"] {
            let body = [event("ADDED", &enveloped(&map("1"))), event(verb, &enveloped(&object))];
            let (seen, end) = watch(&body.concat(), 7, &config);
            assert_eq!(seen, [Seen::Object(json_of_map("1"))]);
            assert_needs_json(end.unwrap_err(), words);
        }
    }
}

#[test]
fn nothing_else_passes_for_an_empty_list_or_an_event() {
    let config = Config::default();
    for (body, words) in [
        (b"<html>hunter2".into(), "it has no envelope"),
        (status(200, &[]), "Status of v1 is not a list"),
        (enveloped(&map("1")), "ConfigMap of v1 is not a list"),
        (list_of("v9", "ConfigMap", &[]), "ConfigMapList of v9 is not a list"),
        (protobuf("v1", "PodList", &[]), "has no metadata"),
        (protobuf("v1", "PodList", &[field(1, ""), field(3, "")]), "not laid out as a list"),
        (
            [envelope_head("v1", "PodList"), claim(2, 3), field(2, "hunter2")].concat(),
            "not laid out",
        ),
        ([list_of("v1", "Pod", &[]), field(3, "gzip")].concat(), "another encoding"),
    ] {
        assert_needs_json(list(&body, 5, &config).unwrap_err(), words);
    }
    for (body, words) in [
        (b"<html>hunter2".into(), "larger than 16777216 bytes"),
        (event("ADDED", b"hunter2"), "it has no envelope"),
        (event("PATCHED", &enveloped(&map("1"))), "no known type"),
        (event("ADDED", &protobuf("v9", "Pod", &[metadata(&[])])), "the kind Pod of v9 is unknown"),
        (event("ADDED", &status(200, &[])), "the kind Status of v1 is unknown"),
    ] {
        assert_needs_json(watch(&body, 5, &config).1.unwrap_err(), words);
    }
}

#[test]
fn the_limit_holds_for_a_claimed_length_and_for_the_json() {
    let config = Config::default().max_object_bytes(100_000);
    let claimed = [envelope_head("v1", "PodList"), claim(2, 1 << 60), claim(2, 100_001)].concat();
    let empty_containers = [metadata(&[]), field(2, field(2, "").repeat(5000))].concat();
    for body in [claimed, list_of("v1", "Pod", &[empty_containers])] {
        assert_needs_json(list(&body, 99, &config).unwrap_err(), "larger than 100000 bytes");
    }
    let (_, end) = watch(&100_001u32.to_be_bytes(), 1, &config);
    assert_needs_json(end.unwrap_err(), "larger than 100000 bytes");
}

#[test]
fn nesting_is_limited() {
    let definition = |depth| {
        let schema = (0..depth).fold(Vec::new(), |inner, _| field(28, inner));
        let message = [metadata(&[]), field(2, field(7, field(4, field(1, schema))))].concat();
        let body = list_of("apiextensions.k8s.io/v1", "CustomResourceDefinition", &[message]);
        list(&body, body.len(), &Config::default())
    };
    assert!(matches!(definition(95).unwrap().0[..], [Seen::Object(_)]));
    for depth in [96, 5000] {
        assert_needs_json(definition(depth).unwrap_err(), "nested more than 100 deep");
    }
}

#[test]
fn an_object_is_the_very_one_that_its_json_gave_whatever_the_transform() {
    let managed = nested(17, &[field(1, "m"), nested(7, &[field(1, r#"{"f:data":{}}"#)])]);
    let message =
        [metadata(&[map_entry(11, "app", "x"), managed]), map_entry(2, "k", "v")].concat();
    let json = r#"{"metadata":{"name":"a","namespace":"ns","labels":{"app":"x"},
        "managedFields":[{"manager":"m","fieldsV1":{"f:data":{}}}]},"data":{"k":"v"}}"#;
    let (body, config) = (list_of("v1", "ConfigMap", &[message]), Config::default());
    let relabel = Transform::new(|map| map["metadata"]["labels"]["app"] = "y".into());
    for transform in [None, Some(Transform::drop_managed_fields()), Some(relabel)] {
        let maps = ResourceType::new("", "v1", "ConfigMap", "configmaps");
        let mut ingester = Ingester::new(&maps, &config, transform);
        let stored = ingester.ingest(Raw::json(json.as_bytes()), 0, |_| None).unwrap();
        let mut reader = ListReader::protobuf(&config, Release::newest());
        let Ok(Some(Frame::Object(raw))) = reader.next(&mut &body[..]) else { panic!() };
        assert!(ingester.ingest(raw, 0, |_| Some(stored.clone())).unwrap().ptr_eq(&stored));
    }
}
