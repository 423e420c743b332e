use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use keelwatch_core::storage_watch::Entry;
use serde::Serialize;
use serde_json::{Map, Value};

use super::json::stamped;
use crate::cache::Cache;
use crate::head::Head;
use crate::intern::Pools;
use crate::object::Shared;
use crate::pack::Body;
use crate::protobuf::{Envelope, MAGIC, Release, Transcoder};
use crate::slices::member;
use crate::{Config, Object, Raw};

const ENCRYPTED: &[u8] = b"k8s:enc:";
const CBOR: &[u8] = &[0xd9, 0xd9, 0xf7];
/// Two bytes of protobuf can stand for hundreds of JSON, so the JSON has a limit too.
const MAX_JSON_BYTES: usize = 128 << 20;

type Decrypt = dyn Fn(&[u8], &[u8]) -> Result<Vec<u8>, String> + Send + Sync;
type Transcode = dyn Fn(&[u8]) -> Result<Map<String, Value>, String> + Send + Sync;

/// Makes stored values into objects, telling JSON from protobuf by each value.
///
/// The protobuf of a built-in kind becomes the JSON that the API server would send. If it has a
/// field of a newer Kubernetes, the object is [incomplete](crate::Metadata::is_incomplete). So is one
/// of an unknown kind, which has its metadata, and its body as [bytes](Object::protobuf).
#[derive(Clone)]
#[must_use]
pub struct Codec {
    max_value_bytes: usize,
    release: Release,
    decrypt: Option<Arc<Decrypt>>,
    transcoders: BTreeMap<(String, String), Arc<Transcode>>,
}

impl Default for Codec {
    fn default() -> Self {
        let max_value_bytes = Config::default().max_object_bytes;
        let release = Release::newest();
        Self { max_value_bytes, release, decrypt: None, transcoders: BTreeMap::new() }
    }
}

pub(super) struct Stored {
    pub(super) object: Object,
    pub(super) has_whole_metadata: bool,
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

    /// Reads the protobuf of one kind with `transcode`, such as a kind of an aggregated server. It
    /// gets the object's own message, and returns the members of its JSON. The codec supplies
    /// `apiVersion`, `kind` and `metadata`.
    ///
    /// ```
    /// use keelwatch_wire::storage::Codec;
    /// use prost::Message;
    ///
    /// #[derive(Message, serde::Serialize)]
    /// struct Quota {
    ///     #[prost(int32, tag = "2")]
    ///     value: i32,
    /// }
    ///
    /// let codec = Codec::default().transcoder("example.io/v1", "Quota", |bytes| Quota::decode(bytes));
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

    /// Spells empty values as the API server of Kubernetes 1.`minor`.`patch` does. The default is the newest.
    ///
    /// No typed read differs by this. Before 1.34, for example, the JSON of a Pod template has
    /// `"creationTimestamp": null`, which later releases leave out.
    pub fn kubernetes_release(mut self, minor: u32, patch: u32) -> Self {
        self.release = Release::nearest(minor, patch);
        self
    }

    /// The object with the entry's revision as its version, or why there is none.
    pub(super) fn decode(&self, entry: &Entry) -> Result<Stored, String> {
        let plain;
        let mut value = self.within_limit(entry.value())?;
        let is_encrypted = value.starts_with(ENCRYPTED);
        if is_encrypted {
            plain = self.decrypted(entry)?;
            value = self.within_limit(&plain)?;
        }
        if value.starts_with(MAGIC) {
            self.transcoded(Envelope::open(value)?, entry.revision(), is_encrypted)
        } else if value.trim_ascii_start().starts_with(b"{") {
            let json = stamped(value, entry.revision())?;
            let object = lone_object(Raw::json(json.as_bytes()), is_encrypted)?;
            Ok(Stored { object, has_whole_metadata: true })
        } else if value.starts_with(CBOR) {
            Err("it is CBOR, which is unsupported".into())
        } else {
            Err("it is neither JSON nor Kubernetes protobuf".into())
        }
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

    fn transcoded(
        &self,
        Envelope { type_meta, message }: Envelope<'_>,
        revision: u64,
        was_encrypted: bool,
    ) -> Result<Stored, String> {
        let config = Config::default().max_object_bytes(self.max_value_bytes.max(MAX_JSON_BYTES));
        let (mut transcoder, version) =
            (Transcoder::new(&config, self.release), revision.to_string());
        let custom = self.transcoders.get(&(type_meta.api_version.into(), type_meta.kind.into()));
        let opaque = (custom.is_none() && !transcoder.knows(type_meta)).then_some(message);
        let (known, extended);
        let json = match custom {
            None => {
                known = transcoder.object(type_meta, message, Some(&version))?;
                known.json
            }
            Some(transcode) => {
                known = transcoder.metadata(type_meta, message, Some(&version))?;
                let members = contained(|| transcode(message))
                    .map_err(|error| format!("its protobuf cannot be transcoded: {error}"))?;
                extended = with_members(known.json, members);
                &extended
            }
        };
        let raw = Raw { head: Some(known.head), ..Raw::json(json) };
        let raw = raw.with_protobuf(opaque).incomplete(known.loss.is_some());
        let object = lone_object(raw, was_encrypted)?;
        Ok(Stored { object, has_whole_metadata: known.has_whole_metadata })
    }
}

/// `object` has only the type and the metadata, which `members` cannot replace.
fn with_members(object: &[u8], mut members: Map<String, Value>) -> Vec<u8> {
    members.retain(|name, _| !matches!(name.as_str(), "kind" | "apiVersion" | "metadata"));
    let comma = if members.is_empty() { "" } else { "," };
    let members = Value::Object(members).to_string();
    [&object[..object.len() - 1], comma.as_bytes(), &members.as_bytes()[1..]].concat()
}

/// An object that belongs to no informer. What was encrypted is as secret as a Secret.
pub(super) fn lone_object(raw: Raw<'_>, was_encrypted: bool) -> Result<Object, String> {
    let text = |bytes| str::from_utf8(bytes).expect("the JSON was checked or written here");
    let json = text(raw.json.unwrap_or_default());
    let head = Head::parse(raw.head.map_or(json, text))?;
    let body = match raw.protobuf {
        Some(message) => Body::Protobuf(Box::new((json.into(), message.into()))),
        None => Body::Json(json.into()),
    };
    let secret = was_encrypted || member(json, ["kind"]).is_none_or(|kind| kind == "\"Secret\"");
    let cache = Cache::fixed(&Config::default().decoded_cache_bytes(0), ());
    let metadata = head.to_metadata(&mut Pools::default(), raw.is_incomplete);
    Ok(Object::new(metadata, json, body, Arc::new(Shared { cache, secret }), None))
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
