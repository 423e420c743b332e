//! Each way in which a real API server fails, provoked on one.

use std::io::Write;
use std::process::{Command, Stdio};

use k8s_openapi::api::core::v1::Secret;
use keelwatch_testbed::{Gate, program};

use super::*;

const RELISTED: [&str; 3] = ["tombstone c", "modified b", "added d"];
const RESUMED: [&str; 3] = ["modified b", "deleted c", "added d"];

#[tokio::test]
async fn a_cut_watch_resumes_without_listing() {
    let scene = Scene::new("cut").await;
    let (_informer, mut changes) = scene.synced(impatient()).await;
    let gate = scene.proxy.disconnect().await;
    scene.churn().await;
    scene.proxy.heal();
    // The first attempt to resume breaks in the middle of a line.
    scene.proxy.once("watch=true", Fault::Truncate(40));
    gate.open();
    assert_eq!(next(&mut changes, 3).await, RESUMED);
    assert_eq!(scene.lists(), 1);
}

#[tokio::test]
async fn a_stalled_watch_is_replaced_and_nothing_is_lost() {
    let scene = Scene::new("stalled").await;
    let (_informer, mut changes) =
        scene.synced(impatient().silence_timeout(Duration::from_secs(2))).await;
    scene.proxy.stall();
    scene.churn().await;
    assert_eq!(next(&mut changes, 3).await, RESUMED);
}

#[tokio::test]
async fn a_request_that_is_never_answered_passes_its_deadline() {
    let scene = Scene::new("delayed").await;
    scene.proxy.always("", Fault::Delay(PATIENCE));
    let informer = scene.informer(impatient().response_timeout(Duration::from_secs(1)));
    failure(&informer, FailureKind::Timeout).await;
    scene.proxy.heal();
    informer.wait_for_sync(PATIENCE).await.unwrap();
}

#[tokio::test]
async fn compaction_expires_watches_and_pages() {
    let plane = ControlPlane::start(&[]).await;
    let scene = Scene::on(&plane, "expired-watch", &User::admin()).await;
    let (_informer, mut changes) = scene.synced(impatient()).await;
    let gate = scene.proxy.disconnect().await;
    scene.churn().await;
    plane.etcd().compact().await;
    gate.open();
    assert_eq!(next(&mut changes, 3).await, RELISTED);

    let (scene, gate) = (Scene::on(&plane, "expired-page", &User::admin()).await, Gate::default());
    scene.proxy.once("continue=", Fault::Hold(gate.clone()));
    let informer = scene.informer(impatient().streaming(false).page_size(2));
    let mut changes = informer.subscribe().unwrap();
    gate.reached().await;
    scene.admin.delete(&scene.path("a")).await;
    plane.etcd().compact().await;
    gate.open();
    assert_eq!(next(&mut changes, 3).await, ["added b", "added c", "synced"]);
    let log = scene.reads();
    assert!(log[1].status == 410 && !log[2].uri.contains("limit="), "then a whole list: {log:?}");
}

#[tokio::test]
async fn an_http_410_is_an_expired_watch_too() {
    let scene = Scene::new("gone").await;
    let (_informer, mut changes) = scene.synced(impatient()).await;
    let gate = scene.proxy.disconnect().await;
    scene.churn().await;
    scene.proxy.heal();
    scene.proxy.once("watch=true", Fault::Answer(410, "gone".into()));
    gate.open();
    assert_eq!(next(&mut changes, 3).await, RELISTED);
}

#[tokio::test]
async fn a_version_that_is_too_large_is_answered_by_a_list_without_one() {
    let scene = Scene::new("too-large").await;
    let (informer, _) = scene.synced(impatient()).await;
    let future = "/api/v1/secrets?resourceVersion=999999999&resourceVersionMatch=NotOlderThan";
    scene.proxy.once("limit=1", Fault::Rewrite(future.into()));
    scene.proxy.cut();
    failure(&informer, FailureKind::Rewound).await;
    live(&informer).await;
    assert!(scene.answered(504));
    assert_eq!(scene.lists(), 2);
}

#[tokio::test]
async fn a_server_restored_from_backup_is_noticed() {
    let mut plane = ControlPlane::start(&[]).await;
    let scene = Scene::on(&plane, "restored", &User::admin()).await;
    plane.back_up().await;
    scene.churn().await;
    // Far enough ahead that restarting does not bring the server back to this version.
    for round in 0..200 {
        scene.admin.label(&scene.path("d"), "round", &round.to_string()).await;
    }
    let (informer, mut changes) = scene.synced(impatient()).await;

    plane.restore().await;
    assert_eq!(next(&mut changes, 3).await, ["tombstone d", "modified b", "added c"]);
    assert_eq!(informer.get(("restored", "b")).unwrap().unwrap().metadata.labels, None);
}

#[tokio::test]
async fn a_throttled_client_waits_and_repeats() {
    let plane = ControlPlane::shared().await;
    let user = plane.new_user();
    let scene = Scene::on(plane, "throttled", &user).await;
    scene.admin.grant_config_maps(&user, "throttled", "reader").await;
    let (flow_control, metadata) =
        ("/apis/flowcontrol.apiserver.k8s.io/v1", json!({ "name": "one-seat" }));
    let limits = json!({ "nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": { "type": "Reject" } });
    let level = json!({ "metadata": metadata, "spec": { "type": "Limited", "limited": limits } });
    scene.admin.create(&format!("{flow_control}/prioritylevelconfigurations"), level).await;
    let rule = json!({
        "subjects": [{ "kind": "User", "user": { "name": user.name() } }],
        "resourceRules": [{ "verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "namespaces": ["*"], "clusterScope": true }],
    });
    let spec = json!({ "priorityLevelConfiguration": metadata, "matchingPrecedence": 500, "rules": [rule] });
    scene
        .admin
        .create(
            &format!("{flow_control}/flowschemas"),
            json!({ "metadata": metadata, "spec": spec }),
        )
        .await;
    let schema = format!("{flow_control}/flowschemas/one-seat");
    eventually("the flow schema", async || {
        scene.admin.get(&schema).await["status"]["conditions"].is_array()
    })
    .await;

    // A POST that anyone may make, and that holds the only seat until its body ends.
    let reviews = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
    let mut kubectl = Command::new(program("kubectl"));
    kubectl
        .arg("--kubeconfig")
        .arg(plane.kubeconfig(&user))
        .args(["create", "--raw", reviews, "-f", "-"]);
    let mut hog =
        kubectl.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    hog.stdin.as_mut().unwrap().write_all(b"{").unwrap();
    let seats = "/debug/api_priority_and_fairness/dump_priority_levels";
    eventually("the seat to be taken", async || {
        let request = http::Request::get(seats).body(Vec::new()).unwrap();
        let dump = plane.client(&User::admin()).request_text(request).await.unwrap();
        let level = dump.lines().find(|line| line.starts_with("one-seat"));
        level
            .and_then(|line| line.split(',').nth(5))
            .is_some_and(|executing| executing.trim() == "1")
    })
    .await;

    let informer = scene.informer(impatient());
    assert!(failure(&informer, FailureKind::Throttled).await.retry_after().is_some());
    hog.kill().and_then(|()| hog.wait()).unwrap();
    informer.wait_for_sync(PATIENCE).await.unwrap();
}

#[tokio::test]
async fn editing_a_crd_restarts_its_cache_and_loses_nothing() {
    let (scene, group) = (Scene::new("edited").await, "edited.example.io");
    let crd = scene.admin.define_widgets(group).await;
    scene.admin.create_widget(group, "a", json!({})).await;
    let widgets = started(scene.proxy.client(), impatient()).dynamic(&widget_resource(group));
    let mut changes = caught_up(&widgets).await;

    // The cache is cold only for the first request after the server has noticed an edit.
    for edit in 0..20 {
        let (name, gate) = (format!("w{edit}"), Gate::default());
        scene.proxy.always("watch=true", Fault::Hold(gate.clone()));
        scene.proxy.cut();
        gate.reached().await;
        scene.admin.patch(&crd, json!({ "spec": { "names": { "categories": [name] } } })).await;
        tokio::time::sleep(Duration::from_millis(200)).await;
        let answered = scene.proxy.log().len();
        scene.proxy.heal();
        gate.open();
        eventually("the watch's answer", async || scene.proxy.log().len() > answered).await;
        scene.admin.create_widget(group, &name, json!({})).await;
        assert_eq!(next(&mut changes, 1).await, [format!("added {name}")]);
        if scene.answered(429) {
            return;
        }
    }
    panic!("the cache was never cold: {:?}", scene.proxy);
}

#[tokio::test]
async fn revoked_access_keeps_the_store_and_says_what_to_grant() {
    let plane = ControlPlane::shared().await;
    let user = plane.new_user();
    let scene = Scene::on(plane, "revoked", &user).await;
    let binding = scene.admin.grant_config_maps(&user, "revoked", "first").await;
    let (informer, mut changes) = scene.synced(impatient()).await;

    scene.admin.delete(&binding).await;
    let list = || http::Request::get(&scene.maps).body(Vec::new()).unwrap();
    eventually("RBAC to notice", async || plane.client(&user).request_text(list()).await.is_err())
        .await;
    scene.proxy.cut();
    let forbidden = failure(&informer, FailureKind::Forbidden).await;
    assert!(forbidden.message().ends_with(
        r#"grant list and watch on configmaps in API group "" with a RoleBinding in revoked"#
    ));
    scene.churn().await;
    assert_eq!(names(&informer), ["a", "b", "c"]);
    assert!(informer.is_synced() && informer.status()[0].stale_for().is_some());

    scene.admin.grant_config_maps(&user, "revoked", "second").await;
    assert_eq!(next(&mut changes, 3).await, RESUMED);
}

#[tokio::test]
async fn a_failed_wait_names_each_informer_and_its_cause_but_no_token() {
    let plane = ControlPlane::shared().await;
    let informers = started(plane.client(&User::stranger()), impatient());
    let (maps, secrets) = (informers.typed::<ConfigMap>(), informers.metadata::<Secret>());
    failure(&maps, FailureKind::Unauthorized).await;
    failure(&secrets, FailureKind::Unauthorized).await;

    let error = informers.wait_for_sync(Duration::ZERO).await.unwrap_err();
    for name in ["configmaps", "secrets (metadata only)"] {
        assert!(error.to_string().contains(&format!("{name}: unauthorized")), "{error}");
    }
    assert!(!format!("{error} {error:?}").contains(&User::stranger().token()));
}

#[tokio::test]
async fn a_deleted_crd_is_reported_and_listed_when_it_returns() {
    let (scene, group) = (Scene::new("deleted").await, "deleted.example.io");
    let crd = scene.admin.define_widgets(group).await;
    scene.admin.create_widget(group, "a", json!({})).await;
    let widgets = started(scene.proxy.client(), impatient()).dynamic(&widget_resource(group));
    let mut changes = caught_up(&widgets).await;

    scene.admin.delete(&crd).await;
    assert_eq!(next(&mut changes, 1).await, ["deleted a"]);
    assert!(failure(&widgets, FailureKind::NotFound).await.message().contains("CRD is installed"));
    scene.admin.define_widgets(group).await;
    scene.admin.create_widget(group, "b", json!({})).await;
    assert_eq!(next(&mut changes, 1).await, ["added b"]);
}

#[tokio::test]
async fn a_version_that_is_no_longer_served_keeps_its_store() {
    let (scene, group) = (Scene::new("unserved").await, "unserved.example.io");
    scene.admin.define_widgets(group).await;
    scene.admin.create_widget(group, "a", json!({})).await;
    let widgets = started(scene.proxy.client(), impatient()).dynamic(&widget_resource(group));
    let mut changes = caught_up(&widgets).await;

    scene.admin.serve_widgets_at(group, &["v2"]).await;
    failure(&widgets, FailureKind::NotFound).await;
    scene.admin.delete(&format!("/apis/{group}/v2/widgets/a")).await;
    assert_eq!(names(&widgets), ["a"]);
    scene.admin.serve_widgets_at(group, &["v1"]).await;
    assert_eq!(next(&mut changes, 1).await, ["tombstone a"]);
}

#[tokio::test]
async fn an_etcd_too_old_to_stream_is_listed_in_pages() {
    let scene = Scene::new("old-etcd").await;
    let version = Command::new(program("etcd")).arg("--version").output().unwrap().stdout;
    if !String::from_utf8_lossy(&version).contains("Version: 3.4.1") {
        let message = "the required storage feature RequestWatchProgress is disabled";
        let event = json!({ "type": "ERROR", "object": { "code": 500, "message": message } });
        scene.proxy.always("sendInitialEvents", Fault::Answer(200, format!("{event}\n")));
    }
    let secrets = started(scene.proxy.client(), impatient()).metadata::<Secret>();
    secrets.wait_for_sync(PATIENCE).await.unwrap();
    let log = scene.reads();
    assert!(
        log[0].uri.contains("sendInitialEvents") && log[1].uri.contains("limit=500"),
        "{log:?}"
    );
}

#[tokio::test]
async fn a_server_with_streaming_turned_off_is_listed_in_pages() {
    let plane = ControlPlane::start(&["--feature-gates=WatchList=false"]).await;
    let scene = Scene::on(&plane, "no-streaming", &User::admin()).await;
    let (informer, _) = scene.synced(impatient()).await;
    assert_eq!(names(&informer), ["a", "b", "c"]);
    assert_eq!(scene.reads()[..2].iter().map(|it| it.status).collect::<Vec<_>>(), [422, 200]);
}

#[tokio::test]
async fn a_bad_selector_says_which_to_fix() {
    let informers = started(ControlPlane::shared().await.client(&User::admin()), impatient());
    for (select, advice) in [
        (informers.select::<ConfigMap>().labels("a b&watch=false"), "fix the label selector"),
        (informers.select().fields("spec.colour=red"), "fix the field selector"),
        (informers.select().namespace("../secrets"), "cannot be a namespace"),
    ] {
        let rejected = failure(&select.informer(), FailureKind::Rejected).await;
        assert!(rejected.message().contains(advice), "{rejected}");
    }
}

#[tokio::test]
async fn corrupt_storage_keeps_the_store_and_is_relisted_once_repaired() {
    let plane = ControlPlane::start(&[]).await;
    let scene = Scene::on(&plane, "corrupt", &User::admin()).await;
    let (informer, mut changes) = scene.synced(impatient()).await;

    let junk = "/registry/configmaps/corrupt/junk";
    plane.etcd().put(junk, b"junk").await;
    failure(&informer, FailureKind::Server).await;
    scene.churn().await;
    eventually("a list to fail too", async || scene.answered(500)).await;
    assert_eq!(names(&informer), ["a", "b", "c"]);

    plane.etcd().delete(junk).await;
    assert_eq!(next(&mut changes, 3).await, RELISTED);
}

#[tokio::test]
async fn a_server_that_stops_either_way_is_followed_when_it_returns() {
    let mut plane = ControlPlane::start(&[]).await;
    let (admin, secrets) = (plane.admin(), "/api/v1/namespaces/stops/secrets");
    admin.namespace("stops").await;
    let informer = started(plane.client(&User::admin()), impatient()).typed::<Secret>();
    let mut changes = caught_up(&informer).await;

    for name in ["after-sigterm", "after-sigkill"] {
        match name {
            "after-sigterm" => plane.stop_api_server().await,
            _ => plane.kill_api_server(),
        }
        failure(&informer, FailureKind::Connection).await;
        plane.start_api_server().await;
        plane.admin().create_named(secrets, name).await;
        assert_eq!(next(&mut changes, 1).await, [format!("added {name}")]);
    }
}
