use std::collections::BTreeSet;

use keelwatch_core::factory::{Identity, Phase};
use keelwatch_wire::Transform;

/// What to ask of [`Factory::informer`](crate::Factory::informer).
#[derive(Clone, Debug)]
#[must_use]
pub struct Request {
    pub(crate) identity: Identity,
    namespaces: Option<BTreeSet<String>>,
    pub(crate) transform: Option<Transform>,
    pub(crate) phase: Phase,
}

impl Request {
    /// Asks for `identity` in the ordinary phase, with no transform.
    pub fn new(identity: Identity) -> Self {
        Self { identity, namespaces: None, transform: None, phase: Phase::Ordinary }
    }

    /// Asks for these namespaces instead of the identity's. Each has a watch of its own, which
    /// needs permission only there and is shared with everyone who wants that namespace.
    pub fn namespaces(mut self, namespaces: impl IntoIterator<Item: Into<String>>) -> Self {
        self.namespaces = Some(namespaces.into_iter().map(Into::into).collect());
        self
    }

    /// Changes each object before it is stored.
    pub fn transform(mut self, transform: Transform) -> Self {
        self.transform = Some(transform);
        self
    }

    /// Sets the phase that it starts with.
    pub fn phase(mut self, phase: Phase) -> Self {
        self.phase = phase;
        self
    }

    /// Asks only for the objects that match a label selector.
    pub fn labels(self, selector: &str) -> Self {
        Self { identity: self.identity.with_labels(selector), ..self }
    }

    /// Asks only for the objects that match a field selector.
    pub fn fields(self, selector: &str) -> Self {
        Self { identity: self.identity.with_fields(selector), ..self }
    }

    pub(crate) fn watches(&self) -> usize {
        self.namespaces.as_ref().map_or(1, BTreeSet::len)
    }

    /// One identity per watch, in order of namespace.
    pub(crate) fn identities(&self) -> Vec<Identity> {
        let identity =
            self.identity.clone().with_transform(self.transform.as_ref().map(Transform::id));
        match &self.namespaces {
            Some(all) => all.iter().map(|name| identity.clone().with_namespace(name)).collect(),
            None => vec![identity],
        }
    }
}
