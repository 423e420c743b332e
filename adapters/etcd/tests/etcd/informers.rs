//! etcd as the source of an informer.

use keelwatch_kube::{Change, Informer, InformerConfig, Informers, ReadError, ResourceType};
use keelwatch_testbed::{PATIENCE, Relay};
use kube::core::DynamicObject;

use super::latches::{Latches, SEALED};
use super::*;

pub(crate) struct Cache {
    things: Informer<DynamicObject>,
    _informers: Informers,
}

pub(crate) fn informer(etcd: &Etcd, config: InformerConfig) -> Cache {
    let builder = Informers::builder_from(etcd.clone());
    let informers = builder.informer_config(config.backoff(quick_retries())).build();
    let resource = ResourceType::new("example.io", "v1", "Thing", "things");
    let things = informers.select_resource(&resource).informer();
    informers.start();
    Cache { things, _informers: informers }
}

/// The readable objects, sorted.
pub(crate) fn contents(cache: &Cache) -> Vec<String> {
    let objects = cache.things.state().into_iter().flat_map(|all| all.cached().flatten());
    let mut names = Vec::from_iter(
        objects.map(|it| format!("{}@{}", it.metadata().key(), it.metadata().version())),
    );
    names.sort();
    names
}

async fn await_contents(cache: &Cache, expected: &[&str]) {
    eventually(&format!("{expected:?}"), async || contents(cache) == expected).await;
}

#[tokio::test]
async fn a_bad_value_is_reported_under_its_name_and_the_informer_carries_on() {
    for streaming in [true, false] {
        let server = Server::start(&[]).await;
        put(&server, "a").await;
        server.put(&key("b"), b"k8s:enc:aescbc:v1:k1:\x01\x02").await;
        put(&server, "c").await;
        let config = InformerConfig::default().streaming(streaming).page_size(2);
        let cache = informer(&client(server.url()), config);
        cache.things.wait_for_sync(PATIENCE).await.unwrap();
        assert_eq!(contents(&cache), ["a@2", "c@4"]);
        let problem = |name: &str| match cache.things.get(name) {
            Err(ReadError::Unreadable(problem)) => problem.to_string(),
            other => panic!("{name} is {other:?}"),
        };
        assert!(problem("b").contains("/things/b at revision 3: it is encrypted (aescbc)"));

        server.put(&key("a"), b"k8s\0\xff\xff").await;
        put(&server, "b").await;
        await_contents(&cache, &["b@6", "c@4"]).await;
        assert!(problem("a").contains("/things/a at revision 5: its protobuf is corrupt"));

        server.delete(&key("a")).await;
        put(&server, "d").await;
        await_contents(&cache, &["b@6", "c@4", "d@8"]).await;
        assert!(cache.things.get("a").unwrap().is_none());
        assert!(cache.things.status()[0].unreadable().is_empty());
    }
}

#[tokio::test]
async fn a_delete_that_was_compacted_away_arrives_as_a_tombstone() {
    let server = Server::start(&[]).await;
    let relay = Relay::to(server.url()).await;
    put(&server, "kept").await;
    put(&server, "gone").await;
    let cache = informer(&client(relay.url()), InformerConfig::default());
    let mut changes = cache.things.subscribe().unwrap();
    while !matches!(patiently("a change", changes.next()).await, Some(Change::Synced)) {}

    relay.cut_after(0);
    await_watches(&server, 0).await;
    server.delete(&key("gone")).await;
    server.compact().await;
    let failure =
        patiently("a failure", cache.things.wait_for(|it| it[0].failure().cloned())).await;
    assert_eq!(failure.kind(), FailureKind::Connection);

    relay.mend();
    let change = patiently("a change", changes.next()).await;
    let Some(Change::Deleted { object, stale: true, .. }) = change else { panic!("{change:?}") };
    assert_eq!(object.metadata().name(), "gone");
    assert_eq!(contents(&cache), ["kept@2"]);
}

#[tokio::test]
async fn a_revision_reaches_the_informer_whole_or_not_at_all() {
    let server = Server::start(&[]).await;
    for name in ["a", "b"] {
        server.put(&key(name), &[SEALED, &thing(name, json!({}), 0)].concat()).await;
    }
    let [armed, reached, opened] = [0, 1, 2];
    let latches = Latches::default();
    let etcd = latches.client(&server, move |latches, key| {
        if latches[armed].get().is_some() && key.ends_with(b"a") {
            _ = latches[reached].set(());
        } else if latches[armed].get().is_some() {
            latches[opened].wait();
        }
    });
    let cache = informer(&etcd, InformerConfig::default());
    await_contents(&cache, &["a@2", "b@3"]).await;

    latches.0[armed].set(()).unwrap();
    server.delete(THINGS).await;
    eventually("a to be decoded", async || latches.0[reached].get().is_some()).await;
    // A few round trips give the informer every chance to take half of the revision.
    for _ in 0..10 {
        server.revision().await;
    }
    assert_eq!(contents(&cache), ["a@2", "b@3"]);
    drop(latches);
    await_contents(&cache, &[]).await;
}
