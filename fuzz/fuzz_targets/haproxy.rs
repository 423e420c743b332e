//! The files that the HAProxy backend keeps, and the answers of HAProxy's Runtime API.

#![no_main]

use keelwatch_haproxy::fuzzing::{answers, chunked_reply, found_fragment, written_files};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    keelwatch_fuzz::choose(input, &[found_fragment, written_files, answers, chunked_reply]);
});
