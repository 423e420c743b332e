//! Finds children that are made, and Pods that are deleted, more often than they need be.

use std::collections::BTreeMap;

use super::end_state::{Mask, State};
use super::{Accepted, Check, Names, Reference, mask};
use crate::harness::{Author, History, Life, Record, Violation};
use crate::{FaultKind, Run};

pub(super) fn check(
    run: &Run,
    names: &Names<'_>,
    cleans: &[Reference<'_>],
    accepted: &Accepted,
) -> Result<(), Violation> {
    // A lost Pod has to be made again, and nobody can call back a creation that lands late.
    if run.injected().any(|fault| matches!(fault.kind(), FaultKind::LostPod | FaultKind::LateWrite))
    {
        return Ok(());
    }
    let mask = mask(cleans, State::of);
    let needed = Vec::from_iter(cleans.iter().map(|clean| deeds(&clean.names, &mask)));
    for (key, records) in deeds(names, &mask) {
        let most = needed.iter().map(|deeds| deeds.get(&key).map_or(0, Vec::len)).max();
        let ((kind, name), verb) = key;
        let (count, most) = (records.len(), most.unwrap_or_default());
        let avoidable =
            || records.iter().filter(|deed| !is_unavoidable(names.history, deed)).count();
        if count > most && avoidable() > most && !accepted.covers(Check::Churn, &kind, None) {
            let message =
                format!("{kind} {name} was {verb} {count} times, but {most} without faults");
            let slots = records.into_iter().map(Record::slot);
            return Err(Violation::of(Check::Churn, kind, message).about(slots));
        }
    }
    Ok(())
}

/// Whether any operator with a cache might have done it: news of a user's write had yet to arrive,
/// or the child takes the place of one that went for such a reason or by a user's hand.
fn is_unavoidable(history: &History, deed: &Record) -> bool {
    let earlier = history.namesakes(&deed.slot(), deed.write.revision - 1).last();
    let mut ends = earlier.into_iter().flat_map(Life::records).filter(|it| it.is_delete_request());
    history.precedes_news(deed) || ends.any(|end| end.is_by_user() || history.precedes_news(end))
}

type Deeds<'a> = BTreeMap<((String, String), &'static str), Vec<&'a Record>>;

/// A child that is deleted too often is also created too often, unless it stays missing.
fn deeds<'a>(names: &Names<'a>, mask: &Mask) -> Deeds<'a> {
    let (mut deeds, history) = (Deeds::new(), names.history);
    let is_excused = |life: &Life<'_>| {
        let is_by_deposed = |record| history.is_by_deposed(record);
        history.is_stillborn(life.birth()) || life.records().any(is_by_deposed)
    };
    for life in names.lives().filter(|life| !is_excused(life)) {
        let birth = life.birth();
        let deed = if birth.is_by_controller() {
            Some(("created", birth))
        } else if matches!(birth.author, Author::Workloads) {
            let mut records = life.records();
            let deletion =
                records.find(|record| record.is_by_controller() && record.is_delete_request());
            deletion.map(|deletion| ("deleted", deletion))
        } else {
            None
        };
        if let Some((verb, record)) = deed {
            deeds.entry((mask.key(&names.identity(birth)), verb)).or_default().push(record);
        }
    }
    deeds
}
