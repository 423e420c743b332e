use alloc::sync::Arc;
use core::fmt;
use core::hash::{Hash, Hasher};

use crate::Printable;
use crate::text::excerpt;

/// What the machines need to know of a Kubernetes object.
///
/// Objects are cloned freely, so they should be shared handles.
pub trait Object: Clone {
    /// Its namespace and name.
    fn key(&self) -> &Key;

    /// Tells it from earlier and later objects of the same key.
    fn uid(&self) -> &str;

    /// Its `resourceVersion`.
    fn version(&self) -> &str;

    /// Whether it has a `deletionTimestamp`.
    fn is_terminating(&self) -> bool {
        false
    }

    /// Roughly how many bytes it keeps alive. Counts towards the limit on the size of a list.
    fn weight(&self) -> usize {
        0
    }

    /// Whether it holds the same as `other`, which has the same key, UID and version.
    ///
    /// That is nearly always so. It may not be after an etcd restore, which gives out versions a
    /// second time, or after a CRD gained a default.
    fn same_contents(&self, other: &Self) -> bool {
        let _ = other;
        true
    }
}

/// Whether a subscriber that has seen `old` has nothing to learn from `new`.
pub(crate) fn unchanged<O: Object>(old: &O, new: &O) -> bool {
    old.version() == new.version() && old.uid() == new.uid() && old.same_contents(new)
}

/// The namespace and name of an object. Cheap to clone.
///
/// ```
/// use keelwatch_core::Key;
///
/// assert_eq!(Key::namespaced("shop", "cart").to_string(), "shop/cart");
/// assert_eq!(Key::cluster_scoped("node-1").namespace(), None);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    namespace: Option<Arc<str>>,
    name: Arc<str>,
}

impl Key {
    /// The key of an object in `namespace`. An empty namespace means none, as in Kubernetes.
    pub fn namespaced(namespace: impl Into<Arc<str>>, name: impl Into<Arc<str>>) -> Self {
        let namespace = Some(namespace.into()).filter(|namespace| !namespace.is_empty());
        Self { namespace, name: name.into() }
    }

    /// The key of an object in no namespace.
    pub fn cluster_scoped(name: impl Into<Arc<str>>) -> Self {
        Self { namespace: None, name: name.into() }
    }

    /// The namespace, unless the object is cluster-scoped.
    pub fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref()
    }

    /// The name.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn shared_namespace(&self) -> &Option<Arc<str>> {
        &self.namespace
    }

    /// The key of the same name in `namespace`.
    pub(crate) fn moved_to(&self, namespace: Arc<str>) -> Self {
        Self::namespaced(namespace, self.name.clone())
    }

    /// The key of `name` in the same namespace.
    pub(crate) fn sibling(&self, name: impl Into<Arc<str>>) -> Self {
        Self { namespace: self.namespace.clone(), name: name.into() }
    }
}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        KeyRef(self.namespace(), self.name()).hash(state);
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(namespace) = self.namespace() {
            write!(f, "{}/", Printable::new(namespace))?;
        }
        Printable::new(self.name()).fmt(f)
    }
}

/// Looks up a [`Key`] without allocating one.
#[derive(Hash)]
pub(crate) struct KeyRef<'a>(pub(crate) Option<&'a str>, pub(crate) &'a str);

impl indexmap::Equivalent<Key> for KeyRef<'_> {
    fn equivalent(&self, key: &Key) -> bool {
        self.1 == key.name() && self.0 == key.namespace()
    }
}

/// One object, as opposed to its predecessors and successors of the same name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reference {
    pub(crate) key: Key,
    pub(crate) uid: Arc<str>,
}

impl Reference {
    /// The object of this key and UID.
    pub fn new(key: Key, uid: impl Into<Arc<str>>) -> Self {
        Self { key, uid: uid.into() }
    }

    /// Its namespace and name.
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// Its UID.
    pub fn uid(&self) -> &str {
        &self.uid
    }
}

/// An object that exists but cannot be read, with as much of its identity as is known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unreadable {
    key: Option<Key>,
    version: Option<Arc<str>>,
    reason: Arc<str>,
}

impl Unreadable {
    /// An unreadable object whose `reason` is made printable and cut to 1 KiB.
    pub fn new(key: Option<Key>, version: Option<&str>, reason: impl AsRef<str>) -> Self {
        Self { key, version: version.map(Arc::from), reason: excerpt(reason.as_ref()).into() }
    }

    /// The object's key, unless even that could not be read.
    pub fn key(&self) -> Option<&Key> {
        self.key.as_ref()
    }

    /// The object's `resourceVersion`, if that could be read.
    pub fn version(&self) -> Option<&str> {
        self.version.as_deref()
    }

    /// What is wrong with it.
    pub fn reason(&self) -> &str {
        &self.reason
    }
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.key {
            Some(key) => write!(f, "cannot read {key}: {}", self.reason),
            None => write!(f, "cannot read an object without a name: {}", self.reason),
        }
    }
}

impl core::error::Error for Unreadable {}
