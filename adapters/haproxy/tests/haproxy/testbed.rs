//! The test support that these tests and the end-to-end ones rest on.

use std::net::TcpListener;
use std::slice::from_ref as one;

use keelwatch_testbed::{Origin, eventually, http_answer, in_network_namespace};

use crate::rig::*;

#[cfg(target_os = "linux")]
#[tokio::test]
async fn traffic_reaches_a_pods_address_in_a_network_namespace() {
    in_network_namespace(async {
        let (rig, server) = (Rig::start().await, Origin::start("pod", "198.18.0.7:80").await);
        rig.fill(&group("web"), &[at(server.address())]).await;
        rig.wait_for(&at(server.address()), HEALTHY).await;
        assert_eq!(rig.answers().await, ["pod"]);
    })
    .await;
}

#[cfg(target_os = "linux")]
#[test]
fn a_namespace_in_which_no_test_ran_is_a_failure() {
    let run = || tokio::runtime::Runtime::new().unwrap().block_on(in_network_namespace(async {}));
    let thread = std::thread::Builder::new().name("nonesuch".into()).spawn(run).unwrap();
    let message = thread.join().unwrap_err().downcast::<String>().unwrap();
    assert!(message.contains("no test named nonesuch"), "{message}");
}

#[tokio::test]
async fn old_and_new_workers_end_with_the_testbed() {
    let (rig, (server, pod)) = (Rig::start().await, origin("pod").await);
    rig.fill(&group("web"), one(&pod)).await;
    rig.wait_for(&pod, HEALTHY).await;
    let (frontend, request) = (rig.frontend, tokio::spawn(http_answer(rig.frontend, "/hold")));
    server.gate().reached().await;
    rig.haproxy.reload().await;
    drop(rig);
    assert_eq!(request.await.unwrap(), "no response");
    eventually("the frontend's port to be free", async || TcpListener::bind(frontend).is_ok())
        .await;
}
