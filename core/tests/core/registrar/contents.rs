//! Which objects belong in the sink, as kinds and exclusions change.

use super::*;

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
fn a_terminating_object_stays_until_it_is_gone() {
    let mut rig = Rig::wanting("K");
    rig.list("K", &["a"]);
    rig.drain();
    rig.hear("K", Event::Change(Change::Added(Thing { terminating: true, ..thing("a", 2) })));
    assert_eq!(rig.drain(), ["+K a@2"]);
    rig.delete("K", "a");
    assert_eq!(rig.drain(), ["-K a Deleted"]);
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
fn a_deletion_that_was_only_inferred_says_so() {
    let mut rig = Rig::wanting("K");
    rig.list("K", &["a", "b"]);
    rig.drain();
    rig.delete("K", "a");
    rig.hear("K", Event::Change(Change::tombstone(thing("b", 1))));
    assert_eq!(rig.drain(), ["-K a Deleted", "-K b Vanished"]);
}
