//! A sink that others can change.

use super::*;
use crate::support::SECOND;

fn checked(batch_size: usize, objects: usize) -> Rig {
    let mut rig = Rig::new(Config::default().batch_size(batch_size), kinds("K"), &[]);
    rig.registrar.check_sink_every(rig.now, SECOND);
    let names = Vec::from_iter((0..objects).map(|number| format!("{number:03}")));
    rig.list("K", &Vec::from_iter(names.iter().map(String::as_str)));
    rig.drain();
    rig.inventory =
        names.into_iter().map(|name| Held::new(kind("K"), Key::cluster_scoped(name))).collect();
    rig
}

#[test]
fn every_object_has_its_turn_within_sixty_checks_and_nothing_is_written() {
    let mut rig = checked(2, 300);
    for _ in 0..60 {
        assert_eq!((rig.wait(), rig.drain()), (SECOND, vec![]));
    }
    assert_eq!(rig.checks.len(), 60);
    assert!(rig.checks.concat().iter().eq(rig.inventory.iter().map(|held| held.key().name())));
}

#[test]
fn a_check_waits_for_real_changes() {
    let mut rig = checked(1, 1);
    rig.wait();
    for version in 2..5 {
        rig.put("K", "000", version);
        assert_eq!(rig.next_batch(), [format!("+K 000@{version}")]);
        rig.answer(Ok(()));
    }
    assert!(rig.checks.is_empty());
    rig.drain();
    assert_eq!(rig.checks, [["000"]]);
}

#[test]
fn one_damaged_object_has_all_checked_at_once() {
    let mut rig = checked(2, 6);
    rig.damaged = texts(&["001", "005"]);
    rig.wait();
    assert_eq!(rig.next_batch(), ["+K 001@1"]);
    assert!(rig.registrar.status().restoring && !rig.registrar.is_caught_up());
    assert_eq!(rig.drain(), ["+K 001@1", "+K 005@1"]);
    assert!(!rig.registrar.status().restoring && rig.registrar.is_caught_up());
    assert_eq!(rig.troubles, ["sink: it had lost or changed some objects, restoring 2"]);
    assert_eq!(rig.wait(), SECOND);
}

#[test]
fn after_a_failure_the_sink_is_rid_of_what_it_was_never_given() {
    let mut rig = checked(2, 1);
    rig.put("K", "000", 2);
    rig.next_batch();
    rig.answer(Err(failure(FailureKind::Storage).into()));
    let strays = [("K", "ghost"), ("L", "unwanted")];
    rig.inventory.extend(strays.map(|(of, name)| Held::new(kind(of), Key::cluster_scoped(name))));
    rig.wait();
    assert_eq!(rig.drain(), ["+K 000@2", "-K ghost Vanished", "-L unwanted Unwanted"]);
    assert!(rig.registrar.is_caught_up());
}

#[test]
fn a_listing_of_the_sink_settles_a_deletion_that_had_been_put_off() {
    let mut rig = Rig::new(Config::default(), kinds("K"), &[("K", "left")]);
    rig.registrar.check_sink_every(rig.now, SECOND);
    rig.put("K", "new", 1);
    rig.next_batch();
    rig.answer(Err(failure(FailureKind::Storage).into()));
    rig.inventory.clear();
    rig.wait();
    assert_eq!(rig.drain(), ["+K new@1"]);
    rig.list("K", &[]);
    assert_eq!(rig.drain(), NOTHING, "the sink has lost the leftover by itself");
}
