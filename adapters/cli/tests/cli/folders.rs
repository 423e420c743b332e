//! `keelwatch mirror --dir`.

mod earlier_runs;
mod formats;
mod scene;
mod tampering;

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::PathBuf;
use std::time::Duration;

use keelwatch_testbed::eventually;

use super::mirroring::mirror;
use super::*;
use scene::{JOURNAL, Scene};

#[tokio::test]
async fn a_restart_rewrites_only_what_changed_and_deletes_only_its_own() {
    let scene = Scene::new("restart", &["changed", "damaged", "deleted", "same"]).await;
    assert_eq!(scene.once("").await.stdout, "");
    assert!(scene.matches(&scene.root).await);
    let metadata = |path: &Path| fs::metadata(path).unwrap();
    let same = scene.widgets.join("same.json");
    let modes = [&scene.root, &scene.widgets, &same, &scene.root.join(JOURNAL)]
        .map(|it| metadata(it).mode() & 0o777);
    assert_eq!(modes, [0o700, 0o700, 0o600, 0o600]);

    let before = metadata(&same);
    let lookalike = fs::read_to_string(&same).unwrap().replace("\"same\"", "\"mine\"");
    fs::write(scene.widgets.join("mine.json"), lookalike).unwrap();
    fs::write(scene.widgets.join("damaged.json"), "{").unwrap();
    scene.admin.label(&scene.path("changed"), "edit", "1").await;
    scene.admin.delete(&scene.path("deleted")).await;
    let lines = scene.once("-o json").await.stdout;
    let lines: Vec<_> =
        lines.lines().map(|line| summary(&serde_json::from_str(line).unwrap())).collect();
    assert!(
        lines.contains(&format!("DELETED {}/v1 Widget deleted stale", scene.group)),
        "{lines:?}"
    );
    assert_eq!(lines.last().unwrap(), &format!("SYNCED {}/v1 Widget 3", scene.group));
    let after = metadata(&same);
    assert_eq!(
        (before.ino(), before.modified().unwrap()),
        (after.ino(), after.modified().unwrap())
    );

    let aside = scene.outside.path().join("mine.json");
    fs::rename(scene.widgets.join("mine.json"), &aside).unwrap();
    assert!(scene.matches(&scene.root).await);
    fs::rename(&aside, scene.widgets.join("mine.json")).unwrap();
    let other_kind = |kind: &str| format!("{kind} --dir {} --prune --once", scene.root.display());
    assert_eq!(finish(mirror(&other_kind("widgetz --timeout 3s")).await).await.code, Some(1));
    assert_eq!(files_in(&scene.widgets).len(), 4, "a typo removes nothing");
    let run = finish(mirror(&other_kind("pc")).await).await;
    assert!(
        run.code == Some(0) && run.stderr.contains("nothing asks for it, removing 3"),
        "{run:?}"
    );
    assert_eq!(files_in(&scene.widgets), ["mine.json"]);
}

#[tokio::test]
async fn a_folder_that_was_written_from_json_is_not_rewritten_from_protobuf() {
    let (admin, folder) = (ControlPlane::shared().await.admin(), tempfile::tempdir().unwrap());
    admin.namespace("templates").await;
    let spec = json!({ "containers": [{ "name": "c", "image": "i", "args": ["a && b <é>", ""] }] });
    let template = json!({ "metadata": { "name": "a" }, "template": { "spec": spec } });
    admin.create("/api/v1/namespaces/templates/podtemplates", template).await;

    let file = folder.path().join("PodTemplate.v1/templates/a.json");
    let written = async |flags: &str| {
        let run = finish(
            mirror(&format!("podtemplates --dir {} --once {flags}", folder.path().display())).await,
        )
        .await;
        assert_eq!(run.code, Some(0), "{run:?}");
        let metadata = fs::metadata(&file).unwrap();
        (metadata.ino(), metadata.modified().unwrap())
    };
    assert_eq!(written("--no-protobuf").await, written("").await);
}

#[tokio::test]
async fn every_legal_name_gets_its_own_file() {
    let (admin, folder) = (ControlPlane::shared().await.admin(), tempfile::tempdir().unwrap());
    admin.namespace("names").await;
    let long = "x".repeat(252);
    let mut names = ["a:b", "a_b", "A:b", "role", "Role", ".hidden", "...", "a b\n\\é", "-rf"]
        .map(String::from)
        .to_vec();
    names.extend([format!("{long}a"), format!("{long}b")]);
    for name in &names {
        admin.create_named("/apis/rbac.authorization.k8s.io/v1/namespaces/names/roles", name).await;
    }
    let run =
        finish(mirror(&format!("roles --dir {} --once", folder.path().display())).await).await;
    assert_eq!(run.code, Some(0), "{run:?}");

    let roles = folder.path().join("Role.v1.rbac.authorization.k8s.io/names");
    let name_in = |file: &String| {
        read_json(roles.join(file))["metadata"]["name"].as_str().unwrap().to_owned()
    };
    let mut found: Vec<_> = files_in(&roles).iter().map(name_in).collect();
    let without_case: std::collections::BTreeSet<_> =
        files_in(&roles).iter().map(|it| it.to_lowercase()).collect();
    found.sort();
    names.sort();
    assert_eq!((without_case.len(), found), (names.len(), names));
}

#[tokio::test]
async fn a_folder_that_is_foreign_in_use_or_too_new_is_refused() {
    let scene = Scene::new("refused", &["a"]).await;
    let is_refused = async |cause: &str| {
        let run = finish(scene.mirror("--once").await).await;
        assert!(
            run.code == Some(1) && run.stderr.contains(cause) && run.stderr.contains("new/mirror"),
            "{run:?}"
        );
    };
    fs::create_dir_all(&scene.root).unwrap();
    fs::write(scene.root.join(".notes"), "mine").unwrap();
    is_refused("it is not empty, and no mirror made it").await;
    assert_eq!(fs::read_dir(&scene.root).unwrap().count(), 1);
    fs::remove_file(scene.root.join(".notes")).unwrap();

    let mut first = Running::start(scene.mirror("").await);
    first.reports("ready").await;
    is_refused("in use by another mirror").await;
    first.child.kill().await.unwrap();

    let journal = fs::read_to_string(scene.root.join(JOURNAL)).unwrap();
    for (text, cause) in [
        (journal.replace("\"version\":2", "\"version\":3"), "it has format 3"),
        (format!("{journal}<<<<<<< HEAD\n"), "line 4 of .keelwatch-mirror is damaged"),
        (String::new(), "is not the journal of a mirror"),
    ] {
        fs::write(scene.root.join(JOURNAL), text).unwrap();
        is_refused(cause).await;
    }
    assert_eq!(files_in(&scene.widgets), ["a.json"]);
}

#[tokio::test]
async fn what_is_in_the_way_is_reported_and_left_alone() {
    let scene = Scene::new("in-the-way", &[]).await;
    scene.once("").await;
    let elsewhere = scene.outside.path().join("elsewhere");
    fs::create_dir(&elsewhere).unwrap();
    symlink(&elsewhere, &scene.widgets).unwrap();
    scene.admin.create_widget(&scene.group, "a", json!({})).await;
    let run = finish(scene.mirror("--once --timeout 8s").await).await;
    assert!(run.code == Some(1) && run.stderr.contains("is not a folder; move it away"), "{run:?}");
    assert_eq!(files_in(&elsewhere), [""; 0]);

    fs::remove_file(&scene.widgets).unwrap();
    fs::create_dir(&scene.widgets).unwrap();
    fs::write(scene.widgets.join("a.json"), "mine").unwrap();
    scene.admin.create_widget(&scene.group, "b", json!({})).await;
    let mut run = Running::start(scene.mirror("").await);
    run.reports("a.json: the mirror's journal does not list what is there").await;
    assert_eq!(
        (files_in(&scene.widgets).len(), fs::read(scene.widgets.join("a.json")).unwrap()),
        (2, b"mine".into())
    );
    fs::remove_file(scene.widgets.join("a.json")).unwrap();
    eventually("the retry", async || scene.matches(&scene.root).await).await;
}

#[tokio::test]
async fn a_checkout_is_made_private_and_its_unlisted_copies_are_taken_back() {
    let scene = Scene::new("checkout", &[]).await;
    fs::create_dir_all(scene.root.join("lost+found")).unwrap();
    scene.once("").await;
    let committed = fs::read(scene.root.join(JOURNAL)).unwrap();
    scene.admin.create_widget(&scene.group, "a", json!({})).await;
    scene.once("").await;
    fs::write(scene.root.join(JOURNAL), committed).unwrap();
    fs::set_permissions(&scene.root, fs::Permissions::from_mode(0o755)).unwrap();

    scene.once("").await;
    scene.admin.delete(&scene.path("a")).await;
    scene.once("").await;
    assert_eq!(
        (files_in(&scene.root).len(), fs::metadata(&scene.root).unwrap().mode() & 0o777),
        (0, 0o700)
    );
}

#[tokio::test]
async fn kill_9_during_churn_leaves_whole_files_and_loses_nothing() {
    let scene = Scene::new("killed", &[]).await;
    let churn = async {
        for edit in 0..600 {
            let name = format!("w{}", edit * 7 % 40);
            match scene.admin.status_of(&scene.path(&name)).await {
                Some(404) => {
                    scene
                        .admin
                        .create_widget(&scene.group, &name, json!({ "text": "x".repeat(50_000) }))
                        .await
                }
                _ if edit % 3 == 0 => scene.admin.delete(&scene.path(&name)).await,
                _ => drop(scene.admin.label(&scene.path(&name), "edit", &edit.to_string()).await),
            }
        }
    };
    let kills = async {
        for round in 0..10 {
            let mut run = Running::start(scene.mirror("").await);
            run.reports("synced").await;
            tokio::time::sleep(Duration::from_millis(round * round * 4)).await;
            run.child.kill().await.unwrap();
            for file in files_in(&scene.root) {
                assert_eq!(read_json(scene.root.join(file))["kind"], "Widget");
            }
        }
    };
    tokio::join!(churn, kills);
    scene.once("").await;
    assert!(scene.matches(&scene.root).await && !files_in(&scene.root).is_empty());
    assert_eq!(fs::read_dir(&scene.root).unwrap().count(), 2, "the journal and the kind");
}

#[tokio::test]
async fn a_closed_pipe_does_not_cut_the_folder_short() {
    let scene = Scene::new("piped", &["a"]).await;
    let Running { child, stdout, stderr } = Running::start(scene.mirror("--once -o json").await);
    drop(stdout);
    assert_eq!(end_of(child, stderr).await.0, Some(0));
    assert_eq!(files_in(&scene.widgets), ["a.json"]);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_full_disk_is_retried_and_loses_nothing() {
    let scene = Scene::new("full", &["a", "b"]).await;
    let disk = scene.outside.path();
    let script = r#"mount -t tmpfs -o size=256k none "$0" && exec "$@""#;
    let (mut command, inner) =
        (isolated("unshare", "--map-root-user --mount sh -c"), scene.mirror("").await);
    command
        .env("PATH", "/usr/bin:/bin")
        .args([script.as_ref(), disk.as_os_str(), KEELWATCH.as_ref()])
        .args(inner.as_std().get_args());
    let child = command.spawn().expect("this test needs `unshare`, from util-linux");
    let mut run = Running::of(child);
    run.reports("ready").await;
    let seen_inside = |path: &Path| {
        PathBuf::from(format!("/proc/{}/root{}", run.child.id().unwrap(), path.display()))
    };
    let (filler, root, a) = (
        seen_inside(&disk.join("filler")),
        seen_inside(&scene.root),
        seen_inside(&scene.widgets.join("a.json")),
    );

    assert_eq!(
        fs::write(&filler, vec![1; 1 << 20]).unwrap_err().kind(),
        std::io::ErrorKind::StorageFull
    );
    let old = read_json(&a);
    scene.admin.patch(&scene.path("a"), json!({ "spec": { "text": "x".repeat(50_000) } })).await;
    run.reports("No space left on device").await;
    scene.admin.create_widget(&scene.group, "c", json!({})).await;
    scene.admin.delete(&scene.path("b")).await;
    assert_eq!(read_json(&a), old);

    fs::remove_file(filler).unwrap();
    eventually("the folder to catch up", async || scene.matches(&root).await).await;
}
