//! Services, records and leadership, on kube-apiserver.

use http::Method;
use keelwatch_controllers::endpoints::Config;
use keelwatch_kube::LeaderElection;
use keelwatch_testbed::{Fault, eventually};

use super::rig::{MEMBER, Rig, WEB};
use super::*;

#[tokio::test]
async fn a_service_gets_its_group_record_status_and_gate() {
    let rig = Rig::new("served").await;
    let (_endpoints, shop) = (rig.start(), &rig.shop);
    rig.serve().await;
    rig.comes_to_hold(&[MEMBER]).await;

    // Earlier releases have stored this, so it must not change.
    let (record, service) = (rig.is_synced().await, shop.get("services/a").await);
    assert_eq!(record["spec"], json!({ "managedBy": "served", "service": "a", "port": 80 }));
    assert_eq!(record["metadata"]["finalizers"], json!(["keelwatch.dev/endpoint-group"]));
    let labels = json!({ "keelwatch.dev/managed-by": "served", "keelwatch.dev/service-name": "a", "keelwatch.dev/service-port": "80" });
    let owner = json!({ "apiVersion": "v1", "kind": "Service", "name": "a", "uid": service["metadata"]["uid"], "controller": true });
    assert_eq!(
        (&record["metadata"]["labels"], &record["metadata"]["ownerReferences"]),
        (&labels, &json!([owner]))
    );
    assert_eq!(
        (&record["status"]["zones"], &record["status"]["conditions"][0]["status"]),
        (&json!(["x"]), &json!("True"))
    );
    let cluster = shop.admin.get("/api/v1/namespaces/kube-system").await;
    assert_eq!(rig.backend.groups().keys().next().unwrap().cluster(), cluster["metadata"]["uid"]);
    let moved = json!({ "spec": { "port": 81 } });
    assert!(
        shop.admin.request(Method::PATCH, &shop.path("endpointgroups/web"), &moved).await.is_err()
    );

    let status = async || {
        shop.get("services/a").await["metadata"]["annotations"][rig.named("status")].clone()
    };
    eventually("the status", async || {
        status().await == r#"{"network_endpoint_groups":{"80":"web"},"zones":["x"]}"#
    })
    .await;

    let gate = async || shop.condition("pods/p1", &rig.named("gate")).await;
    assert_eq!(gate().await, Value::Null);
    rig.proxy.once("pods/p1/status", Fault::Answer(500, "no".into()));
    check_health(&rig.backend, |_| true);
    eventually("the gate", async || gate().await["status"] == "True").await;
    assert_eq!(gate().await["reason"], "Healthy");
    assert_eq!(shop.condition("pods/p1", "ContainersReady").await["status"], "True");

    shop.service("a", json!({ rig.named("groups"): null })).await;
    rig.record_comes_to("an end", Value::is_null).await;
    eventually("the status to go", async || status().await.is_null()).await;
    assert_eq!((members(&rig.backend), shop.events("a").await), (vec![], vec![]));
}

#[tokio::test]
async fn stored_records_of_v1_are_taken_up_or_collected() {
    let rig = Rig::new("stored").await;
    rig.serve().await;
    let uid = rig.shop.get("services/a").await["metadata"]["uid"].take();
    for (name, service) in [("web", "a"), ("orphan", "gone")] {
        let metadata = json!({
            "name": name,
            "finalizers": ["keelwatch.dev/endpoint-group"],
            "labels": { "keelwatch.dev/managed-by": "stored", "keelwatch.dev/service-name": service, "keelwatch.dev/service-port": "80" },
            "ownerReferences": [{ "apiVersion": "v1", "kind": "Service", "name": service, "uid": uid, "controller": true }],
        });
        let spec = json!({ "managedBy": "stored", "service": service, "port": 80 });
        let record = json!({ "apiVersion": "keelwatch.dev/v1", "kind": "EndpointGroup", "metadata": metadata, "spec": spec });
        rig.shop.put("endpointgroups", record).await;
    }
    let (stored, _endpoints) = (rig.shop.get("endpointgroups/web").await, rig.start());
    rig.make_ready().await;
    rig.comes_to_hold(&[MEMBER]).await;

    let record = rig.is_synced().await;
    for part in ["/spec", "/metadata/uid", "/metadata/labels", "/metadata/finalizers"] {
        assert_eq!(record.pointer(part), stored.pointer(part));
    }
    let orphan = async || rig.shop.get("endpointgroups/orphan").await;
    eventually("the orphan to go", async || orphan().await.is_null()).await;
}

#[tokio::test]
async fn a_record_is_repaired_and_only_our_finalizer_comes_off() {
    let rig = Rig::new("repaired").await;
    let (_endpoints, shop, path) = (rig.start(), &rig.shop, rig.shop.path("endpointgroups/web"));
    rig.serve().await;
    rig.make_ready().await;
    let whole = rig.is_synced().await;
    let damage =
        json!({ "labels": null, "ownerReferences": null, "finalizers": ["example.io/theirs"] });
    shop.admin.patch(&path, json!({ "metadata": damage })).await;
    let repaired = rig
        .record_comes_to("a repair", |it| it["metadata"]["labels"] == whole["metadata"]["labels"])
        .await;
    assert_eq!(repaired["metadata"]["ownerReferences"], whole["metadata"]["ownerReferences"]);
    assert_eq!(
        repaired["metadata"]["finalizers"],
        json!(["example.io/theirs", "keelwatch.dev/endpoint-group"])
    );

    let mut refusal = Some(Fault::Answer(500, "no".into()));
    rig.proxy.intercept(move |uri| refusal.take_if(|_| uri.ends_with("endpointgroups/web?")));
    shop.remove("services/a").await;
    let released = rig
        .record_comes_to("a release", |it| it["metadata"]["deletionTimestamp"].is_string())
        .await;
    assert_eq!(
        (&released["metadata"]["finalizers"], members(&rig.backend)),
        (&json!(["example.io/theirs"]), vec![])
    );
    assert!(rig.writes().contains(&"DELETE 500".into()));

    rig.ask("a", WEB).await;
    rig.reports("a", "an earlier record still waits for example.io/theirs").await;
    shop.admin.patch(&path, json!({ "metadata": { "finalizers": null } })).await;
    rig.comes_to_hold(&[MEMBER]).await;
}

#[tokio::test]
async fn bad_requests_are_events_and_change_nothing() {
    let rig = Rig::new("refused").await;
    let endpoints = rig.start();
    rig.serve().await;
    rig.comes_to_hold(&[MEMBER]).await;
    let long = format!("{}{{}}", " ".repeat(70_000));
    for (request, why) in [
        ("", "it is not JSON: EOF while parsing"),
        ("null", "it must be an object"),
        (&"[".repeat(1000), "recursion limit exceeded"),
        (&long, "longer than 65536 bytes"),
        (r#"{"exposed_port":{"80":{}}}"#, "unknown field `exposed_port`"),
        ("[false,{},[]]", "it must be an object"),
        (r#"{"exposed_ports":{"80":{"name":5}}}"#, "exposed_ports.80.name: invalid type"),
        (r#"{"exposed_ports":{"080":{}}}"#, "\"080\" is not a port number"),
        (r#"{"exposed_ports":{"\u001b[2J":{}}}"#, r#""\u{1b}[2J" is not a port number"#),
        (
            r#"{"exposed_ports":{"81":{}}}"#,
            "InvalidRequest: the request for groups is ignored: the Service has no port 81",
        ),
    ] {
        rig.ask("a", request).await;
        rig.reports("a", why).await;
    }
    rig.ask("b", WEB).await;
    rig.reports(
        "b",
        "NameConflict: port 80 cannot have group web: it belongs to port 80 of refused/a",
    )
    .await;
    assert_eq!((members(&rig.backend), rig.shop.events("a").await.len()), (vec![MEMBER.into()], 1));
    assert_eq!(
        endpoints.status().unwrap().services.iter().map(|it| it.warnings.len()).sum::<usize>(),
        2
    );
}

#[tokio::test]
async fn the_records_of_another_controller_are_left_alone() {
    let rig = Rig::new("neighbour").await;
    let spec = json!({ "managedBy": "another", "service": "gone", "port": 80 });
    let theirs = json!({ "apiVersion": "keelwatch.dev/v1", "kind": "EndpointGroup", "metadata": { "name": "web" }, "spec": spec });
    rig.shop.put("endpointgroups", theirs).await;
    let (before, _endpoints) = (rig.shop.get("endpointgroups/web").await, rig.start());
    rig.serve().await;
    rig.reports("a", "its record is for port 80 of gone, and kept by another").await;
    assert_eq!((rig.shop.get("endpointgroups/web").await, members(&rig.backend)), (before, vec![]));
}

#[tokio::test]
async fn ingresses_and_load_balancer_classes_ask_for_groups() {
    let rig = Rig::new("kinds").await;
    let (_endpoints, shop) =
        (rig.builder().cluster_id("test").start(rig.backend.clone()).unwrap(), &rig.shop);
    rig.serve().await;
    rig.ask("a", r#"{"ingress":true}"#).await;
    let to = |port: Value| json!({ "service": { "name": "a", "port": port } });
    let paths =
        json!([{ "path": "/", "pathType": "Prefix", "backend": to(json!({ "name": "https" })) }]);
    let spec = json!({ "defaultBackend": to(json!({ "number": 80 })), "rules": [{ "http": { "paths": paths } }] });
    shop.put("ingresses", json!({ "metadata": { "name": "front" }, "spec": spec })).await;
    rig.comes_to_hold(&[
        "k8s1-test-kinds-a-443-184e7b72 x 10.0.0.1:8443 on n0",
        "k8s1-test-kinds-a-80-34dafea9 x 10.0.0.1:8080 on n0",
    ])
    .await;
    shop.remove("ingresses/front").await;
    rig.comes_to_hold(&[]).await;

    let l4 = |policy: &str| {
        let spec = json!({ "type": "LoadBalancer", "loadBalancerClass": rig.named("internal"), "externalTrafficPolicy": policy });
        shop.put("services", json!({ "metadata": { "name": "a" }, "spec": spec }))
    };
    let nodes = [
        "k8s1-test-kinds-a-0-40d8cd7d x 10.1.0.1 on n0",
        "k8s1-test-kinds-a-0-40d8cd7d x 10.1.0.2 on n1",
    ];
    l4("Cluster").await;
    rig.comes_to_hold(&nodes).await;
    rig.make_ready().await;
    l4("Local").await;
    rig.comes_to_hold(&nodes[..1]).await;
}

#[tokio::test]
async fn a_dry_run_writes_nothing() {
    let rig = Rig::new("rehearsed").await;
    let refusal = rig.builder().cluster_id("Prod").start(rig.backend.clone()).unwrap_err();
    assert!(refusal.to_string().starts_with("the cluster identifier \"Prod\" must be"));
    rig.serve().await;
    rig.ask("b", "{").await;
    let endpoints = rig.builder().dry_run(true).start(rig.backend.clone()).unwrap();
    eventually("the rehearsal", async || {
        let services = endpoints.status().unwrap_or_default().services;
        services.len() == 2 && services[0].groups[0].endpoints.attached == 1
    })
    .await;
    assert_eq!((rig.writes(), members(&rig.backend)), (vec![], vec![]));
}

#[tokio::test]
async fn a_standby_does_nothing_until_it_leads() {
    let rig = Rig::new("elected").await;
    let contend = |identity: &str| {
        LeaderElection::new(rig.shop.admin.client(), "elected", "lease").identity(identity).start()
    };
    let first = contend("first");
    let leader = rig.builder().leader(&first).start(rig.backend.clone()).unwrap();
    rig.serve().await;
    rig.is_synced().await;

    let (second, own) = (contend("second"), Arc::new(MemoryBackend::new()));
    let standby = rig.builder().leader(&second).start(own.clone()).unwrap();
    eventually("the standby", async || {
        second.holder().is_some() && standby.waiting_for().is_empty()
    })
    .await;
    assert_eq!((standby.status(), members(&own)), (None, vec![]));

    leader.shutdown().await;
    first.release().await;
    eventually("the takeover", async || members(&own) == [MEMBER]).await;
    assert_eq!((leader.status(), leader.waiting_for()), (None, vec!["it has stopped".into()]));
}

#[tokio::test]
async fn the_balancers_addresses_are_published_and_kept_in_proxy_mode() {
    let rig = Rig::new("published").await;
    let config = Config::default().balancer_addresses(["2001:DB8:0::1", "edge.example.io"]);
    let (_endpoints, shop) =
        (rig.builder().config(config).start(rig.backend.clone()).unwrap(), &rig.shop);
    rig.serve().await;
    let spec = json!({ "type": "LoadBalancer", "loadBalancerClass": rig.named("internal") });
    shop.put("services", json!({ "metadata": { "name": "a" }, "spec": spec })).await;
    // Before 1.30, a server drops the mode.
    let has_modes = shop.admin.get("/version").await["minor"].as_str() >= Some("30");
    let status = |mode: &str| {
        let mut ip = json!({ "ip": "2001:db8::1", "ipMode": mode });
        ip.as_object_mut().unwrap().retain(|field, _| has_modes || field == "ip");
        json!({ "loadBalancer": { "ingress": [ip, { "hostname": "edge.example.io" }] } })
    };
    let is_published = async || shop.get("services/a").await["status"] == status("Proxy");
    eventually("the addresses", is_published).await;
    shop.admin.patch(&shop.path("services/a/status"), json!({ "status": status("VIP") })).await;
    eventually("the repair", is_published).await;
}
