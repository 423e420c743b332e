//! When to ask a server again which release it is. Until then, all requests share one question.

use core::time::Duration;

/// How long a question waits for its answer.
pub const PATIENCE: Duration = Duration::from_secs(5);
/// Shorter than an upgrade of the server takes.
const ANSWER_HOLDS_FOR: Duration = Duration::from_secs(10);
const SILENCE_HOLDS_FOR: Duration = Duration::from_secs(60);

/// Whether a question of that age must be asked again.
pub fn is_outdated(age: Duration, is_answered: bool) -> bool {
    age >= if is_answered { ANSWER_HOLDS_FOR } else { SILENCE_HOLDS_FOR }
}
