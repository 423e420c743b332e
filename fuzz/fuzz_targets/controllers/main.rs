//! What the ready-made controllers read from objects and keep on disk.
//!
//! | Input | Checks |
//! |---|---|
//! | Annotations | Requests agree with a second reading. Statuses and the marks on copies round-trip |
//! | A node's Pod ranges | They agree with `std` |
//! | The mirror's journal and paths | The claims are the sum of the whole lines. Each object has its own file inside the folder |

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
