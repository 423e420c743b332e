//! Collecting one JSON value from chunks.

use keelwatch_core::{Failure, FailureKind};

use crate::response::{Raw, Skimmer, malformed};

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
        let mut at = usize::from(!input.is_empty() && std::mem::take(&mut self.escaped));
        if self.in_string && (!self.pass_string(input, &mut at) || self.depth == 0) {
            return Ok((!self.in_string).then_some(at));
        }
        while let Some(&byte) = input.get(at) {
            at += 1;
            match (byte, self.depth) {
                (b'"', depth) => {
                    let has_ended = self.pass_string(input, &mut at);
                    if !has_ended || depth == 0 {
                        return Ok(has_ended.then_some(at));
                    }
                }
                (b'{' | b'[', MAX_DEPTH) => {
                    let message = format!("JSON is nested more than {MAX_DEPTH} deep");
                    return Err(Failure::new(FailureKind::OverLimit, message));
                }
                (b'{' | b'[', _) => self.depth += 1,
                (b'}' | b']' | b',' | b' ' | b'\t' | b'\r' | b'\n', 0) => return Ok(Some(at - 1)),
                (b'}' | b']', _) => {
                    self.depth -= 1;
                    if self.depth == 0 {
                        return Ok(Some(at));
                    }
                }
                _ => {}
            }
        }
        Ok(None)
    }

    /// Moves `at` past the end of the string that it is in. Returns false if `input` ends first.
    #[inline(always)]
    fn pass_string(&mut self, input: &[u8], at: &mut usize) -> bool {
        self.in_string = true;
        while let Some(ahead) = find_quote_or_backslash(&input[*at..]) {
            *at += ahead + 1;
            if input[*at - 1] == b'"' {
                self.in_string = false;
                return true;
            }
            self.escaped = *at == input.len();
            *at += usize::from(!self.escaped);
        }
        false
    }
}

/// Most strings are over before a vectorised search has paid for its start, so the first bytes
/// are compared eight at a time within a `u64`.
#[inline(always)]
fn find_quote_or_backslash(bytes: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let mut at = 0;
    for word in bytes.as_chunks().0.iter().take(4) {
        // The top bit is set in the first equal byte, and in none before it.
        let equal_to = |byte: u8| {
            let difference = u64::from_le_bytes(*word) ^ (ONES * u64::from(byte));
            difference.wrapping_sub(ONES) & !difference & (ONES << 7)
        };
        match equal_to(b'"') | equal_to(b'\\') {
            0 => at += 8,
            found => return Some(at + found.trailing_zeros() as usize / 8),
        }
    }
    Some(at + memchr::memchr2(b'"', b'\\', &bytes[at..])?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_byte_at_any_position_is_found_only_if_it_is_a_quote_or_backslash() {
        for (byte, at) in (0..=u8::MAX).flat_map(|byte| (0..45).map(move |at| (byte, at))) {
            let mut bytes = [b'#'; 46];
            (bytes[at], bytes[at + 1]) = (byte, b'"');
            let first = at + usize::from(!matches!(byte, b'"' | b'\\'));
            assert_eq!(find_quote_or_backslash(&bytes), Some(first));
            assert_eq!(find_quote_or_backslash(&bytes[..first]), None);
        }
    }
}
