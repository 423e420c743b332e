//! Corners of a CRD's schema, each with a definition of its own.

use serde_json::{Value, json};

use super::pair::*;

/// Defines a `Widget` with one version for each set of top-level properties, and stores the first.
struct Widgets {
    pair: Pair,
    group: String,
}

impl Widgets {
    async fn define(case: &str, versions: &[Value]) -> Self {
        let widgets = Self { pair: Pair::new(case).await, group: format!("{case}.keelwatch.test") };
        let mut crd = widget_crd(&widgets.group);
        let version = |(number, properties): (u32, &Value)| {
            json!({
                "name": format!("v{number}"), "served": true, "storage": number == 1,
                "subresources": { "status": {} },
                "schema": { "openAPIV3Schema": { "type": "object", "properties": properties } },
            })
        };
        crd["spec"]["versions"] = (1..).zip(versions).map(version).collect();
        for side in &widgets.pair.sides {
            let (code, reply) = side.raw(&post(CRDS, crd.clone())).await;
            assert_eq!(code, 201, "{reply}");
        }
        widgets.pair.until(&get(&widgets.all("v1")), |code, _| code == 200).await;
        widgets
    }

    fn all(&self, version: &str) -> String {
        self.pair.path(&format!("{}/{version}", self.group), "widgets")
    }

    fn named(&self, name: &str, spec: Value) -> Value {
        object(&format!("{}/v1", self.group), "Widget", name, json!({ "spec": spec }))
    }

    async fn create(&mut self, code: u16, name: &str, spec: Value) -> Value {
        self.pair.expect(code, post(&self.all("v1"), self.named(name, spec))).await
    }
}

fn with_spec(properties: Value) -> Value {
    json!({ "spec": { "type": "object", "properties": properties } })
}

#[tokio::test]
async fn a_whole_float_is_stored_as_an_integer_and_resending_it_counts_unless_applied() {
    let schema = with_spec(json!({
        "ratio": { "type": "number" },
        "count": { "type": "integer", "enum": [2] },
        "scale": { "type": "number", "default": 3.0 },
    }));
    let mut widgets = Widgets::define("floats", &[schema]).await;
    let spec = json!({ "ratio": 1.0, "count": 2.0 });
    let created = widgets.create(201, "a", spec.clone()).await;
    assert_eq!(created["spec"], json!({ "ratio": 1, "count": 2, "scale": 3 }));

    let (one, wanted) = (format!("{}/a", widgets.all("v1")), widgets.named("a", spec));
    let patch = |spec| merge(&one, json!({ "spec": spec })).query("fieldManager=other");
    for (request, generation) in [
        (patch(json!({ "ratio": 1 })), 1),
        (patch(json!({ "scale": null })), 1),
        (patch(json!({ "ratio": 1.0 })), 2),
        (patch(json!({ "ratio": 1.0 })).query("dryRun=All"), 3),
        (apply(&one, "applier", wanted), 2),
    ] {
        let written = widgets.pair.expect(200, request).await;
        assert_eq!(written["metadata"]["generation"], generation);
    }
}

#[tokio::test]
async fn a_default_status_shows_although_creation_drops_the_status() {
    let mut schema = with_spec(json!({}));
    schema["status"] = json!({
        "type": "object", "default": { "seen": -1 },
        "properties": { "seen": { "type": "integer" } },
    });
    let mut widgets = Widgets::define("status-default", &[schema]).await;
    assert_eq!(widgets.create(201, "a", json!({})).await["status"]["seen"], -1);
    let one = format!("{}/a", widgets.all("v1"));
    assert_eq!(widgets.pair.expect(200, get(&one)).await["status"]["seen"], -1);
    let seen = merge(&format!("{one}/status"), json!({ "status": { "seen": 1 } }));
    assert_eq!(widgets.pair.expect(200, seen).await["status"]["seen"], 1);
}

#[tokio::test]
async fn a_nullable_enum_refuses_null_even_if_it_lists_it() {
    let choice = |choices| json!({ "type": "string", "nullable": true, "enum": choices });
    let schema =
        with_spec(json!({ "strict": choice(json!(["a"])), "lax": choice(json!(["a", null])) }));
    let mut widgets = Widgets::define("enums", &[schema]).await;
    widgets.create(422, "a", json!({ "strict": null })).await;
    widgets.create(422, "a", json!({ "lax": null })).await;
    widgets.create(201, "a", json!({ "lax": "a" })).await;
}

#[tokio::test]
async fn a_read_takes_the_defaults_of_the_stored_version() {
    let (plain, defaulted) =
        (json!({ "type": "integer" }), json!({ "type": "integer", "default": 1 }));
    let versions = [
        with_spec(json!({ "old": defaulted, "new": plain, "dropped": defaulted })),
        with_spec(json!({ "old": plain, "new": defaulted })),
    ];
    let mut widgets = Widgets::define("two-versions", &versions).await;
    widgets.create(201, "a", json!({})).await;
    let converted = get(&format!("{}/a", widgets.all("v2")));
    assert_eq!(widgets.pair.expect(200, converted).await["spec"], json!({ "old": 1 }));
}

#[tokio::test]
async fn a_schema_can_restrict_the_name() {
    let mut schema = with_spec(json!({}));
    schema["metadata"] =
        json!({ "type": "object", "properties": { "name": { "type": "string", "maxLength": 4 } } });
    let mut widgets = Widgets::define("short-names", &[schema]).await;
    widgets.create(422, "abcde", json!({})).await;
    widgets.create(201, "abcd", json!({})).await;
}
