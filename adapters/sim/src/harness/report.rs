//! A failure, explained.

use std::fmt;

use super::replay::VARIABLE;
use super::timeline::plain;
use super::{FailedRun, Replay, Timeline, story};
use crate::faults::{Fault, FaultKind};

/// A failure reduced to the faults and writes that matter. Its `Display` is meant for a person to read.
pub struct Report {
    pub(super) failure: FailedRun,
    pub(super) replay: Replay,
    pub(super) faults: Vec<Fault>,
    pub(super) faults_at_first: usize,
    pub(super) writes_at_first: usize,
    pub(super) message_at_first: String,
    pub(super) divergence: Option<Divergence>,
    pub(super) has_simulated_os: bool,
}

impl Report {
    /// That takes a relist, and either pages or another fault to hold it up.
    fn may_be_lost_in_relist(&self) -> bool {
        use FaultKind::{ExpiredHistory, ServerRestart, ShortPages, TimeTravel};
        self.faults.iter().any(|fault| match fault.kind() {
            ExpiredHistory | ServerRestart | TimeTravel => {
                self.faults.len() > 1 && self.check() == crate::Check::EndState.name()
            }
            kind => kind == ShortPages,
        })
    }

    /// The seed that failed.
    pub fn seed(&self) -> u64 {
        self.replay.seed
    }

    /// The name of the check that failed; see [`FailedRun::check`].
    pub fn check(&self) -> &str {
        self.failure.check()
    }

    /// What the check had to say in the shrunk run.
    pub fn message(&self) -> &str {
        self.failure.message()
    }

    /// The faults that are left, in the order they struck. They can be given to
    /// [`Faults::script`](crate::Faults::script), with a workload of the writes that are left.
    pub fn faults(&self) -> &[Fault] {
        &self.faults
    }

    /// The whole timeline of the shrunk run.
    pub fn timeline(&self) -> &Timeline {
        self.failure.run().timeline()
    }

    /// What reproduces the shrunk run.
    pub fn replay(&self) -> &Replay {
        &self.replay
    }

    /// Where two runs of this seed first differed, if they did. Nothing is shrunk in that case.
    pub fn divergence(&self) -> Option<&Divergence> {
        self.divergence.as_ref()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.failure)?;
        let violation = &self.failure.violation;
        violation.details.iter().try_for_each(|line| writeln!(f, "  {}", plain(line)))?;
        story::history(self.timeline(), violation, f)?;
        writeln!(f)?;
        if !self.has_simulated_os {
            writeln!(
                f,
                "The operating system was not simulated: SystemTime, Instant and randomness were real,\n\
                 signals were off, and spawned tasks ran on through crashes and pauses. To simulate it\n\
                 takes Linux with glibc, keelwatch-sim's feature `os`, and no call of `real_os`.\n"
            )?;
        }
        if let Some(divergence) = &self.divergence {
            writeln!(f, "{divergence}")?;
            writeln!(f, "Faults of the first run:")?;
        } else if self.faults.is_empty() {
            writeln!(f, "It fails without any fault.")?;
        } else {
            writeln!(f, "Faults that matter ({} of {}):", self.faults.len(), self.faults_at_first)?;
        }
        for fault in &self.faults {
            writeln!(f, "  {:?}: {fault}", fault.kind())?;
        }
        if self.may_be_lost_in_relist() {
            writeln!(
                f,
                "If you use kube-rs's Controller: it can miss a change when a relist is held up.\n\
                 Give its `reconcile_all_on` a timer, so that a later pass makes up for that."
            )?;
        }
        if let Some(writes) = &self.replay.writes {
            let (left, all) = (writes.len(), self.writes_at_first);
            writeln!(f, "Writes of the workload that matter ({left} of {all}):")?;
            story::workload(self.timeline(), f)?;
        }
        // The same check can fail for two reasons, and shrinking may have gone from one to the other.
        if self.message_at_first != self.message() {
            writeln!(f, "Before shrinking: {}", plain(&self.message_at_first))?;
        }
        writeln!(f, "\nTimeline:")?;
        story::excerpt(self.timeline(), f)?;
        writeln!(f)?;
        if let Some(acceptance) = &violation.acceptance {
            writeln!(f, "If this is intended, add {acceptance}")?;
        }
        write!(f, "Replay with {VARIABLE}={}", self.replay)
    }
}

/// The same as `Display`, so that a failed `assert!` or `unwrap` is readable.
impl fmt::Debug for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The first difference between two runs of one seed.
#[derive(Clone, Debug)]
pub struct Divergence {
    shared: Vec<String>,
    first: String,
    second: String,
}

impl Divergence {
    /// Compares two runs, each a timeline and the name of the check that failed in it.
    pub(super) fn between(
        first: (&Timeline, Option<&str>),
        second: (&Timeline, Option<&str>),
    ) -> Option<Self> {
        let lines = |(timeline, check): (&Timeline, Option<&str>)| -> Vec<String> {
            let end = check.map_or_else(
                || "the run passes".to_owned(),
                |check| format!("the run fails \"{check}\""),
            );
            timeline.lines().chain([end]).collect()
        };
        let (mut first, mut second) = (lines(first), lines(second));
        let index = first.iter().zip(&second).position(|(a, b)| a != b)?;
        let shared = first[index.saturating_sub(5)..index].to_vec();
        Some(Self { shared, first: first.swap_remove(index), second: second.swap_remove(index) })
    }

    /// The line of the first run's timeline.
    pub fn first(&self) -> &str {
        &self.first
    }

    /// What the second run has in its place.
    pub fn second(&self) -> &str {
        &self.second
    }
}

impl fmt::Display for Divergence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "The test is not deterministic, so this may not replay. Two runs first differ here:"
        )?;
        for line in &self.shared {
            writeln!(f, "  both    {line}")?;
        }
        writeln!(f, "  first   {}\n  second  {}", self.first, self.second)?;
        writeln!(
            f,
            "Look for state that outlives a run, a thread, `futures::select!`, or the order of a map\n\
             whose hasher is not the standard library's."
        )
    }
}
