//! The annotation that says whose copy an object is.

use keelwatch_kube::Key;

/// Begins each mark. A copy whose mark has a later format is foreign, and so left alone.
const FORMAT: &str = "v1 ";

/// The mark for a copy of `source` in `namespace`.
pub(super) fn of(source: &Key, namespace: &str) -> String {
    format!("{FORMAT}{}/{} to {namespace}", source.namespace().unwrap_or_default(), source.name())
}

/// Someone who duplicates a copy in another namespace owns the duplicate, so that has no source.
pub(super) fn source(mark: &str, namespace: &str) -> Option<Key> {
    let (source, _) = mark.split_once(" to ").filter(|(_, to)| *to == namespace)?;
    let (namespace, name) = source.strip_prefix(FORMAT)?.split_once('/')?;
    Some(Key::namespaced(namespace, name))
}
