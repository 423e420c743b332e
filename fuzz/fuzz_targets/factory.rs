#![no_main]

use keelwatch_fuzz::Script;
use keelwatch_models::factory::{Op, run};

libfuzzer_sys::fuzz_target!(|it: Script<Op>| drop(run(it.seed.is_multiple_of(2), &it.ops)));
