use std::fs;

use super::*;

#[tokio::test]
async fn kubeconfigs_are_merged_as_kubectl_does() {
    let plane = ControlPlane::shared().await;
    let maps = plane.admin().namespace("merged").await;
    plane.admin().create_named(&maps, "found").await;
    let folder = tempfile::tempdir().unwrap();
    let context = json!({ "name": "other", "context": { "cluster": "test", "user": "test", "namespace": "merged" } });
    fs::write(folder.path().join("extra"), json!({ "contexts": [context] }).to_string()).unwrap();

    let files = [
        folder.path().join("missing"),
        plane.kubeconfig(&User::admin()),
        folder.path().join("extra"),
    ];
    let mut command = watch("cm --context other --once");
    command.env("KUBECONFIG", std::env::join_paths(files).unwrap());
    let run = finish(command).await;
    assert!(run.code == Some(0) && run.stdout.contains("found"), "{run:?}");
}

#[tokio::test]
async fn a_kubeconfig_problem_says_what_to_fix_and_shows_no_token() {
    let folder = tempfile::tempdir().unwrap();
    let with_user = |user: Value| {
        let contexts = json!([{ "name": "only", "context": { "cluster": "c", "user": "u" } }]);
        let clusters = json!([{ "name": "c", "cluster": { "server": "http://127.0.0.1:1" } }]);
        json!({ "contexts": contexts, "clusters": clusters, "users": [{ "name": "u", "user": user }] }).to_string()
    };
    let plugin = json!({ "exec": { "command": "/bin/sh", "args": ["-c", "echo s3cret; exit 1"] } });
    let slow_plugin =
        json!({ "exec": { "command": "/bin/sh", "args": ["-c", "exec /bin/sleep 5 2>&-"] } });
    let proxy = r#""proxy-url":"socks4://me:s3cret@127.0.0.1:1","server""#;
    let with_proxy = with_user(json!({})).replace(r#""server""#, proxy);
    for (contents, arguments, message) in [
        (None, "pods", "pass --kubeconfig FILE or set KUBECONFIG"),
        (None, "pods --kubeconfig nowhere", "cannot read the kubeconfig nowhere"),
        (
            Some("users:\n- user: {token: s3cret}\n  name: [".into()),
            "pods",
            "not a valid kubeconfig: fix line 3",
        ),
        (
            Some(with_user(json!({}))),
            "pods",
            "no current context; pass --context with one of: only",
        ),
        (Some(with_user(json!({}))), "pods --context typo", "no context \"typo\""),
        (Some(with_user(plugin)), "pods --context only", "credential plugin works"),
        (Some(with_user(slow_plugin)), "pods --context only --timeout 1s", "has not finished"),
        (Some(with_user(json!({ "token": "s3cret\nb" }))), "pods --context only", "a line break"),
        (
            Some(with_user(json!({ "token": "s3cret\n" }))),
            "pods --context only --timeout 1s",
            "not synced",
        ),
        (Some(with_proxy), "pods --context only", "must be http, https or socks5"),
    ] {
        let (mut command, path) = (watch(arguments), folder.path().join("kubeconfig"));
        if let Some(contents) = contents {
            fs::write(&path, contents).unwrap();
            command.env("KUBECONFIG", path);
        }
        let run = finish(command).await;
        assert!(run.code == Some(1) && run.stderr.contains(message), "{run:?}");
        assert!(!run.stderr.contains("s3cret"), "{run:?}");
    }
}

#[tokio::test]
async fn bad_arguments_are_refused_before_connecting() {
    for (arguments, message) in [
        ("pods/web-1", "a kind has no '/'"),
        ("pods -n ../kube-system", "a namespace has"),
        ("pods --timeout 30", "unit"),
        ("pods -o yaml", "table, json, none"),
    ] {
        let run = finish(watch(arguments)).await;
        assert!(run.code == Some(2) && run.stderr.contains(message), "{run:?}");
    }
}
