use keelwatch_testbed::{ControlPlane, eventually};
use kube::discovery::Discovery;
use serde_json::{Value, json};

use super::pair::*;

const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
const STREAMING: &str =
    "sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true";

fn labels(labels: Value) -> Value {
    json!({ "metadata": { "labels": labels } })
}

fn selector(kind: &str, selector: &str) -> String {
    form_urlencoded::Serializer::new(String::new()).append_pair(kind, selector).finish()
}

#[tokio::test]
async fn pages_come_from_one_snapshot() {
    let mut pair = Pair::new("pages").await;
    let all = pair.config_maps();
    for name in ["e", "a", "c", "b"] {
        pair.expect(201, post(&all, config_map(name, json!({})))).await;
    }
    assert_eq!(names(&pair.expect(200, get(&all).query("limit=2")).await), ["a", "b"]);
    pair.expect(200, delete(&format!("{all}/c"), Value::Null)).await;
    pair.expect(201, post(&all, config_map("d", json!({})))).await;
    let next = || get(&all).query("limit=2&continue=~continue~");
    pair.expect(400, next().query("resourceVersion=~list~")).await;
    pair.expect(422, next().query("resourceVersion=0&resourceVersionMatch=NotOlderThan")).await;
    let last = pair.expect(200, next()).await;
    assert_eq!((names(&last), &last["metadata"]["continue"]), (vec!["c", "e"], &Value::Null));
    for (query, expected) in [
        ("resourceVersionMatch=Exact", ["a", "b", "c", "e"]),
        ("limit=9", ["a", "b", "c", "e"]),
        ("resourceVersionMatch=NotOlderThan", ["a", "b", "d", "e"]),
    ] {
        let list = pair.expect(200, get(&all).query("resourceVersion=~list~").query(query)).await;
        assert_eq!(names(&list), expected);
    }
}

#[tokio::test]
async fn bad_reads_are_refused() {
    let mut pair = Pair::new("bad-reads").await;
    for (code, query) in [
        (400, "continue=junk"),
        (400, "limit=many"),
        (400, "fieldSelector=data.x%3Dy"),
        (400, "fieldSelector=metadata.name"),
        (400, "labelSelector=a+in+b"),
        (400, "labelSelector=a%3Db%2C"),
        (400, "labelSelector=a%3Db%2Fc"),
        (422, "resourceVersionMatch=Exact"),
        (422, "resourceVersionMatch=Exact&resourceVersion=0"),
        (422, "resourceVersionMatch=Roughly&resourceVersion=1"),
        (422, "sendInitialEvents=true"),
        (422, "watch=true&sendInitialEvents=true"),
        (422, "watch=true&resourceVersion=1&resourceVersionMatch=NotOlderThan"),
        (504, "resourceVersion=999999999"),
    ] {
        pair.expect(code, get(&pair.config_maps()).query(query)).await;
    }
}

#[tokio::test]
async fn selectors_have_the_servers_spaces_escapes_and_brackets() {
    let mut pair = Pair::new("selector-syntax").await;
    for (code, kind, text) in [
        (200, "labelSelector", "a\t=\nb"),
        (400, "labelSelector", "a\u{a0}"),
        (400, "labelSelector", "a=b\u{c}"),
        (400, "labelSelector", "a>-1"),
        (400, "labelSelector", "a<+1"),
        (200, "labelSelector", "a in (b,)"),
        (400, "labelSelector", "a in (b, ,)"),
        (200, "labelSelector", "a in (b,,,)"),
        (400, "fieldSelector", "metadata.name=a=b"),
        (200, "fieldSelector", r"metadata.name!=a\=b\,\\"),
        (400, "fieldSelector", r"metadata.name=a\b"),
        (400, "fieldSelector", r"metadata.name=a\"),
        (200, "fieldSelector", "metadata.name=(a,metadata.name!=b"),
        (400, "fieldSelector", "metadata.name=(a,b)"),
    ] {
        pair.expect(code, get(&pair.config_maps()).query(&selector(kind, text))).await;
    }
}

#[tokio::test]
async fn selectors_choose_objects() {
    let mut pair = Pair::new("selectors").await;
    let all = pair.widgets();
    pair.expect(201, post(&all, widget("a", labels(json!({ "x": "1", "y": "" }))))).await;
    pair.expect(201, post(&all, widget("b", labels(json!({ "x": "2" }))))).await;
    pair.expect(201, post(&all, widget("c", json!({ "spec": { "mode": "fast" } })))).await;
    for (kind, text, expected) in [
        ("labelSelector", "x", "ab"),
        ("labelSelector", "!x", "c"),
        ("labelSelector", "x == 1", "a"),
        ("labelSelector", "x!=1", "bc"),
        ("labelSelector", "x in (1, 2),!y", "b"),
        ("labelSelector", "x notin (1,3)", "bc"),
        ("labelSelector", "x>1", "b"),
        ("labelSelector", "y=", "a"),
        ("fieldSelector", "metadata.name=b", "b"),
        ("fieldSelector", "metadata.name!=b,metadata.namespace==contract-selectors", "ac"),
        ("fieldSelector", "spec.mode=fast", "c"),
        ("fieldSelector", "spec.mode=", "ab"),
    ] {
        let list = pair.expect(200, get(&all).query(&selector(kind, text))).await;
        assert_eq!(names(&list).concat(), expected, "{text}");
    }
    let everywhere = get(&format!("/apis/{GROUP}/v1/widgets"));
    let here = selector("fieldSelector", "metadata.namespace=contract-selectors");
    assert_eq!(names(&pair.expect(200, everywhere.query(&here)).await), ["a", "b", "c"]);
}

#[tokio::test]
async fn objects_enter_and_leave_a_selected_watch() {
    let mut pair = Pair::new("selected").await;
    let (all, one) = (pair.config_maps(), format!("{}/a", pair.config_maps()));
    pair.expect(200, get(&all)).await;
    pair.expect(201, post(&all, config_map("a", json!({})))).await;
    for label in [json!("1"), json!("2"), Value::Null] {
        pair.expect(200, merge(&one, labels(json!({ "x": label })))).await;
    }
    pair.expect(201, post(&all, config_map("end", labels(json!({ "x": "" }))))).await;
    let watch = get(&all).query("resourceVersion=~list~&labelSelector=x");
    let events = pair.watch(watch.clone()).await;
    assert_eq!(summary(&events), ["ADDED a", "MODIFIED a", "DELETED a", "ADDED end"]);
    assert_eq!(events[2]["object"]["metadata"]["labels"]["x"], "2");
    assert_eq!(
        pair.watch(watch.accept(METADATA)).await[0]["object"]["kind"],
        "PartialObjectMetadata"
    );
}

#[tokio::test]
async fn lists_stream() {
    let mut pair = Pair::new("streaming").await;
    let all = pair.config_maps();
    assert_eq!(summary(&pair.watch(get(&all).query(STREAMING)).await), ["BOOKMARK"]);
    for name in ["b", "a"] {
        pair.expect(201, post(&all, config_map(name, json!({ "data": { "k": name } })))).await;
    }
    for request in [
        get(&all).query(STREAMING),
        get(&all).query(STREAMING).query("resourceVersion=~rv0~").accept(METADATA),
        get(&all).query("allowWatchBookmarks=true&resourceVersion=0"),
    ] {
        assert_eq!(summary(&pair.watch(request).await), ["ADDED a", "ADDED b", "BOOKMARK"]);
    }
    let future = pair.watch(get(&all).query(STREAMING).query("resourceVersion=999999999")).await;
    assert_eq!(future[0]["object"]["reason"], "Timeout");
}

#[tokio::test]
async fn metadata_comes_alone() {
    let mut pair = Pair::new("metadata").await;
    let (all, one) = (pair.config_maps(), format!("{}/a", pair.config_maps()));
    assert!(pair.expect(200, get(&all).accept(METADATA_LIST)).await["items"].is_null());
    pair.expect(201, post(&all, config_map("a", json!({ "data": { "k": "v" } })))).await;
    assert_eq!(names(&pair.expect(200, get(&all).accept(METADATA_LIST)).await), ["a"]);
    assert!(pair.expect(200, get(&one).accept(METADATA)).await["data"].is_null());
    pair.expect(200, merge(&one, labels(json!({ "x": "1" }))).accept(METADATA)).await;
}

#[tokio::test]
async fn history_expires() {
    // Compaction would spoil the shared server for the other cases.
    let plane = ControlPlane::start(&[]).await;
    let mut pair = Pair::on(&plane, "expiry").await;
    let all = pair.config_maps();
    for name in ["a", "b", "c", "d"] {
        pair.expect(201, post(&all, config_map(name, json!({})))).await;
        if name == "b" {
            pair.expect(200, get(&all).query("limit=1")).await;
        }
    }
    pair.cluster.expire_history();
    plane.etcd().compact().await;
    pair.expect(410, get(&all).query("limit=1&continue=~continue~")).await;
    pair.expect(410, get(&all).query("resourceVersion=~list~&resourceVersionMatch=Exact")).await;
    let events = pair.watch(get(&all).query("resourceVersion=~list~")).await;
    assert_eq!(
        (&events[0]["type"], &events[0]["object"]["reason"]),
        (&json!("ERROR"), &json!("Expired"))
    );
}

#[tokio::test]
async fn whatever_is_discovered_exists_on_a_real_server() {
    let pair = Pair::new("discovery").await;
    let real = &pair.sides[1];
    let listed = |_, list: &Value| list.to_string().contains("widgets");
    pair.until(&get(&format!("/apis/{GROUP}/v1")), listed).await;
    pair.until(&get("/apis").accept(AGGREGATED), |_, it| {
        it.to_string().contains(&format!("\"{GROUP}\""))
    })
    .await;

    let describe = |discovery: Discovery| {
        let resources = discovery.groups().flat_map(|group| group.recommended_resources());
        let lines = resources.map(|(resource, mut can)| {
            can.operations.sort();
            let has = |name| can.subresources.iter().any(|(part, _)| part.plural.ends_with(name));
            let parts = ["status", "scale", "binding", "eviction"].map(has);
            format!("{resource:?} {:?} {:?} {parts:?}", can.scope, can.operations)
        });
        lines.collect::<std::collections::BTreeSet<_>>()
    };
    let simulated = || Discovery::new(pair.cluster.client());
    let older = describe(simulated().run().await.unwrap());
    assert_eq!(older, describe(simulated().run_aggregated().await.unwrap()));
    assert_eq!(older.len(), 58);
    let actual = describe(Discovery::new(real.client.clone()).run_aggregated().await.unwrap());
    assert_eq!(&older - &actual, [].into());
}

#[tokio::test]
async fn discovery_is_sent_again_only_once_it_has_changed() {
    let pair = Pair::new("tags").await;
    let definition = format!("{CRDS}/widgets.tags.example.com");
    for side in &pair.sides {
        let ask = async |tag: &str| {
            let request = http::Request::get("/apis").header("accept", AGGREGATED);
            let request = request.header("if-none-match", tag).body(Vec::new().into()).unwrap();
            let response = side.client.send(request).await.unwrap();
            (response.status(), response.headers()["etag"].to_str().unwrap().to_owned())
        };
        let renamed = json!({ "spec": { "names": { "shortNames": ["tagged"] } } });
        for change in [
            post(CRDS, widget_crd("tags.example.com")),
            merge(&definition, renamed),
            delete(&definition, Value::Null),
        ] {
            // Other tests change the real server's kinds too.
            eventually("an answer of 304", async || ask(&ask("").await.1).await.0 == 304).await;
            let (_, tag) = ask("").await;
            assert!(side.raw(&change).await.0 < 300);
            eventually("a new document", async || ask(&tag).await.0 == 200).await;
        }
    }
}
