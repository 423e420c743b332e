//! Which keys hold a kind, and what may be at them.

use keelwatch_wire::storage::built_ins;

use super::*;

fn built_in(name: &str) -> Identity {
    Identity::new(built_ins().resolve(&name.parse().unwrap()).unwrap().resource().clone())
}

#[track_caller]
fn assert_prefix(selection: Selection, prefix: &str) {
    assert_eq!(selection.range(), &Range::prefix(prefix).unwrap());
}

fn refusal(selection: &Selection, key: &str, value: impl AsRef<[u8]>) -> Option<String> {
    judge(selection, &Codec::default(), key, value).map(Option::unwrap).err()
}

#[test]
fn a_built_in_is_under_its_plural_with_some_exceptions() {
    for (name, folder) in [
        ("po", "pods"),
        ("deploy", "deployments"),
        ("roles", "roles"),
        ("events.events.k8s.io", "events"),
        ("nodes", "minions"),
        ("rc", "controllers"),
        ("ingresses", "ingress"),
        ("svc", "services/specs"),
        ("endpoints", "services/endpoints"),
        ("crd", "apiextensions.k8s.io/customresourcedefinitions"),
        ("apiservices", "apiregistration.k8s.io/apiservices"),
    ] {
        assert_prefix(select(&built_in(name)), &format!("/registry/{folder}/"));
    }
    let alpha = ResourceType::new("certificates.k8s.io", "v1alpha1", "Novelty", "novelties");
    assert_prefix(select(&Identity::new(alpha)), "/registry/novelties/");
}

#[test]
fn a_custom_resource_is_under_its_group_whatever_it_is_called() {
    assert_prefix(select(&widgets()), "/registry/example.io/widgets/");
    for (group, plural) in [("longhorn.io", "nodes"), ("gateway.networking.k8s.io", "gateways")] {
        let identity =
            Identity::new(ResourceType::new(group, "v1", "K", plural)).with_namespace("ns");
        assert_prefix(select(&identity), &format!("/registry/{group}/{plural}/ns/"));
    }
}

#[test]
fn the_root_can_be_changed_and_its_slashes_do_not_matter() {
    for (prefix, root) in [("/k8s.io", "/k8s.io/"), ("a//b/", "/a/b/"), ("/", "/"), ("", "/")] {
        let layout = Layout::new(prefix);
        assert_prefix(layout.select(&built_in("nodes")).unwrap(), &format!("{root}minions/"));
        assert_prefix(layout.select(&widgets()).unwrap(), &format!("{root}example.io/widgets/"));
    }
}

#[test]
fn a_name_narrows_the_range_to_one_key_where_the_key_is_known() {
    let named = |identity: Identity| select(&identity.with_fields("metadata.name=a"));
    let key = |key| Range::key(key).unwrap();
    assert_eq!(named(built_in("nodes")).range(), &key("/registry/minions/a"));
    assert_eq!(named(roles().with_namespace("ns")).range(), &key("/registry/roles/ns/a"));
    assert_prefix(named(roles()), "/registry/roles/");
    assert_prefix(named(widgets()), "/registry/example.io/widgets/");
    assert_prefix(select(&built_in("nodes").with_fields("metadata.name!=a")), "/registry/minions/");
}

#[test]
fn what_would_reach_other_keys_is_rejected() {
    assert_says(rejection(&built_in("nodes").with_namespace("ns")), "in no namespace");
    assert_says(rejection(&roles().with_namespace("a/b")), "cannot be part of a key");
    for (group, plural) in [("", ""), ("", "services/specs"), ("a/b", "things")] {
        let identity = Identity::new(ResourceType::new(group, "v1", "K", plural));
        assert_says(rejection(&identity), "cannot be part of a key");
    }
}

#[test]
fn a_value_at_the_key_of_another_object_is_bad() {
    let selection = select(&roles());
    for value in [protobuf_role(), json_role().to_string().into()] {
        assert_eq!(refusal(&selection, "/registry/roles/ns/a", &value), None);
        for path in ["ns/b", "other/a", "a", "/ns/a", "ns/a/", "ns//a", ""] {
            let reason = refusal(&selection, &format!("/registry/roles/{path}"), &value);
            assert_eq!(reason.unwrap(), "it holds ns/a, which belongs at another key");
        }
    }
    let (nodes, node) = (select(&built_in("nodes")), r#"{"metadata":{"name":"a"}}"#);
    assert_eq!(refusal(&nodes, "/registry/minions/a", node), None);
    assert_says(refusal(&nodes, "/registry/minions//a", node).unwrap(), "another key");
}

#[test]
fn a_value_at_the_key_of_another_built_in_kind_is_bad() {
    let config_maps = built_in("configmaps");
    for identity in [config_maps.clone(), config_maps.with_metadata_only(true)] {
        let reason = refusal(&select(&identity), "/registry/configmaps/ns/a", protobuf_secret());
        assert_eq!(reason.as_deref(), Some("its kind is Secret, not ConfigMap"));
    }
}

#[test]
fn a_version_that_needs_conversion_is_bad_unless_any_will_do() {
    let key = "/registry/example.io/widgets/a";
    let value = r#"{"apiVersion":"example.io/v2","metadata":{"name":"a"}}"#;
    let reason = refusal(&select(&widgets()), key, value).unwrap();
    assert_says(&reason, "stored as example.io/v2");
    assert_says(&reason, "ask for the stored version");
    assert_says(&reason, "only the API server can convert it to example.io/v1");

    let lenient = Layout::default().any_version(true).select(&widgets()).unwrap();
    let widget = judge(&lenient, &Codec::default(), key, value).unwrap().unwrap();
    assert_eq!(json_of(&widget)["apiVersion"], "example.io/v2");
}
