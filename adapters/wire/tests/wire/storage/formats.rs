//! Sound values, in either format.

use super::*;

#[test]
fn each_value_is_read_in_its_own_format_and_stamped() {
    let (codec, mut expected) = (Codec::default(), json_role());
    expected["metadata"]["resourceVersion"] = "7".into();
    let (compact, pretty) = (format!("{}\n", json_role()), format!(" \n{:#}", json_role()));
    for value in [protobuf_role(), compact.into(), protobuf_role(), pretty.into()] {
        let role = decode_with(&codec, value).unwrap();
        assert_eq!(role.decode::<Value>().unwrap(), expected);
        assert_eq!((role.metadata().version(), role.protobuf()), ("7", None));
    }
}

#[test]
fn stamping_changes_no_other_byte_of_json() {
    let around = |members: &str| {
        let decoy = r#"{"metadata":{"resourceVersion":"1"},"n":123456789012345678901234567890.10}"#;
        format!(r#"{{"spec":{decoy}, "metadata" : {{{members}}},"z":"\u003c"}}"#)
    };
    for (stored, stamped) in [
        (r#" "name":"a" "#, r#""resourceVersion":"7", "name":"a" "#),
        (r#""name":"a","resourceVersion":"""#, r#""name":"a","resourceVersion":"7""#),
        (r#""resourceVersion" : "99" ,"name":"a""#, r#""resourceVersion" : "7" ,"name":"a""#),
        (r#""resourceVersion":null,"name":"a""#, r#""resourceVersion":"7","name":"a""#),
        (r#""resource\u0056ersion":5,"name":"a""#, r#""resource\u0056ersion":"7","name":"a""#),
        (
            r#""labels":{"resourceVersion":"1"},"name":"a""#,
            r#""resourceVersion":"7","labels":{"resourceVersion":"1"},"name":"a""#,
        ),
    ] {
        assert_eq!(decode(around(stored)).unwrap().json(), around(stamped));
    }
}

#[test]
fn a_version_left_in_protobuf_is_replaced() {
    let role = decode(protobuf(RBAC, "Role", &[metadata(&[field(6, "99")])])).unwrap();
    assert_eq!(role.metadata().version(), "7");
}

#[test]
fn unknown_protobuf_fields_are_skipped() {
    let fields = [metadata(&[field(99, "new")]), number(98, 1)];
    let plain = decode(protobuf(RBAC, "Role", &[metadata(&[])])).unwrap();
    assert_eq!(decode(protobuf(RBAC, "Role", &fields)).unwrap().json(), plain.json());
}

#[test]
fn every_time_with_a_year_of_four_digits_is_read() {
    let created = |time: &[Vec<u8>]| {
        let pod = decode(protobuf("v1", "Pod", &[metadata(&[nested(8, time)])]));
        pod.map(|pod| json_of(&pod)["metadata"]["creationTimestamp"].take())
    };
    for (seconds, text) in [
        (0, "1970-01-01T00:00:00Z"),
        (-1, "1969-12-31T23:59:59Z"),
        (-62_167_219_200, "0000-01-01T00:00:00Z"),
        (253_402_300_799, "9999-12-31T23:59:59Z"),
    ] {
        assert_eq!(created(&[number(1, seconds), number(2, 5)]), Ok(text.into()));
    }
    assert_eq!(created(&[]), Ok(Value::Null));
    for seconds in [i64::MIN, i64::MAX] {
        assert_says(created(&[number(1, seconds)]).unwrap_err(), "a time is out of range");
    }
}

#[test]
fn each_byte_of_free_text_that_is_not_utf8_is_replaced() {
    let cut = b"a\xe2\x82b\xff";
    let fields = [metadata(&[map_entry(12, "note", cut)]), nested(2, &[field(1, cut)])];
    let role = json_of(&decode(protobuf(RBAC, "Role", &fields)).unwrap());
    assert_eq!(role["metadata"]["annotations"]["note"], "a\u{fffd}\u{fffd}b\u{fffd}");
    assert_eq!(role["rules"][0]["verbs"][0], "a\u{fffd}\u{fffd}b\u{fffd}");
}

#[test]
fn metadata_only_gives_the_same_for_either_format_and_no_body() {
    let (selection, key) = (select(&roles().with_metadata_only(true)), "/registry/roles/ns/a");
    let mut expected = json!({ "apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata" });
    expected["metadata"] = json_role()["metadata"].take();
    expected["metadata"]["resourceVersion"] = "7".into();
    // No transcoder is for this version, and metadata needs no conversion.
    let labelled = metadata(&[map_entry(11, "app", "cart")]);
    let opaque = protobuf("rbac.authorization.k8s.io/v1beta1", "Role", &[labelled]);
    for value in [protobuf_role(), json_role().to_string().into(), opaque] {
        let role = judge(&selection, &Codec::default(), key, value).unwrap().unwrap();
        assert_eq!((role.decode::<Value>(), role.protobuf()), (Ok(expected.clone()), None));
    }
}
