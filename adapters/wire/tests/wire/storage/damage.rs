//! Values that cannot be read.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select as one_of};

use super::*;

#[test]
fn a_bad_value_is_refused_with_its_cause() {
    let with_envelope = |more| [protobuf_secret(), more].concat();
    let cases: [(Vec<u8>, &str); _] = [
        (b"".into(), "neither JSON nor Kubernetes protobuf"),
        (b"hunter2".into(), "neither JSON nor Kubernetes protobuf"),
        (br#"["hunter2"]"#.into(), "neither JSON nor Kubernetes protobuf"),
        (b"\xd9\xd9\xf7\xa1hunter2".into(), "it is CBOR"),
        (b"k8s:enc:aesgcm:v1:k1:hunter2".into(), "encrypted (aesgcm)"),
        (b"k8s:enc:kms:v2:vault:hunter2".into(), "encrypted (kms)"),
        (b"k8s:enc:".into(), "`decrypt` function"),
        (br#"{"data":hunter2}"#.into(), "not valid JSON"),
        (br#"{"metadata":{"name":"a"}}hunter2"#.into(), "not valid JSON"),
        (b"{\"data\":\"hunter2\xff\"}".into(), "not valid UTF-8"),
        (br#"{"data":"hunter2"}"#.into(), "missing field `metadata`"),
        (br#"{"metadata":"hunter2"}"#.into(), "metadata is not a JSON object"),
        (br#"{"metadata":{ },"data":"hunter2"}"#.into(), "missing field `name`"),
        (br#"{"metadata":{"name":""}}"#.into(), "name is empty"),
        (b"k8s\0".into(), "names no kind"),
        (b"k8s\0hunter2".into(), "protobuf is corrupt"),
        (protobuf("v1", "Secret", &[]), "missing field `name`"),
        (protobuf("v1", "Secret", &[field(1, PASSWORD)]), "protobuf is corrupt"),
        (protobuf(RBAC, "Role", &[metadata(&[]), field(2, PASSWORD)]), "protobuf is corrupt"),
        (with_envelope(field(3, "gzip")), "another encoding"),
        (with_envelope(field(4, "application/json")), "another encoding"),
    ];
    for (value, cause) in cases {
        assert_says(decode(value).expect_err(cause), cause);
    }
}

#[test]
fn no_part_of_a_value_passes_for_the_whole() {
    for value in [protobuf_role(), protobuf_secret(), json_secret().into()] {
        decode(&value).unwrap();
        for length in 0..value.len() {
            assert_says(decode(&value[..length]).unwrap_err(), "it");
        }
    }
}

#[test]
fn the_size_limit_is_exact() {
    for value in [protobuf_secret(), json_secret().into()] {
        let limited = |bytes| decode_with(&Codec::default().max_value_bytes(bytes), &value);
        limited(value.len()).unwrap();
        let limit = value.len() - 1;
        assert_says(limited(limit).unwrap_err(), &format!("than {limit} bytes (max_value_bytes)"));
    }
    assert_says(decode(vec![b'{'; (16 << 20) + 1]).unwrap_err(), "than 16777216 bytes");
}

/// Allocating any but the first of these lengths would abort the process.
#[test]
fn a_claimed_length_is_not_believed() {
    for length in [1 << 30, 1 << 50, i64::MAX as u64, u64::MAX] {
        for value in [
            [b"k8s\0".into(), claim(1, length)].concat(),
            [envelope_head("v1", "Pod"), claim(2, length)].concat(),
            protobuf("v1", "Pod", &[claim(1, length)]),
            protobuf("v1", "Pod", &[metadata(&[]), claim(2, length)]),
            protobuf("v1", "Pod", &[metadata(&[claim(14, length)])]),
            protobuf("v1", "Pod", &[metadata(&[nested(12, &[claim(2, length)])])]),
            protobuf(RBAC, "Role", &[metadata(&[]), nested(2, &[claim(1, length)])]),
        ] {
            assert_says(decode(value).unwrap_err(), "a field is cut short");
        }
    }
}

#[test]
fn deep_nesting_overflows_no_stack() {
    const DEPTH: usize = 200_000;
    let groups = [varint(99 << 3 | 3).repeat(DEPTH), varint(99 << 3 | 4).repeat(DEPTH)].concat();
    for value in [
        [protobuf_role(), groups.clone()].concat(),
        protobuf(RBAC, "Role", &[metadata(&[]), nested(2, std::slice::from_ref(&groups))]),
        protobuf("v1", "Pod", &[metadata(&[groups])]),
    ] {
        assert_says(decode(value).unwrap_err(), "no known wire type");
    }

    let arrays = "[".repeat(DEPTH) + &"]".repeat(DEPTH);
    let managed = metadata(&[nested(17, &[nested(7, &[field(1, &arrays)])])]);
    let json = format!(r#"{{"metadata":{{"name":"a"}},"spec":{arrays}}}"#);
    for value in [protobuf(RBAC, "Role", &[managed]), json.into()] {
        let misfit = decode(value).unwrap().decode::<Value>().unwrap_err();
        assert_says(misfit.reason(), "does not fit");
    }
}

#[test]
fn a_secret_that_does_not_fit_a_type_is_not_quoted() {
    type Numbers = std::collections::BTreeMap<String, u8>;
    #[derive(Debug, serde::Deserialize)]
    struct Numeric {
        #[serde(rename = "data")]
        _data: Numbers,
    }
    let misfit = |object: Object| object.decode::<Numeric>().unwrap_err().to_string();
    let config_map = json_secret().replace("Secret", "ConfigMap");
    assert!(misfit(decode(&config_map).unwrap()).contains(PASSWORD));

    let codec = Codec::default().decrypt(move |_, _| Ok::<_, String>(config_map.clone().into()));
    assert_says(misfit(decode_with(&codec, "k8s:enc:").unwrap()), "at data.password");
    assert_says(misfit(decode(json_secret()).unwrap()), "at data.password");
    let encoded = misfit(decode(protobuf_secret()).unwrap());
    assert!(encoded.ends_with("at data.password"), "{encoded}");
}

fn samples() -> Vec<Vec<u8>> {
    let time = |tag| nested(tag, &[number(1, 1_700_000_000)]);
    let owner = nested(13, &[field(1, "Job"), field(3, "j"), field(4, "u"), number(6, 1)]);
    let managed = nested(17, &[field(1, "m"), time(4), nested(7, &[field(1, r#"{"f:a":{}}"#)])]);
    let full = metadata(&[number(7, 2), time(8), time(9), owner, field(14, "f"), managed]);
    let status = nested(3, &[field(1, "Active"), nested(2, &[field(1, "Ready"), time(4)])]);
    let subject = nested(2, &[field(1, "User"), field(3, "u")]);
    vec![
        protobuf_role(),
        protobuf_secret(),
        protobuf("v1", "Namespace", &[full.clone(), status]),
        protobuf(RBAC, "RoleBinding", &[full, subject, nested(3, &[field(3, "r")])]),
        json_role().to_string().into(),
        json_secret().into(),
    ]
}

/// Whatever comes out is stamped and has JSON, and whatever does not has a reason.
fn assert_sound(value: &[u8]) {
    let partial = widgets().with_metadata_only(true).with_fields("spec.size!=s");
    for selection in [everything(), select(&partial)] {
        match judge(&selection, &Codec::default(), "/registry/example.io/widgets/ns/a", value) {
            Ok(object) => {
                let object = object.expect("nothing has that size");
                assert_eq!(object.metadata().version(), "7");
                serde_json::from_str::<serde::de::IgnoredAny>(&object.json()).unwrap();
            }
            Err(reason) => {
                assert!(reason.starts_with("it") && !reason.contains("panic"), "{reason}")
            }
        }
    }
}

#[test]
fn the_samples_to_be_damaged_are_sound() {
    for value in samples() {
        assert_eq!(decode(value).unwrap().metadata().name(), "a");
    }
}

proptest! {
    #![proptest_config(crate::properties::config())]

    #[test]
    fn arbitrary_bytes_cause_no_panic(bytes in vec(any::<u8>(), 0..64)) {
        for start in [&b""[..], b"k8s\0", b"k8s:enc:", b"{", br#"{"metadata":{"#] {
            assert_sound(&[start, &bytes].concat());
        }
        assert_sound(&protobuf("v1", "Namespace", &[metadata(&[]), bytes.clone()]));
        assert_sound(&protobuf("v1", "Pod", &[metadata(&[bytes])]));
    }

    #[test]
    fn damaged_values_cause_no_panic(
        mut value in one_of(samples()),
        splices in vec((any::<Index>(), 0..3usize, vec(any::<u8>(), 0..3)), 0..2),
        overwrites in vec(any::<(Index, u8)>(), 1..3),
    ) {
        for (at, removed, inserted) in splices {
            let at = at.index(value.len() - removed);
            value.splice(at..at + removed, inserted);
        }
        for (at, byte) in overwrites {
            *at.get_mut(&mut value) = byte;
            assert_sound(&value);
        }
    }
}
