//! The names of the checks, and the cases that a test accepts.

use crate::Simulation;
use crate::harness::diff::is_within;

/// A check that every run gets. [`Simulation::accept`] exempts a known case.
///
/// A *clean run* has the same workload and no faults. A *child* is an object that an operator has
/// created. Events and Leases are never checked.
///
/// # Comparing with a clean run
///
/// Only objects that an operator or the test has created are compared, and only if an operator wrote to them.
/// Fields that the workloads or an actor keep are left out. So are UIDs, timestamps and the order of lists.
/// Objects with generated names are matched by owner and prefix.
///
/// If a difference remains, up to three more clean runs show whether it needs a fault at all:
///
/// | In this clean run | So this is no finding |
/// |---|---|
/// | Random numbers, names and the time of day differ | A password, an address, or a name that the operator draws |
/// | The operator has up to six minutes for each write of the workload | A child for a state that the first clean run was too slow to see |
/// | The operator sleeps through the workload | What depends on how many of the states it saw |
///
/// `Backwards` fails only if the two values only ever come in the other order in the clean runs. `Churn` is skipped after
/// a lost Pod or a late write, and `Backwards` after a lost Pod. Neither blames a process for a write that it
/// made after another had taken its Lease. Nor does `Churn` count what an operator did while a write of the
/// workload was still on its way to the operator's cache.
///
/// # Probes
///
/// For `Drift`, the simulator edits or deletes up to three children of different kinds, one at a time. If not
/// even a restart of the operator puts one right, that is taken as intended, and after such a deletion no other
/// child is tried. An operator with no watch at all is not probed. CRDs, namespaces, volumes and claims are spared.
///
/// For `Deletion`, it deletes the primary objects, newest first. These are the test's objects that own a child
/// or carry the operator's finalizer, and the workload's custom resources that the operator has read. The
/// finalizers must come off within 30 minutes.
///
/// For `LostUpdate`, a rival first adds its finalizer to each primary object that has one. It takes that off
/// when no other is left, or six minutes after the last deletion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Check {
    /// No task of an operator panics, even if its runtime would catch that.
    Panic,
    /// The server does not refuse every write of one sort, such as each `PATCH` of `configmaps`, as
    /// malformed, invalid or for a resource that it does not serve. It counts only if that begins before
    /// the workload has edited anything. Reads count too, if the operator never writes and the test has
    /// no `eventually`.
    Refused,
    /// What the operators wrote ends up as in a clean run.
    EndState,
    /// No child is created, and no Pod deleted, more often than in a clean run.
    Churn,
    /// A child that is edited or deleted is put right within 90 seconds, if it ever would be.
    Drift,
    /// Nothing changes in the quiet period.
    Quiet,
    /// Deleting the primary objects finishes, and leaves no more behind than in a clean run.
    Deletion,
    /// No write from a stale cache sets a field back to a value that the operator has replaced.
    Backwards,
    /// No write that is meant for a deleted object hits a new one of the same name.
    Namesake,
    /// No write erases what a [rival](crate::Fault::rival_write) has just added to a user's object.
    LostUpdate,
    /// What the operators wrote ends up as if the final objects had been there from the start. It is
    /// made only after [`Simulation::compare_with_fresh_install`].
    FreshInstall,
}

impl Check {
    /// What [`FailedRun::check`](crate::FailedRun::check) gives, such as `end state`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Panic => "panic",
            Self::Refused => "refused",
            Self::EndState => "end state",
            Self::Churn => "churn",
            Self::Drift => "drift",
            Self::Quiet => "quiet",
            Self::Deletion => "deletion",
            Self::Backwards => "backwards",
            Self::Namesake => "namesake",
            Self::LostUpdate => "lost update",
            Self::FreshInstall => "fresh install",
        }
    }
}

impl Simulation {
    /// Keeps a known case from failing a check. A report prints the call that accepts its failure.
    ///
    /// `case` is a kind, a kind and a field as in `Site:status.attempts`, or `*` for everything. For
    /// [`Check::Panic`] it is any part of the message or the place, and for [`Check::Refused`] a
    /// resource, such as `configmaps`.
    ///
    /// ```
    /// use keelwatch_sim::{Check, Simulation};
    /// # async fn run(_: kube::Client) { std::future::pending().await }
    ///
    /// Simulation::new(|env| run(env.client()))
    ///     .accept(Check::Drift, "Secret")
    ///     .accept(Check::EndState, "Site:status.attempts")
    ///     .assert_seeds(0..5);
    /// ```
    pub fn accept(mut self, check: Check, case: impl Into<String>) -> Self {
        self.accepted.cases.push((check, case.into()));
        self
    }

    /// Lets a field, and all under it, change at any time and differ between runs, in objects of any
    /// kind.
    ///
    /// A path passes through lists: `status.conditions.lastProbeTime` means that field of every
    /// condition.
    pub fn ignore_field(mut self, path: impl Into<String>) -> Self {
        self.accepted.fields.push(path.into());
        self
    }

    /// Turns on [`Check::FreshInstall`], which finds what an operator fails to update or to remove
    /// when a spec changes. Accept the fields in which yours keeps a history on purpose.
    pub fn compare_with_fresh_install(mut self) -> Self {
        self.compares_with_fresh_install = true;
        self
    }
}

#[derive(Default)]
pub(crate) struct Accepted {
    cases: Vec<(Check, String)>,
    fields: Vec<String>,
}

impl Accepted {
    /// Without a `field`, it asks about the object as a whole.
    pub(super) fn covers(&self, check: Check, kind: &str, field: Option<&str>) -> bool {
        let is_in = |accepted: &str| field.is_some_and(|field| is_within(field, accepted));
        self.fields.iter().any(|ignored| is_in(ignored))
            || self.of(check).any(|case| match case.split_once(':') {
                Some((accepted, field)) => (accepted == "*" || accepted == kind) && is_in(field),
                None => case == "*" || case == kind,
            })
    }

    pub(super) fn covers_all(&self, check: Check) -> bool {
        self.of(check).any(|case| case == "*")
    }

    pub(crate) fn has_case_of(&self, check: Check) -> bool {
        self.of(check).next().is_some()
    }

    pub(crate) fn needs_clean_run(&self) -> bool {
        let comparing = [Check::EndState, Check::Churn, Check::Deletion, Check::Backwards];
        !comparing.into_iter().all(|check| self.covers_all(check))
    }

    pub(crate) fn of(&self, check: Check) -> impl Iterator<Item = &str> {
        self.cases.iter().filter(move |(own, _)| *own == check).map(|(_, case)| &**case)
    }
}
