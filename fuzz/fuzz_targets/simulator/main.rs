//! The simulator's requests and replay strings.
//!
//! | Input | Checks |
//! |---|---|
//! | Routes, queries, patches, schemas | A refusal is a `Status`. Reads, dry runs and refused writes store nothing. What a write answers is what is read, and writing that back changes nothing |
//! | Replay strings | They round-trip |

#![no_main]

mod replay;
mod request;
mod session;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    keelwatch_fuzz::choose(input, &[session::check, replay::check]);
});
