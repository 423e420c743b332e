//! Finds writes that lacked a precondition: one that hit a namesake, and one that erased a rival's.

use serde_json::Value;

use super::{Accepted, Check};
use crate::cluster::finalizers;
use crate::faults::{RIVAL, is_held_by_rival};
use crate::harness::{History, Life, Record, Violation, diff};

/// Looks at the writes up to the revision `end`.
pub(super) fn check(history: &History, end: u64, accepted: &Accepted) -> Result<(), Violation> {
    for (life, record) in own_edits(history, end) {
        if hits_namesake(history, life, record) {
            let advice = "Send the resourceVersion that was read, a JSON patch that tests \
                          metadata.uid, or a precondition with a deletion.";
            let what = "was meant for an earlier object of that name";
            refuse(Check::Namesake, record, what, advice, accepted)?;
        } else {
            spare_rival(life, record, accepted)?;
        }
    }
    Ok(())
}

/// Looks at the whole run, whose last rivals are those of the deletion probe.
pub(super) fn check_cleanups(history: &History, accepted: &Accepted) -> Result<(), Violation> {
    own_edits(history, u64::MAX).try_for_each(|(life, record)| spare_rival(life, record, accepted))
}

fn own_edits(history: &History, end: u64) -> impl Iterator<Item = (Life<'_>, &Record)> {
    history.lives(end).flat_map(|life| {
        let edits = life.records().skip(1).filter(|record| record.is_by_controller());
        edits.map(move |record| (life, record))
    })
}

fn spare_rival(life: Life<'_>, record: &Record, accepted: &Accepted) -> Result<(), Violation> {
    if life.birth().is_by_controller() || !erases_rival(record) {
        return Ok(());
    }
    let advice = "Change only your own item, and send the resourceVersion that was read or a JSON \
                  patch that tests the item.";
    refuse(Check::LostUpdate, record, "erased what a rival had just added", advice, accepted)
}

fn refuse(
    check: Check,
    record: &Record,
    what: &str,
    advice: &str,
    accepted: &Accepted,
) -> Result<(), Violation> {
    let (author, write) = (&record.author, &record.write);
    if accepted.covers(check, &write.kind, None) {
        return Ok(());
    }
    let subject = diff::subject(write);
    let message = format!("what {author} wrote to {subject} at @{} {what}", write.revision);
    let violation = Violation::of(check, write.kind.to_string(), message);
    Err(violation.detail(diff::summary(write)).detail(advice).about([record.slot()]))
}

fn hits_namesake(history: &History, life: Life<'_>, record: &Record) -> bool {
    let Some((who, origin)) = record.sender() else { return false };
    let (slot, birth) = (record.slot(), life.birth());
    let lifetimes_before = history.of(&slot)[0].write.revision..birth.write.revision;
    // An apply would also have created it, so it means whatever has the name.
    let goes_by_name = origin.is_apply && !origin.uri.path().ends_with("/status");
    !lifetimes_before.is_empty()
        && !goes_by_name
        && birth.sender().is_none_or(|(creator, _)| creator != who)
        && history
            .known(who, &slot, origin.sent)
            .is_some_and(|known| lifetimes_before.contains(&known))
        && !only_adds_finalizer(record)
}

/// The new object needs that too.
fn only_adds_finalizer(record: &Record) -> bool {
    let (Some(old), Some(new)) = (&record.write.old, &record.write.new) else { return false };
    finalizers(old).iter().all(|finalizer| finalizers(new).contains(finalizer))
        && diff::changes(&record.write).iter().all(|change| change.path == "metadata.finalizers")
}

fn erases_rival(record: &Record) -> bool {
    let Some(old) = &record.write.old else { return false };
    let is_annotated = |object: &Value| object["metadata"]["annotations"][RIVAL].is_string();
    // An annotation goes with its object, but a finalizer should have kept the object from going.
    is_held_by_rival(old) && !record.write.new.as_deref().is_some_and(is_held_by_rival)
        || is_annotated(old) && !is_annotated(record.object())
}
