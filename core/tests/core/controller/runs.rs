//! Why and in which order objects run.

use keelwatch_core::controller::{Abortion, Ending};

use super::*;
use crate::support::texts;

fn added(name: &str) -> Input<Thing> {
    Input::Primary(Change::Added(thing(name)))
}

fn concerned(name: &str, trigger: Trigger) -> Input<Thing> {
    Input::Concerned(vec![thing(name).key], trigger, Priority::Live)
}

#[test]
fn a_run_has_the_first_reason_since_the_last_and_news_goes_before_a_timer() {
    let mut rig = Rig::started(controller());
    assert_eq!(rig.tell(added("a")), ["a for change"]);
    rig.tell(concerned("a", Trigger::Related("Pod".into(), Key::namespaced("shop", "cart"))));
    rig.tell(concerned("a", Trigger::Gap));
    assert_eq!(rig.finish(Outcome::Failed), ["a for Pod shop/cart"]);

    for (outcome, next) in [
        (Outcome::Again(5 * SECOND), "a for requeue"),
        (Outcome::Failed, "a for retry"),
        (Outcome::FailedWithDelay(Some(5 * SECOND)), "a for retry"),
    ] {
        assert_eq!(rig.finish(outcome.clone()), NOTHING);
        assert_eq!(rig.wait(5), [next]);
        rig.finish(outcome);
        assert_eq!(rig.tell(Input::Primary(Change::Resynced(thing("a")))), ["a for resync"]);
    }
    rig.finish(Outcome::Done);
    assert_eq!(rig.tell(Input::Primary(Change::deleted(thing("a")))), ["a for deletion"]);
    assert_eq!(texts(&[Trigger::Requested, Trigger::Gap]), ["request", "unseen changes"]);
}

#[test]
fn a_change_overtakes_the_first_list_and_a_resync() {
    let mut rig = Rig::started(Controller::new(Config::default().concurrency(1), 1));
    rig.hear(Input::Keys(vec![thing("listed").key]));
    rig.hear(Input::Primary(Change::Resynced(thing("old"))));
    assert_eq!(rig.tell(added("new")), ["new for change"]);
    assert_eq!(rig.finish(Outcome::Done), ["listed for start"]);
    assert_eq!(rig.finish(Outcome::Done), ["old for resync"]);
}

#[test]
fn an_object_is_held_back_until_each_write_of_its_last_run_shows() {
    let mut rig = Rig::started(controller());
    rig.tell(added("a"));
    let (ticket, key) = (rig.running[0].ticket, thing("a").key);
    rig.tell(Input::finished(ticket, Outcome::Done, vec!["one".into(), "two".into()]));
    assert_eq!(rig.tell(concerned("a", Trigger::Requested)), NOTHING);
    assert_eq!(rig.tell(Input::finished(ticket, Outcome::Done, vec!["again".into()])), NOTHING);
    assert_eq!(rig.tell(Input::Shown(ticket, 1)), NOTHING);
    assert!(rig.controller.unseen_writes().eq([(&key, "one")]));
    assert_eq!(rig.tell(Input::Shown(ticket, 0)), ["a for request"]);
}

#[test]
fn a_stop_lets_runs_end_and_begins_no_other() {
    let mut rig = Rig::started(controller());
    rig.tell(added("a"));
    rig.news();
    rig.tell(Input::Stop(Ending::LeaseReleased));
    rig.tell(Input::AllConcerned(Trigger::Gap));
    assert_eq!(rig.tell(added("b")), NOTHING);
    assert_eq!(rig.news(), [Output::Stopping(Ending::LeaseReleased)]);
    rig.tell(Input::Abort);
    assert_eq!(rig.news(), [Output::Abort(rig.running[0].ticket, Abortion::Interrupted)]);
    rig.finish(Outcome::Failed);
    assert_eq!(rig.news(), [Output::Stopped]);
}

#[test]
fn a_run_is_aborted_at_its_timeout() {
    let mut rig = Rig::started(Controller::new(Config::default().timeout(5 * SECOND), 1));
    rig.tell(added("a"));
    rig.news();
    rig.wait(5);
    assert_eq!(rig.news(), [Output::Abort(rig.running[0].ticket, Abortion::TimedOut)]);
}
