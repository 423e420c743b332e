//! What the tests of several machines share.

use std::iter;
use std::time::Duration;

use keelwatch_core::{Failure, FailureKind, Machine};

pub(crate) const NOTHING: [&str; 0] = [];
pub(crate) const SECOND: Duration = Duration::from_secs(1);

pub(crate) fn failure(class: FailureKind) -> Failure {
    Failure::new(class, "no")
}

pub(crate) fn texts(items: &[impl ToString]) -> Vec<String> {
    items.iter().map(ToString::to_string).collect()
}

pub(crate) fn outputs<M: Machine>(machine: &mut M) -> Vec<M::Output> {
    iter::from_fn(|| machine.poll_output()).collect()
}
