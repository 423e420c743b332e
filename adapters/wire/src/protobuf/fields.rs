//! The fields of one message, before a table says what they mean.

use super::Error;

const CUT_SHORT: Error = Error::Corrupt("a field is cut short");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Value<'a> {
    Absent,
    Varint(u64),
    Fixed64(u64),
    /// No type of Kubernetes has one.
    Fixed32,
    Bytes(&'a [u8]),
}

impl<'a> Value<'a> {
    /// Empty if it is absent or a number.
    pub(crate) fn bytes(self) -> &'a [u8] {
        if let Self::Bytes(bytes) = self { bytes } else { &[] }
    }

    /// Zero if it is absent or has a length.
    pub(super) fn number(self) -> u64 {
        if let Self::Varint(number) | Self::Fixed64(number) = self { number } else { 0 }
    }

    pub(super) fn is_zero(self) -> bool {
        self.bytes().is_empty() && self.number() == 0
    }
}

/// What is left of a message.
pub(crate) struct Fields<'a>(pub(crate) &'a [u8]);

impl<'a> Fields<'a> {
    /// The next field's number and value.
    #[inline(always)]
    pub(crate) fn next(&mut self) -> Result<Option<(u64, Value<'a>)>, Error> {
        if self.0.is_empty() {
            return Ok(None);
        }
        let tag = self.varint()?;
        let value = match tag & 7 {
            0 => Value::Varint(self.varint()?),
            2 => {
                let length = usize::try_from(self.varint()?).unwrap_or(usize::MAX);
                Value::Bytes(self.0.split_off(..length).ok_or(CUT_SHORT)?)
            }
            1 => Value::Fixed64(u64::from_le_bytes(self.fixed()?)),
            5 => self.fixed::<4>().map(|_| Value::Fixed32)?,
            _ => return Err(Error::Corrupt("a field has no known wire type")),
        };
        Ok(Some((tag >> 3, value)))
    }

    /// The contents of fields 1 to `N`, which must have lengths. Any others are ignored.
    pub(crate) fn first<const N: usize>(mut self) -> Result<[&'a [u8]; N], Error> {
        let mut found = [&[][..]; N];
        while let Some((number, value)) = self.next()? {
            match (found.iter_mut().zip(1..).find(|(_, own)| *own == number), value) {
                (Some((slot, _)), Value::Bytes(bytes)) => *slot = bytes,
                (Some(_), _) => return Err(Error::Corrupt("a field has the wrong wire type")),
                (None, _) => {}
            }
        }
        Ok(found)
    }

    #[inline(always)]
    fn varint(&mut self) -> Result<u64, Error> {
        varint(&mut self.0)?.ok_or(CUT_SHORT)
    }

    fn fixed<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or(CUT_SHORT)?;
        self.0 = rest;
        Ok(*bytes)
    }
}

/// Takes a number from the front of `bytes`. `None` if they end before it does.
#[inline(always)]
pub(crate) fn varint(bytes: &mut &[u8]) -> Result<Option<u64>, Error> {
    match **bytes {
        [small @ ..0x80, ref rest @ ..] => {
            *bytes = rest;
            Ok(Some(small.into()))
        }
        _ => long_varint(bytes),
    }
}

fn long_varint(bytes: &mut &[u8]) -> Result<Option<u64>, Error> {
    const MAX_BYTES: usize = 10;
    let mut number = 0;
    for (at, &byte) in bytes.iter().take(MAX_BYTES).enumerate() {
        number |= u64::from(byte & 0x7f) << (7 * at);
        if byte < 0x80 {
            *bytes = &bytes[at + 1..];
            return Ok(Some(number));
        }
    }
    if bytes.len() < MAX_BYTES { Ok(None) } else { Err(Error::Corrupt("a number is too long")) }
}
