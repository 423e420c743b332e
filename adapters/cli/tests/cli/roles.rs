//! The commands under the roles that the manual gives, set up with kubectl as it says.

use keelwatch_testbed::{Admin, Proxy, eventually, http_get, program};
use tokio::io::AsyncWriteExt;

use super::*;

const SYNC_SET: &str = "
apiVersion: syncset.gatekeeper.sh/v1alpha1
kind: SyncSet
metadata: {name: maps}
spec:
  gvks: [{group: '', version: v1, kind: ConfigMap}]
";

const CONFIG: &str = "
apiVersion: config.gatekeeper.sh/v1alpha1
kind: Config
metadata: {name: config, namespace: gatekeeper-system}
spec:
  match: [{processes: [sync], excludedNamespaces: [kube-*]}]
  readiness: {statsEnabled: true}
";

pub(crate) async fn kubectl(plane: &ControlPlane, arguments: &str, input: &str) -> String {
    let (mut command, cache) =
        (isolated(program("kubectl"), arguments), tempfile::tempdir().unwrap());
    command.env("KUBECONFIG", plane.kubeconfig(&User::admin())).env("HOME", cache.path());
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
    let output = patiently("kubectl", child.wait_with_output()).await.unwrap();
    assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Creates the roles in the manual's section on `command`.
pub(crate) async fn create_documented_roles(plane: &ControlPlane, command: &str) {
    let manual = manual("reference/permissions");
    let (_, section) = manual.split_once(&format!("## `{command}`")).unwrap();
    let yaml = section.split("```").nth(1).unwrap().strip_prefix("yaml").unwrap();
    kubectl(plane, "create -f -", yaml).await;
}

async fn bind(plane: &ControlPlane, user: &User, class: &str, name: &str) {
    bind_in(plane, user, class, name, "gatekeeper-system").await;
}

pub(crate) async fn bind_in(
    plane: &ControlPlane,
    user: &User,
    class: &str,
    name: &str,
    namespace: &str,
) {
    let binding = format!("create {class}binding {name} --{class} {name} --user {}", user.name());
    kubectl(plane, &format!("{binding} -n {namespace}"), "").await;
}

async fn install_crds(plane: &ControlPlane) {
    let crds = finish(isolated(KEELWATCH, "crds mirror")).await;
    let others = finish(isolated(KEELWATCH, "crds endpoints")).await.stdout
        + &finish(isolated(KEELWATCH, "crds fleet-hub")).await.stdout;
    assert_eq!(crds.stdout.clone() + &others, finish(isolated(KEELWATCH, "crds")).await.stdout);
    kubectl(plane, "create -f -", &crds.stdout).await;
    kubectl(plane, "wait --for condition=Established -f -", &crds.stdout).await;
}

#[tokio::test]
async fn watch_needs_only_its_role() {
    let plane = ControlPlane::shared().await;
    let user = plane.new_user();
    create_documented_roles(plane, "watch").await;
    bind(plane, &user, "clusterrole", "keelwatch-watch").await;
    let arguments = "configmaps deployments.apps -A --once --timeout 60s";
    let run = finish(watch_with(&plane.kubeconfig(&user), arguments)).await;
    assert!(run.code == Some(0) && run.stdout.contains("ConfigMap"), "{run:?}");
}

#[tokio::test]
async fn mirror_follows_crds_and_roles_as_they_come_and_go() {
    let plane = ControlPlane::start(&[]).await;
    let (admin, user, folder) = (plane.admin(), plane.new_user(), tempfile::tempdir().unwrap());
    let (maps, proxy) =
        (admin.namespace("gatekeeper-system").await, Proxy::start(&plane, &user).await);
    admin.create_named(&maps, "a").await;
    create_documented_roles(&plane, "mirror").await;
    bind(&plane, &user, "clusterrole", "keelwatch-mirror").await;
    let mirror = |more: &str| {
        mirror_with(proxy.kubeconfig(), &format!("--dir {} {more}", folder.path().display()))
    };
    let comes_to_hold = async |names: &[&str]| {
        let paths: Vec<_> = names
            .iter()
            .map(|name| format!("ConfigMap.v1/gatekeeper-system/{name}.json"))
            .collect();
        eventually(&format!("{names:?}"), async || files_in(folder.path()) == paths).await;
    };

    let mut run = Running::start(mirror("--listen 127.0.0.1:0"));
    let address = run.reports("listening on ").await.replace("listening on http://", "");
    run.reports("nothing asks for any kind yet").await;
    install_crds(&plane).await;
    run.reports("until the Config can be read").await;
    kubectl(&plane, "apply -f -", SYNC_SET).await;
    kubectl(&plane, "apply -f -", CONFIG).await;
    assert_eq!(files_in(folder.path()), [""; 0], "the Config might exclude anything");
    bind(&plane, &user, "role", "keelwatch-mirror").await;
    run.reports("excluded namespaces: [kube-*]").await;
    comes_to_hold(&["a"]).await;

    kubectl(&plane, "delete clusterrolebinding keelwatch-mirror", "").await;
    let as_user = Admin::new(plane.client(&user));
    eventually("RBAC to notice", async || as_user.status_of(&maps).await == Some(403)).await;
    // The server checks a permission only when a watch opens. Further cuts would lengthen the
    // backoff, and could break the very request that is refused.
    proxy.cut();
    let mut last_status = String::new();
    eventually("the revocation to be reported", async || {
        let text = http_get(&address, "/status").await.1;
        let status: Value = serde_json::from_str(&text).unwrap();
        if text != std::mem::replace(&mut last_status, text.clone()) {
            println!("{text}");
        }
        // The cut also breaks the Config's watch, which is then listed as a source too.
        let mut sources = status["mirror"]["sources"].as_array().unwrap().iter();
        let source = sources.find(|source| source["name"] == "SyncSet/maps").unwrap();
        source["errors"][0]["failure"].as_str().is_some_and(|it| it.starts_with("forbidden"))
    })
    .await;
    admin.create_named(&maps, "b").await;
    assert_eq!(http_get(&address, "/readyz").await.0, 200);

    // Neither this process nor the next takes what it cannot read for absent.
    run.child.kill().await.unwrap();
    let blind = finish(mirror("--once --timeout 8s")).await;
    assert!(blind.code == Some(1) && blind.stderr.contains("\n  SyncSets: forbidden"), "{blind:?}");
    comes_to_hold(&["a"]).await;

    let run = Running::start(mirror(""));
    bind(&plane, &user, "clusterrole", "keelwatch-mirror").await;
    comes_to_hold(&["a", "b"]).await;
    kubectl(&plane, "delete crd syncsets.syncset.gatekeeper.sh", "").await;
    comes_to_hold(&[]).await;
    drop(run);

    let too_long = json!({ "spec": { "match": [{ "processes": ["*"], "excludedNamespaces": ["x".repeat(256), "kube-*"] }] } });
    admin
        .patch(
            "/apis/config.gatekeeper.sh/v1alpha1/namespaces/gatekeeper-system/configs/config",
            too_long,
        )
        .await;
    let malformed = finish(mirror("--once")).await;
    assert!(
        malformed.code == Some(1)
            && malformed.stderr.contains("incomplete:\n  Config/config: malformed"),
        "{malformed:?}"
    );

    kubectl(&plane, "delete rolebinding keelwatch-mirror -n gatekeeper-system", "").await;
    let unsure = finish(mirror("cm --once --timeout 8s")).await;
    assert!(
        unsure.code == Some(1) && unsure.stderr.contains("until the Config can be read"),
        "{unsure:?}"
    );
    assert_eq!(files_in(folder.path()), [""; 0], "the Config might exclude anything");
    assert_eq!(
        finish(mirror("cm --no-gatekeeper --exclude-namespace kube-* --once")).await.code,
        Some(0)
    );
    comes_to_hold(&["a", "b"]).await;
}
