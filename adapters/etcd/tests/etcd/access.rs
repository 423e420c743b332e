//! Endpoints, certificates and users.

use std::fs::read;

use super::*;

/// What one attempt at each member comes to.
async fn attempt(builder: EtcdBuilder, selection: Selection) -> Result<String, Failure> {
    let mut watch =
        open(&builder.build().unwrap(), selection, Config::default().backoff(None)).await;
    next(&mut watch).await.unwrap().map(|event| summary(&event))
}

#[tokio::test]
async fn each_side_of_tls_checks_the_other() {
    let server = Server::with_tls().await;
    put(&server, "a").await;
    let file = |name: &str, suffix| read(server.file(&format!("{name}.{suffix}"))).unwrap();
    let trusting = |name| Etcd::builder([server.tls_url()]).authority(file(name, "crt"));
    let as_holder =
        |builder: EtcdBuilder, name| builder.identity(file(name, "crt"), file(name, "key"));

    let outcome = attempt(as_holder(trusting("server"), "client"), things()).await;
    assert_eq!(outcome.unwrap(), "ADDED a@2");
    for refused in [
        as_holder(trusting("stranger"), "client"),
        as_holder(trusting("server"), "stranger"),
        trusting("server"),
    ] {
        let failure = attempt(refused, things()).await.unwrap_err();
        assert_eq!(failure.kind(), FailureKind::Connection);
        assert!(failure.message().to_lowercase().contains("certificate"), "{failure}");
    }
}

#[tokio::test]
async fn a_user_reads_what_it_was_granted() {
    let server = Server::start(&["--bcrypt-cost=4"]).await;
    put(&server, "a").await;
    let as_reader = |password| Etcd::builder([server.url()]).user("reader", password);
    assert_eq!(attempt(as_reader("unneeded"), things()).await.unwrap(), "ADDED a@2");

    server.admit_only("reader", "s3cret", THINGS).await;
    assert_eq!(attempt(as_reader("s3cret"), things()).await.unwrap(), "ADDED a@2");
    let resumed = Config::default().revision(1).backoff(None);
    let mut watch = open(&as_reader("s3cret").build().unwrap(), things(), resumed).await;
    assert_eq!(take(&mut watch, 1).await, ["ADDED a@2"]);

    let everything = Selection::new(Range::prefix("/registry/").unwrap());
    for (builder, selection, kind) in [
        (as_reader("s3cret"), everything, FailureKind::Forbidden),
        (as_reader("s3cret-misspelt"), things(), FailureKind::Unauthorized),
        (Etcd::builder([server.url()]), things(), FailureKind::Unauthorized),
    ] {
        let shown = format!("{builder:?}");
        let failure = attempt(builder, selection).await.unwrap_err();
        assert_eq!(failure.kind(), kind, "{failure}");
        assert!(!format!("{shown}{failure:?}").contains("s3cret"));
    }
}

#[tokio::test]
async fn a_user_logs_in_again_when_a_restart_has_voided_its_token() {
    let mut server = Server::start(&["--bcrypt-cost=4"]).await;
    put(&server, "a").await;
    server.admit_only("reader", "s3cret", THINGS).await;
    let etcd = Etcd::builder([server.url()]).user("reader", "s3cret").build().unwrap();
    let mut watch = open(&etcd, things(), Config::default().backoff(Some(quick_retries()))).await;
    assert_eq!(take(&mut watch, 1).await, ["ADDED a@2"]);
    await_watches(&server, 1).await;

    server.kill();
    server.restart().await;
    await_watches(&server, 1).await;
}

#[test]
fn impossible_settings_are_refused_with_the_cause() {
    let one = |url| Etcd::builder([url]);
    let pem = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    for (builder, cause) in [
        (Etcd::builder([""; 0]), "at least one endpoint"),
        (one("127.0.0.1"), "https://HOST:PORT"),
        (one("unix:///run/etcd.sock"), "https://HOST:PORT"),
        (one("http://127.0.0.1:1/v3"), "https://HOST:PORT"),
        (one("http://root:s3cret@127.0.0.1:1"), "cannot hold a user or password"),
        (one("127.0.0.1:1").authority("s3cret"), "no certificate in PEM"),
        (one("http://127.0.0.1:1").authority(pem), "would not use the certificates"),
        (one("127.0.0.1:1").authority(pem).identity(pem, "s3cret"), "cannot use the certificates"),
    ] {
        let message = builder.build().unwrap_err().to_string();
        assert!(message.contains(cause) && !message.contains("s3cret"), "{message}");
    }
}
