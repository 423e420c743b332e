//! The storage codec and the simulator each have a parser of their own, and must agree.

use std::sync::LazyLock;

use keelwatch_core::ResourceType;
use keelwatch_core::factory::Identity;
use keelwatch_core::storage_watch::{Decoded, Entry};
use keelwatch_fuzz::paused_runtime;
use keelwatch_sim::Cluster;
use keelwatch_wire::storage::{Codec, Layout};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

const PATH: &str = "/apis/rbac.authorization.k8s.io/v1/namespaces/default/roles";

/// Only read from, so that no input affects another.
static SERVER: LazyLock<Server> = LazyLock::new(Server::start);

struct Server {
    runtime: Runtime,
    client: kube::Client,
    entries: Vec<Entry>,
}

pub(crate) fn labels(input: &[u8]) {
    compare("labelSelector", input, Identity::with_labels);
}

pub(crate) fn fields(input: &[u8]) {
    compare("fieldSelector", input, Identity::with_fields);
}

fn compare(parameter: &str, input: &[u8], narrow: fn(Identity, &str) -> Identity) {
    let Ok(text) = str::from_utf8(input) else { return };
    let roles = ResourceType::new("rbac.authorization.k8s.io", "v1", "Role", "roles");
    let identity = narrow(Identity::new(roles).with_namespace("default"), text);
    // This is what an informer would send.
    let text = identity.labels().or(identity.fields()).unwrap_or_default();
    assert_eq!(from_storage(&identity), from_simulator(parameter, text), "{text:?}");
}

/// The names that match, or `None` if the selector is refused.
fn from_storage(identity: &Identity) -> Option<Vec<String>> {
    let (selection, codec) = (Layout::default().select(identity).ok()?, Codec::default());
    let in_range = SERVER.entries.iter().filter(|it| selection.range().contains(it.key()));
    let names = in_range.filter_map(|entry| match selection.decode(&codec, entry) {
        Decoded::Wanted(object) => Some(object.metadata().name().into()),
        Decoded::Bad(reason) => panic!("{reason}"),
        _ => None,
    });
    Some(names.collect())
}

fn from_simulator(parameter: &str, text: &str) -> Option<Vec<String>> {
    let query =
        form_urlencoded::Serializer::new(String::new()).append_pair(parameter, text).finish();
    let request = http::Request::get(format!("{PATH}?{query}")).body(Vec::new()).unwrap();
    let list: Value = SERVER.runtime.block_on(SERVER.client.request(request)).ok()?;
    let items = list["items"].as_array().unwrap().iter();
    Some(items.map(|it| it["metadata"]["name"].as_str().unwrap().into()).collect())
}

impl Server {
    fn start() -> Self {
        let runtime = paused_runtime();
        let client = runtime.block_on(async { Cluster::new(0).client() });
        // In order of name. A Role's may have the characters that a field selector escapes.
        let roles = [
            ("(a", json!({})),
            ("a", json!({ "a": "b", "n": "5" })),
            ("a,b=\\", json!({ "a": "c", "n": "10", "x.io/in": "in" })),
            ("b", json!({ "a": "", "n": "many", "in": "notin" })),
        ];
        let entries = roles.map(|(name, labels)| {
            let metadata = json!({ "namespace": "default", "name": name, "labels": labels });
            let role = json!({ "metadata": metadata }).to_string();
            let request = http::Request::post(PATH).body(role.clone().into_bytes()).unwrap();
            runtime.block_on(client.request::<Value>(request)).unwrap();
            Entry::new(format!("/registry/roles/default/{name}"), role, 1)
        });
        Self { runtime, client, entries: entries.into() }
    }
}
