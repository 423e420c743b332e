use std::sync::Arc;

use keelwatch_core::Key;

pub(crate) type Label = (Arc<str>, Arc<str>);

/// The part of an object's metadata that can be read without decoding it.
///
/// Annotations are left out, as they can be large and can hold a Secret's contents.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Metadata {
    pub(crate) key: Key,
    pub(crate) uid: Box<str>,
    pub(crate) version: Box<str>,
    pub(crate) generation: Option<i64>,
    /// Sorted by name.
    pub(crate) labels: Arc<[Label]>,
    pub(crate) owners: Arc<[Owner]>,
    pub(crate) finalizers: Arc<[Arc<str>]>,
    pub(crate) deletion_timestamp: Option<Box<str>>,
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
        &self.uid
    }

    /// The `resourceVersion`.
    pub fn version(&self) -> &str {
        &self.version
    }

    /// The generation, for kinds that count them.
    pub fn generation(&self) -> Option<i64> {
        self.generation
    }

    /// The labels, in order of name.
    pub fn labels(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.labels.iter().map(|(name, value)| (&**name, &**value))
    }

    /// The value of one label.
    pub fn label(&self, name: &str) -> Option<&str> {
        let position = self.labels.binary_search_by_key(&name, |(name, _)| name).ok()?;
        Some(&self.labels[position].1)
    }

    /// The owner references.
    pub fn owners(&self) -> &[Owner] {
        &self.owners
    }

    /// The finalizers.
    pub fn finalizers(&self) -> impl ExactSizeIterator<Item = &str> {
        self.finalizers.iter().map(|finalizer| &**finalizer)
    }

    /// When the object is to be deleted, in RFC 3339 form, if it is terminating.
    pub fn deletion_timestamp(&self) -> Option<&str> {
        self.deletion_timestamp.as_deref()
    }

    /// The bytes that it would take if it shared nothing.
    pub(crate) fn weight(&self) -> usize {
        let optional = [self.namespace(), self.deletion_timestamp()].into_iter().flatten();
        let labels = self.labels().flat_map(|(name, value)| [name, value]);
        let owners =
            self.owners.iter().flat_map(|it| [it.api_version(), it.kind(), it.name(), it.uid()]);
        let texts = [self.name(), self.uid(), self.version()].into_iter().chain(optional);
        let texts = texts.chain(labels).chain(owners).chain(self.finalizers());
        texts.map(|text| size_of::<Arc<str>>() + text.len()).sum()
    }
}

/// An owner reference.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Owner {
    pub(crate) api_version: Arc<str>,
    pub(crate) kind: Arc<str>,
    pub(crate) name: Arc<str>,
    pub(crate) uid: Arc<str>,
    pub(crate) controller: bool,
}

impl Owner {
    /// The owner's `apiVersion`.
    pub fn api_version(&self) -> &str {
        &self.api_version
    }

    /// The owner's kind.
    pub fn kind(&self) -> &str {
        &self.kind
    }

    /// The owner's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The owner's UID.
    pub fn uid(&self) -> &str {
        &self.uid
    }

    /// Whether this owner is the object's controller.
    pub fn is_controller(&self) -> bool {
        self.controller
    }
}
