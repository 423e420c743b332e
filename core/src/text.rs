use alloc::string::{String, ToString};
use core::fmt::{self, Write};

/// Displays text from a cluster so that it cannot steer a terminal or forge a log line.
///
/// ```
/// use keelwatch_core::Printable;
///
/// assert_eq!(Printable::new("a\u{1b}[2J\nb").to_string(), r"a\u{1b}[2J\nb");
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Printable<'a>(&'a str);

impl<'a> Printable<'a> {
    /// Wraps `text`.
    pub fn new(text: &'a str) -> Self {
        Self(text)
    }
}

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| {
            let breaks_or_reorders = matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            if c.is_control() || breaks_or_reorders {
                write!(f, "{}", c.escape_default())
            } else {
                f.write_char(c)
            }
        })
    }
}

/// Printable text that is short enough to keep and to log.
pub(crate) fn excerpt(text: &str) -> String {
    const MAX_BYTES: usize = 1024;
    let kept = &text[..text.floor_char_boundary(MAX_BYTES)];
    let mut excerpt = Printable(kept).to_string();
    if kept.len() < text.len() {
        excerpt.push_str("...");
    }
    excerpt
}
