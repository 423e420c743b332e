//! Responses in protobuf. The etcd adapter's tests compare every kind with a real server.

mod framing;
mod values;

use keelwatch_core::FailureKind;
use keelwatch_wire::protobuf::Release;

use crate::messages::*;
use crate::*;

fn list_of(api_version: &str, kind: &str, items: &[Vec<u8>]) -> Vec<u8> {
    let metadata = nested(1, &[field(1, ""), field(2, "7"), field(3, "more"), number(4, 9)]);
    let items = items.iter().flat_map(|item| field(2, item)).collect();
    [protobuf(api_version, &format!("{kind}List"), &[metadata, items]), field(3, ""), field(4, "")]
        .concat()
}

fn event(verb: &str, envelope: &[u8]) -> Vec<u8> {
    let event = [field(1, verb), nested(2, &[field(1, envelope)])].concat();
    [&(event.len() as u32).to_be_bytes()[..], &event].concat()
}

#[track_caller]
fn assert_needs_json(failure: Failure, words: &str) {
    assert_eq!(failure.kind(), FailureKind::ProtobufUnreadable, "{failure}");
    assert!(failure.message().contains(words), "{failure} does not say {words:?}");
    assert!(!failure.message().contains("hunter2"), "{failure} gives away a secret");
}
