//! When informers use protobuf, and how they leave it. The other tests of faults run over it too.

use keelwatch_kube::ObjectConfig;
use keelwatch_wire::protobuf::TABLE;
use kube::core::{DynamicObject, PartialObjectMeta};
use serde_json::Value;

use super::*;

impl Scene {
    /// An informer to which `immutable` is a field of a newer server.
    fn older_informer(&self, config: InformerConfig) -> Informer<ConfigMap> {
        let table = TABLE.replace(" 4:immutable:*bool", "").leak();
        assert_ne!(table, TABLE);
        let informers = Informers::builder(self.proxy.client())
            .informer_config(config)
            .object_config(ObjectConfig::default().protobuf_table(table))
            .build();
        informers.start();
        informers.select().namespace(self.namespace).informer()
    }

    /// Whether each answer was protobuf.
    fn formats(&self) -> Vec<bool> {
        self.reads().iter().map(|exchange| exchange.is_protobuf).collect()
    }

    async fn assert_is_mirrored_by(&self, informer: &Informer<ConfigMap>) {
        let mut listed = self.admin.get(&self.maps).await["items"].as_array().unwrap().clone();
        for map in &mut listed {
            (map["kind"], map["apiVersion"]) = (json!("ConfigMap"), json!("v1"));
        }
        assert_eq!(values(informer), listed);
    }
}

fn values<K: Readable>(informer: &Informer<K>) -> Vec<Value> {
    let objects = informer.state().unwrap().cached().map(|it| it.unwrap().object().to_value());
    let mut values = Vec::from_iter(objects.map(Result::unwrap));
    values.sort_by_key(|value| value["metadata"]["name"].to_string());
    values
}

#[tokio::test]
async fn pages_streams_and_watches_are_protobuf_unless_it_is_turned_off() {
    for (namespace, config, formats) in [
        ("pb-streamed", impatient(), &[true][..]),
        ("pb-paged", impatient().streaming(false).page_size(2), &[true; 3]),
        ("pb-off", impatient().streaming(false).protobuf(false), &[false; 2]),
    ] {
        let scene = Scene::new(namespace).await;
        let (informer, mut changes) = scene.synced(config).await;
        scene.churn().await;
        assert_eq!(next(&mut changes, 3).await, ["modified b", "deleted c", "added d"]);
        scene.assert_is_mirrored_by(&informer).await;
        assert_eq!(scene.formats(), formats);
        let versions = scene.proxy.log().len() - formats.len();
        assert_eq!(versions > 0, formats[0], "{:?}", scene.proxy);
    }
}

#[tokio::test]
async fn a_custom_resource_is_json_but_its_metadata_is_protobuf() {
    let (scene, group) = (Scene::new("pb-custom").await, "protobuf.example.io");
    scene.admin.define_widgets(group).await;
    scene.admin.create_widget(group, "a", json!({ "size": 1 })).await;
    let informers = started(scene.proxy.client(), impatient().streaming(false));
    let kind = widget_resource(group);
    let partial = informers.select_with::<PartialObjectMeta<DynamicObject>>(&kind).informer();
    let whole = informers.dynamic(&kind);
    let mut changes =
        [caught_up(&partial).await.map(drop).boxed(), caught_up(&whole).await.map(drop).boxed()];
    scene.admin.create_widget(group, "b", json!({})).await;
    for changes in &mut changes {
        patiently("the new widget", changes.next()).await.unwrap();
    }

    let expected = values(&whole).into_iter().map(|widget| {
        json!({ "kind": "PartialObjectMetadata", "apiVersion": "meta.k8s.io/v1", "metadata": widget["metadata"] })
    });
    assert_eq!(values(&partial), Vec::from_iter(expected));
    let successes = scene.reads().into_iter().filter(|exchange| exchange.status == 200);
    let mut formats = Vec::from_iter(successes.map(|exchange| exchange.is_protobuf));
    formats.sort();
    assert_eq!(formats, [false, false, true, true]);
}

#[tokio::test]
async fn a_newer_field_in_a_watch_switches_to_json_and_loses_no_event() {
    let scene = Scene::new("pb-newer-watch").await;
    let informer = scene.older_informer(impatient());
    let mut changes = caught_up(&informer).await;
    scene.create("before").await;
    // A pointer to false is as much a loss as any other value.
    scene.admin.patch(&scene.path("a"), json!({ "immutable": false })).await;
    scene.churn().await;

    let expected = ["added before", "modified a", "modified b", "deleted c", "added d"];
    assert_eq!(next(&mut changes, 5).await, expected);
    assert_eq!(informer.get((scene.namespace, "a")).unwrap().unwrap().immutable, Some(false));
    assert_eq!((scene.formats(), scene.lists()), (vec![true, false], 1));

    // What came as protobuf is equal to its JSON, so a relist finds no change in it.
    let gate = scene.proxy.disconnect().await;
    scene.create("e").await;
    scene.proxy.heal();
    scene.proxy.once("watch=true", Fault::Answer(410, "gone".into()));
    gate.open();
    assert_eq!(next(&mut changes, 1).await, ["added e"]);
    scene.create("f").await;
    assert_eq!((next(&mut changes, 1).await, scene.lists()), (vec!["added f".into()], 2));
    scene.assert_is_mirrored_by(&informer).await;
    assert!(!scene.formats()[1..].contains(&true));
}

#[tokio::test]
async fn a_newer_field_in_a_list_switches_to_json_before_the_sync() {
    for (namespace, config, formats) in [
        ("pb-newer-stream", impatient(), &[true, false][..]),
        ("pb-newer-page", impatient().streaming(false).page_size(2), &[true, true, false, false]),
    ] {
        let scene = Scene::new(namespace).await;
        scene.admin.patch(&scene.path("c"), json!({ "immutable": true })).await;
        let informer = scene.older_informer(config);
        informer.wait_for_sync(PATIENCE).await.unwrap();
        scene.assert_is_mirrored_by(&informer).await;
        assert_eq!(scene.formats()[..formats.len()], *formats);
    }
}

#[tokio::test]
async fn a_gateway_that_spoils_protobuf_or_hides_the_release_is_spoken_to_in_json() {
    let version = |text: &str| Fault::Answer(200, json!({ "gitVersion": text }).to_string());
    for (namespace, pattern, fault) in [
        ("pb-garbled", "configmaps", Fault::Garble),
        ("pb-no-version", "/version", Fault::Answer(404, String::new())),
        ("pb-odd-version", "/version", version("v0.0.0-master")),
        ("pb-old-version", "/version", version("v1.28.15-eks-1")),
    ] {
        let scene = Scene::new(namespace).await;
        scene.proxy.always(pattern, fault);
        let (informer, _) = scene.synced(impatient()).await;
        scene.assert_is_mirrored_by(&informer).await;
        assert_eq!(scene.formats(), [true, false], "{namespace}");
    }
}

#[tokio::test]
async fn a_gateway_that_refuses_protobuf_or_never_tells_the_release_holds_up_no_sync() {
    let refusing = Scene::new("pb-not-acceptable").await;
    refusing.proxy.once("configmaps", Fault::Answer(406, String::new()));
    let silent = Scene::new("pb-silent-version").await;
    silent.proxy.always("/version", Fault::Delay(PATIENCE));
    for scene in [refusing, silent] {
        let (informer, _) =
            scene.synced(impatient().response_timeout(Duration::from_secs(2))).await;
        scene.assert_is_mirrored_by(&informer).await;
        assert_eq!(scene.formats().last(), Some(&false));
    }
}

#[tokio::test]
async fn a_refusal_in_protobuf_keeps_its_words() {
    let plane = ControlPlane::shared().await;
    let scene = Scene::on(plane, "pb-refused", &plane.new_user()).await;
    let refusal = failure(&scene.informer(impatient()), FailureKind::Forbidden).await;
    assert!(refusal.message().contains(r#"cannot watch resource "configmaps""#), "{refusal}");
    assert!(scene.formats()[0]);
}
