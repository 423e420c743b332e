//! The core's small grammars, and the discovery documents that give kinds their names.

#![no_main]

mod documents;
mod token;
mod words;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    keelwatch_fuzz::choose(input, &[words::check, token::check, documents::check]);
});
