//! The few characters that name a run.

use std::fmt;
use std::str::FromStr;

pub(super) const VARIABLE: &str = "KEELWATCH_SEED";

/// A seed and which of its faults to keep, as written in `KEELWATCH_SEED`.
///
/// `17` is the whole schedule of seed 17, `17:3,9` keeps two of its faults, and `17:none` keeps
/// none. It names the same run for as long as the test and this crate's version stay the same.
///
/// ```
/// let replay: keelwatch_sim::Replay = "17:3,9".parse()?;
/// assert_eq!(replay.to_string(), "17:3,9");
/// # Ok::<(), keelwatch_sim::ParseReplayError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Replay {
    pub(super) seed: u64,
    pub(super) keep: Option<Vec<usize>>,
}

impl From<u64> for Replay {
    fn from(seed: u64) -> Self {
        Self { seed, keep: None }
    }
}

/// Text that does not name a run.
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "{0:?} is not a replay: expected a seed, alone or with its faults, as in 17, 17:3,9 or 17:none"
)]
pub struct ParseReplayError(String);

impl FromStr for Replay {
    type Err = ParseReplayError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (seed, keep) = match text.trim().split_once(':') {
                None => (text.trim(), None),
                Some((seed, "none")) => (seed, Some(Vec::new())),
                Some((seed, ids)) => {
                    (seed, Some(ids.split(',').map(|id| id.parse().ok()).collect::<Option<_>>()?))
                }
            };
            Some(Self { seed: seed.parse().ok()?, keep })
        };
        parse().ok_or_else(|| ParseReplayError(text.to_owned()))
    }
}

impl fmt::Display for Replay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.seed)?;
        match self.keep.as_deref() {
            None => Ok(()),
            Some([]) => f.write_str(":none"),
            Some([first, rest @ ..]) => {
                write!(f, ":{first}")?;
                rest.iter().try_for_each(|id| write!(f, ",{id}"))
            }
        }
    }
}
