//! Objects made from the server's OpenAPI, which owes nothing to our table.

use serde_json::Map;

use super::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Filling {
    /// Every field has a value of its own.
    Full,
    /// Every field is there, and so is one element of every list and map, but all are zero.
    Zeros,
    /// The same, with empty lists and maps.
    EmptyCollections,
    /// Every list and map has one element, and no struct has a number, a string or a flag.
    BareStructs,
    /// Every map has one entry, and every list none.
    EmptyLists,
    /// Only a name.
    Sparse,
}

pub(super) const FILLINGS: [Filling; 6] = {
    use Filling::*;
    [Full, Zeros, EmptyCollections, BareStructs, EmptyLists, Sparse]
};

pub(super) struct Sampler<'a> {
    schemas: &'a Value,
    filling: Filling,
    /// The names of the schemas that are being filled.
    open: Vec<&'a str>,
    count: i64,
}

impl<'a> Sampler<'a> {
    pub(super) fn object(document: &'a Value, resource: &ResourceType, filling: Filling) -> Value {
        let schemas = &document["components"]["schemas"];
        let (group, version, kind) = (resource.group(), resource.version(), resource.kind());
        let wanted = json!({ "group": group, "version": version, "kind": kind });
        let mut all = schemas.as_object().unwrap().values();
        let schema =
            all.find(|it| members(&it["x-kubernetes-group-version-kind"]).contains(&wanted));
        let mut sampler = Self { schemas, filling, open: Vec::new(), count: 0 };
        let mut object = sampler.value(schema.unwrap()).unwrap();
        (object["apiVersion"], object["kind"]) = (resource.api_version().into(), kind.into());
        object
    }

    /// `None` where a schema that contains itself has gone deep enough.
    fn value(&mut self, schema: &'a Value) -> Option<Value> {
        self.count += 1;
        if let Some(path) = schema["$ref"].as_str().or(schema["allOf"][0]["$ref"].as_str()) {
            return self.named(path.rsplit('/').next()?);
        }
        let (is_full, count) = (self.filling == Filling::Full, self.count);
        Some(match (text(&schema["type"]), text(&schema["format"])) {
            ("array", _) if self.filling == Filling::EmptyLists => json!([]),
            ("array", _) => self.elements(&schema["items"]).into(),
            ("object", _) if schema["additionalProperties"].is_object() => {
                let elements = self.elements(&schema["additionalProperties"]);
                Value::from_iter(["b", "a/<é>"].into_iter().zip(elements))
            }
            ("object", _) => self.members(schema).into(),
            ("boolean", _) => is_full.into(),
            ("integer", "int64") if is_full => (-count << 33).into(),
            ("integer", _) if is_full => (count * if count % 2 == 0 { 1 } else { -1 }).into(),
            ("number", _) if is_full => (count as f64 / 8.0).into(),
            ("integer" | "number", _) => 0.into(),
            ("string", "byte") if is_full => BASE64_STANDARD.encode(count.to_be_bytes()).into(),
            ("string", _) if is_full => format!("{count} <é>&\"\\\n\u{2028}🦀").into(),
            ("string", _) => "".into(),
            other => panic!("no sample for {other:?}"),
        })
    }

    fn named(&mut self, name: &'a str) -> Option<Value> {
        let (is_full, count) = (self.filling == Filling::Full, self.count as usize);
        let (full, zero) = match name.rsplit('.').next()? {
            "Time" => (json!("2024-02-29T12:00:00+02:00"), json!("1970-01-01T00:00:00Z")),
            "MicroTime" => {
                (json!("2024-02-29T12:00:00.000500Z"), json!("0001-01-01T00:00:00.000000Z"))
            }
            "Quantity" => (json!(["1.5Gi", "0.1", "1e3", "-12000"][count % 4]), json!("0")),
            "IntOrString" => {
                (json!([-7, "25%"])[count % 2].take(), json!([0, ""])[count % 2].take())
            }
            "FieldsV1" | "RawExtension" | "JSON" => (json!({ "f:<é>": { ".": [1.5] } }), json!({})),
            "JSONSchemaPropsOrBool" => (json!({ "type": "string" }), json!(false)),
            "JSONSchemaPropsOrArray" => (json!([{ "type": "string" }]), json!({})),
            "JSONSchemaPropsOrStringArray" => (json!(["a"]), json!({})),
            _ if self.open.iter().filter(|open| **open == name).count() == 2 => return None,
            _ => {
                self.open.push(name);
                let value = self.value(&self.schemas[name]);
                self.open.pop();
                return value;
            }
        };
        Some(if is_full { full } else { zero })
    }

    fn elements(&mut self, schema: &'a Value) -> Vec<Value> {
        let count = match self.filling {
            Filling::Full => 2,
            Filling::Zeros | Filling::BareStructs | Filling::EmptyLists => 1,
            Filling::EmptyCollections | Filling::Sparse => 0,
        };
        (0..count).filter_map(|_| self.value(schema)).collect()
    }

    fn members(&mut self, schema: &'a Value) -> Map<String, Value> {
        let properties = schema["properties"].as_object().into_iter().flatten();
        let mut members = Map::from_iter(
            properties.filter_map(|(name, schema)| Some((name.clone(), self.value(schema)?))),
        );
        members.retain(|_, value| match self.filling {
            Filling::Sparse => false,
            Filling::BareStructs => value.is_object() || value.is_array(),
            _ => true,
        });
        members
    }
}
