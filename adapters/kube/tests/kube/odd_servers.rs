//! Servers that follow only part of the protocol, played by the proxy over a real one.

use k8s_openapi::api::core::v1::Secret;
use keelwatch_testbed::Gate;

use super::*;

#[tokio::test]
async fn a_kind_whose_lists_have_no_version_syncs_and_stays_current() {
    let scene = Scene::new("versionless").await;
    let secrets = "/api/v1/namespaces/versionless/secrets";
    for name in ["a", "b"] {
        scene.admin.create_named(secrets, name).await;
    }
    let gate = Gate::default();
    scene.proxy.always("watch=true", Fault::Hold(gate.clone()));
    scene.proxy.always("", Fault::Edit(|list| list["metadata"] = json!({})));
    let informers = started(scene.proxy.client(), impatient().streaming(false));
    let informer = informers.select::<Secret>().namespace("versionless").informer();
    let mut changes = caught_up(&informer).await;
    assert_eq!(names(&informer), ["a", "b"]);

    // No event will tell of this, as it comes between the list and the watch.
    scene.admin.delete(&format!("{secrets}/a")).await;
    gate.open();
    assert_eq!(next(&mut changes, 1).await, ["tombstone a"]);
    scene.admin.create_named(secrets, "c").await;
    assert_eq!(next(&mut changes, 1).await, ["added c"]);
    assert!(!scene.proxy.log().iter().any(|exchange| exchange.uri.contains("resourceVersion")));
}

#[tokio::test]
async fn a_server_that_ignores_send_initial_events_is_paged_while_objects_come_and_go() {
    let scene = Scene::new("ignoring").await;
    scene.proxy.always("sendInitialEvents", Fault::Rewrite(format!("{}?watch=true", scene.maps)));
    let informer = scene.informer(impatient().response_timeout(Duration::from_secs(2)));
    // The churn stops only after the sync, so it is not quiet that ends the stream.
    let mut created = 0;
    eventually("the sync", async || {
        created += 1;
        scene.create(&format!("n{created}")).await;
        if created > 3 && created % 2 == 0 {
            scene.admin.delete(&scene.path(&format!("n{}", created - 3))).await;
        }
        informer.is_synced()
    })
    .await;
    let log = scene.reads();
    assert!(log[1].uri.ends_with("limit=500"), "{log:?}");
}

#[tokio::test]
async fn a_server_whose_tokens_go_in_a_circle_is_asked_for_one_whole_list() {
    let scene = Scene::new("circle").await;
    scene.proxy.intercept(|uri| {
        let next = if uri.contains("continue=one") { "two" } else { "one" };
        let page = json!({ "items": [], "metadata": { "resourceVersion": "1", "continue": next } });
        uri.contains("limit=").then(|| Fault::Answer(200, page.to_string()))
    });
    let (informer, _) = scene.synced(impatient().streaming(false)).await;
    assert_eq!(names(&informer), ["a", "b", "c"]);
    let log = scene.reads();
    assert_eq!(log.iter().filter(|exchange| exchange.uri.contains("limit=")).count(), 4);
}
