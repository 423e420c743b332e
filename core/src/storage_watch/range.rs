use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use crate::Printable;

/// Keys in etcd: one, or all from a start up to an end.
///
/// ```
/// use keelwatch_core::storage_watch::Range;
///
/// let pods = Range::prefix("/registry/pods/a/")?;
/// assert!(pods.contains(b"/registry/pods/a/x") && !pods.contains(b"/registry/pods/ab/x"));
/// assert!(Range::prefix("/registry/pods/a").is_err());
/// # Ok::<(), keelwatch_core::storage_watch::InvalidRange>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Range {
    start: Vec<u8>,
    end: Option<Vec<u8>>,
}

impl Range {
    /// Only this key.
    pub fn key(key: impl Into<Vec<u8>>) -> Result<Self, InvalidRange> {
        let start = key.into();
        if start.is_empty() {
            return Err(InvalidRange("a key cannot be empty"));
        }
        Ok(Self { start, end: None })
    }

    /// All keys that begin with `prefix`, which must end in `/`.
    pub fn prefix(prefix: impl Into<Vec<u8>>) -> Result<Self, InvalidRange> {
        let start = prefix.into();
        let Some(stem) = start.strip_suffix(b"/") else {
            return Err(InvalidRange("a prefix must end in '/', or pods/a would take in pods/ab"));
        };
        Ok(Self { end: Some([stem, &[b'/' + 1]].concat()), start })
    }

    /// Its first key.
    pub fn start(&self) -> &[u8] {
        &self.start
    }

    /// The first key after it, or `None` if it is a single key.
    pub fn end(&self) -> Option<&[u8]> {
        self.end.as_deref()
    }

    /// Whether `key` is in it.
    pub fn contains(&self, key: &[u8]) -> bool {
        self.end().map_or(key == self.start, |end| self.start() <= key && key < end)
    }

    pub(super) fn first_key(&self) -> Self {
        Self { start: self.start.clone(), end: None }
    }

    /// What is left of it after `key`. `None` if that is nothing, or `key` is not in it.
    pub(super) fn after(&self, key: &[u8]) -> Option<Self> {
        let end = self.end.clone().filter(|_| self.contains(key))?;
        Some(Self { start: [key, &[0]].concat(), end: Some(end) })
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        KeyText(&self.start).fmt(f)
    }
}

impl fmt::Debug for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}")?;
        self.end().map_or(Ok(()), |end| write!(f, "..{}", KeyText(end)))
    }
}

/// Displays a key, whatever its bytes.
pub(super) struct KeyText<'a>(pub(super) &'a [u8]);

impl fmt::Display for KeyText<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Printable::new(&String::from_utf8_lossy(self.0)).fmt(f)
    }
}

/// A key or prefix that cannot be watched.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidRange(&'static str);
