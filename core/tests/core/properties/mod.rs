//! Each `run` checks safety, convergence and quiet. Running it twice checks determinism.

mod controller;
mod discovery;
mod endpoints;
mod factory;
mod fanout;
mod informer;
mod internal;
mod lease;
mod queue;
mod registrar;
mod shards;
mod storage_watch;
mod syncer;
mod watch_set;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::FileFailurePersistence;

fn config() -> ProptestConfig {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/../proptest-regressions/core.txt");
    ProptestConfig::with_failure_persistence(FileFailurePersistence::Direct(file))
}
