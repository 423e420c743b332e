//! What the status and the log say, and what the settings change.

use keelwatch_core::Backoff;
use keelwatch_core::watch_set::Subject;

use super::*;
use crate::support::NOTHING;

impl Rig {
    fn state(&self) -> String {
        self.set.status().kinds[0].state.to_string()
    }
}

#[test]
fn a_kind_goes_through_each_state() {
    let mut rig = Rig::unstarted();
    rig.set.start(rig.now);
    rig.want("a", "K");
    let mut states = vec![rig.state()];
    rig.asks();
    states.push(rig.state());
    rig.replaced(Ok(()));
    states.push(rig.state());
    for progress in
        [Progress::Synced, Progress::Unserved(failure(FailureKind::NotFound)), Progress::Recovered]
    {
        rig.report("K", progress);
        states.push(rig.state());
    }
    rig.want("a", "");
    states.push(rig.state());
    assert_eq!(states.join(" "), "stopped starting listing synced unserved listing dangling");
    assert!(rig.set.status().kinds[0].pending_purge);
}

#[test]
fn only_what_needs_a_person_is_logged_and_only_once() {
    let mut rig = Rig::running(&["a", "b", "c", "d", "e"].map(|source| (source, "K")));
    for kind in [FailureKind::Connection, FailureKind::Forbidden, FailureKind::Forbidden] {
        rig.report("K", Progress::Failing(failure(kind)));
    }
    rig.report("K", Progress::Synced);
    assert_eq!(rig.errors().len(), 5, "a sync of what was cached ends no outage");
    for _ in 0..2 {
        rig.report("K", Progress::Unserved(failure(FailureKind::NotFound)));
    }
    rig.asks();
    assert_eq!(
        rig.troubles,
        ["forbidden", "not found"]
            .map(|it| format!("K.v1: {it}: no (wanted by a, b, c and 2 more)"))
    );
}

#[test]
fn a_purge_that_fails_is_logged_and_retried() {
    let mut rig = Rig::running(&[("a", "K")]);
    rig.want("a", "");
    rig.asks();
    rig.replaced(Ok(()));
    rig.purged(Err(failure(FailureKind::Storage)));
    assert_eq!(rig.asks(), NOTHING);
    assert_eq!(rig.troubles, ["K.v1: storage failed: cannot purge it: no"]);
    rig.wait();
    assert_eq!(rig.asks(), ["purge K"]);
}

#[test]
fn a_source_is_waived_only_if_it_was_never_understood_and_start_up_waited_for_it() {
    let mut rig = Rig::unstarted();
    rig.want("known", "K");
    rig.set.await_source(rig.now, "unread", "no");
    for source in ["known", "unread"] {
        rig.set.reject_source(rig.now, source, "no");
    }
    rig.set.start(rig.now);
    rig.set.reject_source(rig.now, "late", "no");
    rig.asks();
    assert_eq!(rig.troubles, ["known: no", "unread: no", "late: no"]);
    let status = rig.set.status();
    let [waiver] = &status.waived[..] else { panic!("{:?}", status.waived) };
    assert_eq!((waiver.subject(), waiver.reason()), (&Subject::Source("unread".into()), "no"));
    assert_eq!(texts(&status.awaited), ["K.v1: starting"]);
}

#[test]
fn at_most_a_thousand_waivers_are_kept() {
    let mut rig = Rig::unstarted();
    (0..1001).for_each(|it| rig.set.reject_source(rig.now, &it.to_string(), "no"));
    assert_eq!(rig.set.status().waived.len(), 1000);
}

#[test]
fn a_kind_that_is_dropped_before_the_start_is_purged_after_it() {
    let mut rig = Rig::unstarted();
    rig.want("a", "K");
    rig.want("a", "");
    rig.set.await_source(rig.now, "b", "unread");
    rig.set.start(rig.now);
    assert_eq!(rig.asks(), NOTHING);
    rig.set.remove_source(rig.now, "b");
    assert_eq!(rig.asks(), ["purge K"]);
}

#[test]
fn the_timeout_and_the_backoff_can_be_chosen() {
    let [timeout, pause] = [5, 500].map(Duration::from_secs);
    let config = Config::default().timeout(timeout).backoff(Backoff::new(pause, pause));
    let mut rig = Rig { set: WatchSet::new(config, 1), ..Rig::unstarted() };
    rig.set.start(rig.now);
    rig.want("a", "K");
    rig.asks();
    assert_eq!(rig.wait(), timeout);
    assert!((pause..pause * 2).contains(&rig.wait()));
}

#[test]
fn a_watch_runs_only_from_its_confirmation_until_it_is_unwanted() {
    let mut rig = Rig::running(&[("a", "K")]);
    rig.want("a", "L");
    rig.asks();
    assert_eq!((rig.set.running(), rig.set.dangling()), (&kinds(""), &kinds("K")));
    rig.replaced(Ok(()));
    assert_eq!((rig.set.running(), rig.set.dangling()), (&kinds("L"), &kinds("")));
}
