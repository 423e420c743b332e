//! The example, under fault schedules and across two API servers.

use std::collections::BTreeMap;
use std::sync::Arc;

use keelwatch_testbed::{ControlPlane, User, eventually};
use parking_lot::Mutex;

use super::copier::{LABEL, NAME, copier};
use super::*;

async fn put(shop: &Shop, name: &str, copy_to: Option<&str>, data: Value) {
    shop.put("configmaps", json!({ "metadata": { "name": name } })).await;
    let patch = json!({ "metadata": { "labels": { LABEL: copy_to } }, "data": data });
    // It may have gone since, if it was terminating.
    _ = shop
        .admin
        .request(http::Method::PATCH, &shop.path(&format!("configmaps/{name}")), &patch)
        .await;
}

fn shop(client: Client, namespace: &str) -> Shop {
    Shop::new(Admin::new(client), namespace)
}

/// The copies go to the source's own cluster, which has faults, and to another that outlives crashes.
fn simulation<F: Future<Output = ()> + 'static>(workload: fn(Env) -> F) -> Simulation {
    let far = Arc::new(Mutex::new(None::<Cluster>));
    let [for_copier, for_setup] = [(); 2].map(|()| far.clone());
    Simulation::new(move |env: Env| {
        let clusters = [
            ("near".into(), env.client()),
            ("far".into(), for_copier.lock().as_ref().unwrap().client()),
        ];
        async move { copier(env.client(), clusters.into()).run().await }
    })
    .setup(move |env: Env| {
        let clients = [env.client(), for_setup.lock().insert(Cluster::new(env.seed())).client()];
        async move {
            for (client, namespace) in clients.iter().flat_map(|it| [(it, "p"), (it, "q")]) {
                Admin::new(client.clone()).namespace(namespace).await;
            }
            Ok(())
        }
    })
    .workload(move |env| async move {
        workload(env).await;
        Ok(())
    })
    .eventually("each cluster has the copies", move |near: &Cluster| {
        let key =
            |it: &Value, namespace: &str| format!("{namespace}/{}", text(it, "/metadata/name"));
        let mut expected = BTreeMap::new();
        for map in near
            .list_json("", "configmaps")
            .iter()
            .filter(|it| it["metadata"]["namespace"] == "default")
        {
            let copy_to = map["metadata"]["labels"][LABEL].as_str();
            if map["metadata"]["deletionTimestamp"].is_string()
                || copy_to.is_some() != map["metadata"]["finalizers"].is_array()
            {
                return Err(format!("the finalizer of {map} is wrong"));
            }
            expected.extend(copy_to.map(|namespace| (key(map, namespace), map["data"].clone())));
        }
        [near, far.lock().as_ref().unwrap()].into_iter().try_for_each(|cluster| {
            let copies = cluster
                .list_json("", "configmaps")
                .into_iter()
                .filter(|it| it["metadata"]["namespace"] != "default");
            let found = BTreeMap::from_iter(
                copies.map(|it| (key(&it, text(&it, "/metadata/namespace")), it["data"].clone())),
            );
            if found == expected {
                Ok(())
            } else {
                Err(format!("there are {found:?}, not {expected:?}"))
            }
        })
    })
}

async fn edit_at_random(env: Env) {
    let (source, pick) =
        (shop(env.client(), "default"), |count: usize| env.random_below(count as u64) as usize);
    for step in 0..60 {
        sleep(Duration::from_millis(env.random_below(3000))).await;
        let (name, data) =
            (["x", "y", "z"][pick(3)], json!({ "step": (pick(4) > 0).then(|| step.to_string()) }));
        let (path, copy) = (
            source.path(&format!("configmaps/{name}")),
            format!("/api/v1/namespaces/p/configmaps/{name}"),
        );
        match pick(8) {
            0 => _ = source.admin.request(http::Method::DELETE, &path, &Value::Null).await,
            1 => _ = source.admin.request(http::Method::DELETE, &copy, &Value::Null).await,
            2 => {
                _ = source
                    .admin
                    .request(http::Method::PATCH, &copy, &json!({ "data": { "edit": "1" } }))
                    .await
            }
            _ => put(&source, name, [Some("p"), Some("p"), Some("q"), None][pick(4)], data).await,
        }
    }
}

async fn one_life(env: Env) {
    let source = shop(env.client(), "default");
    for (name, copy_to, value) in
        [("x", "p", "1"), ("y", "p", "1"), ("x", "p", "2"), ("y", "q", "1")]
    {
        put(&source, name, Some(copy_to), json!({ "a": value })).await;
        sleep(Duration::from_secs(6)).await;
    }
    source.remove("configmaps/x").await;
}

#[test]
fn the_example_converges_through_faults_and_crashes() {
    simulation(edit_at_random).assert_seeds(0..5);
}

#[test]
fn the_example_converges_after_a_crash_at_each_request() {
    assert_survives_each_crash(|| simulation(one_life));
}

#[tokio::test]
async fn the_example_spans_two_servers_while_one_is_killed_and_restarted() {
    let (home, mut away) = tokio::join!(ControlPlane::start(&[]), ControlPlane::start(&[]));
    let clients = [&home, &away].map(|plane| plane.client(&User::admin()));
    let (source, [near, far]) =
        (shop(clients[0].clone(), "default"), clients.clone().map(|it| shop(it, "edge")));
    tokio::join!(near.admin.namespace("edge"), far.admin.namespace("edge"));
    far.put("configmaps", json!({ "metadata": { "name": "theirs" }, "data": { "a": "theirs" } }))
        .await;
    let fanout = copier(
        clients[0].clone(),
        ["near", "far"].map(String::from).into_iter().zip(clients).collect(),
    );
    let comes_to = async |shop: &Shop, name: &str, data: Value| {
        eventually(&format!("{name} to be {data}"), async || {
            shop.get(&format!("configmaps/{name}")).await["data"] == data
        })
        .await;
    };

    let story = async {
        for name in ["kept", "deleted", "theirs"] {
            put(&source, name, Some("edge"), json!({ "a": "1", "b": "1" })).await;
        }
        comes_to(&far, "kept", json!({ "a": "1", "b": "1" })).await;
        comes_to(&far, "deleted", json!({ "a": "1", "b": "1" })).await;
        assert_eq!(
            far.get("configmaps/kept").await["metadata"]["annotations"],
            json!({ NAME: "v1 default/kept to edge" })
        );
        let collision =
            ["Collision: namespace edge of far has an object of this name that is not a copy"];
        eventually("an Event", async || source.events("theirs").await == collision).await;

        let duplicate = json!({ "metadata": { "name": "kept", "annotations": { NAME: "v1 default/kept to edge" } } });
        let elsewhere = Shop::new(far.admin.clone(), "default");
        elsewhere.put("configmaps", duplicate).await;

        away.kill_api_server();
        put(&source, "kept", Some("edge"), json!({ "a": "2", "b": null })).await;
        source.remove("configmaps/deleted").await;
        comes_to(&near, "kept", json!({ "a": "2" })).await;
        comes_to(&near, "deleted", Value::Null).await;
        eventually("the outage to show", async || {
            fanout.status().unwrap().clusters[0].failure.is_some()
        })
        .await;
        assert_eq!(source.get("configmaps/deleted").await["metadata"]["finalizers"], json!([NAME]));

        away.start_api_server().await;
        comes_to(&far, "kept", json!({ "a": "2" })).await;
        comes_to(&source, "deleted", Value::Null).await;
        assert!(far.get("configmaps/deleted").await.is_null());

        put(&source, "kept", Some("edge"), Value::Null).await;
        comes_to(&far, "kept", Value::Null).await;
        assert!(elsewhere.get("configmaps/kept").await.is_object());
        fanout.leave("far");
        for name in ["kept", "theirs"] {
            source.remove(&format!("configmaps/{name}")).await;
        }
        eventually("the sources to go", async || {
            source.get("configmaps").await["items"] == json!([])
        })
        .await;
        assert!(
            near.get("configmaps/kept").await.is_null()
                && far.get("configmaps/kept").await.is_object()
        );
        assert_eq!(far.get("configmaps/theirs").await["data"], json!({ "a": "theirs" }));
    };
    tokio::select! {
        () = fanout.run() => panic!("it has stopped"),
        () = story => {}
    }
}
