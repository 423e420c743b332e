use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use keelwatch_core::storage_watch::{BadValue, Decoded, Entry, Range};
use keelwatch_core::{Failure, Key, Unreadable};
use serde::Deserialize;

use super::codec::{Codec, Stored, lone_object};
use crate::protobuf::lossy;
use crate::selector::Selector;
use crate::slices::member;
use crate::{Object, Raw};

type Predicate = dyn Fn(&Object) -> bool + Send + Sync;

/// Which keys to watch, and which of their objects are wanted.
///
/// [`Layout::select`](super::Layout::select) makes one for a kind.
///
/// ```
/// use keelwatch_core::storage_watch::Range;
/// use keelwatch_wire::storage::Selection;
///
/// let orphans = Selection::new(Range::prefix("/registry/pods/shop/")?)
///     .labels("app=cart")?
///     .filter(|pod| pod.metadata().owners().is_empty());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Selection {
    range: Range,
    selector: Selector,
    predicates: Vec<Arc<Predicate>>,
    collection: Option<Collection>,
}

/// What is known of keys that hold one kind.
#[derive(Clone, Debug)]
pub(super) struct Collection {
    /// What comes before the namespace and name.
    pub(super) prefix: String,
    pub(super) api_version: Option<String>,
    /// Known only of built-ins, as a custom resource can be asked for by its plural alone.
    pub(super) kind: Option<&'static str>,
    pub(super) is_metadata_only: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Head {
    api_version: Option<String>,
    kind: Option<String>,
}

impl Selection {
    /// All objects in `range`, of whatever kinds.
    pub fn new(range: Range) -> Self {
        Self { range, selector: Selector::default(), predicates: Vec::new(), collection: None }
    }

    pub(super) fn of(range: Range, selector: Selector, collection: Collection) -> Self {
        Self { selector, collection: Some(collection), ..Self::new(range) }
    }

    /// Only objects that also match a label selector.
    pub fn labels(self, selector: &str) -> Result<Self, Failure> {
        Ok(Self { selector: self.selector.and(Selector::labels(selector)?), ..self })
    }

    /// Only objects for which `predicate` holds too. It must give equal answers for equal
    /// contents, whatever their versions. A panic counts as false.
    pub fn filter(mut self, predicate: impl Fn(&Object) -> bool + Send + Sync + 'static) -> Self {
        self.predicates.push(Arc::new(predicate));
        self
    }

    /// The keys.
    pub fn range(&self) -> &Range {
        &self.range
    }

    /// Whether some objects in the range may be unwanted.
    pub fn is_filtered(&self) -> bool {
        !self.selector.is_empty() || !self.predicates.is_empty()
    }

    /// The answer to a storage watch's request to decode `entry`.
    pub fn decode(&self, codec: &Codec, entry: &Entry) -> Decoded<Object> {
        match codec.decode(entry).and_then(|stored| self.judge(entry.key(), stored)) {
            Ok(Some(object)) => Decoded::Wanted(object),
            Ok(None) => Decoded::Unwanted,
            Err(reason) => Decoded::Bad(reason),
        }
    }

    /// A bad value as an informer reports it: under the name that its key stands for.
    #[doc(hidden)]
    pub fn unreadable(&self, value: &BadValue) -> Unreadable {
        let key = self.collection.as_ref().and_then(|it| it.object_at(value.key()));
        Unreadable::new(key, Some(&value.revision().to_string()), value.to_string())
    }

    fn judge(&self, key: &[u8], stored: Stored) -> Result<Option<Object>, String> {
        let reduced = self.collection.as_ref().map(|it| it.admit(key, &stored)).transpose()?;
        let object = stored.object;
        let holds = |predicate: &Arc<Predicate>| {
            catch_unwind(AssertUnwindSafe(|| predicate(&object))).unwrap_or(false)
        };
        let is_wanted = self.selector.matches(&object) && self.predicates.iter().all(holds);
        Ok(is_wanted.then(|| reduced.flatten().unwrap_or(object)))
    }
}

impl Collection {
    fn object_at(&self, key: &[u8]) -> Option<Key> {
        let path = lossy(key.strip_prefix(self.prefix.as_bytes())?);
        Some(match path.split_once('/') {
            // A stray key must not pass for the object of the same name without a namespace.
            None | Some(("", _)) => Key::cluster_scoped(&*path),
            Some((namespace, name)) => Key::namespaced(namespace, name),
        })
    }

    /// Checks that `stored` is what belongs at `key`. Returns what to deliver in its place.
    fn admit(&self, key: &[u8], stored: &Stored) -> Result<Option<Object>, String> {
        let Stored { object, has_whole_metadata } = stored;
        let named = object.metadata().key();
        if self.object_at(key).as_ref() != Some(named) {
            return Err(format!("it holds {named}, which belongs at another key"));
        }
        let json = object.json();
        let head: Head =
            serde_json::from_str(&json).map_err(|_| "its apiVersion or kind is not a string")?;
        if let (Some(stored), Some(expected)) = (&head.kind, self.kind)
            && stored != expected
        {
            return Err(format!("its kind is {stored}, not {expected}"));
        }
        if self.is_metadata_only {
            let kind = r#""kind":"PartialObjectMetadata","apiVersion":"meta.k8s.io/v1""#;
            let metadata = member(&json, ["metadata"]).unwrap_or_default();
            let json = format!(r#"{{{kind},"metadata":{metadata}}}"#);
            let raw = Raw::json(json.as_bytes()).incomplete(!has_whole_metadata);
            return lone_object(raw, object.is_secret()).map(Some);
        }
        match (head.api_version, &self.api_version) {
            (Some(stored), Some(asked)) if stored != *asked => Err(format!(
                "it is stored as {stored}, and only the API server can convert it to {asked}; \
                 ask for the stored version, or for its metadata only"
            )),
            _ => Ok(None),
        }
    }
}

impl fmt::Debug for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Selection");
        fields.field("range", &self.range).field("selector", &self.selector).finish_non_exhaustive()
    }
}
