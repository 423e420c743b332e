use kube::runtime::reflector::{Lookup, ObjectRef};

use crate::Key;

/// A way to name an object: kube's [`ObjectRef`], a [`Key`], a `(namespace, name)` pair, or the
/// name alone of a cluster-scoped object.
pub trait AsKey {
    /// The namespace, if any, and the name.
    fn as_key(&self) -> (Option<&str>, &str);
}

impl<K: Lookup> AsKey for ObjectRef<K> {
    fn as_key(&self) -> (Option<&str>, &str) {
        (self.namespace.as_deref(), &self.name)
    }
}

impl AsKey for Key {
    fn as_key(&self) -> (Option<&str>, &str) {
        (self.namespace(), self.name())
    }
}

impl<Namespace: AsRef<str>, Name: AsRef<str>> AsKey for (Namespace, Name) {
    fn as_key(&self) -> (Option<&str>, &str) {
        (Some(self.0.as_ref()), self.1.as_ref())
    }
}

impl AsKey for str {
    fn as_key(&self) -> (Option<&str>, &str) {
        (None, self)
    }
}

impl AsKey for String {
    fn as_key(&self) -> (Option<&str>, &str) {
        (None, self)
    }
}

impl<T: AsKey + ?Sized> AsKey for &T {
    fn as_key(&self) -> (Option<&str>, &str) {
        T::as_key(self)
    }
}
