//! The messages of the built-in kinds, as each release of Kubernetes declares them.
//!
//! A line of `table.txt` has a message's name, the first release 1.x.y in which it looks like this, its
//! form, and its fields as `number:name:type` in the order of the JSON.
//!
//! | Notation | Meaning |
//! |---|---|
//! | `kind`, `struct` | A JSON object. A kind's begins with `kind` and `apiVersion` |
//! | `union` | Its JSON is the value of its first field that is set, or else of its last |
//! | No name | The field's members belong to the JSON object around it |
//! | `[T]`, `{T}` | A list; a map |
//! | `*T` | A pointer, so that `0`, `""` and `false` differ from nothing |
//! | `T!` | In the JSON even when empty. Without this, only structs, times and the like are |
//! | `T?` | Left out when empty, although it is a time |

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock, OnceLock};

use super::Value;

/// The text of the table.
pub const TABLE: &str = include_str!("table.txt");

/// Each release in which some message has changed, in order, with its table once that is needed.
static RELEASES: LazyLock<Vec<(Release, OnceLock<Arc<Table>>)>> = LazyLock::new(|| {
    let releases = BTreeSet::from_iter(lines(TABLE).map(|line| line.since));
    releases.into_iter().map(|release| (release, OnceLock::new())).collect()
});

/// A version of Kubernetes 1. Each has its own idea of which empty values JSON leaves out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release {
    minor: u32,
    patch: u32,
}

impl Release {
    /// The release in the table that stands for this one. `None` if that is older than all.
    pub fn of(minor: u32, patch: u32) -> Option<Self> {
        RELEASES.iter().map(|(release, _)| *release).rfind(|own| *own <= Self { minor, patch })
    }

    /// The last one in the table.
    pub fn newest() -> Self {
        RELEASES[RELEASES.len() - 1].0
    }

    #[cfg(feature = "storage")]
    pub(crate) fn nearest(minor: u32, patch: u32) -> Self {
        Self::of(minor, patch).unwrap_or(RELEASES[0].0)
    }
}

/// The messages of one release, in order of name.
pub(super) struct Table(Box<[Message]>);

pub(super) struct Message {
    pub(super) name: &'static str,
    pub(super) form: Form,
    pub(super) fields: Box<[Field]>,
    /// Where in `fields` each number is. An unused number points past them.
    pub(super) positions: Box<[u8]>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Kind,
    Struct,
    Union,
}

pub(super) struct Field {
    pub(super) name: &'static str,
    pub(super) number: u8,
    pub(super) shape: Shape,
    pub(super) element: Type,
    pub(super) shows_when_absent: bool,
    pub(super) shows_when_zero: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    Plain,
    Pointer,
    List,
    Map,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Type {
    Text,
    Bytes,
    Bool,
    Int32,
    Int64,
    Double,
    IntOrString,
    Quantity,
    Time,
    MicroTime,
    Json,
    /// By its position in the table.
    Message(u16),
}

struct Line {
    name: &'static str,
    since: Release,
    form: Form,
    fields: &'static str,
}

/// Needs no table to be built, which a program of custom resources alone then never pays for.
pub(super) fn has_kind(api_version: &str, kind: &str) -> bool {
    static KINDS: LazyLock<Vec<(&str, &str)>> = LazyLock::new(|| {
        lines(TABLE).filter(|line| line.form == Form::Kind).map(|line| split(line.name)).collect()
    });
    KINDS.iter().any(|&(own_version, own_kind)| own_version == api_version && own_kind == kind)
}

impl Table {
    pub(super) fn of(release: Release) -> Arc<Self> {
        let (_, table) = &RELEASES[RELEASES.partition_point(|(own, _)| *own < release)];
        table.get_or_init(|| Self::parse(TABLE, release)).clone()
    }

    pub(super) fn parse(text: &'static str, release: Release) -> Arc<Self> {
        let lines = Vec::from_iter(lines(text));
        let mut histories = Vec::from_iter(lines.chunk_by(|one, next| one.name == next.name));
        histories.sort_by_key(|history| split(history[0].name));
        let names = Vec::from_iter(histories.iter().map(|history| split(history[0].name)));
        let messages = histories.iter().map(|history| Message::new(history, release, &names));
        Arc::new(Self(messages.collect()))
    }

    pub(super) fn find(&self, api_version: &str, name: &str) -> Option<&Message> {
        let found = self.0.binary_search_by_key(&(api_version, name), |own| split(own.name));
        Some(&self.0[found.ok()?])
    }

    pub(super) fn at(&self, position: u16) -> &Message {
        &self.0[usize::from(position)]
    }
}

impl Message {
    /// It also has the fields of other releases, since etcd and a cluster in mid-upgrade mix them.
    fn new(history: &[Line], release: Release, names: &[(&str, &str)]) -> Self {
        let own = history.iter().rfind(|line| line.since <= release).unwrap_or(&history[0]);
        let fields_of = |line: &Line| {
            let package = split(line.name).0;
            line.fields.split_whitespace().map(move |text| Field::parse(text, package, names))
        };
        let mut fields = Vec::from_iter(fields_of(own));
        for other in history.iter().rev().filter(|line| line.since != own.since).flat_map(fields_of)
        {
            if fields.iter().all(|field| field.number != other.number) {
                fields.push(Field { shows_when_absent: false, ..other });
            }
        }
        let highest = fields.iter().map(|field| usize::from(field.number)).max();
        let mut positions = vec![u8::MAX; highest.map_or(0, |number| number + 1)];
        for (field, position) in fields.iter().zip(0..) {
            positions[usize::from(field.number)] = position;
        }
        Self { name: own.name, form: own.form, fields: fields.into(), positions: positions.into() }
    }

    pub(super) fn api_version_and_kind(&self) -> (&'static str, &'static str) {
        split(self.name)
    }
}

impl Field {
    fn parse(text: &'static str, package: &str, names: &[(&str, &str)]) -> Self {
        let [number, name, notation] = parts(text, ':');
        let shape = match notation.as_bytes()[0] {
            b'*' => Shape::Pointer,
            b'[' => Shape::List,
            b'{' => Shape::Map,
            _ => Shape::Plain,
        };
        let element =
            Type::parse(notation.trim_matches(|it| "*[]{}!?".contains(it)), package, names);
        let is_kept = notation.ends_with('!')
            || shape == Shape::Plain && element.is_struct_in_go() && !notation.ends_with('?');
        Self {
            name,
            number: number.parse().expect("a field's number is below 256"),
            shape,
            element,
            shows_when_absent: is_kept,
            shows_when_zero: is_kept || shape != Shape::Plain,
        }
    }

    pub(super) fn is_repeated(&self) -> bool {
        matches!(self.shape, Shape::List | Shape::Map)
    }

    /// Whether `value` has the wire type of this field.
    #[inline]
    pub(super) fn admits(&self, value: Value<'_>) -> bool {
        (if self.shape == Shape::Map { Type::Bytes } else { self.element }).admits(value)
    }
}

impl Type {
    fn parse(name: &str, package: &str, names: &[(&str, &str)]) -> Self {
        match name {
            "string" => Self::Text,
            "bytes" => Self::Bytes,
            "bool" => Self::Bool,
            "int32" => Self::Int32,
            "int64" => Self::Int64,
            "double" => Self::Double,
            "intorstring" => Self::IntOrString,
            "quantity" => Self::Quantity,
            "time" => Self::Time,
            "microtime" => Self::MicroTime,
            "json" => Self::Json,
            _ => {
                let found = names.binary_search(&name.rsplit_once('.').unwrap_or((package, name)));
                let position = found.ok().and_then(|position| position.try_into().ok());
                Self::Message(position.expect("the table has each message that it names"))
            }
        }
    }

    /// Go's `omitempty` never leaves out a struct.
    fn is_struct_in_go(self) -> bool {
        use Type::*;
        !matches!(self, Text | Bytes | Bool | Int32 | Int64 | Double)
    }

    #[inline]
    pub(super) fn admits(self, value: Value<'_>) -> bool {
        match self {
            Self::Bool | Self::Int32 | Self::Int64 => matches!(value, Value::Varint(_)),
            Self::Double => matches!(value, Value::Fixed64(_)),
            _ => matches!(value, Value::Bytes(_)),
        }
    }
}

fn lines(text: &'static str) -> impl Iterator<Item = Line> {
    text.lines().skip(1).map(|line| {
        let [name, since, form, fields] = parts(line, ' ');
        let form = match form {
            "kind" => Form::Kind,
            "union" => Form::Union,
            _ => Form::Struct,
        };
        let [minor, patch] =
            parts(since, '.').map(|it| it.parse().expect("a release has two numbers"));
        Line { name, since: Release { minor, patch }, form, fields }
    })
}

fn parts<const N: usize>(text: &str, separator: char) -> [&str; N] {
    let mut parts = text.splitn(N, separator);
    [(); N].map(|()| parts.next().unwrap_or_default())
}

/// A message's `apiVersion`, and its name within that.
fn split(name: &str) -> (&str, &str) {
    name.rsplit_once('.').unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_each_release_begins_with_its_metadata() {
        assert!(RELEASES.len() > 8);
        for (release, _) in &*RELEASES {
            let table = Table::of(*release);
            let kinds = Vec::from_iter(table.0.iter().filter(|own| own.form == Form::Kind));
            assert!(kinds.len() > 60);
            for Message { name, fields, .. } in kinds {
                assert_eq!((fields[0].number, fields[0].name), (1, "metadata"), "{name}");
            }
            let metadata = table.find("meta.k8s.io/v1", "ObjectMeta").unwrap();
            assert_eq!(metadata.fields.last().unwrap().name, "managedFields");
        }
    }
}
