use keelwatch_kube::{LeaderElection, LeaseConfig};

use super::*;

#[tokio::test]
async fn a_lease_is_written_as_client_go_reads_it_and_keeps_other_fields() {
    let plane = ControlPlane::shared().await;
    let (admin, leases) = (plane.admin(), "/apis/coordination.k8s.io/v1/namespaces/leases/leases");
    admin.namespace("leases").await;
    let brisk = LeaseConfig::new(
        Duration::from_secs(600),
        Duration::from_secs(300),
        Duration::from_millis(100),
    );
    let contend = |name| {
        let election = LeaderElection::new(plane.client(&User::admin()), "leases", "one");
        election.identity(name).config(brisk.clone().unwrap()).start()
    };
    let first = contend("first");
    patiently("the lease", first.while_leading(async {})).await.unwrap();
    let acquired = admin.label(&format!("{leases}/one"), "kept", "yes").await["spec"].clone();
    eventually("a renewal", async || {
        let spec = admin.get(&format!("{leases}/one")).await["spec"].clone();
        assert_eq!(
            (&spec["acquireTime"], &spec["leaseTransitions"]),
            (&acquired["acquireTime"], &json!(0))
        );
        spec["renewTime"] != acquired["renewTime"]
    })
    .await;

    let second = contend("second");
    eventually("the standby to look", async || second.holder().as_deref() == Some("first")).await;
    assert!(first.is_leader() && !second.is_leader());
    first.release().await;
    patiently("the lease", second.while_leading(async {})).await.unwrap();
    let lease = admin.get(&format!("{leases}/one")).await;
    let spec = &lease["spec"];
    assert_eq!(
        json!([
            spec["holderIdentity"],
            spec["leaseDurationSeconds"],
            spec["leaseTransitions"],
            lease["metadata"]["labels"]
        ]),
        json!(["second", 600, 1, { "kept": "yes" }])
    );
}

#[tokio::test]
async fn a_candidate_without_permission_says_what_to_grant() {
    let plane = ControlPlane::shared().await;
    let candidate = LeaderElection::new(plane.client(&plane.new_user()), "default", "one").start();
    eventually("a failure", async || candidate.failure().is_some()).await;
    assert!(
        candidate.failure().unwrap().message().ends_with("grant get, create and update on leases")
    );
}
