//! The core's small grammars, and the discovery documents that give kinds their names.
//!
//! | Input | Checks |
//! |---|---|
//! | Kinds, namespace patterns, groups, zones, addresses | They display as they were written. Patterns agree with a plain glob, and addresses with `std` |
//! | Custom resources in etcd | The parts spell the name again |
//! | `continue` tokens | A page's token leads to the next page, and none leads out of its range |
//! | Discovery documents | The aggregated and older forms give the same answer. Damage never means "no such kind" |

#![no_main]

#[path = "../../../adapters/cli/src/watch/etcd/custom.rs"]
mod custom;
mod documents;
mod stored;
mod token;
mod words;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    keelwatch_fuzz::choose(input, &[words::check, token::check, documents::check, stored::check]);
});
