//! What a sink is told beside its writes, what the status says, and what the settings change.

use keelwatch_core::{Backoff, watch_set};

use super::*;
use crate::support::{SECOND, outputs};

#[test]
fn a_write_carries_what_the_sink_held_before() {
    let mut rig = Rig::new(Config::default(), kinds("K"), &[("K", "a")]);
    assert_eq!((rig.inventory[0].kind(), rig.inventory[0].key().name()), (&kind("K"), "a"));
    let previous = [1, 2, 3].map(|version| {
        rig.put("K", "a", version);
        rig.next_batch();
        let previous = rig.batch.as_ref().unwrap().1[0].previous().cloned();
        rig.answer(Ok(()));
        previous
    });
    assert_eq!(previous, [None, Some(thing("a", 1)), Some(thing("a", 2))]);
}

#[test]
fn start_up_waits_for_the_inventory_and_says_so() {
    let config = Config::default().sink_backoff(Backoff::new(SECOND * 100, SECOND * 100));
    let mut registrar = Registrar::new(config.sink_timeout(SECOND * 5), 1);
    let awaited = |it: &Registrar<Thing>| texts(&it.status().watch_set.awaited);
    assert_eq!(
        (outputs(&mut registrar), awaited(&registrar)),
        (vec![], texts(&["start-up: not started"]))
    );
    registrar.start(Instant::ORIGIN);
    let [Output::Inventory(ticket)] = outputs(&mut registrar)[..] else { panic!() };
    assert_eq!(awaited(&registrar), ["sink: it has not said what it holds"]);

    // An answer to some other question is none.
    registrar.handle(Instant::ORIGIN, Input::Written(ticket, Ok(())));
    let overdue = Instant::ORIGIN + SECOND * 5;
    assert_eq!(registrar.deadline(), Some(overdue));
    registrar.handle_timeout(overdue);
    assert!(
        matches!(outputs(&mut registrar)[..], [Output::Cancel(it), Output::Trouble(_)] if it == ticket)
    );
    assert_eq!(awaited(&registrar), ["sink: timed out: no answer within 5s"]);
    assert!((100..200).contains(&registrar.deadline().unwrap().since(overdue).as_secs()));
}

#[test]
fn a_source_in_doubt_keeps_its_objects_and_a_removed_one_does_not() {
    let mut rig = Rig::wanting("K");
    rig.list("K", &["a", "b"]);
    rig.drain();
    let problem = |rig: &Rig| rig.registrar.status().watch_set.sources[0].problem.clone();
    rig.registrar.await_source(rig.now, "a", "unread");
    assert_eq!((rig.drain(), problem(&rig)), (vec![], Some("unread".into())));
    rig.registrar.reject_source(rig.now, "a", "malformed");
    assert_eq!((rig.drain(), problem(&rig)), (vec![], Some("malformed".into())));

    rig.registrar.remove_source(rig.now, "a");
    assert!(matches!(rig.registrar.poll_output(), Some(Output::Purging { objects: 2, .. })));
    assert!(!rig.registrar.is_caught_up());
    assert_eq!(rig.drain().len(), 2);
    assert_eq!((&**rig.counted.last().unwrap(), rig.registrar.is_caught_up()), ("K 0/0", true));
}

#[test]
fn a_rejection_is_logged_when_its_kind_is_new() {
    let mut rig = Rig::wanting("K");
    rig.list("K", &["a"]);
    let logged =
        [FailureKind::Rejected, FailureKind::Rejected, FailureKind::Storage].map(|class| {
            rig.next_batch();
            rig.answer(Errors::each([(0, failure(class))]));
            let is_logged = matches!(rig.registrar.poll_output(), Some(Output::Trouble(_)));
            rig.next_batch();
            rig.wait();
            is_logged
        });
    assert_eq!(logged, [true, false, true]);
}

#[test]
fn the_status_names_a_hundred_errors_and_counts_them_all() {
    let mut rig = Rig::wanting("K");
    (0..101).for_each(|number| rig.put("K", &format!("bad-{number}"), 1));
    rig.hear("K", Event::Unreadable(vec![Unreadable::new(None, None, "cut")]));
    rig.drain();
    let status = rig.registrar.status();
    let counts = status.counts[&kind("K")];
    assert_eq!((status.errors.len(), counts.errors, counts.pending), (100, 102, 101));
}

#[test]
fn batches_halve_on_failure_and_grow_back() {
    let mut rig = Rig::new(Config::default().batch_size(8), kinds("K"), &[]);
    (0..40).for_each(|number| rig.put("K", &number.to_string(), 1));
    let sizes = [false, false, true, true, true, true].map(|works| {
        let size = rig.next_batch().len();
        rig.answer(if works { Ok(()) } else { Err(failure(FailureKind::Storage).into()) });
        if !works {
            rig.wait();
        }
        size
    });
    assert_eq!(sizes, [8, 4, 2, 4, 8, 8]);
}

#[test]
fn a_nameless_item_keeps_what_an_earlier_run_left() {
    let mut rig = Rig::new(Config::default(), kinds("K"), &[("K", "a")]);
    rig.hear("K", Event::Unreadable(vec![Unreadable::new(None, None, "cut")]));
    rig.list("K", &[]);
    assert_eq!(
        (rig.drain(), texts(&rig.registrar.status().errors)),
        (vec![], texts(&["K.v1: cut"]))
    );
}

#[test]
fn a_start_that_hangs_is_cancelled_at_the_watch_sets_timeout() {
    let config = Config::default().watch_set(watch_set::Config::default().timeout(SECOND * 7));
    let mut rig = Rig::new(config, [], &[]);
    rig.want("K");
    let [Output::Replace { ticket, .. }] = outputs(&mut rig.registrar)[..] else { panic!() };
    assert_eq!(rig.wait(), SECOND * 7);
    assert_eq!(rig.registrar.poll_output(), Some(Output::Cancel(ticket)));
}

#[test]
fn only_the_core_groups_namespaces_are_excluded_by_their_own_names() {
    let mut rig = Rig::new(Config::default(), [Gvk::new("example.io", "v1", "Namespace")], &[]);
    rig.exclude(&["a", &"b".repeat(255)]);
    rig.list("Namespace", &["a"]);
    assert_eq!(rig.drain(), ["+Namespace a@1"]);
    assert_eq!(rig.registrar.status().exclusions.len(), 2);
}
