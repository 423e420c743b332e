//! The bodies of lists, watches and refusals.

#![no_main]

mod body;
mod list;
mod protobuf;
mod refusal;
mod watch;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    keelwatch_fuzz::choose(input, &[list::check, watch::check, refusal::check, protobuf::check]);
});
