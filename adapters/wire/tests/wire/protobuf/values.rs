//! The JSON of single fields, byte for byte as Go writes it.

use keelwatch_wire::protobuf::is_known;

use super::*;

fn json_in(release: Release, api_version: &str, kind: &str, fields: &[Vec<u8>]) -> String {
    let body = list_of(api_version, kind, &[[metadata(&[]), fields.concat()].concat()]);
    let mut reader = ListReader::protobuf(&Config::default(), release);
    let Some(Frame::Object(raw)) = reader.next(&mut &body[..]).unwrap() else { panic!() };
    let object = ingester(&Config::default()).ingest(raw, 0, |_| None).unwrap();
    let head = format!(
        r#"{{"kind":"{kind}","apiVersion":"{api_version}","metadata":{{"name":"a","namespace":"ns""#
    );
    object.json().strip_prefix(&head).unwrap().into()
}

/// What follows the metadata, without the last brace.
fn body_of(api_version: &str, kind: &str, fields: &[Vec<u8>]) -> String {
    let json = json_in(Release::newest(), api_version, kind, fields);
    json[2..json.len() - 1].into()
}

#[test]
fn text_is_escaped_and_each_stray_byte_is_replaced() {
    let text =
        ["<é>&\"\\/\0\u{8}\u{c}\n\r\t\u{1f}\u{7f}\u{2028}🦀".as_bytes(), b"\xe2\x82."].concat();
    let spelled = r#"\u003cé\u003e\u0026\"\\/\u0000\b\f\n\r\t\u001f"#.to_owned()
        + "\u{7f}"
        + r"\u2028🦀\ufffd\ufffd.";
    let fields =
        [map_entry(2, "t", text), map_entry(3, "b", b"\xff\xfe"), nested(3, &[field(1, "e")])];
    let expected = format!(r#""data":{{"t":"{spelled}"}},"binaryData":{{"b":"//4=","e":""}}"#);
    assert_eq!(body_of("v1", "ConfigMap", &fields), expected);
}

#[test]
fn embedded_json_is_compacted_and_otherwise_left_alone() {
    let data =
        nested(2, &[field(1, " { \"b \\\" <\\\\\" :\n[ 1.50, 1e400 ], \"a\":\"\\u00e9\" } ")]);
    let expected = r#""data":{"b \" \u003c\\":[1.50,1e400],"a":"\u00e9"},"revision":0"#;
    assert_eq!(body_of("apps/v1", "ControllerRevision", &[data]), expected);
}

#[test]
fn a_pointer_to_zero_stays_and_a_plain_zero_goes() {
    let spec = nested(2, &[number(1, 0), field(3, ""), number(5, 0), number(7, 0)]);
    let expected = r#""spec":{"replicas":0,"selector":null,"template":{"metadata":{},"spec":{"containers":null}},"strategy":{}},"status":{}"#;
    assert_eq!(body_of("apps/v1", "Deployment", &[spec]), expected);
}

#[test]
fn members_come_in_the_order_of_the_go_type_and_inlined_ones_join_them() {
    let port = nested(3, &[nested(1, &[number(1, 1), number(2, 0), field(3, "web")])]);
    let probe = nested(10, &[nested(1, &[port]), number(2, -1)]);
    let limits = nested(8, &[map_entry(1, "cpu", field(1, "100m"))]);
    let container = nested(2, &[field(1, "c"), field(3, "x"), limits, probe, field(3, "y")]);
    let spec = nested(2, &[container, field(10, "n"), nested(20, &[field(1, "i")])]);
    let expected = r#""spec":{"initContainers":[{"name":"i","resources":{}}],"containers":[{"name":"c","command":["x","y"],"resources":{"limits":{"cpu":"100m"}},"livenessProbe":{"tcpSocket":{"port":"web"},"initialDelaySeconds":-1}}],"nodeName":"n"},"status":{}"#;
    assert_eq!(body_of("v1", "Pod", &[spec]), expected);
}

#[test]
fn a_micro_time_has_six_decimals_and_an_unset_one_is_null() {
    let spec = nested(2, &[nested(3, &[number(1, 0), number(2, 5000)]), field(4, "")]);
    let expected = r#""spec":{"acquireTime":"1970-01-01T00:00:00.000005Z","renewTime":null}"#;
    assert_eq!(body_of("coordination.k8s.io/v1", "Lease", &[spec]), expected);
}

#[test]
fn a_double_has_an_exponent_only_if_it_is_extreme() {
    for (number, spelled) in [
        (0.0, "0"),
        (-2.5, "-2.5"),
        (1e20, "100000000000000000000"),
        (1e21, "1e+21"),
        (1e-7, "1e-7"),
    ] {
        let maximum = [&varint(9 << 3 | 1)[..], &f64::to_le_bytes(number)].concat();
        let spec = field(2, field(7, field(4, field(1, maximum))));
        let json = body_of("apiextensions.k8s.io/v1", "CustomResourceDefinition", &[spec]);
        assert!(json.contains(&format!(r#"{{"maximum":{spelled}}}"#)), "{json}");
    }
}

#[test]
fn each_release_has_its_own_empty_values_and_reads_the_fields_of_all() {
    let template = |minor| {
        let resources = nested(2, &[nested(40, &[])]);
        json_in(Release::of(minor, 0).unwrap(), "v1", "PodTemplate", &[field(2, resources)])
    };
    let spec = r#""spec":{"containers":null,"resources":{}}}}"#;
    let null = r#""creationTimestamp":null"#;
    for minor in [29, 33] {
        assert_eq!(
            template(minor),
            format!(r#",{null}}},"template":{{"metadata":{{{null}}},{spec}"#)
        );
    }
    for minor in [34, 999] {
        assert_eq!(template(minor), format!(r#"}},"template":{{"metadata":{{}},{spec}"#));
    }
    assert_eq!(Release::of(28, 99), None);
}

#[test]
fn a_patch_release_can_change_them_too() {
    let has_null = |(minor, patch)| {
        let rule = nested(2, &[nested(11, &[nested(1, &[field(1, "Count")])])]);
        json_in(Release::of(minor, patch).unwrap(), "batch/v1", "Job", &[rule])
            .contains("onExitCodes")
    };
    let releases = [(29, 7), (29, 8), (30, 3), (30, 4), (31, 0)];
    assert_eq!(releases.map(has_null), [true, false, true, false, false]);
}

#[test]
fn a_list_that_has_a_message_of_its_own_is_never_null() {
    let spec = nested(2, &[map_entry(6, "a", ""), map_entry(6, "b", field(1, "c"))]);
    let json = body_of("certificates.k8s.io/v1", "CertificateSigningRequest", &[spec]);
    assert!(json.contains(r#""extra":{"a":[],"b":["c"]}"#), "{json}");
}

#[test]
fn only_kinds_of_the_table_are_known() {
    let known = |group, version, kind| is_known(&ResourceType::new(group, version, kind, "things"));
    assert!(known("", "v1", "Pod") && known("apps", "v1", "Deployment"));
    assert!(
        !known("", "v1", "PodSpec") && !known("example.io", "v1", "Pod") && !known("", "v1", "")
    );
}
