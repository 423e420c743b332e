use keelwatch_core::{Key, Object};

/// The simplest object that the machines accept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Thing {
    /// Its name.
    pub key: Key,
    /// Its incarnation.
    pub uid: String,
    /// The version at which it was last written.
    pub version: String,
    /// Stands for everything else in it.
    pub contents: u64,
    /// Whether it is being deleted.
    pub terminating: bool,
}

impl Thing {
    /// A cluster-scoped thing with UID 1.
    pub fn new(name: &str, version: u64) -> Self {
        let key = Key::cluster_scoped(name);
        Self { key, uid: "1".into(), version: version.to_string(), contents: 0, terminating: false }
    }

    /// The same, in a namespace.
    pub fn within(self, namespace: &str) -> Self {
        Self { key: Key::namespaced(namespace, self.key.name()), ..self }
    }

    /// The same name and version, in another incarnation.
    pub fn with_uid(self, uid: u64) -> Self {
        Self { uid: uid.to_string(), ..self }
    }

    /// The same identity, with other contents.
    pub fn with_contents(self, contents: u64) -> Self {
        Self { contents, ..self }
    }
}

impl Object for Thing {
    fn key(&self) -> &Key {
        &self.key
    }

    fn uid(&self) -> &str {
        &self.uid
    }

    fn version(&self) -> &str {
        &self.version
    }

    fn is_terminating(&self) -> bool {
        self.terminating
    }

    fn weight(&self) -> usize {
        100
    }

    fn same_contents(&self, other: &Self) -> bool {
        self.contents == other.contents
    }
}
