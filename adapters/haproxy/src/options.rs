//! The words that follow a server's address.

use keelwatch_tokio::endpoints::Endpoint;

/// With the longest name, a command stays within a tenth of the size at which HAProxy hangs.
const MAX_BYTES: usize = 1000;
/// HAProxy takes 64 words in a line.
const MAX_WORDS: usize = 56;
/// These name one server, or decide for the adapter when a server is in service.
const REFUSED: [&str; 6] = ["id", "track", "disabled", "enabled", "agent-check", "no-check"];

/// Options that mean the same in a command and in a configuration file.
#[derive(Debug)]
pub(crate) struct ServerOptions(Vec<String>);

impl ServerOptions {
    pub(crate) fn new(text: &str) -> Result<Self, String> {
        let words = Vec::from_iter(text.split(' ').filter(|it| !it.is_empty()).map(String::from));
        if text.len() > MAX_BYTES || words.len() > MAX_WORDS {
            return Err(format!("use at most {MAX_WORDS} words and {MAX_BYTES} bytes"));
        }
        let is_plain = |c: char| c == ' ' || c.is_ascii_graphic() && !r#";<#\'"$"#.contains(c);
        if let Some(special) = text.chars().find(|&c| !is_plain(c)) {
            return Err(format!("{special:?} is not allowed; use plain words, parted by spaces"));
        }
        match words.iter().find(|word| REFUSED.contains(&word.as_str())) {
            Some(word) => Err(format!("`{word}` is not supported; leave it out")),
            None => Ok(Self(words)),
        }
    }

    /// HAProxy refuses a check that has no port to go to.
    pub(crate) fn of(&self, endpoint: &Endpoint) -> String {
        let has_port = endpoint.port().is_some() || self.0.iter().any(|word| word == "port");
        let words = self.0.iter().map(String::as_str).filter(|&word| has_port || word != "check");
        Vec::from_iter(words).join(" ")
    }
}

pub(crate) fn has_check(options: &str) -> bool {
    options.split(' ').any(|word| word == "check")
}
