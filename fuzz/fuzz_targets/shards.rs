#![no_main]

use keelwatch_fuzz::Script;
use keelwatch_models::shards::{Op, run};

libfuzzer_sys::fuzz_target!(|it: Script<Op>| drop(run(it.seed, &it.ops)));
