//! A Role is written as protobuf, and must come back as the JSON of the same Role.

use arbitrary::{Arbitrary, Unstructured};
use keelwatch_fuzz::protobuf::{envelope, field, number};
use serde_json::{Value, json};

use crate::stored::{VERSION, decode};

const RBAC: &str = "rbac.authorization.k8s.io/v1";

#[derive(Arbitrary)]
struct Role<'a> {
    name: &'a str,
    namespace: &'a str,
    generation: i64,
    created: u32,
    label: (&'a str, &'a str),
    annotation: (&'a str, &'a str),
    finalizer: &'a str,
    verbs: Vec<&'a str>,
}

pub(crate) fn check(input: &[u8]) {
    let Ok(role) = Role::arbitrary_take_rest(Unstructured::new(input)) else { return };
    let found = decode(&role.protobuf()).map(|it| it.decode::<Value>().unwrap());
    assert_eq!(found.ok(), (!role.name.is_empty()).then(|| role.json()));
}

impl Role<'_> {
    fn protobuf(&self) -> Vec<u8> {
        let entry = |(name, value): (&str, &str)| [field(1, name), field(2, value)].concat();
        let metadata = [
            field(1, self.name),
            field(3, self.namespace),
            number(7, self.generation),
            field(8, number(1, self.created.into())),
            field(11, entry(self.label)),
            field(12, entry(self.annotation)),
            field(14, self.finalizer),
        ];
        let rule = Vec::from_iter(self.verbs.iter().flat_map(|verb| field(1, verb)));
        let message = [field(1, metadata.concat()), field(2, rule)].concat();
        envelope(RBAC, "Role", &message)
    }

    fn json(&self) -> Value {
        let created = jiff::Timestamp::from_second(self.created.into()).unwrap();
        let mut metadata = json!({
            "name": self.name,
            "namespace": self.namespace,
            "resourceVersion": VERSION,
            "generation": self.generation,
            "creationTimestamp": created.to_string(),
            "labels": { self.label.0: self.label.1 },
            "annotations": { self.annotation.0: self.annotation.1 },
            "finalizers": [self.finalizer],
        });
        metadata.as_object_mut().unwrap().retain(|_, value| *value != "" && *value != 0);
        let verbs = Some(&self.verbs).filter(|verbs| !verbs.is_empty());
        json!({ "apiVersion": RBAC, "kind": "Role", "metadata": metadata, "rules": [{ "verbs": verbs }] })
    }
}
