//! Finds a request that can never succeed. An operator that is stuck on one changes nothing, so it
//! would pass every other check.

use std::collections::BTreeMap;

use http::Method;

use super::{Check, References};
use crate::cluster::NO_ROUTE;
use crate::faults::{is_routine, target};
use crate::harness::{Answer, Event, Origin, Role, Variant, Violation};
use crate::{Run, Simulation};

/// A method, a resource and any subresource.
type Sort<'a> = (&'a Method, &'a str, Option<&'a str>);

pub(super) fn check(
    simulation: &Simulation,
    run: &Run,
    references: Option<References<'_, '_>>,
) -> Result<(), Violation> {
    let mut found = hopeless(run);
    // An operator that shows signs of life can do without the kind that it fails to read.
    let is_alive = || simulation.has_goal() || has_written(run);
    found.retain(|(method, resource, _), _| {
        !(*method == Method::GET && is_alive()
            || simulation.accepted.covers(Check::Refused, resource, None))
    });
    if !found.is_empty() && run.faults() > 0 {
        // A fault can cause a refusal, as when a rival's write fails the test of a JSON patch.
        let clean = references.and_then(|references| references(Variant::Plain));
        let without_faults = clean.map(hopeless).unwrap_or_default();
        found.retain(|sort, _| without_faults.contains_key(sort));
    }
    let Some(((method, resource, part), (origin, answer))) = found.pop_first() else {
        return Ok(());
    };
    let part = part.map(|part| format!("/{part}")).unwrap_or_default();
    let message = format!("the server refused every {method} of {resource}{part}");
    let reason = answer.reason(origin).unwrap_or_default();
    let violation = Violation::of(Check::Refused, resource.into(), message)
        .detail(format!("{method} {} -> {answer} {reason}", origin.uri.path()));
    Err(match is_unserved(answer) {
        true => violation.detail("No CRD serves that. Create one that does in `setup`."),
        false => violation,
    })
}

/// The first refusal of each sort of request that never got any other answer from the server.
fn hopeless(run: &Run) -> BTreeMap<Sort<'_>, (&Origin, &Answer)> {
    let (mut sorts, mut is_edited) = (BTreeMap::new(), false);
    for event in run.timeline().events() {
        match event {
            // A random edit may ask for what no operator could make.
            Event::Write(record) => {
                is_edited |= record.is_by(Role::Workload) && record.write.old.is_some();
            }
            Event::Request { origin, answer } => {
                let Some(sort) = sort_of(origin) else { continue };
                if matches!(answer, Answer::Status(_) | Answer::Lost(_)) {
                    sorts.insert(sort, None);
                } else if !is_edited && blames_the_request(origin, answer) {
                    sorts.entry(sort).or_insert(Some((&**origin, answer)));
                }
            }
            _ => {}
        }
    }
    sorts.into_iter().filter_map(|(sort, refusal)| Some((sort, refusal?))).collect()
}

fn has_written(run: &Run) -> bool {
    run.timeline().events().any(|event| {
        matches!(event, Event::Write(record) if record.is_by_controller() && !record.is_routine())
    })
}

fn blames_the_request(origin: &Origin, answer: &Answer) -> bool {
    let Answer::Refusal(code, body) = answer else { return false };
    match code.as_u16() {
        // A deletion has what it wanted.
        404 => is_unserved(answer) && origin.method != Method::DELETE,
        400 | 405 | 415 | 422 | 501 => true,
        // This is how a real server refuses an apply with a field that the schema lacks.
        500 => origin.is_apply && String::from_utf8_lossy(body).contains("typed patch object"),
        _ => false,
    }
}

fn is_unserved(answer: &Answer) -> bool {
    matches!(answer, Answer::Refusal(_, body) if String::from_utf8_lossy(body).contains(NO_ROUTE))
}

fn sort_of(Origin { role, method, uri, .. }: &Origin) -> Option<Sort<'_>> {
    let is_dry_run = uri.query().is_some_and(|query| query.contains("dryRun="));
    if !matches!(role, Role::Controller(_)) || is_dry_run || is_routine(uri) {
        return None;
    }
    let target = target(uri.path());
    Some((method, target.first()?, target.get(2).copied()))
}
