use keelwatch_core::{Object as _, ResourceType};
use keelwatch_wire::{Config, Ingester, Raw};
use serde_json::json;

/// Each line is the body of an object, in a store that grows past the size at which it packs.
pub(crate) fn check(input: &[u8]) {
    let Some((&settings, lines)) = input.split_first() else { return };
    let plural = if settings % 4 == 0 { "secrets" } else { "things" };
    let ingester =
        || Ingester::new(&ResourceType::new("", "v1", "Thing", plural), &Config::default(), None);
    let (mut packing, mut plain) = (ingester(), ingester());

    let mut objects = Vec::new();
    for (number, line) in String::from_utf8_lossy(lines).lines().take(40).enumerate() {
        let data = line.repeat(1 + usize::from(settings / 4 % 16));
        let json = json!({ "metadata": { "name": number.to_string() }, "data": data }).to_string();
        let (raw, store_bytes) = (Raw::json(json.as_bytes()), (number + 1) << (15 + settings / 64));
        let packed = packing.ingest(raw.clone(), store_bytes, |_| None).unwrap();
        let relisted = packing.ingest(raw.clone(), store_bytes, |_| Some(packed.clone())).unwrap();
        assert!(relisted.ptr_eq(&packed), "a relist holds it twice");
        objects.push((packed, plain.ingest(raw, 0, |_| None).unwrap()));
    }
    drop(packing);
    for (packed, plain) in objects {
        assert_eq!(packed.json(), plain.json());
        assert!(packed.same_contents(&plain) && packed.weight() <= plain.weight());
    }
}
