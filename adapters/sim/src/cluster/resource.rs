//! What the server serves.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::builtins::{self, BUILTINS};
use super::kinds::types::Struct;
use super::schema::Schema;
use super::subresources::Scaling;
use super::webhooks::conversion::Converter;

/// The ways in which resources differ, as bits.
pub(super) mod traits {
    pub(crate) const NAMESPACED: u16 = 1;
    /// Has a `status` subresource.
    pub(crate) const STATUS: u16 = 1 << 1;
    /// Counts changes in `metadata.generation`.
    pub(crate) const GENERATION: u16 = 1 << 2;
    /// A replacement must name the version that it replaces.
    pub(crate) const VERSIONED_PUT: u16 = 1 << 3;
    /// Replacing an absent object creates it.
    pub(crate) const CREATING_PUT: u16 = 1 << 4;
    /// Deletion replies with the object, and not with a `Status`.
    pub(crate) const ECHOES_DELETED: u16 = 1 << 5;
    /// Comes from a CRD.
    pub(crate) const CUSTOM: u16 = 1 << 6;
}

/// One resource at one version.
pub(super) struct Resource {
    pub(super) group: String,
    pub(super) version: String,
    pub(super) api_version: String,
    pub(super) kind: String,
    pub(super) list_kind: String,
    pub(super) plural: String,
    pub(super) singular: String,
    pub(super) short_names: Vec<String>,
    /// Names its objects in the store. All versions of a resource share it.
    pub(super) collection: Arc<str>,
    pub(super) stored_api_version: String,
    pub(super) traits: u16,
    pub(super) schema: Arc<Schema>,
    /// `None` for a custom resource, and for a CRD.
    pub(super) go_type: Option<&'static Struct>,
    /// For a custom resource, the schema of every version, by `apiVersion`.
    pub(super) schemas: Arc<BTreeMap<String, Arc<Schema>>>,
    /// The fields that selectors may use, besides name and namespace.
    pub(super) selectable: Vec<String>,
    /// Set if it has a `scale` subresource.
    pub(super) scaling: Option<Scaling>,
    /// Set if a webhook converts between its versions.
    pub(super) converter: Option<Arc<Converter>>,
    /// The revision of the CRD that gave it this form.
    pub(super) defined_at: u64,
}

impl Resource {
    pub(super) fn new(group: &str, version: &str, kind: &str, plural: &str, traits: u16) -> Self {
        let (api_version, collection) = match group {
            "" => (version.to_owned(), plural.to_owned()),
            _ => (format!("{group}/{version}"), format!("{plural}.{group}")),
        };
        Self {
            group: group.into(),
            version: version.into(),
            stored_api_version: api_version.clone(),
            api_version,
            kind: kind.into(),
            list_kind: format!("{kind}List"),
            plural: plural.into(),
            singular: kind.to_lowercase(),
            short_names: Vec::new(),
            collection: collection.into(),
            traits,
            schema: Arc::default(),
            go_type: None,
            schemas: Arc::default(),
            selectable: Vec::new(),
            scaling: None,
            converter: None,
            defined_at: 0,
        }
    }

    pub(super) fn has(&self, wanted: u16) -> bool {
        self.traits & wanted != 0
    }

    /// The kind if it is built in, so that a CRD of the same kind gets no special treatment.
    pub(super) fn builtin(&self) -> &str {
        if self.has(traits::CUSTOM) { "" } else { &self.kind }
    }

    pub(super) fn stored_group(&self) -> &str {
        group_of(&self.stored_api_version)
    }
}

pub(super) fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dot = if self.group.is_empty() { "" } else { "." };
        write!(f, "{}{dot}{}", self.plural, self.group)
    }
}

impl fmt::Debug for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.api_version, self.plural)
    }
}

/// A CRD in force.
pub(super) struct Definition {
    pub(super) generation: u64,
    pub(super) terminating: bool,
    /// Its stored version, served or not.
    pub(super) stored: Arc<Resource>,
    /// The preferred version comes first.
    pub(super) served: Vec<Arc<Resource>>,
}

#[derive(Default)]
pub(super) struct Registry {
    /// By the name of the CRD, which is also that of its collection.
    pub(super) definitions: BTreeMap<String, Definition>,
}

impl Registry {
    pub(super) fn served(&self) -> impl Iterator<Item = &Arc<Resource>> {
        BUILTINS.iter().chain(self.custom())
    }

    fn custom(&self) -> impl Iterator<Item = &Arc<Resource>> {
        self.definitions.values().flat_map(|definition| &definition.served)
    }

    /// Changes whenever what is served does: a new form is the newest, and any other change removes one.
    pub(super) fn edition(&self) -> String {
        let newest = self.custom().map(|resource| resource.defined_at).max().unwrap_or_default();
        format!("{newest}-{}", self.custom().count())
    }

    /// Without a `version`, finds the preferred one.
    pub(super) fn find(
        &self,
        group: &str,
        version: Option<&str>,
        plural: &str,
    ) -> Option<&Arc<Resource>> {
        builtins::matching(|_, known| known == plural).chain(self.custom()).find(|resource| {
            resource.plural == plural
                && resource.group == group
                && version.is_none_or(|version| version == resource.version)
        })
    }

    pub(super) fn by_kind(&self, api_version: &str, kind: &str) -> Option<&Arc<Resource>> {
        let mut candidates = builtins::matching(|known, _| known == kind).chain(self.custom());
        candidates.find(|resource| resource.kind == kind && resource.api_version == api_version)
    }

    pub(super) fn by_collection(&self, collection: &str) -> Option<&Arc<Resource>> {
        let custom = self.definitions.get(collection).map(|definition| &definition.stored);
        let plural = collection.split_once('.').map_or(collection, |(plural, _)| plural);
        let mut builtin = builtins::matching(|_, known| known == plural);
        custom.or_else(|| builtin.find(|resource| *resource.collection == *collection))
    }

    /// False once its CRD has changed or gone.
    pub(super) fn still_serves(&self, resource: &Arc<Resource>) -> bool {
        let definition = self.definitions.get(&*resource.collection);
        !resource.has(traits::CUSTOM)
            || definition.is_some_and(|now| now.served.iter().any(|it| Arc::ptr_eq(it, resource)))
    }
}
