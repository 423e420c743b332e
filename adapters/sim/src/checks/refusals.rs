//! Finds a write that can never succeed. An operator that is stuck on one changes nothing, so it
//! would pass every other check.

use std::collections::BTreeMap;

use http::Method;

use super::{Accepted, Check, References};
use crate::Run;
use crate::harness::{Answer, Event, Origin, Role, Variant, Violation};

/// A method, a resource and any subresource.
type Sort<'a> = (&'a str, &'a str, Option<&'a str>);

pub(super) fn check(
    run: &Run,
    references: Option<References<'_, '_>>,
    accepted: &Accepted,
) -> Result<(), Violation> {
    let mut found = hopeless(run);
    found.retain(|(_, resource, _), _| !accepted.covers(Check::Refused, resource, None));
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
    Err(Violation::of(Check::Refused, resource.into(), message)
        .detail(format!("{method} {} -> {answer} {reason}", origin.uri.path())))
}

/// The first refusal of each sort of write that never got any other answer from the server.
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

fn blames_the_request(origin: &Origin, answer: &Answer) -> bool {
    let Answer::Refusal(code, body) = answer else { return false };
    match code.as_u16() {
        400 | 405 | 415 | 422 | 501 => true,
        // This is how a real server refuses an apply with a field that the schema lacks.
        500 => origin.is_apply && String::from_utf8_lossy(body).contains("typed patch object"),
        _ => false,
    }
}

fn sort_of(Origin { role, method, uri, .. }: &Origin) -> Option<Sort<'_>> {
    let is_dry_run = uri.query().is_some_and(|query| query.contains("dryRun="));
    if !matches!(role, Role::Controller(_)) || method == Method::GET || is_dry_run {
        return None;
    }
    let segments = Vec::from_iter(uri.path().split('/').skip(1));
    let (["api", _, rest @ ..] | ["apis", _, _, rest @ ..]) = &segments[..] else { return None };
    let rest = match rest {
        ["namespaces", _, inside @ ..] if !matches!(inside, [] | ["status" | "finalize"]) => inside,
        _ => rest,
    };
    let resource = *rest.first().filter(|resource| !matches!(**resource, "events" | "leases"))?;
    Some((method.as_str(), resource, rest.get(2).copied()))
}
