//! The discovery documents, in their aggregated form and in the older one.

use serde::Deserialize;

use crate::{Kind, ResourceType};

/// What `/api` or `/apis` answers.
#[derive(Deserialize)]
#[serde(tag = "kind")]
pub(super) enum Root {
    #[serde(rename = "APIGroupDiscoveryList")]
    Aggregated { items: Option<Vec<AggregatedGroup>> },
    #[serde(rename = "APIVersions")]
    CoreVersions { versions: Vec<String> },
    #[serde(rename = "APIGroupList")]
    Groups { groups: Vec<Group> },
}

/// One version of one group.
#[derive(Clone)]
pub(super) struct Served {
    pub(super) group: String,
    pub(super) version: String,
    pub(super) kinds: Kinds,
}

#[derive(Clone)]
pub(super) enum Kinds {
    Known(Vec<Kind>),
    Unavailable,
    /// The older form has a [`ResourceList`] for each version.
    Elsewhere,
}

impl Root {
    /// In the server's order of preference.
    pub(super) fn into_served(self) -> Vec<Served> {
        let elsewhere =
            |group: &str, version| Served { group: group.into(), version, kinds: Kinds::Elsewhere };
        match self {
            Self::Aggregated { items } => {
                items.into_iter().flatten().flat_map(AggregatedGroup::into_served).collect()
            }
            Self::CoreVersions { versions } => {
                versions.into_iter().map(|v| elsewhere("", v)).collect()
            }
            Self::Groups { groups } => (groups.into_iter())
                .flat_map(|Group { name, mut versions, preferred_version }| {
                    versions.sort_by_key(|version| Some(version) != preferred_version.as_ref());
                    versions.into_iter().map(move |it| elsewhere(&name, it.version))
                })
                .collect(),
        }
    }
}

#[derive(Deserialize)]
pub(super) struct AggregatedGroup {
    #[serde(default)]
    metadata: Named,
    versions: Option<Vec<AggregatedVersion>>,
}

#[derive(Default, Deserialize)]
struct Named {
    #[serde(default)]
    name: String,
}

#[derive(Deserialize)]
struct AggregatedVersion {
    version: String,
    resources: Option<Vec<AggregatedResource>>,
    freshness: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AggregatedResource {
    resource: String,
    response_kind: Option<ResponseKind>,
    scope: Option<String>,
    singular_resource: Option<String>,
    #[serde(flatten)]
    details: Details,
}

#[derive(Deserialize)]
struct ResponseKind {
    kind: Option<String>,
}

impl AggregatedGroup {
    fn into_served(self) -> impl Iterator<Item = Served> {
        self.versions.into_iter().flatten().map(move |served| {
            let (group, version) = (self.metadata.name.clone(), served.version);
            // A resource without a kind exists only to hold subresources.
            let kinds = served.resources.into_iter().flatten().filter_map(|it| {
                let kind = it.response_kind?.kind.filter(|kind| !kind.is_empty())?;
                let resource = ResourceType::new(&group, &version, kind, it.resource);
                let namespaced = it.scope.as_deref() == Some("Namespaced");
                Some(it.details.describe(Kind::new(resource, namespaced), it.singular_resource))
            });
            let kinds = match served.freshness.as_deref() {
                Some("Stale") => Kinds::Unavailable,
                _ => Kinds::Known(kinds.collect()),
            };
            Served { group, version, kinds }
        })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Group {
    name: String,
    versions: Vec<Version>,
    preferred_version: Option<Version>,
}

#[derive(Deserialize, PartialEq)]
struct Version {
    version: String,
}

#[derive(Deserialize)]
pub(super) struct ResourceList {
    resources: Vec<ListedResource>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListedResource {
    name: String,
    kind: String,
    namespaced: bool,
    singular_name: Option<String>,
    #[serde(flatten)]
    details: Details,
}

impl ResourceList {
    pub(super) fn into_kinds(self, group: &str, version: &str) -> Vec<Kind> {
        let resources = self.resources.into_iter().filter(|it| !it.name.contains('/'));
        let kinds = resources.map(|it| {
            let resource = ResourceType::new(group, version, it.kind, it.name);
            it.details.describe(Kind::new(resource, it.namespaced), it.singular_name)
        });
        kinds.collect()
    }
}

/// The fields that both forms spell alike.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Details {
    verbs: Option<Vec<String>>,
    short_names: Option<Vec<String>>,
    categories: Option<Vec<String>>,
}

impl Details {
    fn describe(self, kind: Kind, singular: Option<String>) -> Kind {
        let singular = singular.filter(|name| !name.is_empty());
        (singular.into_iter().fold(kind, Kind::with_singular))
            .with_verbs(&self.verbs.unwrap_or_default())
            .with_short_names(self.short_names.unwrap_or_default())
            .with_categories(self.categories.unwrap_or_default())
    }
}
