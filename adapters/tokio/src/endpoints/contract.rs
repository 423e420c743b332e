//! Checks that a [`GroupBackend`](super::GroupBackend) keeps its promises.
