//! Wrong settings, and an HAProxy that is not there.

use std::fs;

use keelwatch_haproxy::{BuildError, Haproxy};
use keelwatch_tokio::endpoints::{FailureKind, GroupBackend, Outcome};

use crate::rig::*;

#[test]
fn bad_settings_are_refused_and_nothing_is_written() {
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("master.sock");
    let builder = Haproxy::builder(&socket, folder.path());
    let (long, wordy) = ("x".repeat(1001), "x ".repeat(57));
    for options in [
        "check\nx",
        "check;x",
        "check <<",
        "a#b",
        "a\\",
        "'",
        "$X",
        "id 1",
        "track a/b",
        &long,
        &wordy,
    ] {
        let result = builder.clone().server_options(options).build();
        assert!(matches!(result, Err(BuildError::Options { .. })), "{options}");
    }
    builder.build().unwrap();
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);

    fs::write(folder.path().join("file"), "").unwrap();
    fs::create_dir(folder.path().join("it's")).unwrap();
    for name in ["missing", "file", "it's"] {
        let error = Haproxy::builder(&socket, folder.path().join(name)).build().unwrap_err();
        assert!(matches!(error, BuildError::Folder { .. }) && error.to_string().contains(name));
    }
}

#[tokio::test]
async fn every_call_says_so_when_haproxy_is_down() {
    let (mut rig, web, pods) = (Rig::start().await, group("web"), [dead()]);
    rig.fill(&web, &pods).await;
    rig.haproxy.kill().await;
    let (files, backend) = (rig.files(), &rig.backend);
    let failures = [
        backend.inspect(&web).await.unwrap_err(),
        backend.create(&group("new"), &zone()).await.unwrap_err(),
        backend.attach(&web, &zone(), &pods).await.unwrap_err(),
        backend.drain(&web, &zone(), &pods).await.unwrap_err(),
        backend.detach(&web, &zone(), &pods).await.unwrap_err(),
    ];
    for failure in failures {
        assert_eq!(failure.kind(), FailureKind::Connection);
        assert!(failure.message().contains("master.sock: Connection refused"), "{failure}");
    }
    assert!(backend.delete(&web).await.unwrap_err().to_string().contains("see that HAProxy runs"));
    assert_eq!(rig.files(), files);
    rig.haproxy.restart().await;
    assert_eq!(rig.members(&web).await.len(), 1);
}

#[tokio::test]
async fn the_wrong_socket_or_program_is_named() {
    let (rig, web) = (Rig::start().await, group("web"));
    let backend =
        Haproxy::builder(rig.haproxy.admin_socket(), rig.haproxy.folder()).build().unwrap();
    let failure = backend.inspect(&web).await.unwrap_err();
    assert!(failure.message().contains("is a stats socket"), "{failure}");

    let backend = builder(&rig.haproxy).program(rig.haproxy.folder().join("none")).build().unwrap();
    let failure = backend.create(&web, &zone()).await.unwrap_err();
    assert!(failure.message().contains("cannot run"), "{failure}");
    assert_eq!(rig.files(), [].into());
}

#[tokio::test]
async fn options_that_haproxy_refuses_never_reach_a_fragment() {
    let (rig, web, pods) = (Rig::start().await, group("web"), [dead(), dead()]);
    rig.fill(&web, &pods[..1]).await;
    let backend = builder(&rig.haproxy).server_options("check nonsense").build().unwrap();
    let outcomes = backend.attach(&web, &zone(), &pods).await.unwrap();
    let [Outcome::Done, Outcome::Failed(failure)] = &outcomes[..] else { panic!("{outcomes:?}") };
    assert!(failure.message().contains("unknown keyword 'nonsense'"), "{failure}");
    rig.haproxy.reload().await;
    assert_eq!(rig.members(&web).await.len(), 1);
}

#[tokio::test]
async fn the_admin_socket_can_be_named_and_must_exist() {
    let (rig, web) = (Rig::start().await, group("web"));
    let named = builder(&rig.haproxy).admin_socket(rig.haproxy.admin_socket()).build().unwrap();
    named.create(&web, &zone()).await.unwrap();

    let config = fs::read_to_string(rig.haproxy.config()).unwrap();
    fs::write(rig.haproxy.config(), config.replace("level admin", "level user")).unwrap();
    rig.haproxy.reload().await;
    let failure = rig.backend.inspect(&web).await.unwrap_err();
    assert!(failure.message().contains("add `stats socket"), "{failure}");
}
