//! The user's own functions: decryption and transcoders.

use prost::Message;

use super::*;

const HEADER: &[u8] = b"k8s:enc:mirror:v1:k1:";

fn encrypted(plain: &[u8]) -> Vec<u8> {
    HEADER.iter().chain(plain.iter().rev()).copied().collect()
}

fn decrypting() -> Codec {
    Codec::default().decrypt(|key, value| {
        let mirrored = value.strip_prefix(HEADER).filter(|_| key == KEY.as_bytes());
        mirrored.map(|it| it.iter().rev().copied().collect()).ok_or("no such key")
    })
}

#[test]
fn decryption_gets_the_key_and_the_whole_value_and_may_give_either_format() {
    for plain in [protobuf_role(), json_role().to_string().into()] {
        let role = decode_with(&decrypting(), encrypted(&plain)).unwrap();
        assert_eq!(role.json(), decode(plain).unwrap().json());
    }
}

#[test]
fn a_plain_value_is_not_decrypted() {
    assert_eq!(decode_with(&decrypting(), protobuf_role()).unwrap().metadata().name(), "a");
}

#[test]
fn a_failure_to_decrypt_names_the_provider_and_the_cause() {
    let value = "k8s:enc:aescbc:v1:k2:hunter2";
    let failed = decode_with(&decrypting(), value).unwrap_err();
    assert_eq!(failed, "it cannot be decrypted (aescbc): no such key");

    let panicking = Codec::default().decrypt(|_, _| -> Result<_, String> { panic!("{PASSWORD}") });
    let failed = decode_with(&panicking, value).unwrap_err();
    assert_eq!(failed, "it cannot be decrypted (aescbc): the function panicked");
}

#[test]
fn what_was_decrypted_is_checked_like_any_value() {
    let refusal = |plain: &[u8]| decode_with(&decrypting(), encrypted(plain)).unwrap_err();
    assert_says(refusal(PASSWORD.as_bytes()), "neither JSON nor");
    assert_says(refusal(&encrypted(&protobuf_role())), "neither JSON nor");

    let swelling = Codec::default().decrypt(|_, _| Ok::<_, String>(protobuf_role()));
    assert_says(decode_with(&swelling.max_value_bytes(30), HEADER).unwrap_err(), "than 30 bytes");
}

#[derive(Message, serde::Serialize)]
struct PriorityClass {
    #[prost(int32, tag = "2")]
    value: i32,
}

#[test]
fn a_transcoder_gives_the_body_of_its_own_kind_and_version() {
    let codec = Codec::default().transcoder("x/v1", "Class", |bytes| PriorityClass::decode(bytes));
    let class = |api_version, kind| {
        decode_with(&codec, protobuf(api_version, kind, &[metadata(&[]), number(2, -5)])).unwrap()
    };
    let metadata = json!({ "name": "a", "namespace": "ns", "resourceVersion": "7" });
    let expected =
        json!({ "apiVersion": "x/v1", "kind": "Class", "metadata": metadata, "value": -5 });
    assert_eq!(class("x/v1", "Class").decode(), Ok(expected));
    assert!(class("x/v2", "Class").protobuf().is_some());
    assert!(class("x/v1", "Other").protobuf().is_some());
}

#[test]
fn a_transcoder_replaces_a_shipped_one_but_cannot_forge_type_or_metadata() {
    let forged = json!({ "apiVersion": "v9", "kind": "K", "metadata": { "name": "b" }, "own": 1 });
    let codec = Codec::default().transcoder(RBAC, "Role", move |_| Ok::<_, String>(forged.clone()));
    let mut expected = json_of(&decode(protobuf_role()).unwrap());
    expected.as_object_mut().unwrap().remove("rules");
    expected["own"] = 1.into();
    assert_eq!(decode_with(&codec, protobuf_role()).unwrap().decode(), Ok(expected));
}

#[test]
fn a_transcoder_that_fails_makes_the_value_bad() {
    let refusal = |transcode: fn(&[u8]) -> Result<Value, &'static str>| {
        let codec = Codec::default().transcoder("v1", "Secret", transcode);
        decode_with(&codec, protobuf_secret()).unwrap_err()
    };
    assert_says(refusal(|_| Err("too new")), "cannot be transcoded: too new");
    assert_says(refusal(|_| Ok(PASSWORD.into())), "the result is not a JSON object");
    assert_says(refusal(|_| panic!("{PASSWORD}")), "the function panicked");
}
