//! The names of custom resources that `keelwatch watch --etcd` takes.

use super::custom::Custom;

/// The parts spell the name again, and the group could be that of a CRD.
pub(crate) fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let Ok(name) = text.parse() else { return };
    let Some(Custom { plural, version, group }) = Custom::of(&name) else {
        return assert!(text.matches('.').count() < 2, "{text} is refused");
    };
    let text = text.to_ascii_lowercase();
    let is_short = text == format!("{plural}.{group}") && version == "v1";
    assert!(is_short || text == format!("{plural}.{version}.{group}"));
    assert!(!plural.is_empty() && !plural.contains('.') && group.contains('.'));
}
