//! What reaches a sink, and when.

use std::collections::BTreeMap;
use std::time::Duration;

use keelwatch_core::informer::Change;
use keelwatch_core::registrar::{
    Config, Event, Held, Input, NamespacePattern, Output, Registrar, Write,
};
use keelwatch_core::watch_set::Watch;
use keelwatch_core::{Errors, FailureKind, Gvk, Instant, Key, Machine, Ticket, Unreadable};
use keelwatch_models::Thing;

use crate::watch_set::{failure, kind, kinds, texts};

const NOTHING: [&str; 0] = [];

/// `namespace/name` or `name`.
fn thing(key: &str, version: u64) -> Thing {
    let (namespace, name) = key.split_once('/').unwrap_or(("", key));
    Thing::new(name, version).within(namespace)
}

fn summary(write: &Write<Thing>) -> String {
    let (kind, key) = (write.kind().kind(), write.key());
    match (write.object(), write.removal()) {
        (Some(object), _) => format!("+{kind} {key}@{}", object.version),
        (None, why) => format!("-{kind} {key} {:?}", why.unwrap()),
    }
}

struct Rig {
    registrar: Registrar<Thing>,
    now: Instant,
    inventory: Vec<Held>,
    watches: BTreeMap<String, Watch>,
    stops_fail: bool,
    refused_announcement: Option<Gvk>,
    batch: Option<(Ticket, Vec<Write<Thing>>)>,
    /// The kinds that were announced or counted.
    announced: Vec<String>,
    counted: Vec<String>,
}

impl Rig {
    fn new(
        config: Config,
        wanted: impl IntoIterator<Item = Gvk>,
        inventory: &[(&str, &str)],
    ) -> Self {
        let inventory =
            inventory.iter().map(|(of, key)| Held::new(kind(of), thing(key, 0).key)).collect();
        let (now, watches, stops_fail, refused_announcement, batch, announced, counted) =
            Default::default();
        let mut registrar = Registrar::new(config, 1);
        registrar.set_source(now, "a", wanted);
        registrar.start(now);
        let mut rig = Self {
            registrar,
            now,
            inventory,
            watches,
            stops_fail,
            refused_announcement,
            batch,
            announced,
            counted,
        };
        rig.next_batch();
        rig
    }

    fn wanting(letters: &str) -> Self {
        Self::new(Config::default(), kinds(letters), &[])
    }

    fn want(&mut self, letters: &str) {
        self.registrar.set_source(self.now, "a", kinds(letters));
    }

    fn exclude(&mut self, patterns: &[&str]) {
        self.registrar.set_exclusions(self.now, patterns.iter().map(|it| it.parse().unwrap()));
    }

    fn hear(&mut self, kind: &str, event: Event<Thing>) {
        self.registrar.handle(self.now, Input::Event(self.watches[kind].clone(), event));
    }

    fn put(&mut self, kind: &str, key: &str, version: u64) {
        self.hear(kind, Event::Change(Change::Added(thing(key, version))));
    }

    fn delete(&mut self, kind: &str, key: &str) {
        self.hear(kind, Event::Change(Change::Deleted { object: thing(key, 0), stale: false }));
    }

    fn list(&mut self, kind: &str, keys: &[&str]) {
        keys.iter().for_each(|key| self.put(kind, key, 1));
        self.hear(kind, Event::Change(Change::Synced));
    }

    /// Answers all but a batch, and gives the one that is then outstanding.
    fn next_batch(&mut self) -> Vec<String> {
        while let Some(output) = self.registrar.poll_output() {
            let answer = match output {
                Output::Inventory(ticket) => Input::Inventory(ticket, Ok(self.inventory.clone())),
                Output::Replace { ticket, stop, start, .. } => {
                    self.watches.extend(start.into_iter().map(|it| (it.kind().kind().into(), it)));
                    let failed = stop.iter().filter(|_| self.stops_fail);
                    let errors = failed.map(|it| (it.kind().clone(), failure(FailureKind::Server)));
                    Input::Replaced(ticket, Errors::each(errors))
                }
                Output::Announce { ticket, kind, objects, .. } => {
                    self.announced.push(format!("{} {objects}", kind.kind()));
                    let refused = self.refused_announcement == Some(kind);
                    Input::Announced(
                        ticket,
                        if refused { Err(failure(FailureKind::Storage)) } else { Ok(()) },
                    )
                }
                Output::Write { ticket, writes, .. } => {
                    self.batch = Some((ticket, writes));
                    continue;
                }
                Output::Counted(kind, counts) => {
                    self.counted.push(format!(
                        "{} {}/{}",
                        kind.kind(),
                        counts.active,
                        counts.errors
                    ));
                    continue;
                }
                _ => continue,
            };
            self.registrar.handle(self.now, answer);
        }
        self.registrar.check_invariants().unwrap();
        self.batch.iter().flat_map(|(_, writes)| writes).map(summary).collect()
    }

    fn answer(&mut self, result: Result<(), Errors<usize>>) {
        let (ticket, _) = self.batch.take().unwrap();
        self.registrar.handle(self.now, Input::Written(ticket, result));
    }

    /// All writes until none is due. The sink rejects those of objects named `bad`.
    fn drain(&mut self) -> Vec<String> {
        let mut written = Vec::new();
        while let batch = self.next_batch()
            && !batch.is_empty()
        {
            let bad = (0..batch.len()).filter(|&at| batch[at].contains("bad"));
            self.answer(Errors::each(bad.map(|at| (at, failure(FailureKind::Rejected)))));
            written.extend(batch);
        }
        written
    }

    /// Takes that many steps, failing as a whole each batch that has `words`.
    fn fail_batches_with(&mut self, words: &str, steps: usize) {
        for _ in 0..steps {
            match self.next_batch() {
                batch if batch.is_empty() => _ = self.wait(),
                batch if batch.concat().contains(words) => {
                    self.answer(Err(failure(FailureKind::Storage).into()))
                }
                _ => self.answer(Ok(())),
            }
        }
        self.next_batch();
    }

    fn wait(&mut self) -> Duration {
        let (before, deadline) = (self.now, self.registrar.deadline().unwrap());
        self.now = deadline;
        self.registrar.handle_timeout(deadline);
        deadline.since(before)
    }

    fn is_ready(&self) -> bool {
        self.registrar.watch_set().is_ready()
    }
}

#[test]
fn dropping_a_kind_removes_its_objects_and_writes_nothing_else() {
    let mut rig = Rig::wanting("KL");
    rig.list("K", &["x"]);
    rig.list("L", &["x", "y"]);
    rig.drain();
    let kept = rig.watches["K"].clone();

    rig.want("K");
    assert_eq!(rig.registrar.watch_set().pending_purge(), &kinds("L"));
    assert_eq!(rig.drain(), ["-L x Unwanted", "-L y Unwanted"]);
    assert!(
        rig.registrar.watch_set().pending_purge().is_empty()
            && rig.registrar.watch_set().accepts(&kept)
    );
    assert!(rig.registrar.status().counts.into_keys().eq(kinds("K")));
}

#[test]
fn the_events_of_a_dangling_watch_never_reach_the_sink() {
    let mut rig = Rig::wanting("K");
    rig.put("K", "queued", 1);
    rig.stops_fail = true;
    rig.want("");
    rig.list("K", &["late"]);
    assert_eq!(rig.drain(), NOTHING);

    rig.want("K");
    rig.put("K", "later", 1);
    assert_eq!((rig.drain(), rig.registrar.watch_set().dangling()), (vec![], &kinds("K")));
}

#[test]
fn a_kind_that_is_wanted_again_is_purged_no_further() {
    let mut rig = Rig::new(Config::default().batch_size(1), kinds("K"), &[]);
    rig.list("K", &["a", "b", "c", "d"]);
    rig.drain();
    rig.want("");
    assert_eq!(rig.next_batch(), ["-K a Unwanted"]);

    rig.want("K");
    rig.answer(Ok(()));
    assert_eq!(rig.drain(), NOTHING, "the rest stay until there is a new list to tell by");
    rig.put("K", "c", 2);
    rig.list("K", &["a", "b"]);
    assert_eq!(rig.drain(), ["+K c@2", "+K a@1", "-K d Vanished"]);
    assert_eq!(rig.announced, ["K 4", "K 3"]);
}

#[test]
fn an_exclusion_moves_only_the_objects_that_it_matches() {
    let mut rig = Rig::new(Config::default(), ["Pod", "Namespace", "Node"].map(kind), &[]);
    rig.list("Pod", &["a/kube-x", "kube-a/x", "kube-a/y", "kube-ab/x", "shop/x"]);
    rig.list("Namespace", &["a", "kube-a", "shop"]);
    rig.list("Node", &["kube-a"]);
    rig.drain();

    rig.exclude(&["kube-*"]);
    let moved = ["Namespace kube-a", "Pod kube-a/x", "Pod kube-a/y", "Pod kube-ab/x"];
    assert_eq!(rig.drain(), moved.map(|it| format!("-{it} Excluded")));
    rig.exclude(&["kube-*", "*absent*"]);
    assert_eq!(rig.drain(), NOTHING);
    rig.exclude(&[]);
    assert_eq!(rig.drain(), moved.map(|it| format!("+{it}@1")));

    rig.exclude(&["*"]);
    let left = rig.drain();
    assert!(left.len() == 8 && left.iter().all(|write| !write.contains("Node")), "{left:?}");
}

#[test]
fn patterns_match_as_gatekeepers_do() {
    let matching = |pattern: &str| {
        let parsed: NamespacePattern = pattern.parse().unwrap();
        assert_eq!(parsed.to_string(), pattern);
        ["a", "ab", "ba", "bab", "b"]
            .into_iter()
            .filter(|it| parsed.matches(it))
            .collect::<Vec<_>>()
            .join(" ")
    };
    let all = "a ab ba bab b";
    assert_eq!(
        ["a", "a*", "*a", "*a*", "*", "**", ""].map(matching),
        ["a", "a ab", "a ba", "a ab ba bab", all, all, ""]
    );
    for bad in ["A", "a*b", "***", "a b", "a.b", &"a".repeat(256)] {
        assert!(bad.parse::<NamespacePattern>().is_err(), "{bad}");
    }
}

#[test]
fn during_a_refill_the_newer_state_wins() {
    let mut rig = Rig::new(Config::default().batch_size(2), kinds("K"), &[]);
    rig.exclude(&["n"]);
    rig.list("K", &["n/a", "n/b", "n/c", "n/d"]);
    rig.exclude(&[]);
    assert_eq!(rig.next_batch(), ["+K n/a@1", "+K n/b@1"]);

    rig.put("K", "n/a", 2);
    rig.delete("K", "n/b");
    rig.put("K", "n/c", 2);
    rig.put("K", "n/c", 3);
    rig.delete("K", "n/d");
    rig.answer(Ok(()));
    assert_eq!(rig.drain(), ["+K n/c@3", "+K n/a@2", "-K n/b Deleted"]);
}

#[test]
fn a_live_change_overtakes_the_list_of_another_kind() {
    let mut rig = Rig::new(Config::default().batch_size(1), kinds("KL"), &[]);
    rig.list("K", &[]);
    rig.list("L", &["a", "b"]);
    rig.put("K", "urgent", 1);
    assert_eq!(rig.drain(), ["+K urgent@1", "+L a@1", "+L b@1"]);
}

#[test]
fn a_terminating_object_leaves() {
    let mut rig = Rig::wanting("K");
    rig.list("K", &["a"]);
    rig.drain();
    rig.hear("K", Event::Change(Change::Added(Thing { terminating: true, ..thing("a", 2) })));
    assert_eq!(rig.drain(), ["-K a Deleted"]);
    rig.delete("K", "a");
    assert_eq!(rig.drain(), NOTHING);
}

#[test]
fn readiness_waits_for_the_sink_and_waives_what_goes_away() {
    let mut rig = Rig::new(Config::default().batch_size(1), [kind("K"), kind("K"), kind("U")], &[]);
    rig.hear("U", Event::Unserved(failure(FailureKind::NotFound)));
    rig.list("K", &["a", "b", "c", "n/d"]);
    rig.put("K", "late", 1);
    assert_eq!(rig.next_batch(), ["+K late@1"]);
    let awaited = rig.registrar.status().watch_set.awaited;
    assert_eq!(texts(&awaited), ["K.v1 a: not written yet; 3 more are awaited"]);

    rig.delete("K", "b");
    rig.exclude(&["n"]);
    for next in ["+K a@1", "+K c@1"] {
        rig.answer(Ok(()));
        assert_eq!((rig.next_batch(), rig.is_ready()), (vec![next.into()], false));
    }
    rig.put("K", "later", 1);
    rig.answer(Ok(()));
    assert_eq!((rig.next_batch(), rig.is_ready()), (vec!["+K later@1".into()], true));
    let waived = rig.registrar.status().watch_set.waived;
    assert_eq!(texts(&waived), ["U.v1: not found: no", "K.v1 b: deleted", "K.v1 n/d: excluded"]);
}

#[test]
fn a_rejected_object_is_retried_alone_and_waived_after_three_attempts() {
    let mut rig = Rig::wanting("K");
    rig.list("K", &["a", "bad", "c"]);
    assert_eq!(rig.drain(), ["+K a@1", "+K bad@1", "+K c@1"]);
    assert_eq!(rig.counted.last().unwrap(), "K 2/1");
    assert_eq!(texts(&rig.registrar.status().errors), ["K.v1 bad: rejected: no"]);

    for (least, ready) in [(800, false), (1600, true), (3200, true)] {
        assert!((least..least * 2).contains(&rig.wait().as_millis()));
        assert_eq!((rig.drain(), rig.is_ready()), (vec!["+K bad@1".into()], ready));
    }
    assert_eq!(texts(&rig.registrar.status().watch_set.waived), ["K.v1 bad: rejected: no"]);
    assert!(!rig.registrar.is_caught_up());

    rig.wait();
    rig.next_batch();
    rig.answer(Ok(()));
    rig.drain();
    assert_eq!((&**rig.counted.last().unwrap(), rig.registrar.deadline()), ("K 3/0", None));
    assert!(rig.registrar.is_caught_up());
}

#[test]
fn an_object_that_fails_whole_batches_comes_to_count_as_rejected() {
    let mut rig = Rig::wanting("K");
    rig.list("K", &["a", "b", "poison", "d", "e", "f"]);
    rig.next_batch();
    rig.answer(Err(failure(FailureKind::Storage).into()));
    assert_eq!(rig.next_batch(), NOTHING, "the sink is left alone for a while");
    assert_eq!(texts(&rig.registrar.status().watch_set.awaited)[1], "sink: storage failed: no");

    rig.fail_batches_with("poison", 20);
    let status = rig.registrar.status();
    assert_eq!((status.counts[&kind("K")].active, status.watch_set.ready), (5, true));
    assert_eq!(
        (texts(&status.errors), status.sink_failure),
        (vec!["K.v1 poison: storage failed: no".into()], None)
    );
}

#[test]
fn a_kind_that_fails_whole_batches_goes_behind_the_others() {
    let mut rig = Rig::new(Config::default().batch_size(4), kinds("KL"), &[]);
    for kind in ["K", "L"] {
        (0..100).for_each(|number| rig.put(kind, &number.to_string(), 1));
    }
    rig.fail_batches_with("+K", 40);
    assert_eq!(rig.registrar.status().counts[&kind("L")].active, 100);
}

#[test]
fn objects_that_come_and_go_while_the_sink_is_stalled_leave_no_trace() {
    let mut rig = Rig::wanting("K");
    rig.list("K", &["first"]);
    rig.next_batch();
    for number in 0..100 {
        rig.put("K", &number.to_string(), 1);
        rig.delete("K", &number.to_string());
    }
    assert!(!format!("{:?}", rig.registrar).contains("\"99\""));
}

#[test]
fn a_list_is_not_announced_on_the_strength_of_writes_that_came_before_it() {
    let mut rig = Rig::wanting("K");
    rig.list("K", &["a", "b"]);
    rig.drain();
    rig.want("");
    assert_eq!(rig.next_batch(), ["-K a Unwanted", "-K b Unwanted"]);
    rig.want("K");
    rig.next_batch();
    rig.list("K", &["a", "b"]);

    assert_eq!(rig.drain()[2..], ["+K a@1", "+K b@1"]);
    assert_eq!(rig.announced, ["K 2", "K 2"]);
}

#[test]
fn an_announcement_that_fails_is_repeated_and_holds_up_only_readiness() {
    let mut rig = Rig::wanting("KL");
    rig.refused_announcement = Some(kind("K"));
    rig.list("K", &[]);
    rig.list("L", &["a"]);
    rig.fail_batches_with("nothing", 5);
    assert!(rig.announced.contains(&"L 1".into()) && !rig.is_ready(), "{:?}", rig.announced);

    rig.refused_announcement = None;
    rig.wait();
    rig.drain();
    assert!(rig.is_ready());
}

#[test]
fn a_write_that_timed_out_may_have_happened() {
    let mut rig = Rig::wanting("K");
    rig.list("K", &["a"]);
    rig.next_batch();
    assert_eq!(rig.wait(), Duration::from_secs(60));
    rig.answer(Ok(()));
    rig.delete("K", "a");
    rig.wait();
    assert_eq!(rig.drain(), ["-K a Deleted"]);
}

#[test]
fn what_an_earlier_run_left_goes_only_when_it_is_known_to_be_gone() {
    let held =
        [("K", "kept"), ("K", "gone"), ("K", "unreadable"), ("L", "unwanted"), ("M", "unlisted")];
    let mut rig = Rig::new(Config::default(), kinds("KM"), &held);
    assert_eq!(rig.drain(), ["-L unwanted Unwanted"]);

    rig.hear("M", Event::Failing(failure(FailureKind::Forbidden)));
    let unreadable = Unreadable::new(Some(Key::cluster_scoped("unreadable")), None, "too large");
    rig.hear("K", Event::Unreadable(vec![unreadable]));
    rig.list("K", &["kept"]);
    assert_eq!(rig.drain(), ["+K kept@1", "-K gone Vanished"]);
    assert_eq!(texts(&rig.registrar.status().errors), ["K.v1 unreadable: too large"]);

    rig.hear("K", Event::Unreadable(vec![]));
    assert_eq!(rig.drain(), ["-K unreadable Vanished"]);
}

#[test]
fn the_objects_of_a_kind_that_is_no_longer_served_leave() {
    let mut rig = Rig::wanting("K");
    rig.list("K", &["a"]);
    rig.drain();
    rig.hear("K", Event::Unserved(failure(FailureKind::NotFound)));
    assert!(!rig.registrar.is_caught_up());
    assert_eq!(rig.drain(), ["-K a Vanished"]);
    assert_eq!(rig.registrar.status().watch_set.sources[0].errors.len(), 1);

    rig.list("K", &["b"]);
    assert_eq!(rig.drain(), ["+K b@1"]);
    assert_eq!(
        (&rig.registrar.status().watch_set.sources[0].errors, rig.announced.len()),
        (&vec![], 2)
    );
}

#[test]
fn namesakes_of_different_kinds_are_counted_apart() {
    let mut rig = Rig::new(Config::default(), ["Service", "Deployment"].map(kind), &[]);
    rig.list("Service", &["shop/cart"]);
    rig.list("Deployment", &["shop/cart"]);
    rig.drain();
    rig.counted.clear();

    rig.delete("Service", "shop/cart");
    assert_eq!(rig.drain(), ["-Service shop/cart Deleted"]);
    assert_eq!(rig.counted, ["Service 1/0", "Service 0/0"]);
}
