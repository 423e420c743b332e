use keelwatch_core::Failure;
use keelwatch_fuzz::json::{members, optional_text, unambiguous};
use keelwatch_wire::{Frame, WatchReader};
use serde_json::value::RawValue;

use crate::body::{Body, assert_is, config, is_held};

enum Expected<'a> {
    Object(&'a RawValue),
    Deleted(&'a RawValue),
    Bookmark(Frame<'static>),
    Error,
}

pub(crate) fn check(input: &[u8]) {
    let Some(body) = Body::new(input) else { return };
    check_chunking(&body);

    let lines = body.bytes.split(|&byte| byte == b'\n').filter(|it| !it.trim_ascii().is_empty());
    let (mut reader, mut rest) = (WatchReader::new(&config()), &body.bytes[..]);
    for line in lines {
        // What follows a line that `serde_json` has no opinion on cannot be judged either.
        let Some(expected) = expectation(line) else { return };
        match (reader.next(&mut rest), expected) {
            (Ok(Some(Frame::Object(raw))), Expected::Object(json))
            | (Ok(Some(Frame::Deleted(raw))), Expected::Deleted(json)) => assert_is(raw, json),
            (Ok(Some(frame)), Expected::Bookmark(expected)) => assert_eq!(frame, expected),
            (Err(_), Expected::Error) => return,
            (found, _) => panic!("{found:?} from {}", line.escape_ascii()),
        }
        let part = &line[..line.trim_ascii_end().len() - 1];
        read([part], |frame| panic!("part of a line is {frame:?}")).expect_err("it was cut short");
    }
    assert_eq!(reader.next(&mut rest), Ok(None));
    assert_eq!(reader.finish(), Ok(()));
}

/// This holds for damaged bodies too.
fn check_chunking(body: &Body) {
    let (mut whole, mut rest) = (WatchReader::new(&config()), &body.bytes[..]);
    let end = read(body.chunks(), |frame| assert_eq!(whole.next(&mut rest), Ok(Some(frame))));
    let after = whole.next(&mut rest).map(|frame| assert_eq!(frame, None));
    assert_eq!(end, after.and_then(|()| whole.finish()));
}

fn read<'a>(
    chunks: impl IntoIterator<Item = &'a [u8]>,
    mut on_frame: impl FnMut(Frame<'_>),
) -> Result<(), Failure> {
    let mut reader = WatchReader::new(&config());
    for mut chunk in chunks {
        while let Some(frame) = reader.next(&mut chunk)? {
            on_frame(frame);
        }
        assert!(chunk.is_empty(), "bytes are left over");
    }
    reader.finish()
}

fn expectation(line: &[u8]) -> Option<Expected<'_>> {
    let event = members(line).filter(|it| !it.contains_key("items"))?;
    let (Some(kind), Some(&object)) = (event.get("type"), event.get("object")) else {
        return Some(Expected::Error);
    };
    Some(match serde_json::from_str::<String>(kind.get()).ok()?.as_str() {
        "ADDED" | "MODIFIED" => Expected::Object(object),
        "DELETED" => Expected::Deleted(object),
        "BOOKMARK" => Expected::Bookmark(bookmark(object)?),
        _ => Expected::Error,
    })
}

fn bookmark(object: &RawValue) -> Option<Frame<'static>> {
    let metadata = &unambiguous(object.get().as_bytes()).filter(|_| is_held(object))?["metadata"];
    let version = metadata["resourceVersion"].as_str()?.into();
    let annotations = Some(&metadata["annotations"]).filter(|it| it.is_object() || it.is_null())?;
    Some(match optional_text(&annotations["k8s.io/initial-events-end"])? {
        Some("true") => Frame::InitialEventsEnd(version),
        _ => Frame::Bookmark(version),
    })
}
