//! What we read in etcd against what the API server says of it.

mod encryption;
mod every_kind;
mod kinds;
mod samples;
mod selectors;
mod transcoding;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::TryStreamExt;
use keelwatch_etcd::{
    Codec, Config, Etcd, Event, Failure, FailureKind, Identity, Layout, Object, ResourceType,
    Selection, built_ins,
};
use keelwatch_testbed::{Admin, ControlPlane, patiently};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

const SECRETS_KEY: &[u8; 32] = b"a key for tests and nothing else";

/// Encrypts Secrets, and has no watch cache for a corrupt value to upset.
async fn encrypting_plane() -> &'static ControlPlane {
    static PLANE: OnceCell<ControlPlane> = OnceCell::const_new();
    let start = async || {
        let keys = json!([{ "name": "k1", "secret": BASE64_STANDARD.encode(SECRETS_KEY) }]);
        let settings = json!({
            "apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration",
            "resources": [{ "resources": ["secrets"], "providers": [{ "aesgcm": { "keys": keys } }] }],
        });
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, settings.to_string()).unwrap();
        let flag = format!("--encryption-provider-config={}", file.path().display());
        ControlPlane::start(&["--watch-cache=false", &flag]).await
    };
    PLANE.get_or_init(start).await
}

fn etcd_of(plane: &ControlPlane) -> Etcd {
    Etcd::builder([plane.etcd().url()]).build().unwrap()
}

fn built_in(name: &str) -> Identity {
    Identity::new(built_ins().resolve(&name.parse().unwrap()).unwrap().resource().clone())
}

fn select(identity: &Identity) -> Selection {
    Layout::default().select(identity).unwrap()
}

fn path_of(identity: &Identity) -> String {
    let resource = identity.resource();
    let root = if resource.group().is_empty() { "api" } else { "apis" };
    let scope = identity.namespace().map(|it| format!("namespaces/{it}/")).unwrap_or_default();
    format!("/{root}/{}/{scope}{}", resource.api_version(), resource.plural())
}

/// The initial events, and their revision.
async fn initial_events(
    etcd: &Etcd,
    selection: Selection,
    config: Config,
) -> Result<(Vec<Event<Object>>, u64), Failure> {
    let reading = async {
        let mut watch = etcd.watch(selection, config.initial_events(true).bookmarks(true)).await;
        let mut events = Vec::new();
        loop {
            match watch.try_next().await?.expect("a watch ends only after an error") {
                Event::InitialEventsEnd(revision) => return Ok((events, revision)),
                event => events.push(event),
            }
        }
    };
    patiently("the initial events", reading).await
}

/// The objects in etcd, and their revision.
async fn stored(etcd: &Etcd, selection: Selection) -> Result<(Vec<Object>, u64), Failure> {
    let (events, revision) = initial_events(etcd, selection, Config::default()).await?;
    let objects = events.into_iter().map(|event| match event {
        Event::Added(object) => object,
        other => panic!("{other:?}"),
    });
    Ok((objects.collect(), revision))
}

fn json_of(object: &Object) -> Value {
    serde_json::from_str(&object.json()).unwrap()
}

fn members(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
