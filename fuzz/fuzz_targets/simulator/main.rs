//! The simulator's requests and replay strings.

#![no_main]

mod replay;
mod request;
mod session;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    keelwatch_fuzz::choose(input, &[session::check, replay::check]);
});
