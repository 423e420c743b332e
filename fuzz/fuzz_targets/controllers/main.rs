//! What the ready-made controllers read from objects and keep on disk.

#![no_main]

mod annotations;
mod journal;
mod layout;
mod ranges;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let checks =
        [annotations::service, annotations::mark, journal::check, layout::check, ranges::check];
    keelwatch_fuzz::choose(input, &checks);
});
