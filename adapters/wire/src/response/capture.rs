//! Collecting one JSON value from chunks.

use keelwatch_core::{Failure, FailureKind};

use super::{Raw, Skimmer, malformed};

/// The API server refuses objects nested over 10,000 deep, so nothing it stores is refused here.
const MAX_DEPTH: usize = 10_100;
/// A buffer that one large object grew past this is not kept for the next.
const IDLE_CAPACITY: usize = 64 << 10;

pub(super) struct Capture {
    bytes: Vec<u8>,
    limit: usize,
    /// Takes over from `bytes` past the limit, to learn at least the object's name.
    overflow: Option<Box<Skimmer>>,
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl Capture {
    pub(super) fn new(limit: usize) -> Self {
        Self {
            bytes: Vec::new(),
            limit,
            overflow: None,
            depth: 0,
            in_string: false,
            escaped: false,
        }
    }

    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.bytes.shrink_to(IDLE_CAPACITY);
        self.overflow = None;
    }

    /// Takes what belongs to the value from the front of `input`. Returns true once it is whole.
    pub(super) fn feed(&mut self, input: &mut &[u8]) -> Result<bool, Failure> {
        let end = self.find_end(input)?;
        let (part, rest) = input.split_at(end.unwrap_or(input.len()));
        *input = rest;

        if self.overflow.is_none() && self.bytes.len() + part.len() > self.limit {
            self.overflow.insert(Box::default()).feed(&std::mem::take(&mut self.bytes));
        }
        match &mut self.overflow {
            Some(skimmer) => skimmer.feed(part),
            None => self.bytes.extend_from_slice(part),
        }
        if end.is_some() && self.overflow.is_none() && self.bytes.is_empty() {
            return Err(malformed("a value is missing"));
        }
        Ok(end.is_some())
    }

    /// The value, or nothing if it was over the limit.
    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(super) fn object(&self) -> Raw<'_> {
        match &self.overflow {
            None => Raw::json(&self.bytes),
            Some(skimmer) => Raw::unreadable(skimmer.oversized(self.limit)),
        }
    }

    fn find_end(&mut self, input: &[u8]) -> Result<Option<usize>, Failure> {
        let mut at = 0;
        while at < input.len() {
            if self.escaped {
                self.escaped = false;
            } else if self.in_string {
                let Some(ahead) = memchr::memchr2(b'"', b'\\', &input[at..]) else { break };
                at += ahead;
                self.escaped = input[at] == b'\\';
                self.in_string = self.escaped;
                if !self.in_string && self.depth == 0 {
                    return Ok(Some(at + 1));
                }
            } else {
                match (input[at], self.depth) {
                    (b'"', _) => self.in_string = true,
                    (b'{' | b'[', MAX_DEPTH) => {
                        let message = format!("JSON is nested more than {MAX_DEPTH} deep");
                        return Err(Failure::new(FailureKind::OverLimit, message));
                    }
                    (b'{' | b'[', _) => self.depth += 1,
                    (b'}' | b']' | b',' | b' ' | b'\t' | b'\r' | b'\n', 0) => return Ok(Some(at)),
                    (b'}' | b']', _) => {
                        self.depth -= 1;
                        if self.depth == 0 {
                            return Ok(Some(at + 1));
                        }
                    }
                    _ => {}
                }
            }
            at += 1;
        }
        Ok(None)
    }
}
