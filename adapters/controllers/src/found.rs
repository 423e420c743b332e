//! Answers of the API server where a missing object is no failure.

use keelwatch_kube::{Failure, FailureKind, failure_of};

/// `None` stands for an object that does not exist.
pub(crate) fn if_found<T>(result: kube::Result<T>) -> Result<Option<T>, Failure> {
    match result.map_err(failure_of) {
        Err(failure) if failure.kind() == FailureKind::NotFound => Ok(None),
        found => found.map(Some),
    }
}

/// An object that is gone needs no more writing to.
pub(crate) fn unless_gone<T>(result: kube::Result<T>) -> Result<(), Failure> {
    if_found(result).map(drop)
}
