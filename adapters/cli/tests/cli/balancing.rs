//! `keelwatch endpoints` between a real API server and a real HAProxy, in a network of their own.

use std::collections::BTreeMap;
use std::time::Duration;

use keelwatch_testbed::{Haproxy, Origin, Shop, http_answer, in_network_namespace};
use tokio::sync::SetOnce;
use tokio::time::sleep;

use super::roles::{bind_in, create_documented_roles, kubectl};
use super::*;

const FRONTEND: &str = "127.0.0.1:8000";
const WEB: &str = r#"{"exposed_ports":{"80":{"name":"web"}}}"#;
/// Far more than a passing run sends.
const MAX_REQUESTS: usize = 100_000;

struct Scene {
    plane: ControlPlane,
    user: User,
    haproxy: Haproxy,
    shop: Shop,
}

/// A Pod of the Service `cart`, by the last byte of its address.
struct Pod {
    number: u8,
    origin: Origin,
    terminating: bool,
}

impl Scene {
    /// With the documented roles, two nodes and the Service `cart`, but without the CRD.
    async fn new() -> Self {
        let plane = ControlPlane::start(&[]).await;
        let (user, shop) = (plane.new_user(), Shop::new(plane.admin(), "default"));
        create_documented_roles(&plane, "endpoints").await;
        for class in ["clusterrole", "role"] {
            bind_in(&plane, &user, class, "keelwatch-endpoints", "default").await;
        }
        shop.node("n0", "x", "198.18.0.200").await;
        shop.node("n1", "y", "198.18.0.201").await;
        shop.service("cart", json!({ Shop::REQUEST: WEB })).await;
        let proxies = format!(
            "frontend public\n bind {FRONTEND}\n use_backend %[str(web)]\nbackend theirs\n"
        );
        Self { plane, user, haproxy: Haproxy::start(&proxies).await, shop }
    }

    async fn install_crd(&self) {
        let crd = finish(isolated(KEELWATCH, "crds endpoints")).await.stdout;
        kubectl(&self.plane, "create -f -", &crd).await;
    }

    fn run(&self, more: &str) -> Running {
        let mut command = isolated(
            KEELWATCH,
            &format!("endpoints --repair-interval 2s --haproxy-reload-interval 2s {more}"),
        );
        command.arg("--haproxy-server-options=check inter 200ms");
        for (flag, path) in [
            ("--kubeconfig", self.plane.kubeconfig(&self.user)),
            ("--haproxy-socket", self.haproxy.master_socket()),
            ("--haproxy-config", self.haproxy.config()),
            ("--haproxy-dir", self.haproxy.folder()),
            ("--haproxy-program", Haproxy::program()),
        ] {
            command.arg(flag).arg(path);
        }
        Running::start(command)
    }

    async fn set_slice(&self, pods: &[Pod], starting: Option<u8>) {
        let pods = pods
            .iter()
            .map(|pod| (pod.number, pod.terminating))
            .chain(starting.map(|it| (it, false)));
        let endpoints = Vec::from_iter(
            pods.map(|(it, ends)| (format!("p{it}"), format!("198.18.0.{it}"), ends)),
        );
        self.shop.slice("cart", &endpoints).await;
    }

    /// As a kubelet would: the Pod has its address before it listens, and is ready at its gate.
    async fn add_pod(&self, pods: &mut Vec<Pod>, number: u8) {
        let (name, address) = (format!("p{number}"), format!("198.18.0.{number}"));
        self.shop.pod(&name, &address, &format!("n{}", number % 2), Shop::GATE).await;
        self.set_slice(pods, Some(number)).await;
        let gate = async || self.shop.condition(&format!("pods/{name}"), Shop::GATE).await;
        eventually("a failed check", async || self.server(number).await.contains("L4CON")).await;
        // The controller asks HAProxy every second.
        sleep(Duration::from_millis(1200)).await;
        assert_eq!(gate().await, Value::Null);

        let origin = Origin::start(&name, format!("{address}:8080")).await;
        eventually("the gate", async || gate().await["reason"] == "Healthy").await;
        pods.push(Pod { number, origin, terminating: false });
    }

    /// The oldest Pod terminates with a request open, and serves until HAProxy has let it go.
    async fn remove_pod(&self, pods: &mut Vec<Pod>) {
        let number = pods[0].number;
        let mut held = tokio::task::JoinSet::new();
        for _ in 0..100 {
            held.spawn(http_answer(FRONTEND, "/hold"));
            if tokio::time::timeout(Duration::from_millis(50), pods[0].origin.gate().reached())
                .await
                .is_ok()
            {
                break;
            }
        }
        pods[0].terminating = true;
        self.set_slice(pods, None).await;
        let is_draining = async || {
            ["DRAIN", "MAINT"].contains(&self.server(number).await.split(',').nth(17).unwrap())
        };
        eventually("the drain", is_draining).await;
        sleep(Duration::from_millis(1200)).await;

        pods.iter().for_each(|pod| pod.origin.gate().open());
        let answers = held.join_all().await;
        assert!(
            answers.contains(&format!("p{number}")) && answers.iter().all(|it| it.starts_with('p')),
            "{answers:?}"
        );
        pods.iter().for_each(|pod| pod.origin.gate().close());
        eventually("the removal", async || self.server(number).await.is_empty()).await;
        pods.remove(0);
        self.shop.remove(&format!("pods/p{number}")).await;
        self.set_slice(pods, None).await;
    }

    /// The line of a Pod in HAProxy's statistics, if it has one.
    async fn server(&self, number: u8) -> String {
        let lines = self.haproxy.command("show stat -1 4 -1").await;
        lines
            .lines()
            .find(|line| line.contains(&format!(":198.18.0.{number},")))
            .unwrap_or_default()
            .into()
    }

    async fn comes_to_serve(&self, names: &[&str]) {
        let mut seen = std::collections::BTreeSet::new();
        eventually(&format!("answers from {names:?}"), async || {
            seen.insert(http_answer(FRONTEND, "/").await);
            names.iter().all(|name| seen.contains(*name))
        })
        .await;
    }
}

/// Counts the answers to steady requests until `done`.
async fn load(done: &SetOnce<()>) -> BTreeMap<String, usize> {
    let mut answers = BTreeMap::new();
    for _ in 0..MAX_REQUESTS / 4 {
        let four = futures_util::future::join_all([(); 4].map(|()| http_answer(FRONTEND, "/")));
        four.await.into_iter().for_each(|answer| *answers.entry(answer).or_default() += 1);
        if done.initialized() {
            return answers;
        }
        sleep(Duration::from_millis(10)).await;
    }
    panic!("the rollout has outlasted the load");
}

#[tokio::test]
async fn a_rollout_fails_no_request_and_an_emptied_haproxy_is_refilled() {
    in_network_namespace(async {
        let (mut scene, mut pods) = (Scene::new().await, Vec::new());
        scene.install_crd().await;
        let mut first = scene.run("");
        first.reports("leading").await;
        let mut second = scene.run("--listen 127.0.0.1:9000");
        second.reports("listening").await;
        for number in 1..=3 {
            scene.add_pod(&mut pods, number).await;
        }
        assert_eq!(http_get("127.0.0.1:9000", "/readyz").await.0, 200);

        let (done, mut leader) = (SetOnce::new(), Some(first));
        let rollout = async {
            for number in 4..=6 {
                scene.add_pod(&mut pods, number).await;
                scene.remove_pod(&mut pods).await;
                if let Some(leader) = leader.take() {
                    assert_eq!(terminate(leader).await.0, Some(0));
                }
            }
            assert_eq!(scene.haproxy.reloads().await, 1, "only the creation of the group reloads");
            scene
                .shop
                .service("other", json!({ Shop::REQUEST: r#"{"exposed_ports":{"443":{}}}"# }))
                .await;
            eventually("a second group", async || scene.haproxy.reloads().await == 2).await;
            sleep(Duration::from_secs(1)).await;
            done.set(()).unwrap();
        };
        let (answers, ()) = tokio::join!(load(&done), rollout);
        println!("answers: {answers:?}");
        assert!(answers.keys().eq(["p1", "p2", "p3", "p4", "p5", "p6"]), "{answers:?}");

        scene.haproxy.restart_empty().await;
        scene.comes_to_serve(&["p4", "p5", "p6"]).await;
        let attached = r#"keelwatch_endpoints_members{controller="keelwatch",state="attached"} 3"#;
        eventually(attached, async || {
            http_get("127.0.0.1:9000", "/metrics").await.1.contains(attached)
        })
        .await;
        let status: Value =
            serde_json::from_str(&http_get("127.0.0.1:9000", "/status").await.1).unwrap();
        assert_eq!(status["endpoints"]["services"][0]["groups"][0]["zones"], json!(["x", "y"]));

        for service in ["services/cart", "services/other"] {
            scene.shop.remove(service).await;
        }
        eventually("the records to go", async || {
            scene.shop.get("endpointgroups").await["items"] == json!([])
        })
        .await;
        assert_eq!(files_in(&scene.haproxy.folder()), [""; 0]);
        assert!(!scene.haproxy.command("show backend").await.contains("web"));
        let (code, log) = terminate(second).await;
        assert!(code == Some(0) && !log.contains("forbidden"), "{log}");
    })
    .await;
}

#[tokio::test]
async fn it_says_what_it_lacks_rehearses_and_spares_what_is_not_its_own() {
    in_network_namespace(async {
        let mut scene = Scene::new().await;
        scene.shop.pod("p1", "198.18.0.1", "n0", Shop::GATE).await;
        scene.set_slice(&[], Some(1)).await;
        let mut rehearsal = scene.run("--dry-run --listen 127.0.0.1:9000");
        rehearsal.reports("install its definition with `keelwatch crds endpoints").await;
        let (code, why) = http_get("127.0.0.1:9000", "/readyz").await;
        assert!(code == 503 && why.contains("EndpointGroup is not served"), "{why}");

        scene.install_crd().await;
        rehearsal.reports("would attach 198.18.0.1:8080 on n0 in group web, zone x").await;
        assert_eq!(terminate(rehearsal).await.0, Some(0));
        let stored = (
            scene.shop.get("endpointgroups").await["items"].take(),
            scene.shop.get("services/cart").await,
        );
        assert_eq!(
            (stored.0, &stored.1["metadata"]["annotations"]),
            (json!([]), &json!({ Shop::REQUEST: WEB }))
        );
        let is_empty = std::fs::read_dir(scene.haproxy.folder()).unwrap().next().is_none();
        assert_eq!((is_empty, scene.haproxy.reloads().await), (true, 0));

        scene.haproxy.kill().await;
        scene.shop.service("cart", json!({ Shop::REQUEST: WEB.replace("web", "theirs") })).await;
        let _run = scene.run("--no-leader-election");
        let reports = async |shop: &Shop, words: &str| {
            eventually(words, async || {
                shop.events("cart").await.iter().any(|it| it.starts_with(words))
            })
            .await;
        };
        reports(&scene.shop, "SyncFailed: cannot inspect group theirs: connection failed").await;
        scene.haproxy.restart().await;
        reports(&scene.shop, "NameConflict: port 80 cannot have group theirs").await;
        scene.shop.remove("services/cart").await;
        eventually("the record to go", async || {
            scene.shop.get("endpointgroups/theirs").await.is_null()
        })
        .await;
        assert!(scene.haproxy.command("show backend").await.contains("theirs"));
        assert_eq!(scene.haproxy.reloads().await, 0);
    })
    .await;
}

#[tokio::test]
async fn bad_settings_are_refused_before_it_connects() {
    let folder = tempfile::tempdir().unwrap();
    let start = format!(
        "endpoints --haproxy-socket s --haproxy-config c --haproxy-dir {}",
        folder.path().display()
    );
    for (more, code, why) in [
        ("/missing", 1, "cannot keep HAProxy's groups in"),
        (" --haproxy-server-options check;help", 2, "cannot use the server options"),
        (" --cluster-id A/B", 2, "lower-case letters"),
    ] {
        let run = finish(isolated(KEELWATCH, &format!("{start}{more}"))).await;
        assert!(run.code == Some(code) && run.stderr.contains(why), "{run:?}");
    }
}
