//! The checks that nobody has to write.

mod accepted;
mod backwards;
mod churn;
mod deletion;
mod drift;
mod end_state;
mod fresh;
mod names;
mod overwrites;
mod quiet;
mod refusals;

pub(crate) use self::accepted::Accepted;
pub use self::accepted::Check;
pub(crate) use self::deletion::probe_deletion;
pub(crate) use self::drift::probe_drift;
use self::end_state::{Mask, State};
pub(crate) use self::names::Names;
pub(crate) use self::quiet::{Bursts, culprit, disturbance};
use crate::harness::{Program, Variant, Violation};
use crate::{Run, Simulation};

/// Gives a run without faults. Each costs as much as any other, so only a suspicion asks for more.
pub(crate) type References<'a, 'run> = &'a dyn Fn(Variant) -> Option<&'run Run>;

/// Looks back over a run, which `ending` has cut short if it is given. If it passes, says whether
/// the `references` were comparable.
pub(crate) fn review(
    simulation: &Simulation,
    run: &Run,
    ending: Option<Violation>,
    references: Option<References<'_, '_>>,
    fresh: &dyn Fn(Program, bool) -> Option<Run>,
) -> Result<Option<bool>, Violation> {
    let accepted = &simulation.accepted;
    // A stuck finalizer shows in the end state too, but less clearly.
    let (Some(end), None) =
        (run.settled, ending.as_ref().filter(|ending| ending.check == Check::Deletion.name()))
    else {
        return ending.map_or(Ok(None), Err);
    };
    let early = |violation| Violation { precedes_probes: true, ..violation };
    refusals::check(simulation, run, references).map_err(early)?;
    let names = Names::of(run.history(), end);
    let comparable = references.filter(|references| {
        references(Variant::Plain)
            .is_some_and(|plain| names.has_same_workload(&Names::settled(plain)))
    });
    let compare = |check: &dyn Fn(&[Reference<'_>]) -> Result<(), Violation>| {
        comparable.map_or(Ok(()), |references| until_cleared(&names, references, check))
    };

    compare(&|cleans| end_state::check(&names, cleans, accepted)).map_err(early)?;
    compare(&|cleans| churn::check(run, &names, cleans, accepted)).map_err(early)?;
    compare(&|cleans| backwards::check(run, &names, cleans, accepted)).map_err(early)?;
    overwrites::check(run.history(), end, accepted).map_err(early)?;
    if simulation.compares_with_fresh_install {
        fresh::check(&names, fresh, accepted).map_err(early)?;
    }
    ending.map_or(Ok(()), Err)?;
    overwrites::check_cleanups(run.history(), accepted)?;
    compare(&|cleans| deletion::check(run, cleans, accepted))?;
    Ok(references.map(|_| comparable.is_some()))
}

/// A run without faults.
pub(crate) struct Reference<'a> {
    variant: Variant,
    names: Names<'a>,
    /// Whether its workload wrote the same as that of the judged run.
    is_comparable: bool,
}

/// Adds one clean run after another for as long as the check finds something.
fn until_cleared(
    names: &Names<'_>,
    references: References<'_, '_>,
    check: &dyn Fn(&[Reference<'_>]) -> Result<(), Violation>,
) -> Result<(), Violation> {
    let (mut cleans, mut verdict) = (Vec::new(), Ok(()));
    for variant in Variant::ALL {
        let Some(clean) = references(variant).map(Names::settled) else { continue };
        let is_comparable = variant == Variant::Plain || names.has_same_workload(&clean);
        cleans.push(Reference { variant, names: clean, is_comparable });
        verdict = check(&cleans);
        if verdict.is_ok() {
            break;
        }
    }
    verdict
}

/// What differs between the clean runs at the moment that `state_of` chooses.
fn mask<'a>(cleans: &'a [Reference<'_>], state_of: impl Fn(&'a Names<'_>) -> State) -> Mask {
    let mut mask = Mask::default();
    for other in &cleans[1..] {
        // Chance must be masked even where it has reached the workload.
        let is_by_chance = other.variant == Variant::Reseeded;
        if is_by_chance || other.is_comparable {
            mask.learn(&state_of(&cleans[0].names), &state_of(&other.names), is_by_chance);
        }
    }
    mask
}
