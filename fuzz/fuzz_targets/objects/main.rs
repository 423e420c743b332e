//! Objects as a server sends them, and as etcd holds them.
//!
//! | Input | Checks |
//! |---|---|
//! | JSON, as sent and as stored | Metadata, skimmed names, stamped versions and dropped `managedFields` agree with `serde_json` |
//! | Protobuf | A Role comes back as its JSON. Whatever decodes can be ingested |
//! | Packed bodies | They unpack to the same bytes, and a relist reuses them |

#![no_main]

mod ingest;
mod metadata;
mod packing;
mod protobuf;
mod stored;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    keelwatch_fuzz::choose(input, &[ingest::check, packing::check, stored::check, protobuf::check]);
});
