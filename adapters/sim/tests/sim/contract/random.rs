//! Seeded sequences of requests over few names, fields and managers, so that they collide often.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::{Value, json};

use super::pair::*;

const STEPS: usize = 80;

struct Generator {
    random: Rng,
    custom: bool,
    collection: String,
    /// Every state seen of each name, to send back as it is or out of date.
    seen: BTreeMap<&'static str, Vec<Value>>,
}

impl Generator {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.u8(..choices.len() as u8) as usize].clone()
    }

    /// At least one, in any order.
    fn some(&mut self, choices: &[&'static str]) -> Vec<&'static str> {
        let mut chosen = choices.to_vec();
        self.random.shuffle(&mut chosen);
        chosen.truncate(self.random.u8(1..=choices.len() as u8).into());
        chosen
    }

    fn map(&mut self) -> Value {
        self.some(&["a", "b", "c"]).into_iter().map(|key| (key, self.pick(&["1", "2"]))).collect()
    }

    fn keyed(&mut self, key: &str, field: &str, values: &[Value]) -> Value {
        let names = self.some(&["a", "b", "c"]);
        let item = |name| match self.random.u8(..4) {
            0 => json!({ key: name }),
            _ => json!({ key: name, field: self.pick(values) }),
        };
        names.into_iter().map(item).collect()
    }

    fn field(&mut self, name: &str) -> Value {
        match name {
            "size" => self.pick(&[1, 2, 3, 4, 5, 101]).into(),
            "mode" => self.pick(&["fast", "slow"]).into(),
            "phase" => self.pick(&["A", "B"]).into(),
            "args" | "tags" => self.some(&["a", "b", "c", "d"]).into(),
            "finalizers" => self.some(&["keelwatch.test/a", "keelwatch.test/b"]).into(),
            "ports" => self.keyed("name", "port", &[json!(1), json!(2)]),
            "conditions" => self.keyed("type", "status", &[json!("True"), json!("False")]),
            "limits" => self
                .some(&["cpu", "memory"])
                .into_iter()
                .map(|it| (it, self.random.u8(..2)))
                .collect(),
            "extra" => json!({ self.pick(&["x", "y"]): self.map() }),
            "ownerReferences" => {
                let owner =
                    |name| json!({ "apiVersion": "v1", "kind": "Pod", "name": name, "uid": name });
                self.some(&["x", "y"]).into_iter().map(owner).collect()
            }
            _ => self.map(),
        }
    }

    /// With `nulls`, it is a merge patch that also removes things.
    fn content(&mut self, status: bool, nulls: bool) -> Value {
        let metadata =
            ("/metadata", &["labels", "annotations", "finalizers", "ownerReferences"][..]);
        let spec = ["size", "mode", "args", "tags", "ports", "env", "limits", "selector", "extra"];
        let sections = match (status, self.custom) {
            (true, _) => vec![("/status", &["phase", "conditions"][..])],
            (_, true) => vec![metadata, ("/spec", &spec[..])],
            (_, false) => vec![metadata, ("", &["data"][..])],
        };
        let mut content = json!({});
        for (section, fields) in sections {
            for &field in fields {
                if self.random.u8(..fields.len() as u8 / 2 + 2) > u8::from(section != "/metadata") {
                    continue;
                }
                let value =
                    if nulls && self.random.bool() { Value::Null } else { self.field(field) };
                match section.strip_prefix('/') {
                    Some(section) => content[section][field] = value,
                    None => content[field] = value,
                }
            }
        }
        content
    }

    fn request(&mut self, name: &'static str) -> Request {
        let status = self.custom && self.random.u8(..5) == 0;
        let all = self.collection.clone();
        let one = format!("{all}/{name}");
        let target = if status { format!("{one}/status") } else { one.clone() };
        let make = if self.custom { widget } else { config_map };
        let manager = self.pick(&["x", "y", "z"]);
        let recent =
            self.seen.get(name).map(|states| states[states.len().saturating_sub(2)..].to_vec());
        let write = match (self.random.u8(..20), recent) {
            (0, _) => return get(&one),
            (1, _) => {
                return get(&self.collection).query(self.pick(&["labelSelector=a", "limit=5"]));
            }
            (2, _) => return delete(&one, Value::Null),
            (3, _) => merge(&one, json!({ "metadata": { "finalizers": null } })),
            (4, _) => post(&all, make(name, self.content(false, false))),
            (5 | 6, Some(recent)) => {
                let mut object = self.pick(&recent);
                json_patch::merge(&mut object, &self.content(status, true));
                // The times in these were masked for comparison.
                object["metadata"]["managedFields"].take();
                object["metadata"]["deletionTimestamp"].take();
                put(&target, object)
            }
            (7, _) => {
                let path = self.pick(&["/metadata/labels/a", "/metadata/annotations/b"]);
                let op = self.pick(&["add", "remove", "replace", "test"]);
                json_patch(&one, json!([{ "op": op, "path": path, "value": "1" }]))
            }
            (8..11, _) => merge(&target, self.content(status, true)),
            _ => {
                let request = apply(&target, manager, make(name, self.content(status, false)));
                return request.query(self.pick(&[
                    "force=true",
                    "force=false",
                    "force=true",
                    "dryRun=All",
                ]));
            }
        };
        write.query(&format!("fieldManager={manager}"))
    }
}

async fn run(custom: bool) {
    let seeds = std::env::var("KEELWATCH_CONTRACT_SEEDS").map_or(10, |it| it.parse().unwrap());
    let mut codes = BTreeSet::new();
    for seed in 0..seeds {
        let mut pair = Pair::new(&format!("random-{custom}-{seed}")).await;
        let collection = if custom { pair.widgets() } else { pair.config_maps() };
        pair.expect(200, get(&collection)).await;
        pair.remember_list("~start~");
        let random = Rng::with_seed(seed);
        let mut generator = Generator { random, custom, collection, seen: BTreeMap::new() };
        for _ in 0..STEPS {
            let name = generator.pick(&["a", "a", "b"]);
            let request = generator.request(name);
            let stored = !request.path.contains("dryRun");
            let (code, body) = pair.send(request).await;
            codes.insert(code);
            if stored && body["metadata"]["name"] == name {
                generator.seen.entry(name).or_default().push(body);
            }
        }
        let make = if custom { widget } else { config_map };
        pair.expect(201, post(&generator.collection, make("end", json!({})))).await;
        let events = pair.watch(get(&generator.collection).query("resourceVersion=~start~")).await;
        assert!(events.len() > STEPS / 10, "seed {seed} changed little");
    }
    assert!(codes.is_superset(&[200, 201, 404, 409, 422].into()), "{codes:?}");
}

#[tokio::test]
async fn sequences_on_config_maps() {
    run(false).await;
}

#[tokio::test]
async fn sequences_on_custom_resources() {
    run(true).await;
}
