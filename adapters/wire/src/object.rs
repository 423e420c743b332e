use std::any::type_name;
use std::borrow::Cow;
use std::fmt;
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::quality::FixedState;
use keelwatch_core::{Key, Unreadable};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::cache::{Cache, Fresh, Serial, weigh};
use crate::pack::Body;
use crate::{Metadata, Retention, reserved};

/// One version of a Kubernetes object: an immutable handle that is cheap to clone.
///
/// Its [metadata](Self::metadata) is at hand. The rest is kept as bytes, and decoded on demand
/// into any type that fits. Its `Debug` omits the body.
#[derive(Clone)]
pub struct Object(Arc<Inner>);

struct Inner {
    metadata: Metadata,
    body: Body,
    /// A hash of the contents, to compare them under a lock without unpacking them.
    fingerprint: u64,
    serial: Serial,
    shared: Arc<Shared>,
}

/// What the objects of one informer have in common.
pub(crate) struct Shared {
    pub(crate) cache: Arc<Cache>,
    pub(crate) secret: bool,
}

impl Drop for Inner {
    fn drop(&mut self) {
        self.shared.cache.forget(self.serial);
    }
}

impl Object {
    /// `body` is `json` as it is to be kept.
    pub(crate) fn new(
        metadata: Metadata,
        json: &str,
        body: Body,
        shared: Arc<Shared>,
        predecessor: Option<&Self>,
    ) -> Self {
        let serial = shared.cache.enrol(predecessor.map(|predecessor| predecessor.0.serial));
        let fingerprint = FixedState::default().hash_one((json, body.protobuf()));
        Self(Arc::new(Inner { metadata, body, fingerprint, serial, shared }))
    }

    /// Its name, labels, owners and so on, without decoding.
    pub fn metadata(&self) -> &Metadata {
        &self.0.metadata
    }

    /// Its JSON as the server sent it, after any transform, and always with `apiVersion` and
    /// `kind`. If it has [`protobuf`](Self::protobuf), only those and `metadata` are here.
    pub fn json(&self) -> Cow<'_, str> {
        self.0.body.json()
    }

    /// Its message, if it was read from etcd as protobuf of a kind that keelwatch does not know, such
    /// as an alpha one. The message is as it is stored, and so has no `resourceVersion`.
    pub fn protobuf(&self) -> Option<&[u8]> {
        self.0.body.protobuf()
    }

    /// Decodes it afresh. A type with only a few fields is much faster than the whole kind.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, Unreadable> {
        Ok(self.decode_and_weigh(false)?.value)
    }

    fn decode_and_weigh<T: DeserializeOwned>(
        &self,
        may_stay: bool,
    ) -> Result<Fresh<T>, Unreadable> {
        let json = self.whole_json()?;
        if reserved::would_mislead::<T>(&json) {
            return Err(self.unreadable(
                "it has a key that serde_json would take for an order, since this program turns on \
                 its feature raw_value or arbitrary_precision; read it with `Object::to_value`",
            ));
        }
        let (value, heap_bytes) =
            weigh(&json, may_stay).map_err(|error| self.misfit::<T>(&json, &error))?;
        Ok(Fresh { value, heap_bytes, json_bytes: json.len() })
    }

    /// Decodes it afresh into a `Value`.
    ///
    /// Unlike [`decode`](Self::decode), this can also read the key `$serde_json::private::RawValue`
    /// in a program that turns on serde_json's feature `raw_value`.
    pub fn to_value(&self) -> Result<Value, Unreadable> {
        let json = self.whole_json()?;
        reserved::parse(&json).map_err(|error| self.misfit::<Value>(&json, &error))
    }

    /// Decodes it, or returns the value that was decoded earlier.
    #[inline]
    pub fn read<T>(&self, retention: Retention) -> Result<Arc<T>, Unreadable>
    where
        T: DeserializeOwned + Send + Sync + 'static,
    {
        let decode = |may_stay| self.decode_and_weigh(may_stay);
        let fill = || self.0.shared.cache.fill(self.0.serial, retention, decode);
        self.recall(retention).map_or_else(fill, Ok)
    }

    /// The value that was decoded earlier, if it is still kept. This runs none of `T`'s code.
    #[inline]
    #[doc(hidden)]
    pub fn recall<T: Send + Sync + 'static>(&self, retention: Retention) -> Option<Arc<T>> {
        self.0.shared.cache.recall(self.0.serial, retention)
    }

    /// Whether both are the same handle.
    pub fn ptr_eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn is_secret(&self) -> bool {
        self.0.shared.secret
    }

    pub(crate) fn body(&self) -> &Body {
        &self.0.body
    }

    /// Whether `json` means the same as this object's, however it is laid out.
    pub(crate) fn has_json(&self, json: &str) -> bool {
        let own = self.json();
        let parse = |json| reserved::parse(json).ok();
        own == json || parse(&own).is_some_and(|own| Some(own) == parse(json))
    }

    fn whole_json(&self) -> Result<Cow<'_, str>, Unreadable> {
        match self.protobuf() {
            None => Ok(self.json()),
            Some(_) => Err(self.unreadable(
                "etcd holds it as protobuf, and its kind has no transcoder; add one to the codec, \
                 ask for its metadata only, or read it through the API server",
            )),
        }
    }

    #[cold]
    fn misfit<T: DeserializeOwned>(&self, json: &str, error: &serde_json::Error) -> Unreadable {
        let mut reason = format!("it does not fit {}", type_name::<T>());
        // Tracking the path slows decoding, so it is left to a second attempt.
        let again = &mut serde_json::Deserializer::from_str(json);
        if let Err(located) = serde_path_to_error::deserialize::<_, T>(again)
            && located.path().iter().len() > 0
        {
            reason += &format!(" at {}", located.path());
        }
        // serde quotes the value that it did not like.
        if !self.is_secret() {
            reason += &format!(": {error}");
        }
        self.unreadable(&reason)
    }

    fn unreadable(&self, reason: &str) -> Unreadable {
        Unreadable::new(Some(self.metadata().key.clone()), Some(self.metadata().version()), reason)
    }
}

impl keelwatch_core::Object for Object {
    fn key(&self) -> &Key {
        self.metadata().key()
    }

    fn uid(&self) -> &str {
        self.metadata().uid()
    }

    fn version(&self) -> &str {
        self.metadata().version()
    }

    fn is_terminating(&self) -> bool {
        self.metadata().deletion_timestamp().is_some()
    }

    fn weight(&self) -> usize {
        size_of::<Inner>() + self.metadata().weight() + self.0.body.stored_len()
    }

    fn same_contents(&self, other: &Self) -> bool {
        self.0.fingerprint == other.0.fingerprint
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let metadata = self.metadata();
        f.debug_struct("Object")
            .field("key", &format_args!("{}", metadata.key))
            .field("uid", &metadata.uid())
            .field("version", &metadata.version())
            .finish_non_exhaustive()
    }
}
