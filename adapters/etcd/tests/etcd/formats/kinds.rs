//! The table of built-in kinds, and the keys of all kinds.

use keelwatch_core::Key;
use keelwatch_core::discovery::Kind;
use ring::digest::{SHA256, digest};

use super::*;

/// Each built-in kind that can be watched, in its preferred version, with its discovery entry.
async fn served(admin: &Admin) -> Vec<(ResourceType, Value)> {
    let own = "labelSelector=kube-aggregator.kubernetes.io/automanaged=onstart";
    let services = admin.get(&format!("/apis/apiregistration.k8s.io/v1/apiservices?{own}")).await;
    let groups = members(&services["items"]).iter().map(|it| text(&it["spec"]["group"]));
    let mut kinds = Vec::new();
    // The aggregator does not register itself.
    for group in std::collections::BTreeSet::from_iter(groups.chain(["apiregistration.k8s.io"])) {
        let listing = if group.is_empty() {
            admin.get("/api/v1").await
        } else {
            let preferred = &admin.get(&format!("/apis/{group}")).await["preferredVersion"];
            admin.get(&format!("/apis/{}", text(&preferred["groupVersion"]))).await
        };
        let version = text(&listing["groupVersion"]).rsplit('/').next().unwrap();
        for entry in members(&listing["resources"]) {
            if members(&entry["verbs"]).contains(&"watch".into()) {
                let (kind, plural) = (text(&entry["kind"]), text(&entry["name"]));
                kinds.push((ResourceType::new(group, version, kind, plural), entry.clone()));
            }
        }
    }
    assert!(kinds.len() > 50, "{kinds:?}");
    kinds
}

#[tokio::test]
async fn the_built_ins_are_what_the_server_serves() {
    let (served, ours) = (served(&ControlPlane::shared().await.admin()).await, built_ins());
    for (resource, entry) in &served {
        let categories = members(&entry["categories"]).iter().map(text);
        let expected = Kind::new(resource.clone(), entry["namespaced"] == true)
            .with_singular(text(&entry["singularName"]))
            .with_short_names(members(&entry["shortNames"]).iter().map(text))
            .with_categories(categories.filter(|name| *name == "all"));
        assert_eq!(ours.resolve(&resource.to_string().parse().unwrap()), Ok(expected));
    }
    // A catalog shows all its kinds in no other way.
    assert_eq!(format!("{ours:?}").matches("namespaced:").count(), served.len());
}

#[tokio::test]
async fn few_built_ins_are_stored_in_another_version_than_they_are_served_in() {
    let mut converted = Vec::new();
    for (resource, entry) in served(&ControlPlane::shared().await.admin()).await {
        let name = format!("{}/{}/{}", resource.group(), resource.version(), resource.kind());
        let hash = BASE64_STANDARD.encode(&digest(&SHA256, name.as_bytes()).as_ref()[..8]);
        if entry["storageVersionHash"] != hash {
            converted.push(resource.to_string());
        }
    }
    let documented = [
        "customresourcedefinitions.v1.apiextensions.k8s.io",
        "events.v1.events.k8s.io",
        "deviceclasses.v1.resource.k8s.io",
        "resourceclaims.v1.resource.k8s.io",
        "resourceclaimtemplates.v1.resource.k8s.io",
        "resourceslices.v1.resource.k8s.io",
        "volumeattributesclasses.v1.storage.k8s.io",
    ];
    assert_eq!(converted, documented);
}

/// The server fails on an object, rather than not finding it, once we spoil the key that we
/// believe is its own.
async fn assert_keys_are_the_servers(plane: &ControlPlane, layout: Layout) {
    let (admin, etcd) = (plane.admin(), etcd_of(plane));
    let mut identities =
        vec![Identity::new(ResourceType::new("keys.io", "v1", "Widget", "widgets"))];
    admin.define_widgets("keys.io").await;
    for (resource, entry) in served(&admin).await {
        let identity = Identity::new(resource);
        let is_namespaced = entry["namespaced"] == true;
        identities.push(if is_namespaced { identity.with_namespace("default") } else { identity });
    }

    for identity in identities {
        let path = format!("{}/spoilt", path_of(&identity));
        let selection = layout.select(&identity).unwrap();
        let key = format!("{}spoilt", selection.range());
        assert_eq!(admin.status_of(&path).await, Some(404), "{path}");
        plane.etcd().put(&key, b"k8s\0\xff").await;
        assert_eq!(admin.status_of(&path).await, Some(500), "{path} is not at {key}");

        let named = layout.select(&identity.clone().with_fields("metadata.name=spoilt")).unwrap();
        let surviving = Config::default().survive_bad_values(true);
        let (events, _) = initial_events(&etcd, named, surviving).await.unwrap();
        let [Event::Unreadable(value)] = &events[..] else { panic!("{path}: {events:?}") };
        let name = Key::namespaced(identity.namespace().unwrap_or_default(), "spoilt");
        assert_eq!(selection.unreadable(value).key(), Some(&name));
        plane.etcd().delete(&key).await;
    }
}

#[tokio::test]
async fn every_kind_is_at_the_servers_key() {
    assert_keys_are_the_servers(encrypting_plane().await, Layout::default()).await;
}

#[tokio::test]
async fn every_kind_is_at_the_servers_key_under_another_prefix() {
    let plane = ControlPlane::start(&["--watch-cache=false", "--etcd-prefix=cluster/one/"]).await;
    assert_keys_are_the_servers(&plane, Layout::new("cluster/one/")).await;
}
