//! Finding out which object it is that cannot be parsed or held.

use keelwatch_core::{Key, Unreadable};

/// Longer than any name, namespace or version.
const MAX_STRING_BYTES: usize = 4096;

/// Picks the name, namespace and version out of an object's JSON in constant memory, and
/// tolerates anything wrong elsewhere in it.
#[derive(Default)]
pub(crate) struct Skimmer {
    depth: usize,
    /// The string being read, with its opening quote.
    string: Vec<u8>,
    escaped: bool,
    after_colon: bool,
    in_metadata: bool,
    field: Option<String>,
    name: Option<String>,
    /// `Some(None)` if there is one, but not as a string.
    namespace: Option<Option<String>>,
    version: Option<String>,
}

impl Skimmer {
    pub(crate) fn of(json: &[u8]) -> Self {
        let mut skimmer = Self::default();
        skimmer.feed(json);
        skimmer
    }

    pub(super) fn feed(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            if self.string.is_empty() {
                self.outside_string(byte);
                continue;
            }
            if self.string.len() < MAX_STRING_BYTES {
                self.string.push(byte);
            }
            if byte == b'"' && !self.escaped {
                self.end_string();
            }
            self.escaped = byte == b'\\' && !self.escaped;
        }
    }

    pub(crate) fn unreadable(&self, reason: impl AsRef<str>) -> Unreadable {
        let key = match (self.name.as_deref(), &self.namespace) {
            (None | Some(""), _) | (_, Some(None)) => None,
            (Some(name), None) => Some(Key::cluster_scoped(name)),
            (Some(name), Some(Some(namespace))) => Some(Key::namespaced(namespace.as_str(), name)),
        };
        Unreadable::new(key, self.version.as_deref(), reason)
    }

    pub(crate) fn oversized(&self, limit: usize) -> Unreadable {
        self.unreadable(format!("it is larger than {limit} bytes (max_object_bytes)"))
    }

    fn outside_string(&mut self, byte: u8) {
        match byte {
            b'"' => self.string.push(byte),
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        if matches!(byte, b':' | b',' | b'{' | b'[') {
            self.after_colon = byte == b':';
        }
    }

    fn end_string(&mut self) {
        let text = || serde_json::from_slice::<String>(&self.string).ok();
        match (self.depth, self.in_metadata, self.after_colon) {
            (1, _, false) => self.in_metadata = text().as_deref() == Some("metadata"),
            (2, true, false) => {
                self.field = text();
                if self.field.as_deref() == Some("namespace") {
                    self.namespace = Some(None);
                }
            }
            (2, true, true) => match self.field.as_deref() {
                Some("name") => self.name = text(),
                Some("namespace") => self.namespace = Some(text()),
                Some("resourceVersion") => self.version = text(),
                _ => {}
            },
            _ => {}
        }
        self.string.clear();
    }
}
