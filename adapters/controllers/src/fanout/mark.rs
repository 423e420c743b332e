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
    let (source, _) = mark.rsplit_once(" to ").filter(|(_, to)| *to == namespace)?;
    let (namespace, name) = source.strip_prefix(FORMAT)?.split_once('/')?;
    Some(Key::namespaced(namespace, name))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The names of Roles, for one, can have spaces.
    #[test]
    fn a_source_whose_name_has_the_separator_in_it_keeps_its_copies() {
        let role = Key::namespaced("shop", "access to west");
        assert_eq!(source(&of(&role, "east"), "east"), Some(role.clone()));
        assert_eq!(source(&of(&role, "east"), "west"), None);
    }
}
