//! The one pass over a new object, which checks its syntax and picks out its metadata.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Deref;

use keelwatch_core::Key;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

use crate::intern::Pools;
use crate::metadata::Common;
use crate::texts::Texts;
use crate::{Metadata, Owner};

#[derive(Deserialize)]
pub(crate) struct Head<'a> {
    #[serde(rename = "apiVersion", default, deserialize_with = "even_null")]
    pub(crate) api_version: Option<IgnoredAny>,
    #[serde(default, deserialize_with = "even_null")]
    pub(crate) kind: Option<IgnoredAny>,
    #[serde(borrow)]
    metadata: Fields<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "metadata")]
struct Fields<'a> {
    #[serde(borrow)]
    name: Text<'a>,
    namespace: Option<Text<'a>>,
    uid: Option<Text<'a>>,
    resource_version: Option<Text<'a>>,
    generation: Option<i64>,
    labels: Option<BTreeMap<Text<'a>, Text<'a>>>,
    owner_references: Option<Vec<OwnerFields<'a>>>,
    finalizers: Option<Vec<Text<'a>>>,
    deletion_timestamp: Option<Text<'a>>,
    managed_fields: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default, expecting = "an owner reference")]
struct OwnerFields<'a> {
    #[serde(borrow)]
    api_version: Text<'a>,
    kind: Text<'a>,
    name: Text<'a>,
    uid: Text<'a>,
    controller: Option<bool>,
}

/// serde borrows a `Cow` only where it is a field, not inside an `Option` or a collection.
#[derive(Default, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(transparent)]
pub(crate) struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

fn even_null<'de, D: Deserializer<'de>>(value: D) -> Result<Option<IgnoredAny>, D::Error> {
    Deserialize::deserialize(value).map(Some)
}

/// What an error in parsing an object for its metadata says about it.
pub(crate) fn invalid(error: serde_json::Error) -> String {
    match error.is_data() {
        true => format!("its metadata is invalid: {error}"),
        false => format!("it is not valid JSON: {error}"),
    }
}

impl<'a> Head<'a> {
    pub(crate) fn parse(json: &'a str) -> Result<Self, String> {
        if !json.starts_with('{') {
            return Err("it is not a JSON object".into());
        }
        let head: Self = serde_json::from_str(json).map_err(invalid)?;
        if head.metadata.name.is_empty() { Err("its name is empty".into()) } else { Ok(head) }
    }

    pub(crate) fn has_managed_fields(&self) -> bool {
        self.metadata.managed_fields.is_some()
    }

    /// The fields that an informer relies on, which no transform may change.
    pub(crate) fn identity(&self) -> [&str; 4] {
        let Fields { name, namespace, uid, resource_version, .. } = &self.metadata;
        let [namespace, uid, version] =
            [namespace, uid, resource_version].map(|text| text.as_deref().unwrap_or_default());
        [namespace, name, uid, version]
    }

    pub(crate) fn to_metadata(&self, pools: &mut Pools, is_incomplete: bool) -> Metadata {
        let fields = &self.metadata;
        let [namespace, name, uid, version] = self.identity();
        let labels = fields.labels.iter().flatten().flat_map(|(name, value)| [name, value]);
        let texts = labels.chain(fields.finalizers.iter().flatten()).map(|text| &**text);
        let owners = fields.owner_references.as_deref().unwrap_or_default();
        let owners = owners.iter().map(|owner| Owner {
            texts: Texts::new([&*owner.api_version, &owner.kind, &owner.name], &owner.uid),
            controller: owner.controller == Some(true),
        });
        let common = Common {
            texts: Texts::of(texts, fields.deletion_timestamp.as_deref().unwrap_or_default()),
            labels: fields.labels.as_ref().map_or(0, BTreeMap::len),
            is_terminating: fields.deletion_timestamp.is_some(),
            is_incomplete,
            owners: owners.collect(),
            generation: fields.generation,
        };
        Metadata {
            key: Key::namespaced(pools.namespaces.share(namespace), name),
            identity: Texts::new([uid], version),
            common: pools.common.share(common),
        }
    }
}
