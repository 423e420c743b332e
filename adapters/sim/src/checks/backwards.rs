//! Finds a write from a stale cache that undoes a newer write of the same operator.
//!
//! A field may well return to an earlier value, as when a user changes their mind. So this takes
//! three things: the return, a cache that lacked what the undone write knew, and clean runs in which
//! the two values only ever come in the other order.

use std::collections::BTreeMap;
use std::time::Duration;

use http::StatusCode;
use serde_json::Value;
use tokio::time::Instant;

use super::{Accepted, Check, Names, Reference};
use crate::cluster::{items, text};
use crate::faults::is_routine;
use crate::harness::{Answer, Event, History, Incarnation, Life, Record, Role, Violation, diff};
use crate::{FaultKind, Run};

/// How long before a write its reconciler may have read the cache.
const RECONCILE: Duration = Duration::from_secs(4);

/// The fields of an object that hold no others, by path.
type Leaves = BTreeMap<String, Value>;

/// A process, and when it sent a write.
type Sender = (Incarnation, Instant);

pub(super) fn check(
    run: &Run,
    names: &Names<'_>,
    cleans: &[Reference<'_>],
    accepted: &Accepted,
) -> Result<(), Violation> {
    // What is ready does go back to unready when a Pod is lost.
    if run.injected().any(|fault| fault.kind() == FaultKind::LostPod) {
        return Ok(());
    }
    for life in names.lives() {
        let own = life.records().enumerate().filter(|(_, record)| record.is_by_controller());
        let own = Vec::from_iter(own.filter(|(_, record)| record.write.new.is_some()));
        let mut versions = None;
        for pair in own.windows(2) {
            let [(_, newer), (index, stale)] = *pair else { continue };
            if !is_stale(names.history, newer, stale)
                || has_reason(run, newer, stale)
                || names.history.is_by_deposed(stale)
            {
                continue;
            }
            let versions = versions.get_or_insert_with(|| leaves_of(names, life));
            for (path, [old, replaced]) in returns(life, versions, index) {
                let kind = &stale.write.kind;
                if !accepted.covers(Check::Backwards, kind, Some(path))
                    && only_goes_forward(names, stale, cleans, path, [old, replaced])
                {
                    return Err(violation(stale, path, [old, replaced]));
                }
            }
        }
    }
    Ok(())
}

fn violation(stale: &Record, path: &str, [old, replaced]: [Option<&Value>; 2]) -> Violation {
    let (write, author) = (&stale.write, &stale.author);
    let values = match diff::is_secret(write) {
        true => String::new(),
        false => format!(" from {} to {}", diff::abridge(replaced), diff::abridge(old)),
    };
    let message = format!(
        "{author} read a stale cache, and set {path} of {} back{values} at @{}",
        diff::subject(write),
        write.revision
    );
    Violation::of(Check::Backwards, format!("{}:{}", write.kind, diff::unindexed(path)), message)
        .detail("Send the resourceVersion that was read with the write, or read from the server.")
        .about([stale.slot()])
}

/// Whether the sender of `later` had not heard of `earlier`, or knew less than its sender had.
fn is_stale(history: &History, earlier: &Record, later: &Record) -> bool {
    let (Some((first, before)), Some((second, after))) = (earlier.sender(), later.sender()) else {
        return false;
    };
    if first.operator != second.operator || after.sent < earlier.write.at {
        return false;
    }
    let senders = [(first, before.sent), (second, after.sent)];
    let read = after.sent - RECONCILE.min(after.sent - earlier.write.at);
    let cached = history.cached(second, &earlier.write.collection, read);
    // A user's change that was heard of between the two may well be the reason, however far another
    // cache lags. It can be much older than both.
    let mut changes = history.until(later.write.revision).iter();
    cached.is_some_and(|cached| cached < earlier.write.revision)
        && !changes.any(|change| change.is_by_user() && is_news(history, change, senders))
        || has_forgotten(history, senders)
}

/// Whether the second sender had heard of a change that the first may not have acted on.
fn is_news(history: &History, change: &Record, [first, second]: [Sender; 2]) -> bool {
    let has_heard = |(who, at): Sender, change: &Record| {
        history.cached(who, &change.write.collection, at) >= Some(change.write.revision)
    };
    // Of two changes in quick succession, the second may come after the reconciler has read the first.
    let follows_closely = || {
        let began = first.1.checked_sub(RECONCILE);
        history.of(&change.slot()).iter().any(|previous| {
            previous.write.revision < change.write.revision
                && previous.is_by_user()
                && began.is_none_or(|began| !has_heard((first.0, began), previous))
        })
    };
    has_heard(second, change) && (!has_heard(first, change) || follows_closely())
}

/// Whether a cache of the second sender lacked a change that one of the first had held.
fn has_forgotten(history: &History, senders: [Sender; 2]) -> bool {
    history.collections_read().any(|collection| {
        let [Some(knew), Some(knows)] =
            senders.map(|(who, at)| history.cached(who, collection, at))
        else {
            return false;
        };
        let mut forgotten =
            history.until(knew).iter().rev().take_while(|record| record.write.revision > knows);
        forgotten.any(|record| record.write.collection == *collection)
    })
}

/// Whether something came between the two that a status may rightly report: an error, or a loss.
fn has_reason(run: &Run, earlier: &Record, later: &Record) -> bool {
    let entries = run.timeline().entries.iter();
    let mut between =
        entries.filter(|entry| (earlier.write.at..=later.write.at).contains(&entry.at));
    between.any(|entry| match &entry.event {
        Event::Request { origin, answer } => {
            let is_reconnecting = origin.uri.query().is_some_and(|query| query.contains("watch="));
            // A conflict is itself what a stale cache leads to.
            let is_conflict = matches!(answer, Answer::Refusal(StatusCode::CONFLICT, _));
            matches!(origin.role, Role::Controller(_))
                && answer.is_setback()
                && !(is_reconnecting || is_conflict || is_routine(&origin.uri))
        }
        Event::Write(record) => record.write.new.is_none() && record.origin().is_none(),
        _ => false,
    })
}

/// The fields that the version at `index` sets back to an earlier value, over the operator's own.
fn returns<'a>(
    life: Life<'_>,
    versions: &'a [Leaves],
    index: usize,
) -> Vec<(&'a str, [Option<&'a Value>; 2])> {
    let (before, after) = (&versions[index - 1], &versions[index]);
    let paths = before.keys().chain(after.keys().filter(|path| !before.contains_key(*path)));
    let changed = paths.filter(|path| before.get(*path) != after.get(*path));
    let returned = changed.filter(|path| {
        let set_at = (1..index).rfind(|at| versions[*at].get(*path) != versions[at - 1].get(*path));
        set_at.is_some_and(|at| {
            life.0[at].is_by_controller()
                && versions[..at].iter().any(|version| version.get(*path) == after.get(*path))
        })
    });
    returned.map(|path| (&**path, [after.get(path), before.get(path)])).collect()
}

fn only_goes_forward(
    names: &Names<'_>,
    stale: &Record,
    cleans: &[Reference<'_>],
    path: &str,
    [old, replaced]: [Option<&Value>; 2],
) -> bool {
    let identity = names.identity(stale);
    let (mut goes_forward, mut goes_back) = (false, false);
    for Reference { names, .. } in cleans {
        for life in names.lives().filter(|life| names.identity(life.last()) == identity) {
            let versions = leaves_of(names, life);
            let comes_after = |first, second| {
                let values = versions.iter().map(|version| version.get(path));
                values.skip_while(|value| *value != first).any(|value| value == second)
            };
            goes_forward |= comes_after(old, replaced);
            goes_back |= comes_after(replaced, old);
        }
    }
    goes_forward && !goes_back
}

fn leaves_of(names: &Names<'_>, life: Life<'_>) -> Vec<Leaves> {
    let versions = life.records().filter_map(|record| record.write.new.as_deref());
    let leaves = versions.map(|version| {
        let mut leaves = Leaves::new();
        flatten(String::new(), names.object(version), &mut leaves);
        leaves
    });
    leaves.collect()
}

fn flatten(path: String, value: Value, leaves: &mut Leaves) {
    let key = |item: &Value| format!("{}{}", text(&item["type"]), text(&item["name"]));
    let is_keyed = items(&value).iter().all(|item| !key(item).is_empty());
    match value {
        Value::Object(fields) => fields.into_iter().for_each(|(name, value)| {
            flatten(if path.is_empty() { name } else { format!("{path}.{name}") }, value, leaves);
        }),
        Value::Array(list) if is_keyed => {
            list.into_iter()
                .for_each(|item| flatten(format!("{path}[{}]", key(&item)), item, leaves));
        }
        _ => _ = leaves.insert(path, value),
    }
}
