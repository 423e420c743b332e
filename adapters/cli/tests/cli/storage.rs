//! `watch --etcd`.

use keelwatch_testbed::Etcd;

use super::*;

#[tokio::test]
async fn the_flags_of_etcd_go_with_etcd_alone() {
    for (arguments, cause) in [
        ("pods --cacert ca.crt", "--etcd <URL>"),
        ("pods --etcd-prefix /other", "--etcd <URL>"),
        ("pods --etcd 127.0.0.1:1 --context test", "cannot be used with"),
    ] {
        let run = finish(watch(arguments)).await;
        assert!(run.code == Some(2) && run.stderr.contains(cause), "{run:?}");
    }
}

#[tokio::test]
async fn a_cluster_is_seen_while_its_api_server_is_down() {
    let mut plane = ControlPlane::start(&[]).await;
    let admin = plane.admin();
    let map =
        json!({ "metadata": { "name": "a", "labels": { "app": "x" } }, "data": { "k": "shown" } });
    let maps = admin.namespace("shop").await;
    let map = admin.create(&maps, map).await;
    admin.create_named(&maps, "unlabelled").await;
    admin.label("/api/v1/namespaces/shop", "app", "x").await;
    admin.define_widgets("example.io").await;
    admin.create_widget("example.io", "w", json!({ "size": 3 })).await;
    let widget = admin.label("/apis/example.io/v1/widgets/w", "app", "x").await;
    plane.kill_api_server();
    let watch = |arguments| watch(&format!("{arguments} -l app=x --etcd {}", plane.etcd().url()));

    let run = finish(watch("cm,ns --once")).await;
    let rows = run.stdout.lines().skip(1).map(|row| Vec::from_iter(row.split_whitespace()));
    let mut rows = Vec::from_iter(rows.map(|cells| cells[..cells.len() - 1].join(" ")));
    rows.sort();
    assert_eq!(rows, ["ADDED ConfigMap shop a -", "ADDED Namespace - shop Active"]);
    assert!(run.code == Some(0) && run.stdout.ends_with("s\n"), "{run:?}");

    let line = Running::start(watch("configmaps -n shop -o json")).json().await;
    assert_eq!(line, json!({ "type": "ADDED", "object": map }));

    // A ConfigMap named b with the label, and with a field 15.
    let fields = b"\x0a\x12\x0a\x01b\x1a\x03new\x5a\x08\x0a\x03app\x12\x01x\x78\x01";
    let newer = [b"k8s\0\x0a\x0f\x0a\x02v1\x12\x09ConfigMap\x12\x16", &fields[..]].concat();
    plane.etcd().put("/registry/configmaps/new/b", &newer).await;
    assert_eq!(Running::start(watch("cm -n new -o json")).json().await["incomplete"], true);
    assert!(finish(watch("cm -n new --once")).await.stdout.contains("(incomplete)"));

    // Widgets have no namespace, which only their definition tells.
    let mut run = Running::start(watch("widgets.example.io -n shop -o json"));
    assert_eq!(run.json().await, json!({ "type": "ADDED", "object": widget }));
    assert_eq!(run.lines(1).await, ["SYNCED example.io/v1 Widget 1"]);
    plane.etcd().put("/registry/example.io/widgets/bad", b"\x1b[2J").await;
    run.reports("/registry/example.io/widgets/bad at revision").await;
    plane.etcd().delete("/registry/example.io/widgets/w").await;
    assert_eq!(run.lines(1).await, ["DELETED example.io/v1 Widget w"]);
}

#[tokio::test]
async fn certificates_and_a_user_come_from_etcdctls_flags_or_variables() {
    let etcd = Etcd::with_tls().await;
    let thing =
        json!({ "apiVersion": "example.io/v1", "kind": "Thing", "metadata": { "name": "a" } });
    etcd.put("/other/example.io/things/a", thing.to_string().as_bytes()).await;
    etcd.admit_only("reader", "s3cret", "/other/example.io/things/").await;
    let address = etcd.tls_url().trim_start_matches("https://");
    let base = format!("things.example.io --etcd {address} --etcd-prefix other --once -o json");

    let (mut by_flags, mut by_variables) = (watch(&base), watch(&base));
    by_flags.args(["--etcd-user", "reader:s3cret"]).env("ETCDCTL_PASSWORD", "another's");
    by_variables.env("ETCDCTL_USER", "reader").env("ETCDCTL_PASSWORD", "s3cret");
    for (flag, file) in [("cacert", "server.crt"), ("cert", "client.crt"), ("key", "client.key")] {
        by_flags.arg(format!("--{flag}")).arg(etcd.file(file));
        by_variables.env(format!("ETCDCTL_{}", flag.to_uppercase()), etcd.file(file));
    }
    for command in [by_flags, by_variables] {
        let run = finish(command).await;
        assert!(run.code == Some(0) && run.stdout.contains(r#""kind":"Thing""#), "{run:?}");
        assert!(run.stderr.contains("cannot read its CRD") && !run.stderr.contains("s3cret"));
    }
}

#[tokio::test]
async fn a_mistake_is_named() {
    for (arguments, cause) in [
        ("poods", "poods is no built-in kind (did you mean pods?)"),
        ("deploymnts.apps", "(did you mean deployments.apps?)"),
        ("pods --cacert nowhere", "cannot read --cacert nowhere"),
        ("pods --cert /dev/null", "--cert and --key go together"),
        ("pods --etcd-user root", "--etcd-user needs a password"),
        ("pods --field-selector spec.nodeName=a", "only the API server can select"),
        ("things.example.io --etcd 127.0.0.1:2 --timeout 2s", "connection failed: 127.0.0.1:1: "),
        ("pods -l a=b=c", "fix the label selector"),
        ("pods --timeout 2s", "pods: connection failed: 127.0.0.1:1: "),
    ] {
        let run = finish(watch(&format!("{arguments} --etcd 127.0.0.1:1"))).await;
        assert!(run.code == Some(1) && run.stderr.contains(cause), "{run:?}");
    }
}
