//! The outermost object of a list or watch event, read one member at a time.

use keelwatch_core::{Failure, FailureKind};

use super::capture::Capture;
use crate::Config;
use crate::response::malformed;

const MAX_KEY_BYTES: usize = 256;
/// The envelope's own members must fit, however low the limit on objects.
const MIN_VALUE_BYTES: usize = 64 << 10;

pub(super) struct Envelope {
    state: State,
    key: Capture,
    pub(super) value: Capture,
    /// Bytes read since the last item or the start.
    unproductive: usize,
    max_unproductive: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Start,
    FirstKey,
    NextKey,
    Key,
    Colon,
    BeforeValue,
    Value,
    AfterValue,
    FirstItem,
    NextItem,
    Item,
    AfterItem,
    Done,
}

/// What has just been read whole.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    /// A member, now in `value`.
    Member,
    /// An element of the array `items`, now in `value`.
    Item,
    /// The array `items`.
    Items,
    /// The envelope.
    End,
}

impl Envelope {
    pub(super) fn new(config: &Config) -> Self {
        Self {
            state: State::Start,
            key: Capture::new(MAX_KEY_BYTES),
            value: Self::capture(config),
            unproductive: 0,
            max_unproductive: config.max_skipped_bytes(),
        }
    }

    pub(super) fn capture(config: &Config) -> Capture {
        Capture::new(config.max_object_bytes.max(MIN_VALUE_BYTES))
    }

    pub(super) fn is_untouched(&self) -> bool {
        self.state == State::Start
    }

    pub(super) fn is_done(&self) -> bool {
        self.state == State::Done
    }

    pub(super) fn restart(&mut self) {
        self.state = State::Start;
        self.unproductive = 0;
    }

    /// The name of the current member, with its quotes.
    pub(super) fn key(&self) -> &[u8] {
        self.key.bytes()
    }

    /// Reads from the front of `input` until a part is whole, or `input` is empty.
    pub(super) fn next(&mut self, input: &mut &[u8]) -> Result<Option<Part>, Failure> {
        while !input.is_empty() {
            let before = input.len();
            let part = self.step(input)?;
            self.unproductive += before - input.len();
            if self.unproductive > self.max_unproductive {
                let message = format!("no object ended within {} bytes", self.max_unproductive);
                return Err(Failure::new(FailureKind::OverLimit, message));
            }
            if part == Some(Part::Item) {
                self.unproductive = 0;
            }
            if part.is_some() {
                return Ok(part);
            }
        }
        Ok(None)
    }

    fn step(&mut self, input: &mut &[u8]) -> Result<Option<Part>, Failure> {
        let (capture, then, part) = match self.state {
            State::Key => (&mut self.key, State::Colon, None),
            State::Value => (&mut self.value, State::AfterValue, Some(Part::Member)),
            State::Item => (&mut self.value, State::AfterItem, Some(Part::Item)),
            _ => return self.punctuation(input),
        };
        if !capture.feed(input)? {
            return Ok(None);
        }
        self.state = then;
        Ok(part)
    }

    fn punctuation(&mut self, input: &mut &[u8]) -> Result<Option<Part>, Failure> {
        use State::*;
        *input = input.trim_ascii_start();
        let Some((&byte, rest)) = input.split_first() else { return Ok(None) };
        let (state, part) = match (self.state, byte) {
            (Start, b'{') => (FirstKey, None),
            (Start, b'<') => return Err(malformed("expected JSON, but got a web page")),
            (FirstKey | NextKey, b'"') => (Key, None),
            (Colon, b':') => (BeforeValue, None),
            (BeforeValue, b'[') if self.key() == br#""items""# => (FirstItem, None),
            (BeforeValue, _) => (Value, None),
            (AfterValue, b',') => (NextKey, None),
            (FirstKey | AfterValue, b'}') => (Done, Some(Part::End)),
            (FirstItem | AfterItem, b']') => (AfterValue, Some(Part::Items)),
            (FirstItem | NextItem, _) => (Item, None),
            (AfterItem, b',') => (NextItem, None),
            _ => return Err(malformed("the body is not the JSON of a list or watch")),
        };
        match state {
            Key => self.key.clear(),
            Value | Item => self.value.clear(),
            _ => *input = rest,
        }
        self.state = state;
        Ok(part)
    }
}
