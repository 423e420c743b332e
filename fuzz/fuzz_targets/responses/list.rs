use keelwatch_core::Failure;
use keelwatch_fuzz::json::{elements, members, optional_text, unambiguous};
use keelwatch_wire::{Frame, ListReader, PageEnd};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::body::{Body, assert_is, config, is_held};

pub(crate) fn check(input: &[u8]) {
    let Some(body) = Body::new(input) else { return };
    check_chunking(&body);
    let Some(members) = members(&body.bytes) else {
        if serde_json::from_slice(&body.bytes).is_ok_and(|it: Value| !it.is_object()) {
            read([&body.bytes[..]], |_| {}).expect_err("it is no object");
        }
        return;
    };
    read([body.cut_short()], |_| {}).expect_err("a part passes for the whole");

    let items = members.get("items").and_then(|items| match items.get() {
        "null" => Some(Vec::new()),
        _ => elements(items),
    });
    let Some(items) = items else {
        read([&body.bytes[..]], |_| {}).expect_err("it has no items");
        return;
    };
    let Some(end) = page_end(members.get("metadata").copied()) else { return };
    let mut items = items.into_iter();
    let found = read(body.chunks(), |frame| match frame {
        Frame::Object(raw) => assert_is(raw, items.next().expect("an item is made up")),
        other => panic!("a list has {other:?}"),
    });
    assert_eq!((found, items.len()), (Ok(end), 0));
}

/// This holds for damaged bodies too.
fn check_chunking(body: &Body) {
    let (mut whole, mut rest) = (ListReader::new(&config()), &body.bytes[..]);
    let end = read(body.chunks(), |frame| assert_eq!(whole.next(&mut rest), Ok(Some(frame))));
    let after = whole.next(&mut rest).map(|frame| assert_eq!(frame, None));
    assert_eq!(end, after.and_then(|()| whole.finish()));
}

fn read<'a>(
    chunks: impl IntoIterator<Item = &'a [u8]>,
    mut on_frame: impl FnMut(Frame<'_>),
) -> Result<PageEnd, Failure> {
    let mut reader = ListReader::new(&config());
    for mut chunk in chunks {
        while let Some(frame) = reader.next(&mut chunk)? {
            on_frame(frame);
        }
        assert!(chunk.is_empty(), "bytes are left over");
    }
    reader.finish()
}

fn page_end(metadata: Option<&RawValue>) -> Option<PageEnd> {
    let read = |it: &RawValue| unambiguous(it.get().as_bytes()).filter(|_| is_held(it));
    let metadata = metadata.map_or(Some(json!({})), read).filter(Value::is_object)?;
    let version = optional_text(&metadata["resourceVersion"])?.unwrap_or_default();
    Some(PageEnd::new(version, optional_text(&metadata["continue"])?.map(Into::into)))
}
