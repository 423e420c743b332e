//! Deletes the primary objects at the end of a run, to see that this finishes and cleans up.

use std::collections::BTreeSet;
use std::time::Duration;

use http::Method;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::end_state::{Comparison, State};
use super::{Accepted, Check, Names, Reference, mask};
use crate::Run;
use crate::cluster::{finalizers, is_deleting, owners, text};
use crate::faults::{add_mark, is_held_by_rival, remove_mark};
use crate::harness::{
    CONVERGENCE, Driver, Event, History, LONGEST_BACKOFF, Life, Role, Violation, diff,
};

/// How long an object may take to go before the one that was made before it is deleted too.
const HEAD_START: Duration = Duration::from_secs(30);
/// For a reconcile that a deletion starts, which may yet panic.
const LAST_WORD: Duration = Duration::from_secs(5);

pub(crate) async fn probe_deletion(driver: &mut Driver<'_>) -> Result<(), Violation> {
    let accepted = &driver.simulation.accepted;
    if accepted.covers_all(Check::Deletion) {
        return Ok(());
    }
    let mut primaries = primaries(driver);
    primaries.retain(|object| !accepted.covers(Check::Deletion, text(&object["kind"]), None));
    if !primaries.is_empty() {
        driver.network.journal.record(Event::Note("the primary objects are deleted"));
        // What was made later may need what was made before, also to clean up.
        primaries.reverse();
        for object in &primaries {
            delete(driver, object).await?;
        }
        // An operator may wait until its finalizer is the last, so the rival cannot wait for ever.
        let deadline = Instant::now() + CONVERGENCE;
        for object in &primaries {
            driver.run_until(deadline, |driver| !is_shared_with_rival(driver, object)).await?;
            release(driver, object).await?;
        }
        driver.pass_until(Instant::now() + LAST_WORD).await?;
        let is_child = |life: Life<'_>| life.birth().is_by_controller() && life.object().is_some();
        if driver.network.journal.history().lives(u64::MAX).any(is_child) {
            driver.pass_until(Instant::now() + CONVERGENCE).await?;
        }
    }
    let stuck = |driver: &Driver<'_>| stuck(&driver.network.journal.history(), accepted);
    driver.run_until(Instant::now() + LONGEST_BACKOFF, |driver| stuck(driver).is_none()).await?;
    stuck(driver).map_or(Ok(()), Err)
}

/// A rival's finalizer joins the operator's first, so that a cleanup that removes both is seen.
async fn delete(driver: &mut Driver<'_>, object: &Value) -> Result<(), Violation> {
    let (network, accepted) = (driver.network.clone(), &driver.simulation.accepted);
    if let Some(path) = network.cluster.path_of(object)
        && !finalizers(object).is_empty()
        && !is_deleting(object)
        && !accepted.covers(Check::LostUpdate, text(&object["kind"]), None)
    {
        driver.perform(async move { add_mark(&network, &path).await }).await?;
    }
    if driver.probe(Method::DELETE, object, json!({})).await? {
        let deadline = Instant::now() + HEAD_START;
        if driver.run_until(deadline, |driver| !is_shared_with_rival(driver, object)).await? {
            release(driver, object).await?;
        }
        driver
            .run_until(deadline, |driver| driver.network.cluster.latest(object).is_none())
            .await?;
    }
    Ok(())
}

fn is_shared_with_rival(driver: &Driver<'_>, object: &Value) -> bool {
    let latest = driver.network.cluster.latest(object);
    latest.is_some_and(|latest| is_held_by_rival(&latest) && finalizers(&latest).len() > 1)
}

async fn release(driver: &mut Driver<'_>, object: &Value) -> Result<(), Violation> {
    let network = driver.network.clone();
    if let Some(path) = network.cluster.path_of(object)
        && network.cluster.latest(object).is_some_and(|latest| is_held_by_rival(&latest))
    {
        driver.perform(async move { remove_mark(&network, &path).await }).await?;
    }
    Ok(())
}

/// In order of creation, the users' objects that an operator has acted on.
fn primaries(driver: &Driver<'_>) -> Vec<Value> {
    let history = driver.network.journal.history();
    let children = history.lives(u64::MAX).filter(|life| life.birth().is_by_controller());
    let references = children.flat_map(|life| owners(life.last().object()));
    let parents = BTreeSet::from_iter(references.map(|owner| text(&owner["uid"])));
    let is_primary = |life: &Life<'_>| {
        let (birth, write) = (life.birth(), &life.birth().write);
        let is_custom = write.group.contains('.') && !write.group.ends_with("k8s.io");
        let is_read = || history.collections_read().any(|read| *read == write.collection);
        birth.is_by_user()
            && !matches!(&*write.kind, "Namespace" | "CustomResourceDefinition")
            && (parents.contains(birth.uid())
                || held_by_operator(*life).is_some()
                || is_custom && birth.is_by(Role::Workload) && is_read())
    };
    let mut lives = Vec::from_iter(history.lives(u64::MAX).filter(is_primary));
    lives.sort_by_key(|life| life.birth().write.revision);
    lives.into_iter().filter_map(|life| life.object().cloned()).collect()
}

/// A finalizer that an operator has put on the object, and that is still there.
fn held_by_operator(life: Life<'_>) -> Option<&str> {
    let is_built_in = |name: &str| {
        name.contains("kubernetes.io/") || ["orphan", "foregroundDeletion"].contains(&name)
    };
    let adder =
        |name: &Value| life.records().find(|record| finalizers(record.object()).contains(name));
    let mut held = finalizers(life.object()?).iter().filter(|name| !is_built_in(text(name)));
    held.find(|name| adder(name).is_some_and(|record| record.is_by_controller())).map(text)
}

fn stuck(history: &History, accepted: &Accepted) -> Option<Violation> {
    history.lives(u64::MAX).filter(|life| life.object().is_some_and(is_deleting)).find_map(|life| {
        let (last, finalizer) = (life.last(), held_by_operator(life)?);
        let (kind, subject) = (&last.write.kind, diff::subject(&last.write));
        let message = format!("{subject} never goes, because its finalizer {finalizer} stays on");
        let violation = Violation::of(Check::Deletion, kind.to_string(), message);
        (!accepted.covers(Check::Deletion, kind, None)).then(|| violation.about([last.slot()]))
    })
}

pub(super) fn check(
    run: &Run,
    cleans: &[Reference<'_>],
    accepted: &Accepted,
) -> Result<(), Violation> {
    if accepted.covers_all(Check::Deletion) {
        return Ok(());
    }
    let at_last = |history| State::of(&Names::of(history, u64::MAX));
    let mut mask = mask(cleans, |names| at_last(names.history));
    // An object that was in excess before is for the other check to judge, or to accept.
    mask.learn(&State::of(&cleans[0].names), &State::of(&Names::settled(run)), false);
    let other = "a run without faults, once the primary objects are deleted";
    let comparison = Comparison { check: Check::Deletion, other, mask };
    comparison.judge(&at_last(cleans[0].names.history), &at_last(run.history()), accepted)
}
