//! The files that the HAProxy backend keeps, and the answers of HAProxy's Runtime API.
//!
//! | Input | Checks |
//! |---|---|
//! | Fragments and state files | What is written is read back, and a rewrite keeps what a found file says |
//! | Runtime API answers | No server is made up. Other backends and old workers change nothing, and neither does chunking |

#![no_main]

use keelwatch_haproxy::fuzzing::{answers, chunked_reply, found_fragment, written_files};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    keelwatch_fuzz::choose(input, &[found_fragment, written_files, answers, chunked_reply]);
});
