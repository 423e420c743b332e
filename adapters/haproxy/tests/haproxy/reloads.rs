//! What reloads and restarts keep.

use std::collections::BTreeMap;
use std::fs;
use std::slice::from_ref as one;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use keelwatch_testbed::{Origin, eventually, http_answer};
use keelwatch_tokio::endpoints::{FailureKind, Group, GroupBackend, Membership};

use crate::rig::*;

#[tokio::test]
async fn creating_a_group_keeps_the_members_and_traffic_of_another() {
    let (rig, web) = (Rig::start().await, group("web"));
    let ((_first, first), (_second, second)) = (origin("first").await, origin("second").await);
    let (_leaving, leaving) = origin("leaving").await;
    rig.fill(&web, &[first.clone(), second.clone(), leaving.clone(), dead()]).await;
    all_done(rig.backend.drain(&web, &zone(), one(&leaving)).await.unwrap());
    rig.wait_for(&first, HEALTHY).await;
    rig.wait_for(&second, HEALTHY).await;

    let is_over = AtomicBool::new(false);
    let load = async {
        let mut answers = BTreeMap::<_, usize>::new();
        for _ in (0..50_000).take_while(|_| !is_over.load(Ordering::Relaxed)) {
            *answers.entry(http_answer(rig.frontend, "/").await).or_default() += 1;
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        answers
    };
    let changes = async {
        for name in ["b", "c", "d"] {
            rig.backend.create(&group(name), &zone()).await.unwrap();
        }
        rig.backend.delete(&group("b")).await.unwrap();
        rig.haproxy.reload().await;
        is_over.store(true, Ordering::Relaxed);
    };
    let (answers, ()) = tokio::join!(load, changes);
    assert_eq!(Vec::from_iter(answers.keys()), ["first", "second"], "{answers:?}");
    assert_eq!(rig.haproxy.reloads().await, 6);
    let members = rig.members(&web).await;
    assert_eq!((members.len(), members[&leaving]), (4, Membership::Drained));
}

#[tokio::test]
async fn dead_and_draining_servers_get_nothing_across_reloads_and_restarts() {
    // After a reload, most of them wait seconds for their first check.
    let (mut rig, web) = (Rig::with("", "check inter 4s rise 1").await, group("web"));
    let ((_live, live), (_leaving, leaving)) = (origin("live").await, origin("leaving").await);
    let dead = Vec::from_iter(dead_addresses().take(5).map(at));
    rig.fill(&web, &[&dead[..], &[live.clone(), leaving.clone()]].concat()).await;
    rig.wait_for(&live, HEALTHY).await;
    all_done(rig.backend.drain(&web, &zone(), &[leaving.clone(), dead[0].clone()]).await.unwrap());

    for step in 0..4 {
        match step {
            1 => rig.haproxy.reload().await,
            2 => rig.backend.create(&group("other"), &zone()).await.unwrap(),
            3 => rig.haproxy.restart().await,
            _ => {}
        }
        assert_eq!(rig.answers().await, ["live"], "step {step}");
        let members = rig.members(&web).await;
        assert!(dead.iter().all(|it| members[it] != HEALTHY), "{members:?}");
        assert_eq!([members[&leaving], members[&dead[0]]], [Membership::Drained; 2]);
    }

    all_done(rig.backend.attach(&web, &zone(), &[leaving.clone(), dead[0].clone()]).await.unwrap());
    rig.wait_for(&leaving, HEALTHY).await;
    rig.wait_for(&dead[0], UNHEALTHY).await;
    assert_eq!(rig.answers().await, ["leaving", "live"]);
}

#[tokio::test]
async fn our_reload_keeps_health_that_no_inspection_has_seen() {
    let (rig, web) = (Rig::with("", "check inter 1h").await, group("web"));
    let ((_up, up), (_down, down)) = (origin("up").await, origin("down").await);
    rig.fill(&web, &[up.clone(), down]).await;
    let port = up.port().unwrap();
    rig.haproxy.command(&format!("set server web/a:node:{port}:127.0.0.1 health up")).await;
    rig.backend.create(&group("other"), &zone()).await.unwrap();
    assert_eq!(rig.answers().await, ["up"]);
}

#[tokio::test]
async fn inspection_writes_nothing_until_it_is_in_charge() {
    let (rig, web, pod) = (Rig::start().await, group("web"), dead());
    let reader = builder(&rig.haproxy).build().unwrap();
    assert!(reader.inspect(&web).await.unwrap().is_empty());
    assert_eq!(fs::read_dir(rig.haproxy.folder()).unwrap().count(), 0);

    rig.fill(&web, one(&pod)).await;
    let files = rig.files();
    let _server = Origin::start("pod", format!("{}:{}", pod.address(), pod.port().unwrap())).await;
    let is_healthy =
        async || reader.inspect(&web).await.unwrap().members().any(|it| it.2 == HEALTHY);
    eventually("the check to pass", is_healthy).await;
    assert_eq!(rig.files(), files);
    reader.take_charge();
    reader.inspect(&web).await.unwrap();
    assert_eq!(rig.files()["web.state"], "1\n");
}

#[tokio::test]
async fn a_restart_with_an_empty_folder_is_noticed_and_repaired() {
    let (mut rig, web, (_server, pod)) = (Rig::start().await, group("web"), origin("pod").await);
    rig.fill(&web, one(&pod)).await;
    rig.haproxy.restart_empty().await;
    assert!(rig.backend.inspect(&web).await.unwrap().is_empty());
    let failure = rig.backend.attach(&web, &zone(), one(&pod)).await.unwrap_err();
    assert_eq!(failure.kind(), FailureKind::NotFound);
    rig.fill(&web, one(&pod)).await;
    rig.wait_for(&pod, HEALTHY).await;
    assert_eq!(rig.answers().await, ["pod"]);
}

#[tokio::test]
async fn create_loads_a_fragment_that_the_worker_lacks() {
    let (mut rig, web, (_server, pod)) = (Rig::start().await, group("web"), origin("pod").await);
    rig.fill(&web, one(&pod)).await;
    let fragment = &rig.files()["web.cfg"];
    rig.haproxy.restart_empty().await;
    rig.write("web.cfg", fragment);
    assert!(rig.backend.inspect(&web).await.unwrap().is_empty());
    rig.backend.create(&web, &zone()).await.unwrap();
    rig.wait_for(&pod, HEALTHY).await;
}

#[tokio::test]
async fn a_running_group_whose_fragment_is_gone_is_still_ours() {
    let (rig, web, (_server, pod)) = (Rig::start().await, group("web"), origin("pod").await);
    rig.fill(&web, one(&pod)).await;
    rig.wait_for(&pod, HEALTHY).await;
    let (files, path) = (rig.files(), rig.haproxy.folder().join("web.cfg"));
    fs::remove_file(&path).unwrap();

    let stranger = Group::new("other", claim("web"));
    assert_eq!(
        rig.backend.create(&stranger, &zone()).await.unwrap_err().kind(),
        FailureKind::Foreign
    );
    assert!(rig.backend.inspect(&web).await.unwrap().is_empty());
    rig.backend.create(&web, &zone()).await.unwrap();
    assert_eq!((rig.files(), rig.haproxy.reloads().await), (files, 1));
    assert_eq!(rig.answers().await, ["pod"]);

    // As after a process was killed between removing the fragment and reloading.
    fs::remove_file(&path).unwrap();
    rig.backend.delete(&web).await.unwrap();
    assert!(!rig.haproxy.command("show backend").await.contains("web"));
    assert_eq!(rig.files(), [].into());
}

#[tokio::test]
async fn a_fragment_that_has_drifted_from_the_worker_is_put_right() {
    let (rig, web, pods) = (Rig::start().await, group("web"), [dead(), dead()]);
    rig.fill(&web, &pods[..1]).await;
    let outdated = &rig.files()["web.cfg"];
    rig.fill(&web, &pods[1..]).await;
    all_done(rig.backend.detach(&web, &zone(), &pods[..1]).await.unwrap());
    rig.write("web.cfg", outdated);
    for _ in 0..2 {
        assert_eq!(Vec::from_iter(rig.members(&web).await.into_keys()), pods[1..]);
        rig.haproxy.reload().await;
    }
}

#[tokio::test]
async fn what_is_reported_done_outlasts_reloads_that_race_with_it() {
    let (rig, web) = (Rig::with("", "check inter 1h").await, group("web"));
    rig.backend.create(&web, &zone()).await.unwrap();
    let (mut done, is_over) = (Vec::new(), AtomicBool::new(false));
    let attaching = async {
        for pod in
            dead_addresses().take(400).take_while(|_| !is_over.load(Ordering::Relaxed)).map(at)
        {
            match rig.backend.attach(&web, &zone(), one(&pod)).await {
                Ok(outcomes) => {
                    all_done(outcomes);
                    done.push(pod);
                }
                Err(failure) => {
                    assert_eq!(failure.kind(), FailureKind::Connection, "{failure}");
                    rig.haproxy.worker().await;
                }
            }
        }
    };
    let reloading = async {
        for _ in 0..8 {
            tokio::time::sleep(Duration::from_millis(30)).await;
            rig.haproxy.reload().await;
        }
        is_over.store(true, Ordering::Relaxed);
    };
    tokio::join!(attaching, reloading);
    let members = rig.members(&web).await;
    assert!(done.iter().all(|pod| matches!(members.get(pod), Some(Membership::Attached(_)))));
    assert!(!rig.haproxy.command("show stat -1 4 -1").await.contains(",UP"));
}
