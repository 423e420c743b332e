//! The bodies of lists, watches and refusals.
//!
//! | Input | Checks |
//! |---|---|
//! | List and watch bodies | The frames are those that `serde_json` finds, oversized objects included. Chunking changes nothing, even in a damaged body. No part passes for the whole |
//! | The same in protobuf, and messages of every kind | Chunking changes nothing. An object comes out as valid JSON, the same from a list as from a watch, or else the response fails |
//! | Refusals | No control character or bearer token is quoted. Only the HTTP status makes a 404 or 410 |

#![no_main]

mod body;
mod list;
mod protobuf;
mod refusal;
mod watch;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    keelwatch_fuzz::choose(input, &[list::check, watch::check, refusal::check, protobuf::check]);
});
