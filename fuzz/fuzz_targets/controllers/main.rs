//! What the ready-made controllers keep in annotations and on disk.

#![no_main]

mod annotations;
mod journal;
mod layout;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let checks = [annotations::service, annotations::mark, journal::check, layout::check];
    keelwatch_fuzz::choose(input, &checks);
});
