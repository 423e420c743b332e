//! Notices a controller that will not leave the cluster alone, and names what it keeps doing.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

use super::diff;
use super::timeline::{Event, Timeline};
use crate::cluster::Write;

const BURST_WINDOW: Duration = Duration::from_secs(30);
/// How many of the latest timeline entries are searched for a culprit.
const EVIDENCE: usize = 400;

/// Describes a write, unless the quiet period allows it.
pub(super) fn disturbance(write: &Write, ignored: &[String]) -> Option<String> {
    let routine = [("", "events"), ("events.k8s.io", "events"), ("coordination.k8s.io", "leases")];
    if routine.contains(&(&*write.group, &*write.plural)) {
        return None;
    }
    let subject = diff::subject(write);
    let mut changes = diff::changes(write);
    if changes.is_empty() {
        return Some(format!("{subject} was {} during the quiet period", diff::summary(write)));
    }
    changes.retain(|change| !ignored.iter().any(|field| change.is_within(field)));
    (!changes.is_empty()).then(|| {
        format!("{subject} is still changing in the quiet period: {}", diff::list(&changes))
    })
}

/// When each object last changed, to stop a hot loop long before the quiet period would.
#[derive(Default)]
pub(super) struct Bursts(BTreeMap<String, VecDeque<Instant>>);

impl Bursts {
    /// Counts a write, and complains if its object has changed too often.
    pub(super) fn count(&mut self, write: &Write, limit: usize) -> Result<(), String> {
        let times = self.0.entry(diff::subject(write)).or_default();
        times.push_back(write.at);
        while times.pop_front_if(|at| write.at - *at > BURST_WINDOW).is_some() {}
        if times.len() <= limit {
            return Ok(());
        }
        Err(format!(
            "{} changed more than {limit} times within {BURST_WINDOW:?} (see `Simulation::change_limit`)",
            diff::subject(write)
        ))
    }
}

/// What happened most often towards the end of a run that had to be stopped.
pub(super) fn culprit(timeline: &Timeline) -> Option<String> {
    let mut changes = BTreeMap::<String, usize>::new();
    let mut requests = BTreeMap::<String, usize>::new();
    for event in timeline.events().rev().take(EVIDENCE) {
        match event {
            Event::Write(write) if write.old.is_none() => {
                *changes
                    .entry(format!("{} objects keep being created", write.kind))
                    .or_default() += 1;
            }
            Event::Write(write) => {
                for change in diff::changes(write) {
                    let text = format!("{} of {} keeps changing", change.path, write.kind);
                    *changes.entry(text).or_default() += 1;
                }
            }
            Event::Request { role, method, uri, answer } => {
                let text = format!("{role} keeps sending {method} {} ({answer})", uri.path());
                *requests.entry(text).or_default() += 1;
            }
            _ => {}
        }
    }
    // A handful of changes among hundreds of requests is not what the loop is doing.
    changes.retain(|_, count| *count >= 5);
    let tally = if changes.is_empty() { requests } else { changes };
    let most = *tally.values().max()?;
    let leaders: Vec<_> = tally
        .into_iter()
        .filter(|(_, count)| *count == most)
        .map(|(text, _)| text)
        .take(4)
        .collect();
    Some(leaders.join("; "))
}
