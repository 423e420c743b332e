//! Label and field selectors, and the keys in etcd that they lead to.

#![no_main]

mod layout;
mod matching;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    keelwatch_fuzz::choose(input, &[matching::labels, matching::fields, layout::check]);
});
