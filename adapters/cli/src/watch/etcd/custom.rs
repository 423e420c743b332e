//! The name of a custom resource, read without a server. A fuzz target compiles this file too.

use keelwatch_kube::KindName;

/// `plural.group` or `plural.version.group`.
pub(super) struct Custom {
    pub(super) plural: String,
    pub(super) version: String,
    pub(super) group: String,
}

impl Custom {
    pub(super) fn of(name: &KindName) -> Option<Self> {
        let name = name.to_string().to_ascii_lowercase();
        let (plural, rest) = name.split_once('.')?;
        let is_version = |label: &str| {
            label.strip_prefix('v').is_some_and(|it| it.starts_with(|c: char| c.is_ascii_digit()))
        };
        // The group of a CRD has a dot in it.
        let (version, group) = match rest.split_once('.')? {
            (version, group) if is_version(version) && group.contains('.') => (version, group),
            _ => ("v1", rest),
        };
        Some(Self { plural: plural.into(), version: version.into(), group: group.into() })
    }
}
