//! Objects as a server sends them, and as etcd holds them.

#![no_main]

mod ingest;
mod metadata;
mod packing;
mod protobuf;
mod stored;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    keelwatch_fuzz::choose(input, &[ingest::check, packing::check, stored::check, protobuf::check]);
});
