//! Kinds coming and going, with starts, stops and purges that fail.

use std::time::Duration;

use keelwatch_core::watch_set::{Config, Input, Kinds, Output, Progress, State, WatchId, WatchSet};
use keelwatch_core::{Errors, Failure, FailureKind, Gvk, Instant, Machine, Ticket};

pub(crate) fn kind(name: &str) -> Gvk {
    Gvk::new("", "v1", name)
}

/// Each letter is a kind.
pub(crate) fn kinds(letters: &str) -> Kinds {
    letters.chars().map(|letter| kind(&letter.to_string())).collect()
}

pub(crate) fn failure(class: FailureKind) -> Failure {
    Failure::new(class, "no")
}

pub(crate) fn texts(items: &[impl ToString]) -> Vec<String> {
    items.iter().map(ToString::to_string).collect()
}

fn failing(letters: &str) -> Result<(), Errors<Gvk>> {
    Errors::each(kinds(letters).into_iter().map(|kind| (kind, failure(FailureKind::Conflict))))
}

fn general() -> Result<(), Errors<Gvk>> {
    Err(failure(FailureKind::Server).into())
}

struct Rig {
    set: WatchSet,
    now: Instant,
    replaces: Vec<Ticket>,
    purges: Vec<Ticket>,
    /// Every watch that was asked to start.
    watches: Vec<WatchId>,
    troubles: Vec<String>,
}

impl Rig {
    fn unstarted() -> Self {
        let (now, replaces, purges, watches, troubles) = Default::default();
        Self { set: WatchSet::new(Config::default(), 1), now, replaces, purges, watches, troubles }
    }

    /// With these sources, whose watches have started and synced.
    fn running(sources: &[(&str, &str)]) -> Self {
        let mut rig = Self::unstarted();
        sources.iter().for_each(|(name, letters)| rig.want(name, letters));
        rig.set.start(rig.now);
        rig.asks();
        rig.replaced(Ok(()));
        rig.watches
            .clone()
            .iter()
            .for_each(|watch| rig.report(watch.kind().kind(), Progress::Synced));
        rig
    }

    fn want(&mut self, source: &str, letters: &str) {
        self.set.set_source(self.now, source, kinds(letters));
    }

    /// The requests, such as `-K +L` for a replace and `purge K`.
    fn asks(&mut self) -> Vec<String> {
        let mut asked = Vec::new();
        while let Some(output) = self.set.poll_output() {
            match output {
                Output::Replace { ticket, stop, start, .. } => {
                    let signed =
                        stop.iter().map(|it| ('-', it)).chain(start.iter().map(|it| ('+', it)));
                    let words: Vec<_> =
                        signed.map(|(sign, it)| format!("{sign}{}", it.kind().kind())).collect();
                    asked.push(words.join(" "));
                    self.replaces.push(ticket);
                    self.watches.extend(start);
                }
                Output::Purge { ticket, kind, .. } => {
                    asked.push(format!("purge {}", kind.kind()));
                    self.purges.push(ticket);
                }
                Output::Cancel(_) => asked.push("cancel".into()),
                Output::Trouble(remark) => self.troubles.push(remark.to_string()),
                _ => {}
            }
        }
        asked
    }

    fn replaced(&mut self, result: Result<(), Errors<Gvk>>) {
        self.set.handle(self.now, Input::Replaced(self.replaces.pop().unwrap(), result));
    }

    fn purged(&mut self, result: Result<(), Failure>) {
        for ticket in self.purges.drain(..) {
            self.set.handle(self.now, Input::Purged(ticket, result.clone()));
        }
    }

    fn watch(&self, letter: &str) -> WatchId {
        self.watches.iter().rfind(|watch| watch.kind().kind() == letter).unwrap().clone()
    }

    fn report(&mut self, letter: &str, progress: Progress) {
        self.set.handle(self.now, Input::Progress(self.watch(letter), progress));
    }

    /// Goes to the deadline, and says how far that was.
    fn wait(&mut self) -> Duration {
        let (before, deadline) = (self.now, self.set.deadline().unwrap());
        self.now = deadline;
        self.set.handle_timeout(deadline);
        deadline.since(before)
    }

    fn errors(&self) -> Vec<String> {
        let sources = self.set.status().sources;
        let errors = sources.iter().flat_map(|source| {
            source
                .errors
                .iter()
                .map(|(kind, why)| format!("{} {}: {why}", source.name, kind.kind()))
        });
        errors.collect()
    }

    #[track_caller]
    fn assert_quiet(&mut self) {
        assert_eq!((self.asks(), self.set.deadline()), (vec![], None));
        assert_eq!(self.set.running(), self.set.wanted());
        assert!(self.set.dangling().is_empty() && self.set.pending_purge().is_empty());
    }
}

#[test]
fn the_wanted_set_is_published_before_any_start() {
    let mut rig = Rig::unstarted();
    rig.set.set_source(rig.now, "a", [kind("K"), kind("K"), Gvk::new("", "", "")]);
    assert_eq!(rig.set.poll_output(), None, "nothing happens before the start");
    rig.set.start(rig.now);

    assert_eq!((rig.set.poll_output(), rig.set.wanted()), (Some(Output::Publish), &kinds("K")));
    assert_eq!(rig.asks(), ["+K"]);
    assert!(rig.set.accepts(&rig.watch("K")), "events may come before the answer");
}

#[test]
fn removing_a_source_stops_only_what_no_other_wants() {
    let mut rig = Rig::running(&[("a", "KL"), ("b", "K")]);
    rig.set.remove_source(rig.now, "a");

    assert_eq!(rig.asks(), ["-L", "purge L"]);
    rig.replaced(Ok(()));
    rig.purged(Ok(()));
    rig.assert_quiet();
    assert_eq!(rig.set.status().kinds.len(), 1, "nothing is remembered of L");
}

#[test]
fn a_failed_start_is_an_error_only_on_the_sources_that_want_it() {
    let mut rig = Rig::running(&[("b", "K")]);
    rig.want("a", "KLM");
    assert_eq!(rig.asks(), ["+L +M"]);
    rig.replaced(failing("L"));

    assert_eq!(rig.errors(), ["a L: conflict: cannot start its watch: no"]);
    assert_eq!(rig.set.running(), &kinds("KM"));
    rig.wait();
    assert_eq!(rig.asks(), ["+L"]);
    rig.replaced(Ok(()));
    assert_eq!(rig.errors(), [""; 0]);
    assert_eq!(rig.troubles, ["L.v1: conflict: cannot start its watch: no (wanted by a)"]);
}

#[test]
fn a_failed_stop_is_reissued_with_backoff_and_delays_no_purge() {
    let mut rig = Rig::running(&[("a", "KL")]);
    rig.want("a", "");
    assert_eq!(rig.asks(), ["-K -L", "purge K", "purge L"]);
    rig.replaced(failing("K"));
    rig.purged(Ok(()));
    assert_eq!((rig.set.dangling(), rig.set.pending_purge()), (&kinds("K"), &kinds("")));

    for least in [800, 1600, 3200].map(Duration::from_millis) {
        assert!((least..least * 2).contains(&rig.wait()));
        assert_eq!(rig.asks(), ["-K"]);
        rig.replaced(failing("K"));
    }
    rig.wait();
    rig.asks();
    rig.replaced(Ok(()));
    rig.assert_quiet();
    assert_eq!(rig.troubles.len(), 1, "a cause that repeats is reported once");
}

#[test]
fn after_a_general_error_all_dangle_until_each_is_confirmed() {
    let mut rig = Rig::running(&[("a", "KL")]);
    rig.want("a", "L");
    rig.asks();
    rig.replaced(failing("K"));
    rig.want("a", "");
    assert_eq!(rig.asks(), ["-L", "purge L"]);
    rig.replaced(general());
    rig.purged(Ok(()));

    assert_eq!(rig.set.dangling(), &kinds("KL"));
    assert!(!rig.set.accepts(&rig.watch("K")) && !rig.set.accepts(&rig.watch("L")));
    for left in [1, 0] {
        rig.wait();
        assert_eq!(rig.asks().len(), 1);
        rig.replaced(Ok(()));
        assert_eq!(rig.set.dangling().len(), left);
    }
    rig.assert_quiet();
}

#[test]
fn a_start_with_an_unknown_outcome_is_stopped_before_it_is_repeated() {
    for times_out in [false, true] {
        let mut rig = Rig::running(&[("b", "L")]);
        rig.want("a", "K");
        rig.asks();
        if times_out {
            assert_eq!((rig.wait(), rig.asks()), (Duration::from_secs(60), vec!["cancel".into()]));
            rig.replaced(Ok(()));
        } else {
            rig.replaced(general());
        }

        assert_eq!((rig.set.dangling(), rig.errors().len()), (&kinds("K"), 1));
        rig.wait();
        for step in ["-K", "+K"] {
            assert_eq!(rig.asks(), [step]);
            rig.replaced(Ok(()));
        }
        rig.assert_quiet();
    }
}

#[test]
fn a_dangling_kind_that_is_wanted_again_gets_one_new_watch_and_no_purge() {
    let mut rig = Rig::running(&[("a", "K")]);
    let old = rig.watch("K");
    rig.want("a", "");
    rig.asks();
    rig.replaced(failing("K"));
    rig.purged(Err(failure(FailureKind::Storage)));

    rig.want("a", "K");
    assert_eq!(rig.errors(), ["a K: conflict: cannot stop its watch: no"]);
    for step in ["-K", "+K"] {
        assert_eq!(rig.asks(), [step]);
        rig.replaced(Ok(()));
    }
    assert!(rig.set.accepts(&rig.watch("K")) && !rig.set.accepts(&old));
    rig.assert_quiet();
}

#[test]
fn a_new_watch_waits_for_a_purge_that_is_under_way() {
    let mut rig = Rig::running(&[("a", "K")]);
    rig.want("a", "");
    rig.asks();
    rig.replaced(Ok(()));
    rig.want("a", "K");

    assert_eq!(rig.asks(), [""; 0]);
    rig.purged(Ok(()));
    assert_eq!(rig.asks(), ["+K"]);
}

#[test]
fn a_kind_that_is_dropped_while_it_starts_is_stopped_afterwards() {
    let mut rig = Rig::running(&[("b", "L")]);
    rig.want("a", "K");
    rig.asks();
    rig.want("a", "");
    assert_eq!(rig.asks(), ["purge K"]);
    assert!(!rig.set.accepts(&rig.watch("K")));

    rig.replaced(Ok(()));
    assert_eq!(rig.asks(), ["-K"]);
    rig.replaced(Ok(()));
    rig.purged(Ok(()));
    rig.report("K", Progress::Ended(failure(FailureKind::Internal)));
    rig.assert_quiet();
}

#[test]
fn a_watch_that_keeps_ending_is_replaced_with_growing_backoff() {
    let mut rig = Rig::running(&[("a", "K")]);
    for least in [800, 1600, 3200].map(Duration::from_millis) {
        rig.report("K", Progress::Ended(failure(FailureKind::Internal)));
        assert_eq!(rig.errors(), ["a K: internal error: its watch ended: no"]);
        assert!((least..least * 2).contains(&rig.wait()));
        for step in ["-K", "+K"] {
            assert_eq!(rig.asks(), [step]);
            rig.replaced(Ok(()));
        }
    }
}

#[test]
fn a_malformed_source_keeps_its_last_meaning() {
    let mut rig = Rig::running(&[("a", "K")]);
    rig.set.reject_source(rig.now, "a", "bad\nline");
    rig.set.reject_source(rig.now, "a", "bad\nline");

    rig.assert_quiet();
    assert_eq!((rig.set.wanted(), &rig.troubles), (&kinds("K"), &vec![r"a: bad\nline".to_owned()]));
    assert!(rig.set.status().sources[0].problem.is_some());
    rig.want("a", "K");
    assert_eq!(rig.set.status().sources[0].problem, None);
}

#[test]
fn an_inherited_kind_is_purged_only_once_every_source_is_understood() {
    let mut rig = Rig::unstarted();
    kinds("KL").into_iter().for_each(|kind| rig.set.inherit(rig.now, kind));
    rig.set.await_source(rig.now, "list", "unread");
    rig.set.start(rig.now);
    rig.set.reject_source(rig.now, "a", "malformed");
    rig.set.remove_source(rig.now, "list");
    assert_eq!((rig.asks(), rig.set.is_ready()), (vec![], true));

    rig.want("a", "K");
    assert_eq!(rig.asks(), ["+K", "purge L"]);
}

#[test]
fn readiness_names_what_it_awaits_and_what_it_waived() {
    let mut rig = Rig::unstarted();
    rig.want("a", "KLM");
    rig.set.await_source(rig.now, "b", "unread");
    assert_eq!(texts(&rig.set.status().awaited), ["start-up: not started", "b: unread"]);
    rig.set.start(rig.now);
    rig.want("b", "KN");
    rig.want("late", "O");
    rig.asks();
    rig.replaced(failing("N"));
    rig.report("K", Progress::Failing(failure(FailureKind::Forbidden)));
    rig.report("L", Progress::Unserved(failure(FailureKind::NotFound)));

    let status = rig.set.status();
    let awaited = [
        "K.v1: forbidden: no (wanted by a, b)",
        "M.v1: listing",
        "N.v1: conflict: cannot start its watch: no (wanted by b)",
    ];
    assert_eq!(texts(&status.awaited), awaited);
    assert_eq!(status.kinds[1].state, State::Unserved);

    rig.want("b", "K");
    rig.report("M", Progress::Synced);
    assert!(!rig.set.is_ready());
    rig.report("K", Progress::Synced);
    rig.set.await_source(rig.now, "c", "unread");
    let status = rig.set.status();
    assert!(status.ready && status.awaited.is_empty());
    assert_eq!(texts(&status.waived), ["L.v1: not found: no", "N.v1: no longer wanted"]);
}
