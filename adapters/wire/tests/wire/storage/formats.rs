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
fn an_unknown_field_makes_the_object_incomplete_and_costs_only_itself() {
    let plain = decode(protobuf(RBAC, "Role", &[metadata(&[])])).unwrap();
    assert!(!plain.metadata().is_incomplete());
    let with_cluster_name = decode(protobuf(RBAC, "Role", &[metadata(&[field(15, "")])])).unwrap();
    assert!(!with_cluster_name.metadata().is_incomplete());
    let (partial, key) = (select(&roles().with_metadata_only(true)), "/registry/roles/ns/a");
    for (fields, is_in_metadata) in
        [(metadata(&[field(99, "new")]), true), ([metadata(&[]), number(98, 0)].concat(), false)]
    {
        let value = protobuf(RBAC, "Role", &[fields]);
        let role = decode(&value).unwrap();
        assert_eq!((role.json(), role.metadata().is_incomplete()), (plain.json(), true));
        assert_eq!(role.decode::<Value>(), plain.decode());
        let metadata_only = judge(&partial, &Codec::default(), key, value).unwrap().unwrap();
        assert_eq!(metadata_only.metadata().is_incomplete(), is_in_metadata);
    }
}

#[test]
fn empty_values_are_spelled_as_in_the_release_that_is_given() {
    let has_null = |minor| {
        let role =
            decode_with(&Codec::default().kubernetes_release(minor, 0), protobuf_role()).unwrap();
        role.json().contains(r#""creationTimestamp":null"#)
    };
    assert_eq!([1, 33, 34, 99].map(has_null), [true, true, false, false]);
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
        (-62_167_219_201, "-0001-12-31T23:59:59Z"),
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
