//! Label and field selectors.

use std::borrow::Cow;

use serde_json::Value;

use super::json::text;
use super::metadata::{is_label_value, is_qualified_name};
use super::refusal::{Refusal, Result};
use super::request::Call;
use super::resource::Resource;
use super::store::Stored;
use super::view;

enum Test {
    Exists,
    OneOf(Vec<String>),
    Above(i64),
    Below(i64),
}

struct Term {
    key: String,
    test: Test,
    negated: bool,
}

impl Term {
    fn holds(&self, value: Option<&str>) -> bool {
        let number = || value.and_then(|value| value.parse::<i64>().ok());
        let passes = match &self.test {
            Test::Exists => value.is_some(),
            Test::OneOf(choices) => value.is_some_and(|value| choices.iter().any(|it| it == value)),
            Test::Above(bound) => number().is_some_and(|number| number > *bound),
            Test::Below(bound) => number().is_some_and(|number| number < *bound),
        };
        passes != self.negated
    }
}

pub(super) struct Selector {
    labels: Vec<Term>,
    fields: Vec<Term>,
}

impl Selector {
    pub(super) fn of(call: &Call<'_>) -> Result<Self> {
        let labels = call.param("labelSelector").filter(|selector| !trim(selector).is_empty());
        let labels = labels.into_iter().flat_map(label_terms).map(|term| {
            let complaint = || Refusal::bad_request(format!("bad label selector term {term:?}"));
            label_term(trim(term)).ok_or_else(complaint)
        });
        let fields = call.param("fieldSelector").into_iter().flat_map(field_terms);
        let fields =
            fields.filter(|term| !term.is_empty()).map(|it| field_term(&call.resource, it));
        Ok(Self { labels: labels.collect::<Result<_>>()?, fields: fields.collect::<Result<_>>()? })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.labels.is_empty() && self.fields.is_empty()
    }

    pub(super) fn matches(&self, resource: &Resource, stored: &Stored) -> bool {
        if self.is_empty() {
            return true;
        }
        let object = view::value(resource, stored);
        let labels = &object["metadata"]["labels"];
        self.labels.iter().all(|term| term.holds(labels[&term.key].as_str()))
            && self.fields.iter().all(|term| term.holds(Some(&field(resource, &object, &term.key))))
    }
}

fn trim(text: &str) -> &str {
    text.trim_matches(is_space)
}

fn is_space(character: char) -> bool {
    matches!(character, ' ' | '\t' | '\r' | '\n')
}

/// Splits at the commas that are not in brackets.
fn label_terms(selector: &str) -> impl Iterator<Item = &str> {
    let mut bracketed = false;
    selector.split(move |character| {
        bracketed = character == '(' || bracketed && character != ')';
        character == ',' && !bracketed
    })
}

/// Splits at the commas that are not escaped.
fn field_terms(selector: &str) -> impl Iterator<Item = &str> {
    let mut escaped = false;
    selector.split(move |character| {
        let splits = character == ',' && !escaped;
        escaped = character == '\\' && !escaped;
        splits
    })
}

fn label_term(term: &str) -> Option<Term> {
    let (absent, term) = term.strip_prefix('!').map_or((false, term), |rest| (true, trim(rest)));
    let ends_key = |character| is_space(character) || "=!<>".contains(character);
    let (key, rest) = term.split_at(term.find(ends_key).unwrap_or(term.len()));
    let operators = ["!=", "==", "=", "notin", "in", ">", "<", ""];
    let (operator, operand) =
        operators.into_iter().find_map(|it| Some((it, trim(trim(rest).strip_prefix(it)?))))?;
    let bound = || operand.parse().ok().filter(|_| is_label_value(operand));
    let test = match operator {
        "" if operand.is_empty() => Test::Exists,
        _ if absent => return None,
        "=" | "==" | "!=" => one_of(operand)?,
        "in" | "notin" => one_of(operand.strip_prefix('(')?.strip_suffix(')')?)?,
        ">" => Test::Above(bound()?),
        "<" => Test::Below(bound()?),
        _ => return None,
    };
    let negated = absent || matches!(operator, "!=" | "notin");
    is_qualified_name(key).then(|| Term { key: key.into(), test, negated })
}

fn one_of(list: &str) -> Option<Test> {
    // A real server reads two commas at once, and then expects more than the closing bracket.
    let tail = list.chars().rev().take_while(|&it| it == ',' || is_space(it));
    let commas = tail.filter(|&it| it == ',').count();
    let values: Vec<String> = list.split(',').map(|value| trim(value).into()).collect();
    let is_valid = values.iter().all(|value| is_label_value(value));
    (is_valid && (commas == 0 || commas % 2 == 1)).then_some(Test::OneOf(values))
}

fn field_term(resource: &Resource, term: &str) -> Result<Term> {
    let complaint = || Refusal::bad_request(format!("bad field selector term {term:?}"));
    let (key, value) = term.split_once('=').ok_or_else(complaint)?;
    let (key, value, negated) = match key.strip_suffix('!') {
        Some(key) => (key, value, true),
        None => (key, value.strip_prefix('=').unwrap_or(value), false),
    };
    let universal = key == "metadata.name"
        || key == "metadata.namespace" && !matches!(resource.builtin(), "Namespace" | "Node");
    if !universal && !resource.selectable.iter().any(|field| field == key) {
        return Err(Refusal::bad_request(format!("field label not supported: {key}")));
    }
    let value = unescape(value).ok_or_else(complaint)?;
    Ok(Term { key: key.into(), test: Test::OneOf(vec![value]), negated })
}

/// Each of these characters needs a backslash, and no other may have one.
fn unescape(value: &str) -> Option<String> {
    let (mut plain, mut escaped) = (String::new(), false);
    for character in value.chars() {
        match (escaped, character) {
            (false, '\\') => escaped = true,
            _ if escaped != matches!(character, '\\' | ',' | '=') => return None,
            _ => {
                plain.push(character);
                escaped = false;
            }
        }
    }
    (!escaped).then_some(plain)
}

fn field<'a>(resource: &Resource, object: &'a Value, key: &str) -> Cow<'a, str> {
    // Built-in types have zero values where JSON has nothing.
    let (path, absent) = match (resource.builtin(), key) {
        ("Job", "status.successful") => ("status.succeeded", "0"),
        ("Event", "source") if text(&object["source"]["component"]).is_empty() => {
            ("reportingComponent", "")
        }
        ("Event", "source") => ("source.component", ""),
        ("ReplicaSet", "status.replicas") => (key, "0"),
        ("Node", "spec.unschedulable") | ("Pod", "spec.hostNetwork") => (key, "false"),
        _ => (key, ""),
    };
    match path.split('.').fold(object, |value, step| &value[step]) {
        Value::Null => absent.into(),
        Value::String(text) => text.into(),
        other => other.to_string().into(),
    }
}
