use crate::fanout::is_namespace;

/// A setting of a controller cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the {setting} {text:?} must be 1 to 63 lower-case letters, digits and inner dashes")]
pub struct BuildError {
    setting: &'static str,
    text: String,
}

impl BuildError {
    /// For text that goes into labels, names or paths.
    pub(crate) fn check_label(setting: &'static str, text: &str) -> Result<(), Self> {
        if is_namespace(text) { Ok(()) } else { Err(Self { setting, text: text.into() }) }
    }
}
