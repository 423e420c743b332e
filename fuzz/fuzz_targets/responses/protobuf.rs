//! Lists and watches in protobuf: any bytes as a body, and as the message of any kind.

use std::sync::LazyLock;

use keelwatch_core::{Failure, FailureKind, ResourceType};
use keelwatch_fuzz::protobuf::{envelope, field};
use keelwatch_wire::protobuf::{Release, TABLE, status_to_json};
use keelwatch_wire::{Frame, Ingester, ListReader, PageEnd, Raw, WatchReader};
use serde::de::IgnoredAny;

use crate::body::{Body, config};

static KINDS: LazyLock<Vec<(&str, &str)>> = LazyLock::new(|| {
    let kinds = TABLE.lines().filter(|line| line.contains(" kind 1:metadata:"));
    let names = kinds.filter_map(|line| line.split(' ').next()?.rsplit_once('.'));
    names.filter(|(_, kind)| *kind != "Status").collect()
});

pub(crate) fn check(input: &[u8]) {
    let Some((&[kind, minor], input)) = input.split_first_chunk() else { return };
    let Some(body) = Body::new(input) else { return };
    let release = Release::of(29 + u32::from(minor % 16), u32::from(minor / 16)).unwrap();
    let whole = || [&body.bytes[..]];
    assert_eq!(list(release, body.chunks()), list(release, whole()));
    assert_eq!(watch(release, body.chunks()), watch(release, whole()));
    if let Some(json) = status_to_json(&body.bytes) {
        serde_json::from_slice::<IgnoredAny>(&json).expect("a Status is JSON");
    }

    let (api_version, kind) = KINDS[usize::from(kind) % KINDS.len()];
    let message = match body.bytes.first() {
        Some(0x0a) => body.bytes.clone(),
        _ => [&field(1, field(1, "a"))[..], &body.bytes].concat(),
    };
    let page = [field(1, field(2, "7")), field(2, &message)].concat();
    let page = envelope(api_version, &format!("{kind}List"), &page);
    let event =
        [field(1, "ADDED"), field(2, field(1, envelope(api_version, kind, &message)))].concat();
    let (listed, end) = list(release, [&page[..]]);
    let (watched, _) = watch(release, [&(event.len() as u32).to_be_bytes()[..], &event]);
    if event.len() <= 64 << 10 {
        assert_eq!(listed, watched, "an item and an event differ");
    }
    match end {
        Ok(end) => assert_eq!((end.version(), listed.len()), ("7", 1)),
        Err(failure) => {
            assert_eq!((failure.kind(), listed.len()), (FailureKind::ProtobufUnreadable, 0))
        }
    }
    list(release, [&page[..body.cut_short().len()]]).1.expect_err("a part passes for the whole");
}

fn list<'a>(
    release: Release,
    chunks: impl IntoIterator<Item = &'a [u8]>,
) -> (Vec<String>, Result<PageEnd, Failure>) {
    let mut reader = ListReader::protobuf(&config(), release);
    let (frames, read) = read_all(chunks, |chunk| Ok(reader.next(chunk)?.map(checked)));
    (frames, read.and_then(|()| reader.finish()))
}

fn watch<'a>(
    release: Release,
    chunks: impl IntoIterator<Item = &'a [u8]>,
) -> (Vec<String>, Result<(), Failure>) {
    let mut reader = WatchReader::protobuf(&config(), release);
    let (frames, read) = read_all(chunks, |chunk| Ok(reader.next(chunk)?.map(checked)));
    (frames, read.and_then(|()| reader.finish()))
}

fn read_all<'a>(
    chunks: impl IntoIterator<Item = &'a [u8]>,
    mut next: impl FnMut(&mut &'a [u8]) -> Result<Option<String>, Failure>,
) -> (Vec<String>, Result<(), Failure>) {
    let mut frames = Vec::new();
    let read = chunks.into_iter().try_for_each(|mut chunk| {
        while let Some(frame) = next(&mut chunk)? {
            frames.push(frame);
        }
        assert!(chunk.is_empty(), "bytes are left over");
        Ok(())
    });
    (frames, read)
}

/// An object's JSON must be valid, and give the same metadata when it is parsed in full.
fn checked(frame: Frame<'_>) -> String {
    let (Frame::Object(raw) | Frame::Deleted(raw)) = frame else { return format!("{frame:?}") };
    let mut ingester = Ingester::new(&ResourceType::new("", "v1", "Pod", "pods"), &config(), None);
    match ingester.ingest(raw, 0, |_| None) {
        Ok(object) => {
            let again = ingester.ingest(Raw::json(object.json().as_bytes()), 0, |_| None);
            assert_eq!(again.expect("it is valid JSON").metadata(), object.metadata());
            object.json().into()
        }
        Err(unreadable) => {
            assert!(unreadable.reason().contains("name"), "{unreadable}");
            unreadable.to_string()
        }
    }
}
