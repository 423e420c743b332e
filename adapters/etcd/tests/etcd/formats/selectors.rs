//! The same selector, given to the API server and to us.

use http::Method;

use super::*;

/// The names that `selector` selects, which both sides agree on. `None` if both refuse it.
async fn agreed(
    (admin, etcd): (&Admin, &Etcd),
    all: &Identity,
    parameter: &str,
    selector: &str,
) -> Option<Vec<String>> {
    let query = String::from_iter(form_urlencoded::byte_serialize(selector.as_bytes()));
    let path = format!("{}?{parameter}={query}", path_of(all));
    let theirs = match admin.request(Method::GET, &path, &Value::Null).await {
        Ok(list) => {
            let names = members(&list["items"]).iter().map(|it| text(&it["metadata"]["name"]));
            Some(Vec::from_iter(names.map(String::from)))
        }
        Err(kube::Error::Api(status)) if status.code == 400 => None,
        Err(error) => panic!("{selector:?}: {error}"),
    };
    let selection = match parameter {
        "labelSelector" => select(all).labels(selector),
        _ => Layout::default().select(&all.clone().with_fields(selector)),
    };
    let mut ours = None;
    if let Ok(selection) = selection {
        let (objects, _) = stored(etcd, selection).await.unwrap();
        ours = Some(Vec::from_iter(objects.iter().map(|it| it.metadata().name().to_owned())));
    }
    assert_eq!(ours, theirs, "{selector:?}");
    ours
}

fn label_selectors() -> Vec<String> {
    #[rustfmt::skip]
    let chosen = [
        "", " ", "a", "!a", "! a", "!!a", "!", "a=b", "a==b", "a===b", "a= =b", "a!=b", "a! =b",
        "!a=b", "a=", "a!=", "a=,n", "a,", ",a", "a,,n", "a b", "a=b c", "a=(b)", "a=!b", "=b",
        "a in (b,in)", "a in(b)", "a in b", "ain(b)", "a inb", "a IN (b)", "a in (b", "a in (b))",
        "a in ((b))", "a in (b c)", "a in (b)n", "a in", "a notin (b)", "a not in (b)", "a in ()",
        "a notin ()", "a in (,)", "a in (b,)", "a in (,b)", "a in (b,,in)", "a in (b,,)",
        "a in (,,)", "a in (,,,)", "a in (b, ,)", "a in (b,,,in)", "in", "!in", "in in (in)",
        "notin notin (notin)", "a=in", "n>5", "n<10", "n>05", "n>-1", "n>+1", "n>", "n>b", "n>=5",
        "n>1.5", "n>9223372036854775807", "n>9223372036854775808", "n<>5", "x.io/a=B_c.d", "X.io/a",
        "x_y/a", "x..io/a", "x-.io/a", "/a", "x.io/", "x/y/a", "-a", "a-", "a=-b", "a=b/c", "é",
        "a=é", "a=\"b\"", "\ta\r\n=\tb\n", "a\u{c}=b", "a=b\u{c}", "\u{c}", "a\u{b}", "a\u{a0}",
    ];
    let mut selectors = Vec::from(chosen.map(String::from));
    for extra in [0, 1] {
        let (word, domain) = ("w".repeat(63 + extra), "d".repeat(253 + extra));
        selectors.extend([format!("!{word}"), format!("a!={word}"), format!("!{domain}/a")]);
    }
    selectors
}

#[tokio::test]
async fn label_selectors_select_and_fail_as_the_servers_do() {
    let plane = ControlPlane::shared().await;
    let (admin, all) = (plane.admin(), built_in("configmaps").with_namespace("label-selectors"));
    let collection = admin.namespace("label-selectors").await;
    for (name, labels) in [
        ("bare", json!({})),
        ("empty", json!({ "a": "", "n": "" })),
        ("five", json!({ "a": "b", "n": "5" })),
        ("keywords", json!({ "a": "in", "in": "in", "notin": "notin", "n": "b" })),
        ("ten", json!({ "x.io/a": "B_c.d", "n": "010" })),
    ] {
        admin.create(&collection, json!({ "metadata": { "name": name, "labels": labels } })).await;
    }
    let mut outcomes = std::collections::BTreeSet::new();
    for selector in label_selectors() {
        outcomes.insert(agreed((&admin, &etcd_of(plane)), &all, "labelSelector", &selector).await);
    }
    assert!(outcomes.contains(&None) && outcomes.len() > 10, "{outcomes:?}");
}

#[tokio::test]
async fn field_selectors_select_and_fail_as_the_servers_do() {
    let plane = ControlPlane::shared().await;
    let (admin, all) = (plane.admin(), built_in("roles").with_namespace("field-selectors"));
    admin.namespace("field-selectors").await;
    for name in ["a", "b", r"c,d=e\"] {
        admin.create_named(&path_of(&all), name).await;
    }
    for (selector, count) in [
        ("metadata.name=a", Some(1)),
        ("metadata.name==a,", Some(1)),
        ("metadata.name!=a", Some(2)),
        ("metadata.name=a,metadata.name=b", Some(0)),
        (r"metadata.name=c\,d\=e\\", Some(1)),
        ("metadata.name!=", Some(3)),
        ("metadata.namespace=field-selectors,,metadata.name!=b", Some(2)),
        ("metadata.namespace!=field-selectors", Some(0)),
        ("metadata.name", None),
        ("metadata.name =a", None),
        ("metadata.name!==a", None),
        ("metadata.name=a=b", None),
        (r"metadata.name=\a", None),
        (r"metadata.name=a\", None),
        ("metadata.uid=a", None),
    ] {
        let names = agreed((&admin, &etcd_of(plane)), &all, "fieldSelector", selector).await;
        assert_eq!(names.map(|names| names.len()), count, "{selector}");
    }
}
