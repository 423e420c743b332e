use std::borrow::Cow;
use std::sync::Arc;

use keelwatch_kube::{NotReady, ObjectConfig, ReadError, Transform};
use kube::core::{ClusterResourceScope, DeserializeGuard, ObjectMeta};
use kube::runtime::reflector::ObjectRef;
use serde::Deserialize;
use serde_json::Value;

use super::*;

const GROUP: &str = "typed.example.io";

#[derive(Debug, Deserialize)]
struct Widget {
    metadata: ObjectMeta,
    spec: Spec,
}

#[derive(Debug, Deserialize)]
struct Spec {
    size: u32,
}

impl kube::Resource for Widget {
    type DynamicType = ();
    type Scope = ClusterResourceScope;

    fn kind((): &()) -> Cow<'_, str> {
        "Widget".into()
    }
    fn group((): &()) -> Cow<'_, str> {
        GROUP.into()
    }
    fn version((): &()) -> Cow<'_, str> {
        "v1".into()
    }
    fn plural((): &()) -> Cow<'_, str> {
        "widgets".into()
    }
    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }
    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[tokio::test]
async fn objects_are_found_by_key_scan_and_index() {
    let scene = Scene::new("reading").await;
    let maps = scene.informer(impatient());
    let colour = |map: &ConfigMap| map.data.as_ref()?.get("colour").cloned();
    let by_colour = maps.index("colour", colour).unwrap();
    assert_eq!(maps.get(("reading", "a")), Err(ReadError::NotReady(NotReady::Unsynced)));
    let mut changes = caught_up(&maps).await;

    let a = maps.get(("reading", "a")).unwrap().unwrap();
    assert!(Arc::ptr_eq(&a, &maps.get(ObjectRef::from_obj(&*a)).unwrap().unwrap()));
    assert_eq!(maps.get(("reading", "z")), Ok(None));
    assert_eq!(maps.state().unwrap().len(), 3);

    for (colour, red) in [("red", 1), ("blue", 0)] {
        scene.admin.patch(&scene.path("b"), json!({ "data": { "colour": colour } })).await;
        assert_eq!(next(&mut changes, 1).await, ["modified b"]);
        assert_eq!(by_colour.get("red").unwrap().len(), red);
    }
    let found = maps.find(|map| map.data.is_some()).unwrap().unwrap();
    assert_eq!(found.metadata.name.as_deref(), Some("b"));

    let late = maps.index_metadata("name", |meta| [meta.name().to_owned()]).unwrap();
    assert_eq!(late.get("c").unwrap_err(), NotReady::Indexing);
    late.ready().await.unwrap();
    assert_eq!(late.get("c").unwrap().len(), 1);
}

#[tokio::test]
async fn a_body_that_does_not_fit_is_that_objects_error_and_a_guard_catches_it() {
    let scene = Scene::new("misfit").await;
    scene.admin.define_widgets(GROUP).await;
    scene.admin.create_widget(GROUP, "good", json!({ "size": 1 })).await;
    scene.admin.create_widget(GROUP, "bad", json!({ "size": "large" })).await;
    let informers = started(scene.proxy.client(), impatient());
    let (widgets, guarded) =
        (informers.typed::<Widget>(), informers.typed::<DeserializeGuard<Widget>>());
    let by_size = widgets.index("size", |widget: &Widget| [widget.spec.size.to_string()]).unwrap();
    informers.wait_for_sync(PATIENCE).await.unwrap();
    assert_eq!(informers.status().len(), 1, "both types read one cache");

    let error = widgets.get("bad").unwrap_err().to_string();
    assert!(error.starts_with("cannot read bad:") && error.contains("at spec.size"), "{error}");
    assert!(
        widgets.get(ObjectRef::<Widget>::new("good").within("a-dependents")).unwrap().is_some()
    );
    assert!(widgets.find(|widget| widget.spec.size == 1).unwrap().is_some());
    assert!(widgets.find(|widget| widget.spec.size == 2).is_err());
    assert!(by_size.get("1").unwrap().map(|found| found.is_ok()).eq([true, false]));

    let invalid = guarded.get("bad").unwrap().unwrap();
    assert_eq!(invalid.0.as_ref().unwrap_err().metadata.name.as_deref(), Some("bad"));
}

#[tokio::test]
async fn a_packed_store_gives_back_all_that_was_sent_and_keeps_to_a_fixed_cache() {
    let scene = Scene::new("packed").await;
    for n in 0..40 {
        let data = json!({ "text": format!("line {n} é\u{0}\"\n").repeat(1500) });
        scene
            .admin
            .create(&scene.maps, json!({ "metadata": { "name": format!("m{n}") }, "data": data }))
            .await;
    }
    let informers = Informers::builder(scene.proxy.client())
        .informer_config(impatient().streaming(false).page_size(10))
        .object_config(ObjectConfig::default().decoded_cache_bytes(100_000))
        .build();
    let maps = informers.select::<ConfigMap>().namespace("packed").informer().view::<Value>();
    informers.start();
    informers.wait_for_sync(PATIENCE).await.unwrap();
    for name in names(&maps) {
        assert_eq!(
            *maps.get(("packed", &name)).unwrap().unwrap(),
            scene.admin.get(&scene.path(&name)).await
        );
    }

    let scan = |maps: &Informer<Value>| maps.state().unwrap().flatten().collect::<Vec<_>>();
    let shared =
        |maps: &Informer<Value>| scan(maps).iter().zip(&scan(maps)).all(|(a, b)| Arc::ptr_eq(a, b));
    assert!(!shared(&maps) && !shared(&maps));
    assert!(shared(&maps.keep_decoded()));
}

#[tokio::test]
async fn each_representation_has_its_own_cache() {
    let scene = Scene::new("representations").await;
    let map = json!({ "metadata": { "name": "d" }, "data": { "k": "v" } });
    scene.admin.create(&format!("{}?fieldManager=test", scene.maps), map).await;
    for streaming in [true, false] {
        let informers = started(scene.proxy.client(), impatient().streaming(streaming));
        let dynamic = informers.dynamic(&ApiResource::erase::<ConfigMap>(&()));
        let metadata = informers.metadata::<ConfigMap>().view::<Value>();
        let slim =
            informers.select::<ConfigMap>().transform(Transform::drop_managed_fields()).informer();
        informers.wait_for_sync(PATIENCE).await.unwrap();
        assert_eq!(informers.status().len(), 3);

        assert_eq!(slim.get("d"), Err(ReadError::OutOfScope));
        assert_eq!(slim.get(("elsewhere", "d")), Ok(None));

        let key = ("representations", "d");
        let dynamic = dynamic.get(key).unwrap().unwrap();
        assert_eq!(dynamic.types.as_ref().unwrap().kind, "ConfigMap");
        assert!(dynamic.data["data"]["k"] == "v" && dynamic.metadata.managed_fields.is_some());
        let metadata = metadata.get(key).unwrap().unwrap();
        assert!(metadata["metadata"]["name"] == "d" && metadata["data"].is_null());
        let slim = slim.get(key).unwrap().unwrap();
        assert!(slim.data.is_some() && slim.metadata.managed_fields.is_none());
    }
}

#[tokio::test(start_paused = true)]
async fn what_is_read_again_stays_decoded_until_that_stops() {
    let cluster = keelwatch_sim::Cluster::new(1);
    let api = kube::Api::<ConfigMap>::default_namespaced(cluster.client());
    for number in 0..100 {
        let mut map = ConfigMap::default();
        map.metadata.name = Some(format!("map-{number}"));
        map.data = Some([("text".into(), "x".repeat(100_000))].into());
        api.create(&Default::default(), &map).await.unwrap();
    }
    let recorder = metrics_exporter_prometheus::PrometheusBuilder::new().build_recorder();
    let informers = Informers::new(cluster.client());
    let maps = metrics::with_local_recorder(&recorder, || informers.typed::<ConfigMap>());
    informers.start();
    maps.wait_for_sync(PATIENCE).await.unwrap();
    let metric = |name: &str| {
        let page = recorder.handle().render();
        let line = page.lines().find(|line| line.starts_with(&format!("keelwatch_{name}")));
        line.and_then(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).unwrap()
    };
    let scan_and_wait = async |minutes: u64| {
        assert_eq!(maps.state().unwrap().flatten().count(), 100);
        tokio::time::sleep(std::time::Duration::from_secs(60 * minutes)).await;
        (metric("informer_decoded_bytes") / 1e6).round()
    };

    assert_eq!(scan_and_wait(2).await, 1.0);
    assert_eq!(scan_and_wait(2).await, 10.0);
    let (decodes, hits) = (metric("informer_decodes"), metric("informer_decoded_hits"));
    assert_eq!(decodes + hits, 200.0);
    assert_eq!(scan_and_wait(4).await, 0.0);
    assert_eq!(metric("informer_decodes") + metric("informer_decoded_hits"), 300.0);
    assert!(metric("informer_decodes") <= decodes + 10.0);
    assert!(metric("informer_decode_nanoseconds") > 0.0 && metric("decoded_budget") > 1e7);
}
