use super::*;

#[tokio::test]
async fn selectors_apply_to_every_page_and_leaving_one_is_a_deletion() {
    let scene = Scene::new("selectors").await;
    scene.create("d").await;
    for name in ["a", "b", "d"] {
        scene.admin.label(&scene.path(name), "tier", "web").await;
    }
    let informers = started(scene.proxy.client(), impatient().streaming(false).page_size(1));
    let select = informers.select::<ConfigMap>().namespace("selectors");
    let maps =
        select.labels("tier in (web, api)").fields("metadata.name!=b").labels("!absent").informer();
    let mut changes = caught_up(&maps).await;
    assert_eq!(names(&maps), ["a", "d"]);

    scene.admin.label(&scene.path("a"), "tier", "db").await;
    scene.admin.label(&scene.path("c"), "tier", "api").await;
    assert_eq!(next(&mut changes, 2).await, ["deleted a", "added c"]);
}

#[tokio::test]
async fn several_namespaces_need_permission_only_there_and_fail_separately() {
    let plane = ControlPlane::shared().await;
    let user = plane.new_user();
    let (east, west) = (Scene::on(plane, "east", &user).await, Scene::new("west").await);
    east.admin.grant_config_maps(&user, "east", "reader").await;
    let informers = started(plane.client(&user), impatient());
    let both = informers.select::<ConfigMap>().namespaces(["west", "east", "west"]).informer();
    let only_east = informers.select::<ConfigMap>().namespace("east").informer();
    let mut changes = both.subscribe().unwrap();
    assert_eq!(informers.status().len(), 2);

    only_east.wait_for_sync(PATIENCE).await.unwrap();
    assert_eq!(next(&mut changes, 3).await, ["added a", "added b", "added c"]);
    assert!(both.get(("east", "a")).unwrap().is_some() && both.state().is_err());
    let error = both.wait_for_sync(Duration::ZERO).await.unwrap_err();
    assert!(matches!(error.unsynced(), [one] if one.identity().namespace() == Some("west")));

    west.admin.grant_config_maps(&user, "west", "reader").await;
    assert_eq!(next(&mut changes, 4).await, ["added a", "added b", "added c", "synced"]);
    assert_eq!(both.state().unwrap().len(), 6);
    assert_eq!(both.get(("north", "a")), Err(keelwatch_kube::ReadError::OutOfScope));
}

#[tokio::test]
async fn equal_selections_make_one_request_between_them() {
    let scene = Scene::new("sharing").await;
    let informers = started(scene.proxy.client(), impatient());
    let select = || informers.select::<ConfigMap>().namespace("sharing").informer();
    let mut early = caught_up(&select()).await;
    let mut late = caught_up(&select()).await;
    scene.create("d").await;
    assert_eq!(next(&mut early, 1).await, ["added d"]);
    assert_eq!(next(&mut late, 1).await, ["added d"]);
    assert_eq!(scene.reads().len(), 1, "{:?}", scene.proxy);

    drop((early, late));
    assert!(informers.status().is_empty());
}
