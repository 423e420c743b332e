//! Which port of which Service a group is for.

use alloc::string::String;
use alloc::sync::Arc;
use core::fmt;
use core::str::FromStr;

use crate::Key;
use crate::text::excerpt;

/// The name of a group, which is unique across namespaces.
///
/// It has 1 to 63 lower-case letters, digits and dashes, starts with a letter and does not end in a
/// dash. So it is safe as the name of an object or a file, and as a word in a command.
///
/// ```
/// use keelwatch_core::syncer::GroupName;
///
/// assert!("web-80".parse::<GroupName>().is_ok());
/// assert!("web; shutdown".parse::<GroupName>().is_err());
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupName(Arc<str>);

impl GroupName {
    /// The name.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for GroupName {
    type Err = InvalidName;

    fn from_str(text: &str) -> Result<Self, InvalidName> {
        let is_valid = text.len() <= 63
            && text.starts_with(|c: char| c.is_ascii_lowercase())
            && !text.ends_with('-')
            && text.bytes().all(|c| matches!(c, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        let rule = "a group name: use up to 63 lower-case letters, digits and dashes, with a \
                    letter first and no dash last";
        if is_valid { Ok(Self(text.into())) } else { Err(InvalidName::new(text, rule)) }
    }
}

impl fmt::Display for GroupName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Some text cannot be the name that it was meant as.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("\"{text}\" is not {rule}")]
pub struct InvalidName {
    text: String,
    rule: &'static str,
}

impl InvalidName {
    pub(crate) fn new(text: &str, rule: &'static str) -> Self {
        Self { text: excerpt(&text[..text.floor_char_boundary(100)]), rule }
    }
}

/// A group, together with the port of the Service that it is for.
///
/// A Service is known by its name here, so one that is deleted and made again keeps its groups.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Claim {
    service: Key,
    port: u16,
    group: GroupName,
}

impl Claim {
    /// The claim of `port` of `service` to `group`.
    pub fn new(service: Key, port: u16, group: GroupName) -> Self {
        Self { service, port, group }
    }

    /// The Service.
    pub fn service(&self) -> &Key {
        &self.service
    }

    /// The number of the Service's port, or 0 for the Service as a whole.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The group.
    pub fn group(&self) -> &GroupName {
        &self.group
    }

    /// The key of its record: the group's name, in the Service's namespace.
    pub fn record_key(&self) -> Key {
        self.service.sibling(self.group.0.clone())
    }
}

impl fmt::Display for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {}:{}", self.group, self.service, self.port)
    }
}
