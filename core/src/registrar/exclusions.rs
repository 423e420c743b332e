//! The namespaces whose objects stay out of the sink.

use alloc::collections::BTreeSet;
use alloc::string::String;
use core::fmt;
use core::str::FromStr;

use crate::{Gvk, Key};

const MAX_LENGTH: usize = 255;

/// Matches namespaces: `a` is exact, `a*` a prefix, `*a` a suffix and `*a*` a substring.
///
/// ```
/// use keelwatch_core::registrar::NamespacePattern;
///
/// let system: NamespacePattern = "kube-*".parse()?;
/// assert!(system.matches("kube-public") && !system.matches("my-kube-public"));
/// assert!("kube-*-lease".parse::<NamespacePattern>().is_err());
/// # Ok::<(), keelwatch_core::registrar::InvalidPattern>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NamespacePattern {
    text: String,
    open_start: bool,
    open_end: bool,
}

impl NamespacePattern {
    /// Whether it matches the namespace of this name.
    pub fn matches(&self, namespace: &str) -> bool {
        match (self.open_start, self.open_end) {
            (false, false) => namespace == self.text,
            (false, true) => namespace.starts_with(&self.text),
            (true, false) => namespace.ends_with(&self.text),
            (true, true) => namespace.contains(&self.text),
        }
    }
}

impl FromStr for NamespacePattern {
    type Err = InvalidPattern;

    fn from_str(pattern: &str) -> Result<Self, InvalidPattern> {
        let rest = pattern.strip_prefix('*').unwrap_or(pattern);
        let text = rest.strip_suffix('*').unwrap_or(rest);
        let allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b':');
        if pattern.len() > MAX_LENGTH || !text.bytes().all(allowed) {
            return Err(InvalidPattern);
        }
        let (open_start, open_end) = (rest.len() < pattern.len(), text.len() < rest.len());
        Ok(Self { text: text.into(), open_start, open_end })
    }
}

impl fmt::Display for NamespacePattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let star = |open| if open { "*" } else { "" };
        write!(f, "{}{}{}", star(self.open_start), self.text, star(self.open_end))
    }
}

/// Text that is no [`NamespacePattern`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "a pattern has up to {MAX_LENGTH} lower-case letters, digits, '-' and ':', with an optional '*' at either end"
)]
#[non_exhaustive]
pub struct InvalidPattern;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Exclusions(pub(super) BTreeSet<NamespacePattern>);

impl Exclusions {
    pub(super) fn cover(&self, kind: &Gvk, key: &Key) -> bool {
        let namespace = if is_namespace(kind) { Some(key.name()) } else { key.namespace() };
        namespace.is_some_and(|namespace| self.0.iter().any(|pattern| pattern.matches(namespace)))
    }
}

/// A Namespace is excluded by its name.
pub(super) fn is_namespace(kind: &Gvk) -> bool {
    kind.group().is_empty() && kind.kind() == "Namespace"
}
