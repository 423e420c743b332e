use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use keelwatch_core::storage_watch::Entry;
use serde::Serialize;
use serde_json::{Map, Value};

use super::json::stamped;
use super::protobuf::{self, Envelope};
use crate::cache::Cache;
use crate::head::Head;
use crate::intern::Pools;
use crate::object::Shared;
use crate::pack::Body;
use crate::slices::member;
use crate::{Config, Object};

const ENCRYPTED: &[u8] = b"k8s:enc:";
const CBOR: &[u8] = &[0xd9, 0xd9, 0xf7];

type Decrypt = dyn Fn(&[u8], &[u8]) -> Result<Vec<u8>, String> + Send + Sync;
type Transcode = dyn Fn(&[u8]) -> Result<Map<String, Value>, String> + Send + Sync;

/// Makes stored values into objects, telling JSON from protobuf by each value.
///
/// Protobuf becomes the JSON that the API server would send if its kind has a
/// [transcoder](Self::transcoder). Roles, ClusterRoles, their bindings and Namespaces have one
/// from the start. Any other has its metadata, and its body as [bytes](Object::protobuf).
#[derive(Clone)]
#[must_use]
pub struct Codec {
    max_value_bytes: usize,
    decrypt: Option<Arc<Decrypt>>,
    transcoders: BTreeMap<(String, String), Arc<Transcode>>,
}

impl Default for Codec {
    fn default() -> Self {
        let max_value_bytes = Config::default().max_object_bytes;
        protobuf::with_transcoders(Self {
            max_value_bytes,
            decrypt: None,
            transcoders: BTreeMap::new(),
        })
    }
}

impl Codec {
    /// Passes each value that begins with `k8s:enc:` through `decrypt`, which gets the key in
    /// etcd and the whole value. It may block. Its errors are logged, so must hold no secret.
    pub fn decrypt<E: Display>(
        mut self,
        decrypt: impl Fn(&[u8], &[u8]) -> Result<Vec<u8>, E> + Send + Sync + 'static,
    ) -> Self {
        let worded = move |key: &_, value: &_| decrypt(key, value).map_err(|it| it.to_string());
        self.decrypt = Some(Arc::new(worded));
        self
    }

    /// Reads the protobuf of one kind with `transcode`. It gets the object's own message, and
    /// returns the members of its JSON. The codec supplies `apiVersion`, `kind` and `metadata`.
    ///
    /// ```
    /// use keelwatch_wire::storage::Codec;
    /// use prost::Message;
    ///
    /// #[derive(Message, serde::Serialize)]
    /// struct PriorityClass {
    ///     #[prost(int32, tag = "2")]
    ///     value: i32,
    /// }
    ///
    /// let codec = Codec::default()
    ///     .transcoder("scheduling.k8s.io/v1", "PriorityClass", |bytes| PriorityClass::decode(bytes));
    /// ```
    pub fn transcoder<T: Serialize, E: Display>(
        mut self,
        api_version: &str,
        kind: &str,
        transcode: impl Fn(&[u8]) -> Result<T, E> + Send + Sync + 'static,
    ) -> Self {
        let members = move |message: &[u8]| match serde_json::to_value(
            transcode(message).map_err(|it| it.to_string())?,
        ) {
            Ok(Value::Object(members)) => Ok(members),
            _ => Err("the result is not a JSON object".into()),
        };
        self.transcoders.insert((api_version.into(), kind.into()), Arc::new(members));
        self
    }

    /// A larger value is refused. The default is 16 MiB.
    pub fn max_value_bytes(mut self, bytes: usize) -> Self {
        self.max_value_bytes = bytes;
        self
    }

    /// The object with the entry's revision as its version, or why there is none.
    pub(super) fn decode(&self, entry: &Entry) -> Result<Object, String> {
        let plain;
        let mut value = self.within_limit(entry.value())?;
        let is_encrypted = value.starts_with(ENCRYPTED);
        if is_encrypted {
            plain = self.decrypted(entry)?;
            value = self.within_limit(&plain)?;
        }
        let (json, body) = match value.strip_prefix(protobuf::MAGIC) {
            Some(envelope) => self.transcoded(Envelope::open(envelope)?, entry.revision())?,
            None if value.trim_ascii_start().starts_with(b"{") => {
                (stamped(value, entry.revision())?, None)
            }
            None if value.starts_with(CBOR) => {
                return Err("it is CBOR, which is unsupported".into());
            }
            None => return Err("it is neither JSON nor Kubernetes protobuf".into()),
        };
        lone_object(&json, body, is_encrypted)
    }

    fn within_limit<'a>(&self, value: &'a [u8]) -> Result<&'a [u8], String> {
        let limit = self.max_value_bytes;
        let excess = || format!("it is larger than {limit} bytes (max_value_bytes)");
        Some(value).filter(|value| value.len() <= limit).ok_or_else(excess)
    }

    fn decrypted(&self, entry: &Entry) -> Result<Vec<u8>, String> {
        let header = entry.value()[ENCRYPTED.len()..].iter().take(32);
        let provider = header.take_while(|byte| byte.is_ascii_alphanumeric());
        let provider = String::from_iter(provider.map(|&byte| char::from(byte)));
        let Some(decrypt) = &self.decrypt else {
            return Err(format!(
                "it is encrypted ({provider}); read it through the API server, or give the codec \
                 a `decrypt` function"
            ));
        };
        contained(|| decrypt(entry.key(), entry.value()))
            .map_err(|error| format!("it cannot be decrypted ({provider}): {error}"))
    }

    /// Its JSON, and its message if that is not all in the JSON.
    fn transcoded(
        &self,
        envelope: Envelope,
        revision: u64,
    ) -> Result<(String, Option<Vec<u8>>), String> {
        let kind = (envelope.api_version().into(), envelope.kind().into());
        let Some(transcode) = self.transcoders.get(&kind) else {
            return Ok((envelope.to_json(revision, Map::new())?, Some(envelope.message)));
        };
        let members = contained(|| transcode(&envelope.message))
            .map_err(|error| format!("its protobuf cannot be transcoded: {error}"))?;
        Ok((envelope.to_json(revision, members)?, None))
    }
}

/// An object that belongs to no informer. What was encrypted is as secret as a Secret.
pub(super) fn lone_object(
    json: &str,
    message: Option<Vec<u8>>,
    was_encrypted: bool,
) -> Result<Object, String> {
    let head = Head::parse(json)?;
    let body = match message {
        Some(message) => Body::Protobuf(Box::new((json.into(), message.into()))),
        None => Body::Json(json.into()),
    };
    let secret = was_encrypted || member(json, ["kind"]).is_none_or(|kind| kind == "\"Secret\"");
    let cache = Cache::fixed(&crate::Config::default().decoded_cache_bytes(0), ());
    let shared = Arc::new(Shared { cache, secret });
    Ok(Object::new(head.to_metadata(&mut Pools::default()), json, body, shared, None))
}

fn contained<T>(hook: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(hook)).unwrap_or_else(|_| Err("the function panicked".into()))
}

impl fmt::Debug for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Codec")
            .field("decrypts", &self.decrypt.is_some())
            .field("transcodes", &self.transcoders.keys())
            .finish_non_exhaustive()
    }
}
