//! The manual's Deployment. No kubelet runs here, so the test plays its part.

use super::roles::{create_documented_roles, kubectl};
use super::*;

const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/default/deployments/keelwatch-fleet-hub";
const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/default/leases/keelwatch-fleet-hub";

#[tokio::test]
async fn the_documented_deployment_is_accepted_and_its_replicas_hand_over() {
    let plane = ControlPlane::start(&[]).await;
    let (admin, folder) = (plane.admin(), tempfile::tempdir().unwrap());
    admin
        .label("/api/v1/namespaces/default", "pod-security.kubernetes.io/warn", "restricted")
        .await;
    kubectl(&plane, "create -f -", &finish(isolated(KEELWATCH, "crds fleet-hub")).await.stdout)
        .await;
    create_documented_roles(&plane, "fleet-hub").await;
    let manual = manual("guides/deployment");
    for yaml in manual.split("```").filter_map(|block| block.strip_prefix("yaml")) {
        kubectl(&plane, "apply --validate=strict --warnings-as-errors -f -", yaml).await;
    }

    let pod = admin.get(DEPLOYMENT).await["spec"]["template"]["spec"].take();
    let (account, container) = (pod["serviceAccountName"].as_str().unwrap(), &pod["containers"][0]);
    let (mut config, kubeconfig) =
        (read_json(plane.kubeconfig(&User::admin())), folder.path().join("config"));
    config["users"][0]["user"]["token"] =
        kubectl(&plane, &format!("create token {account}"), "").await.into();
    std::fs::write(&kubeconfig, config.to_string()).unwrap();

    let port = &container["ports"][0];
    let arguments =
        Vec::from_iter(container["args"].as_array().unwrap().iter().flat_map(Value::as_str));
    let (arguments, listen) = (arguments.join(" "), format!("--listen=:{}", port["containerPort"]));
    assert!(arguments.contains(&listen), "{arguments}");
    let start_replica = async || {
        let mut command = isolated(KEELWATCH, &arguments.replace(&listen, "--listen=127.0.0.1:0"));
        command.env("KUBECONFIG", &kubeconfig);
        let mut replica = Running::start(command);
        let address = replica.reports("listening on ").await.replace("listening on http://", "");
        for probe in ["livenessProbe", "readinessProbe"].map(|name| &container[name]["httpGet"]) {
            let path = probe["path"].as_str().unwrap();
            assert_eq!(probe["port"], port["name"]);
            eventually(path, async || http_get(&address, path).await.0 == 200).await;
        }
        replica
    };
    let holder = async || admin.get(LEASE).await["spec"]["holderIdentity"].take();

    let old = start_replica().await;
    eventually("the Lease", async || admin.status_of(LEASE).await != Some(404)).await;
    let (first, mut new) = (holder().await, start_replica().await);
    assert_eq!(holder().await, first, "a standby is ready without leading");
    assert_eq!(terminate(old).await.0, Some(0));
    assert_ne!(holder().await, first, "the Lease is freed, not left to run out");
    new.reports("leading").await;
}
