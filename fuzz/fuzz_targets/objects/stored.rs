use keelwatch_core::storage_watch::{Decoded, Entry, Range};
use keelwatch_fuzz::json::unambiguous;
use keelwatch_wire::storage::{Codec, Selection};
use keelwatch_wire::{Config, Object};

use crate::ingest::ingest;
use crate::metadata;

pub(crate) const VERSION: &str = "7";
/// Field 1000, a number.
const UNKNOWN_FIELD: &[u8] = &[0xc0, 0x3e, 1];

/// Any value, in any encoding.
pub(crate) fn check(value: &[u8]) {
    let object = decode(value);
    if let Ok(object) = &object {
        assert_eq!(object.metadata().version(), VERSION);
        let sent = ingest(object.json().as_bytes(), &Config::default(), None);
        assert_eq!(
            metadata::parsed(&sent.expect("an informer can read it")),
            metadata::parsed(object)
        );
        if value.starts_with(b"k8s\0") {
            let newer = decode(&[value, UNKNOWN_FIELD].concat()).expect("a new field is skipped");
            assert_eq!((newer.json(), newer.protobuf()), (object.json(), object.protobuf()));
        }
    }
    let Some(mut json) = unambiguous(value).filter(|it| it["metadata"].is_object()) else { return };
    json["metadata"]["resourceVersion"] = VERSION.into();
    if let Some(expected) = metadata::expected(&json) {
        let object = object.expect("its metadata is valid");
        assert_eq!((metadata::parsed(&object), object.decode()), (expected, Ok(json)));
    }
}

pub(crate) fn decode(value: &[u8]) -> Result<Object, String> {
    let entry = Entry::new("/a", value, VERSION.parse().unwrap());
    match Selection::new(Range::prefix("/").unwrap()).decode(&Codec::default(), &entry) {
        Decoded::Wanted(object) => Ok(object),
        Decoded::Bad(reason) => Err(reason),
        other => panic!("{other:?} without a selector"),
    }
}
