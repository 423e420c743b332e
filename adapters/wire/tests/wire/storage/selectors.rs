//! Which objects are wanted.

use super::*;

/// The names of the sample widgets that `selection` wants, joined.
fn wanted(selection: &Selection) -> String {
    let samples = [
        ("x", "a", json!({}), json!({ "size": "s", "count": 3, "on": true })),
        ("x", "b", json!({ "app": "cart", "n": "5" }), json!({ "size": "a,b=c\\", "on": false })),
        ("y", "c", json!({ "app": "till", "n": "10", "x.io/in": "in" }), json!({ "size": null })),
        ("y", "d", json!({ "app": "", "n": "many" }), json!("no object")),
    ];
    let names = samples.into_iter().filter_map(|(namespace, name, labels, spec)| {
        let metadata = json!({ "namespace": namespace, "name": name, "labels": labels });
        let value = json!({ "metadata": metadata, "spec": spec }).to_string();
        let key = format!("/registry/example.io/widgets/{namespace}/{name}");
        judge(selection, &Codec::default(), &key, value).unwrap().map(|_| name)
    });
    names.collect()
}

#[test]
fn labels_select() {
    for (selector, names) in [
        (" ", "abcd"),
        ("app", "bcd"),
        ("! app", "a"),
        ("app=cart", "b"),
        (" app == cart ", "b"),
        ("app!=cart", "acd"),
        ("app=", "d"),
        ("app in (cart, till)", "bc"),
        ("app in(cart,)", "bd"),
        ("app in ()", "d"),
        ("app notin (cart,till)", "ad"),
        ("n>5", "c"),
        ("n<10", "b"),
        ("x.io/in in (in)", "c"),
        ("app in (cart,till),n!=5,app", "c"),
    ] {
        assert_eq!(wanted(&everything().labels(selector).unwrap()), names, "{selector}");
    }
}

#[test]
fn malformed_label_selectors_are_rejected() {
    let long = "a".repeat(64);
    for selector in [
        ",",
        "a,",
        "=b",
        "!",
        "!a=b",
        "a b",
        "a=b c",
        "a===b",
        "a in b",
        "a in (b",
        "a in (b))",
        "a in (b,,)",
        "a inn (b)",
        "a>",
        "a>b",
        "a>-1",
        "a>=1",
        "-a",
        "a=b-",
        "/a",
        "A.io/a",
        "a/b/c",
        "é",
        "a\u{c}=b",
        &long,
        &format!("a={long}"),
    ] {
        assert_says(rejection(&widgets().with_labels(selector)), "fix the label selector");
    }
}

#[test]
fn fields_select() {
    for (selector, names) in [
        ("metadata.name=a", "a"),
        ("metadata.name!=a,metadata.namespace==x,", "b"),
        ("metadata.namespace=", ""),
        ("spec.size=s", "a"),
        ("spec.size!=s", "bcd"),
        ("spec.size=", "cd"),
        (r"spec.size=a\,b\=c\\,spec.on=false", "b"),
        ("spec.count=3,spec.on=true", "a"),
    ] {
        assert_eq!(wanted(&select(&widgets().with_fields(selector))), names, "{selector}");
    }
}

#[test]
fn a_field_is_found_whatever_else_is_in_the_object() {
    let (selection, key) =
        (select(&widgets().with_fields("spec.size=s")), "/registry/example.io/widgets/a");
    let deep = "[".repeat(500) + &"]".repeat(500);
    for (size, is_wanted) in [("s", true), ("m", false)] {
        let value =
            format!(r#"{{"metadata":{{"name":"a"}},"spec":{{"d":{deep},"size":"{size}"}}}}"#);
        assert_eq!(judge(&selection, &Codec::default(), key, value).unwrap().is_some(), is_wanted);
    }
}

#[test]
fn malformed_field_selectors_are_rejected() {
    for selector in ["a", "=b", "a =b", "a=b=c", "a!==b", r"a=b\", r"a=\b", "a in (b)"] {
        assert_says(rejection(&widgets().with_fields(selector)), "fix the field selector");
    }
}

#[test]
fn of_the_fields_in_built_in_bodies_only_a_namespaces_phase_selects() {
    let pods = Identity::new(crate::pods()).with_fields("status.phase=Running");
    assert_says(rejection(&pods), "only the API server can select");

    let namespaces = Identity::new(ResourceType::new("", "v1", "Namespace", "namespaces"));
    let active = namespaces.with_fields("status.phase=Active");
    for selection in [select(&active), select(&active.with_metadata_only(true))] {
        for phase in ["Active", "Terminating"] {
            let fields = [nested(1, &[field(1, "a")]), nested(3, &[field(1, phase)])];
            let value = protobuf("v1", "Namespace", &fields);
            let found = judge(&selection, &Codec::default(), "/registry/namespaces/a", value);
            assert_eq!(found.unwrap().is_some(), phase == "Active");
        }
    }
}

#[test]
fn selectors_and_predicates_must_all_hold_and_a_panic_is_no_match() {
    let selection = select(&widgets().with_fields("metadata.name!=b")).labels("app").unwrap();
    assert_eq!(wanted(&selection), "cd");
    let numbered = |it: &Object| it.metadata().label("n").unwrap().parse::<u8>().unwrap() > 0;
    assert_eq!(wanted(&selection.filter(numbered)), "c");
}

#[test]
fn only_a_selection_that_can_leave_something_out_is_filtered() {
    assert!(!select(&roles().with_namespace("ns").with_metadata_only(true)).is_filtered());
    assert!(select(&roles().with_labels("app")).is_filtered());
    assert!(select(&roles().with_fields("metadata.name!=a")).is_filtered());
    assert!(everything().filter(|_| true).is_filtered());
}
