//! The few characters that name a run.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

pub(super) const VARIABLE: &str = "KEELWATCH_SEED";

/// What the variable asks for in place of a test's own seeds.
pub(super) enum Request {
    Seeds(Range<u64>),
    Replay(Replay),
}

impl Request {
    pub(super) fn from_environment() -> Option<Self> {
        let text = std::env::var_os(VARIABLE).filter(|text| !text.is_empty())?;
        let text = text.to_string_lossy();
        let Some((first, end)) = text.trim().split_once("..") else {
            let replay = text.parse().unwrap_or_else(|error| panic!("{VARIABLE}: {error}"));
            return Some(Self::Replay(replay));
        };
        match (first.parse(), end.parse()) {
            (Ok(first), Ok(end)) if first < end => Some(Self::Seeds(first..end)),
            _ => panic!("{VARIABLE}: {text:?} is not a range with seeds in it, such as 100..5000"),
        }
    }
}

/// A seed and which of its faults and writes to keep, as written in `KEELWATCH_SEED`.
///
/// `17` is the whole schedule of seed 17, `17:3,9` keeps two of its faults, and `17:none` keeps
/// none. In `17:3,9:1,4`, only the first and the fourth write of the workload take effect. A replay
/// names the same run for as long as the test and this crate's version stay the same.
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
    /// Given only with `keep`.
    pub(super) writes: Option<Vec<usize>>,
}

impl From<u64> for Replay {
    fn from(seed: u64) -> Self {
        Self { seed, keep: None, writes: None }
    }
}

/// Text that does not name a run.
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "{0:?} is not a replay: expected a seed, alone or with its faults, as in 17, 17:3,9, 17:none or 17:3:1,4"
)]
pub struct ParseReplayError(String);

impl FromStr for Replay {
    type Err = ParseReplayError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers = |list: Option<&str>| match list {
            None => Some(None),
            Some("none") => Some(Some(Vec::new())),
            Some(list) => {
                list.split(',').map(|id| id.parse().ok()).collect::<Option<_>>().map(Some)
            }
        };
        let mut parts = text.trim().splitn(3, ':');
        let mut parse = || {
            let seed = parts.next()?.parse().ok()?;
            Some(Self { seed, keep: numbers(parts.next())?, writes: numbers(parts.next())? })
        };
        parse().ok_or_else(|| ParseReplayError(text.to_owned()))
    }
}

impl fmt::Display for Replay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.seed)?;
        self.keep.iter().chain(&self.writes).try_for_each(|list| match &list[..] {
            [] => f.write_str(":none"),
            [first, rest @ ..] => {
                write!(f, ":{first}")?;
                rest.iter().try_for_each(|id| write!(f, ",{id}"))
            }
        })
    }
}
