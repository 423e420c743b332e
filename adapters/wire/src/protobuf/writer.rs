//! Walking a message beside its entry in the table.
//!
//! Every member and element is written with a comma after it, and closing takes the last one back.

use super::table::{Field, Form, Message, Shape, Table, Type};
use super::{Error, Fields, Value, scalars};

pub(super) const MAX_DEPTH: usize = 100;
/// Old releases stored it with every object, always empty. Servers now ignore it.
const CLUSTER_NAME: (&str, u64) = ("meta.k8s.io/v1.ObjectMeta", 15);

pub(super) struct Writer<'a> {
    table: &'a Table,
    pub(super) json: &'a mut Vec<u8>,
    limit: usize,
    /// The values of the fields of each open message. JSON has them in another order than the wire.
    slots: Vec<Value<'a>>,
    depth: usize,
    /// The first thing that the JSON lacks.
    pub(super) loss: Option<String>,
}

impl<'a> Writer<'a> {
    pub(super) fn new(table: &'a Table, json: &'a mut Vec<u8>, limit: usize) -> Self {
        Self { table, json, limit, slots: Vec::with_capacity(192), depth: 0, loss: None }
    }

    pub(super) fn message(&mut self, message: &'a Message, bytes: &'a [u8]) -> Result<(), Error> {
        if message.form == Form::Union {
            return self.with_fields(message, bytes, |writer, start| writer.choice(message, start));
        }
        self.json.push(b'{');
        if message.form == Form::Kind {
            // Protobuf drops them from the claims of a StatefulSet, and the server puts them back.
            let (api_version, kind) = message.api_version_and_kind();
            self.type_members(api_version, kind);
        }
        self.members(message, bytes, 0)?;
        self.close(b'}');
        Ok(())
    }

    pub(super) fn type_members(&mut self, api_version: &str, kind: &str) {
        for (name, value) in [("kind", kind), ("apiVersion", api_version)] {
            self.name(name);
            scalars::text(self.json, value.as_bytes());
            self.json.push(b',');
        }
    }

    /// Writes the members of all fields but the first `skipped`.
    pub(super) fn members(
        &mut self,
        message: &'a Message,
        bytes: &'a [u8],
        skipped: usize,
    ) -> Result<(), Error> {
        self.with_fields(message, bytes, |writer, start| {
            let mut fields = message.fields.iter().zip(start..).skip(skipped);
            fields.try_for_each(|(field, slot)| writer.member(field, writer.slots[slot]))
        })
    }

    /// Writes an object's own metadata. Returns where its managed fields begin, if it has any.
    pub(super) fn metadata(
        &mut self,
        message: &'a Message,
        bytes: &'a [u8],
        version: Option<&'a str>,
    ) -> Result<Option<usize>, Error> {
        let mut managed_fields_at = None;
        self.name("metadata");
        self.json.push(b'{');
        self.with_fields(message, bytes, |writer, start| {
            for (field, slot) in message.fields.iter().zip(start..) {
                let mut value = writer.slots[slot];
                match (field.name, version) {
                    ("resourceVersion", Some(version)) => value = Value::Bytes(version.as_bytes()),
                    ("managedFields", _) if value != Value::Absent => {
                        managed_fields_at = Some(writer.json.len());
                    }
                    _ => {}
                }
                writer.member(field, value)?;
            }
            Ok(())
        })?;
        self.close(b'}');
        self.json.push(b',');
        Ok(managed_fields_at)
    }

    #[inline]
    pub(super) fn close(&mut self, bracket: u8) {
        self.json.pop_if(|last| *last == b',');
        self.json.push(bracket);
    }

    pub(super) fn require_room(&self) -> Result<(), Error> {
        if self.json.len() > self.limit { Err(Error::TooLarge(self.limit)) } else { Ok(()) }
    }

    /// Runs `write` with the position in `slots` of the value of the first field of `message`.
    #[inline]
    fn with_fields(
        &mut self,
        message: &'a Message,
        bytes: &'a [u8],
        write: impl FnOnce(&mut Self, usize) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if self.depth == MAX_DEPTH {
            return Err(Error::TooDeep);
        }
        let start = self.slots.len();
        self.sort_into_slots(message, bytes)?;
        self.depth += 1;
        write(self, start)?;
        self.depth -= 1;
        self.slots.truncate(start);
        Ok(())
    }

    /// The slot of a repeated field gets all bytes from its first element to its last.
    fn sort_into_slots(&mut self, message: &'a Message, bytes: &'a [u8]) -> Result<(), Error> {
        let start = self.slots.len();
        self.slots.resize(start + message.fields.len(), Value::Absent);
        let (mut fields, mut from) = (Fields(bytes), 0);
        while let Some((number, value)) = fields.next()? {
            let to = bytes.len() - fields.0.len();
            let position = usize::try_from(number).ok().and_then(|at| message.positions.get(at));
            let position = position.map_or(usize::MAX, |position| usize::from(*position));
            if let Some(field) = message.fields.get(position).filter(|field| field.admits(value)) {
                let slot = &mut self.slots[start + position];
                *slot = match (*slot, field.element) {
                    (Value::Bytes(earlier), _) if field.is_repeated() => {
                        Value::Bytes(&bytes[earlier.as_ptr().addr() - bytes.as_ptr().addr()..to])
                    }
                    _ if field.is_repeated() => Value::Bytes(&bytes[from..to]),
                    // Protobuf would merge the two, but no server sends that.
                    (Value::Bytes(_), Type::Message(_)) => {
                        return Err(Error::Corrupt("a message comes twice"));
                    }
                    _ => value,
                };
            } else if (message.name, number) != CLUSTER_NAME {
                self.lose_field(message.name, number);
            }
            from = to;
        }
        Ok(())
    }

    fn choice(&mut self, union: &'a Message, start: usize) -> Result<(), Error> {
        let is_set = |position: &usize| self.slots[start + position] != Value::Absent;
        let last = union.fields.len() - 1;
        let position = (0..last).find(is_set).unwrap_or(last);
        match (&union.fields[position], self.slots[start + position]) {
            // Go reads a list that has a message of its own as empty, never as nil.
            (field, list) if field.is_repeated() => self.collection(field, list.bytes()),
            (field, value) => self.field(field, value),
        }
    }

    #[inline(always)]
    fn member(&mut self, field: &'a Field, value: Value<'a>) -> Result<(), Error> {
        let shows = match value {
            Value::Absent => field.shows_when_absent,
            _ => field.shows_when_zero || !value.is_zero(),
        };
        if shows { self.shown_member(field, value) } else { Ok(()) }
    }

    fn shown_member(&mut self, field: &'a Field, value: Value<'a>) -> Result<(), Error> {
        if let ("", Type::Message(inlined)) = (field.name, field.element) {
            return self.members(self.table.at(inlined), value.bytes(), 0);
        }
        self.name(field.name);
        self.field(field, value)?;
        self.json.push(b',');
        Ok(())
    }

    #[inline]
    fn name(&mut self, name: &str) {
        self.json.push(b'"');
        self.json.extend_from_slice(name.as_bytes());
        self.json.extend_from_slice(b"\":");
    }

    #[inline]
    fn field(&mut self, field: &'a Field, value: Value<'a>) -> Result<(), Error> {
        let is_nil = field.shape != Shape::Plain || field.element == Type::Bytes;
        match field.shape {
            _ if is_nil && matches!(value, Value::Absent) => self.null(),
            Shape::Plain | Shape::Pointer => self.element(field.element, value)?,
            Shape::List | Shape::Map => self.collection(field, value.bytes())?,
        }
        Ok(())
    }

    fn collection(&mut self, field: &'a Field, bytes: &'a [u8]) -> Result<(), Error> {
        let [opening, closing] = if field.shape == Shape::Map { *b"{}" } else { *b"[]" };
        self.json.push(opening);
        let mut fields = Fields(bytes);
        while let Some((number, mut value)) = fields.next()? {
            if number != u64::from(field.number) || !field.admits(value) {
                continue;
            }
            if field.shape == Shape::Map {
                let [key, entry] = self.parts("a map", [Type::Text, field.element], value)?;
                scalars::text(self.json, key.bytes());
                self.json.push(b':');
                value = entry;
            }
            self.element(field.element, value)?;
            self.json.push(b',');
            self.require_room()?;
        }
        self.close(closing);
        Ok(())
    }

    fn element(&mut self, element: Type, value: Value<'a>) -> Result<(), Error> {
        match element {
            Type::Text => scalars::text(self.json, value.bytes()),
            Type::Message(position) => self.message(self.table.at(position), value.bytes())?,
            Type::Bool if value.is_zero() => self.json.extend_from_slice(b"false"),
            Type::Bool => self.json.extend_from_slice(b"true"),
            Type::Int32 => scalars::integer(self.json, (value.number() as i32).into()),
            Type::Int64 => scalars::integer(self.json, value.number() as i64),
            Type::Double => scalars::double(self.json, f64::from_bits(value.number()))?,
            Type::Bytes => scalars::base64(self.json, value.bytes()),
            // An unset time is an empty message, which differs from the epoch.
            Type::Time | Type::MicroTime if value.is_zero() => self.null(),
            Type::Time | Type::MicroTime => {
                let [seconds, nanos] = self.parts("a time", [Type::Int64, Type::Int32], value)?;
                let micros = (nanos.number() % 1_000_000_000 / 1000) as u32;
                let micros = (element == Type::MicroTime).then_some(micros);
                scalars::time(self.json, seconds.number() as i64, micros)?;
            }
            Type::Quantity => match self.parts("a quantity", [Type::Text], value)? {
                [Value::Absent] => scalars::text(self.json, b"0"),
                [amount] => scalars::text(self.json, amount.bytes()),
            },
            Type::IntOrString => {
                let types = [Type::Bool, Type::Int32, Type::Text];
                let [is_text, number, text] = self.parts("an IntOrString", types, value)?;
                let chosen =
                    if is_text.is_zero() { (Type::Int32, number) } else { (Type::Text, text) };
                self.element(chosen.0, chosen.1)?;
            }
            Type::Json => {
                let [embedded] = self.parts("embedded JSON", [Type::Bytes], value)?;
                if embedded.is_zero() {
                    self.null();
                } else if !scalars::embedded(self.json, embedded.bytes()) {
                    self.loss.get_or_insert_with(|| "an embedded value is not JSON".into());
                    self.null();
                }
            }
        }
        Ok(())
    }

    /// The fields of a small message that the table does not describe, which number from 1.
    #[inline]
    fn parts<const N: usize>(
        &mut self,
        what: &str,
        types: [Type; N],
        message: Value<'a>,
    ) -> Result<[Value<'a>; N], Error> {
        let (mut fields, mut parts) = (Fields(message.bytes()), [Value::Absent; N]);
        while let Some((number, value)) = fields.next()? {
            match (0..N).find(|&at| at as u64 + 1 == number && types[at].admits(value)) {
                Some(at) => parts[at] = value,
                None => self.lose_field(what, number),
            }
        }
        Ok(parts)
    }

    fn null(&mut self) {
        self.json.extend_from_slice(b"null");
    }

    /// Even a zero counts, as it may be a pointer to `false`.
    #[cold]
    fn lose_field(&mut self, message: &str, number: u64) {
        self.loss.get_or_insert_with(|| format!("field {number} of {message} is unknown"));
    }
}
