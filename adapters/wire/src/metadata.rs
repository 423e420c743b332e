use std::fmt;
use std::sync::Arc;

use keelwatch_core::Key;

use crate::texts::Texts;

/// The part of an object's metadata that can be read without decoding it.
///
/// Annotations are left out, as they can be large and can hold a Secret's contents.
#[derive(Clone, PartialEq, Eq)]
pub struct Metadata {
    pub(crate) key: Key,
    /// The UID and the version.
    pub(crate) identity: Texts<[usize; 1]>,
    pub(crate) common: Arc<Common>,
}

/// What siblings usually agree on, and so share.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Common {
    /// The name and value of each label in order of name, the finalizers, and the time of deletion.
    pub(crate) texts: Texts,
    pub(crate) labels: usize,
    pub(crate) is_terminating: bool,
    pub(crate) is_incomplete: bool,
    pub(crate) owners: Box<[Owner]>,
    pub(crate) generation: Option<i64>,
}

impl Metadata {
    /// The namespace and name together.
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// The name.
    pub fn name(&self) -> &str {
        self.key.name()
    }

    /// The namespace, unless the object is cluster-scoped.
    pub fn namespace(&self) -> Option<&str> {
        self.key.namespace()
    }

    /// The UID. It is empty if the server gave none, as some aggregated ones do not.
    pub fn uid(&self) -> &str {
        self.identity.get(0)
    }

    /// The `resourceVersion`.
    pub fn version(&self) -> &str {
        self.identity.get(1)
    }

    /// The generation, for kinds that count them.
    pub fn generation(&self) -> Option<i64> {
        self.common.generation
    }

    /// The labels, in order of name.
    pub fn labels(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        let Common { texts, labels, .. } = &*self.common;
        (0..*labels).map(|label| (texts.get(2 * label), texts.get(2 * label + 1)))
    }

    /// The value of one label.
    pub fn label(&self, name: &str) -> Option<&str> {
        self.labels().find_map(|(own, value)| (own == name).then_some(value))
    }

    /// The owner references.
    pub fn owners(&self) -> &[Owner] {
        &self.common.owners
    }

    /// The finalizers.
    pub fn finalizers(&self) -> impl ExactSizeIterator<Item = &str> {
        let Common { texts, labels, .. } = &*self.common;
        (2 * labels..texts.last_position()).map(|position| texts.get(position))
    }

    /// When the object is to be deleted, in RFC 3339 form, if it is terminating.
    pub fn deletion_timestamp(&self) -> Option<&str> {
        let Common { texts, is_terminating, .. } = &*self.common;
        is_terminating.then(|| texts.get(texts.last_position()))
    }

    /// Whether the object's JSON lacks something that etcd holds: a field of a newer Kubernetes, or
    /// the whole body of an unknown kind. Writing such an object back would erase that part.
    ///
    /// An object from the API server is never incomplete.
    pub fn is_incomplete(&self) -> bool {
        self.common.is_incomplete
    }

    /// The bytes that it would take if it shared nothing.
    pub(crate) fn weight(&self) -> usize {
        let owners = self.owners().iter().map(|owner| size_of::<Owner>() + owner.texts.weight());
        let key = self.name().len() + self.namespace().map_or(0, str::len);
        key + self.identity.weight() + self.common.texts.weight() + owners.sum::<usize>()
    }
}

impl fmt::Debug for Metadata {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Metadata")
            .field("key", &self.key)
            .field("uid", &self.uid())
            .field("version", &self.version())
            .field("generation", &self.generation())
            .field("labels", &Vec::from_iter(self.labels()))
            .field("owners", &self.owners())
            .field("finalizers", &Vec::from_iter(self.finalizers()))
            .field("deletion_timestamp", &self.deletion_timestamp())
            .field("is_incomplete", &self.is_incomplete())
            .finish()
    }
}

/// An owner reference.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Owner {
    /// The `apiVersion`, the kind, the name and the UID.
    pub(crate) texts: Texts<[usize; 3]>,
    pub(crate) controller: bool,
}

impl Owner {
    /// The owner's `apiVersion`.
    pub fn api_version(&self) -> &str {
        self.texts.get(0)
    }

    /// The owner's kind.
    pub fn kind(&self) -> &str {
        self.texts.get(1)
    }

    /// The owner's name.
    pub fn name(&self) -> &str {
        self.texts.get(2)
    }

    /// The owner's UID.
    pub fn uid(&self) -> &str {
        self.texts.get(3)
    }

    /// Whether this owner is the object's controller.
    pub fn is_controller(&self) -> bool {
        self.controller
    }
}

impl fmt::Debug for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Owner")
            .field("api_version", &self.api_version())
            .field("kind", &self.kind())
            .field("name", &self.name())
            .field("uid", &self.uid())
            .field("controller", &self.controller)
            .finish()
    }
}
