//! Label and field selectors, and the keys in etcd that they lead to.
//!
//! | Input | Checks |
//! |---|---|
//! | Label and field selectors | The storage codec's parser and the simulator's refuse the same ones and choose the same objects |
//! | Keys in etcd | A range holds its namespace and no other. An object under another's key is refused |

#![no_main]

mod layout;
mod matching;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    keelwatch_fuzz::choose(input, &[matching::labels, matching::fields, layout::check]);
});
