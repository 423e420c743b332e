//! etcd's history. The model keeps all of it, and `compacted` says what etcd may still use.

use keelwatch_core::storage_watch::{Change, Decoded, Entry};

/// In order. Some lie just outside the watched prefix, and one is the very next after another.
pub(super) const KEYS: [&str; 8] = ["a", "a/", "a/1", "a/1\0", "a/2", "a/3", "a0", "ab/1"];
/// No change has more bytes of key and values.
pub(super) const MAX_WEIGHT: usize = 64;

/// A decoded value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Object {
    pub(super) key: usize,
    /// The revision that wrote these contents.
    pub(super) written: u64,
    /// The revision that they were stamped with.
    pub(super) version: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Labelled,
    Plain,
    Garbled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Value {
    pub(super) kind: Kind,
    pub(super) written: u64,
    created: u64,
}

impl Value {
    fn bytes(self) -> Vec<u8> {
        let padding = &[0; 16][..self.written as usize % 16];
        [&[self.kind as u8][..], &self.written.to_be_bytes(), padding].concat()
    }

    pub(super) fn entry(self, key: usize) -> Entry {
        Entry::new(KEYS[key], self.bytes(), self.written)
    }
}

pub(super) fn key_number(key: &[u8]) -> usize {
    KEYS.iter().position(|it| it.as_bytes() == key).unwrap()
}

pub(super) fn identify(entry: &Entry) -> Object {
    let written = u64::from_be_bytes(entry.value()[1..9].try_into().unwrap());
    Object { key: key_number(entry.key()), written, version: entry.revision() }
}

pub(super) fn decode(entry: &Entry, filtered: bool) -> Decoded<Object> {
    match [Kind::Labelled, Kind::Plain, Kind::Garbled][usize::from(entry.value()[0])] {
        Kind::Garbled => Decoded::Bad("garbled".into()),
        Kind::Plain if filtered => Decoded::Unwanted,
        _ => Decoded::Wanted(identify(entry)),
    }
}

/// What one revision did to one key.
#[derive(Clone, Copy, Debug)]
pub(super) struct Edit {
    pub(super) key: usize,
    pub(super) revision: u64,
    pub(super) before: Option<Value>,
    pub(super) after: Option<Value>,
}

pub(super) struct Store {
    /// The contents at each revision.
    history: Vec<[Option<Value>; KEYS.len()]>,
    pub(super) compacted: u64,
    pub(super) compacts_between_batches: bool,
}

impl Store {
    pub(super) fn new() -> Self {
        Self { history: vec![[None; KEYS.len()]; 2], compacted: 0, compacts_between_batches: false }
    }

    pub(super) fn revision(&self) -> u64 {
        self.history.len() as u64 - 1
    }

    pub(super) fn get(&self, key: usize, revision: u64) -> Option<Value> {
        self.history[revision as usize][key]
    }

    /// One transaction, in which `None` deletes. It takes no revision if it changes nothing.
    pub(super) fn commit(&mut self, writes: impl IntoIterator<Item = (usize, Option<Kind>)>) {
        let (before, written) = (self.history[self.history.len() - 1], self.revision() + 1);
        let mut after = before;
        for (key, kind) in writes {
            let created = before[key].map_or(written, |value| value.created);
            after[key] = kind.map(|kind| Value { kind, written, created });
        }
        if after != before {
            self.history.push(after);
        }
    }

    /// Within a revision, etcd keeps the transaction's order, which need not be that of the keys.
    pub(super) fn edits(&self, revision: u64) -> impl Iterator<Item = Edit> {
        let keys = (0..KEYS.len()).map(move |at| (at + revision as usize) % KEYS.len());
        keys.filter_map(move |key| {
            let (before, after) = (self.get(key, revision - 1), self.get(key, revision));
            (before != after).then_some(Edit { key, revision, before, after })
        })
    }

    /// etcd reads the previous value as it sends the change, and leaves it out if that fails.
    pub(super) fn change(&self, Edit { key, revision, before, after }: Edit) -> Change {
        let previous = before.filter(|_| revision > self.compacted).map(Value::bytes);
        match after {
            Some(value) => Change::put(value.entry(key), value.created, previous),
            None => Change::delete(KEYS[key], revision, previous),
        }
    }
}
