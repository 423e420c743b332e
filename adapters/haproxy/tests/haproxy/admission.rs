//! Members that get traffic before their first check.

use std::slice::from_ref as one;

use keelwatch_testbed::Origin;
use keelwatch_tokio::endpoints::{GroupBackend, Membership};

use crate::rig::*;

/// No server can pass or fail often enough within a test.
const SLOW_CHECKS: &str = "check inter 1h rise 2";

#[tokio::test]
async fn an_admitted_member_serves_at_once_and_across_reloads_and_restarts() {
    let (mut rig, web) = (Rig::with("", SLOW_CHECKS).await, group("web"));
    let ((_ready, ready), (_gated, gated)) = (origin("ready").await, origin("gated").await);
    rig.fill(&web, &[gated]).await;
    rig.admit(&web, one(&ready)).await;
    assert_eq!(rig.members(&web).await[&ready], PRESUMED);
    for step in 0..4 {
        match step {
            1 => rig.haproxy.reload().await,
            2 => rig.backend.create(&group("other"), &zone()).await.unwrap(),
            3 => rig.haproxy.restart().await,
            _ => {}
        }
        assert_eq!(rig.answers().await, ["ready"], "step {step}");
    }
}

#[tokio::test]
async fn admission_ends_waiting_draining_and_maintenance() {
    let (rig, web) = (Rig::with("", SLOW_CHECKS).await, group("web"));
    let (_server, pod) = origin("pod").await;
    let path = format!("web/a:node:{}:127.0.0.1", pod.port().unwrap());
    for before in ["attached", "drained", "drained while down", "reloaded", "in maintenance"] {
        match before {
            "attached" | "drained while down" => rig.fill(&web, one(&pod)).await,
            _ => rig.admit(&web, one(&pod)).await,
        }
        match before {
            "attached" => {}
            "in maintenance" => _ = rig.haproxy.command(&format!("disable server {path}")).await,
            _ => all_done(rig.backend.drain(&web, &zone(), one(&pod)).await.unwrap()),
        }
        if before == "reloaded" {
            rig.haproxy.reload().await;
        }
        assert_eq!(rig.answers().await, [UNAVAILABLE], "{before}");
        rig.admit(&web, one(&pod)).await;
        assert_eq!(rig.answers().await, ["pod"], "{before}");
        rig.haproxy.reload().await;
        assert_eq!(rig.answers().await, ["pod"], "{before}");
        all_done(rig.backend.detach(&web, &zone(), one(&pod)).await.unwrap());
    }
}

#[tokio::test]
async fn its_first_failed_check_takes_it_out_and_another_admission_leaves_it_there() {
    let rig = Rig::with("", "check inter 100ms fall 100000").await;
    let (web, pod) = (group("web"), dead());
    rig.admit(&web, one(&pod)).await;
    rig.wait_for(&pod, UNHEALTHY).await;
    let is_down = async || rig.haproxy.command("show stat -1 4 -1").await.contains(",DOWN,");
    assert!(is_down().await);
    rig.admit(&web, one(&pod)).await;
    assert!(is_down().await);
    assert_eq!(rig.haproxy.log().matches("(leaving forced maintenance)").count(), 1);
}

#[tokio::test]
async fn our_reload_keeps_a_failing_member_out() {
    let rig = Rig::with("", "check inter 100ms rise 100000").await;
    let (web, pod) = (group("web"), dead());
    rig.admit(&web, one(&pod)).await;
    rig.wait_for(&pod, UNHEALTHY).await;
    let _server = Origin::start("pod", format!("{}:{}", pod.address(), pod.port().unwrap())).await;
    for name in ["other", "third"] {
        rig.backend.create(&group(name), &zone()).await.unwrap();
        assert_eq!(rig.answers().await, [UNAVAILABLE]);
    }
}

#[tokio::test]
async fn a_member_that_has_recovered_unseen_stays_in_across_reloads_and_restarts() {
    let mut rig = Rig::with("", "check inter 100ms rise 100000").await;
    let (web, pod) = (group("web"), dead());
    rig.admit(&web, one(&pod)).await;
    rig.wait_for(&pod, UNHEALTHY).await;
    rig.backend.create(&group("other"), &zone()).await.unwrap();
    let _server = Origin::start("pod", format!("{}:{}", pod.address(), pod.port().unwrap())).await;
    let path = format!("web/a:node:{}:{}", pod.port().unwrap(), pod.address());
    rig.haproxy.command(&format!("set server {path} health up")).await;

    rig.haproxy.reload().await;
    assert_eq!(rig.answers().await, ["pod"]);
    rig.haproxy.restart().await;
    assert_eq!(rig.answers().await, ["pod"]);
}

#[tokio::test]
async fn a_drained_member_stays_out_across_reloads_and_restarts() {
    let (mut rig, web) = (Rig::with("", SLOW_CHECKS).await, group("web"));
    let ((_staying, staying), (_leaving, leaving)) =
        (origin("staying").await, origin("leaving").await);
    rig.admit(&web, &[staying, leaving.clone()]).await;
    all_done(rig.backend.drain(&web, &zone(), one(&leaving)).await.unwrap());
    rig.haproxy.reload().await;
    assert_eq!(rig.answers().await, ["staying"]);
    rig.haproxy.restart().await;
    assert_eq!(rig.answers().await, ["staying"]);
    assert_eq!(rig.members(&web).await[&leaving], Membership::Drained);
}

#[tokio::test]
async fn with_the_documented_defaults_a_dead_member_fails_no_request_before_its_check() {
    let manual = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/guides/haproxy.md");
    let manual = std::fs::read_to_string(manual).unwrap();
    let defaults = manual.split("\n\n").find(|part| part.starts_with("defaults\n")).unwrap();
    let (rig, (_server, pod)) = (Rig::with(defaults, SLOW_CHECKS).await, origin("pod").await);
    rig.admit(&group("web"), &[dead(), pod]).await;
    assert_eq!(rig.answers().await, ["pod"]);
}
