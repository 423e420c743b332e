//! Private functions, for the fuzz target `controllers`.

use keelwatch_kube::Key;

pub fn mark_of(source: &Key, namespace: &str) -> String {
    super::mark::of(source, namespace)
}

pub fn source_in(mark: &str, namespace: &str) -> Option<Key> {
    super::mark::source(mark, namespace)
}
