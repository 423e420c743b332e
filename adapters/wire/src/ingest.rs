use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use keelwatch_core::{Key, ResourceType, Unreadable};
use serde_json::Value;

use crate::cache::Cache;
use crate::head::Head;
use crate::intern::Pools;
use crate::object::Shared;
use crate::pack::{Body, Packer};
use crate::response::Skimmer;
use crate::transform::{Edit, edited_by, without_managed_fields};
use crate::{Config, Metadata, Object, Raw, Transform};

/// Makes the [`Object`]s of one informer, which share repeated text and a
/// cache of decoded values. The [crate](crate) has an example.
pub struct Ingester {
    /// The members that the items of built-in lists lack, ready to be spliced in.
    kind_member: String,
    api_version_member: String,
    max_object_bytes: usize,
    transform: Option<Transform>,
    pools: Pools,
    packer: Packer,
    shared: Arc<Shared>,
}

impl Ingester {
    /// An ingester for objects of `resource`.
    pub fn new(resource: &ResourceType, config: &Config, transform: Option<Transform>) -> Self {
        Self::with_cache(resource, config, transform, Cache::fixed(config, ()))
    }

    /// The same, for objects whose decoded values go into `cache`.
    #[doc(hidden)]
    pub fn with_cache(
        resource: &ResourceType,
        config: &Config,
        transform: Option<Transform>,
        cache: Arc<Cache>,
    ) -> Self {
        let secret = resource.group().is_empty() && resource.plural() == "secrets";
        Self {
            kind_member: format!("\"kind\":{},", Value::from(resource.kind())),
            api_version_member: format!("\"apiVersion\":{},", Value::from(resource.api_version())),
            max_object_bytes: config.max_object_bytes,
            transform,
            pools: Pools::default(),
            packer: Packer::new(secret),
            shared: Arc::new(Shared { cache, secret }),
        }
    }

    /// Checks, transforms and packs one object.
    ///
    /// `store_bytes` is the weight of the store that it is for, as small stores are not packed.
    /// `stored` looks up that store's object of a key, which is returned in place of an equal one.
    pub fn ingest(
        &mut self,
        raw: Raw<'_>,
        store_bytes: usize,
        stored: impl FnOnce(&Key) -> Option<Object>,
    ) -> Result<Object, Unreadable> {
        let Raw { json, head, protobuf, is_incomplete } = raw;
        let bytes = json?;
        if bytes.len().max(protobuf.map_or(0, <[u8]>::len)) > self.max_object_bytes {
            return Err(Skimmer::of(bytes).oversized(self.max_object_bytes));
        }
        let edit = self.transform.as_ref().map(Transform::edit);
        if protobuf.is_some() && matches!(edit, Some(Edit::Custom(_))) {
            let reason = "the transform needs JSON, and its protobuf has no transcoder";
            return Err(Skimmer::of(bytes).unreadable(reason));
        }
        let read = self.read(bytes, head, is_incomplete || protobuf.is_some());
        let (metadata, json) = read.map_err(|reason| Skimmer::of(bytes).unreadable(reason))?;

        let is_equal = |old: &Object| {
            old.metadata() == &metadata && old.protobuf() == protobuf && old.has_json(&json)
        };
        let stored = stored(&metadata.key);
        if let Some(equal) = stored.as_ref().filter(|old| is_equal(old)) {
            return Ok(equal.clone());
        }
        let body = match protobuf {
            Some(message) => Body::Protobuf(Box::new(((*json).into(), message.into()))),
            None => {
                self.packer.pack(&json, &metadata, stored.as_ref().map(Object::body), store_bytes)
            }
        };
        Ok(Object::new(metadata, &json, body, self.shared.clone(), stored.as_ref()))
    }

    fn read<'a>(
        &mut self,
        bytes: &'a [u8],
        head: Option<&[u8]>,
        is_incomplete: bool,
    ) -> Result<(Metadata, Cow<'a, str>), String> {
        let sent = text(bytes)?;
        let head = Head::parse(head.map_or(Ok(sent), text)?)?;
        let edited = match self.transform.as_ref().map(Transform::edit) {
            None => {
                return Ok((
                    head.to_metadata(&mut self.pools, is_incomplete),
                    self.with_type(sent, &head),
                ));
            }
            // It leaves all that the head holds, so there is no need to parse again.
            Some(Edit::DropManagedFields) => {
                let json = without_managed_fields(sent, &head).map_or(sent.into(), Cow::Owned);
                return Ok((
                    head.to_metadata(&mut self.pools, is_incomplete),
                    self.with_type(json, &head),
                ));
            }
            Some(Edit::Custom(edit)) => edited_by(&**edit, &self.with_type(sent, &head))?,
        };

        let edited_head =
            Head::parse(&edited).map_err(|reason| format!("after the transform, {reason}"))?;
        if edited_head.identity() != head.identity() {
            return Err("the transform changed its name, namespace, UID or version".into());
        }
        let json = self.with_type(&*edited, &edited_head).into_owned();
        Ok((edited_head.to_metadata(&mut self.pools, is_incomplete), Cow::Owned(json)))
    }

    /// In the order of a watch event, so that a relist finds the same bytes.
    fn with_type<'a>(&self, json: impl Into<Cow<'a, str>>, head: &Head<'_>) -> Cow<'a, str> {
        let json = json.into();
        if head.kind.is_some() && head.api_version.is_some() {
            return json;
        }
        let kind = if head.kind.is_some() { "" } else { &self.kind_member };
        let api_version = if head.api_version.is_some() { "" } else { &self.api_version_member };
        Cow::Owned(["{", kind, api_version, &json[1..]].concat())
    }
}

fn text(bytes: &[u8]) -> Result<&str, &'static str> {
    str::from_utf8(bytes.trim_ascii()).map_err(|_| "it is not valid UTF-8")
}

impl fmt::Debug for Ingester {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ingester").field("transform", &self.transform).finish_non_exhaustive()
    }
}
