use super::*;

#[test]
fn an_undelivered_addition_that_a_relist_lacks_is_withdrawn() {
    let mut rig = Rig::synced(&[]);
    let subscriber = rig.subscriber();
    rig.put(thing("x", 11));
    rig.expire();
    rig.page(&[], 20, None);
    assert_eq!(rig.changes(subscriber), []);
}

#[test]
fn a_subscriber_that_joins_during_a_relist_adds_no_request_and_converges() {
    let mut rig = Rig::synced(&[thing("a", 1), thing("b", 2)]);
    let early = rig.subscriber();
    rig.expire();
    rig.page(&[thing("b", 12)], 20, Some("p2"));
    let late = rig.informer.subscribe(rig.now, Subscribe::default()).unwrap();
    assert_eq!(rig.informer.poll_change(late), Some(Change::Added(thing("a", 1))));
    rig.page(&[thing("c", 13)], 20, None);

    assert_eq!(rig.requests, ["list", "list p2", "watch 20"]);
    let (gone, added) = (tombstone(thing("a", 1)), Change::Added(thing("c", 13)));
    let updated = Change::modified(thing("b", 2), thing("b", 12));
    assert_eq!(rig.changes(early), [gone.clone(), updated, added.clone()]);
    assert_eq!(rig.changes(late), [Change::Added(thing("b", 12)), Change::Synced, gone, added]);
}

#[test]
fn a_stalled_subscriber_holds_one_change_per_key_and_delays_nobody() {
    let mut rig = Rig::synced(&[thing("a", 1)]);
    let (stalled, prompt) = (rig.subscriber(), rig.subscriber());
    rig.others.clear();
    for version in (100..4000).step_by(3) {
        let passing = format!("passing-{version}");
        for event in [
            Reply::Object(Item::new(thing("a", version))),
            Reply::Object(Item::new(thing(&passing, version + 1))),
            Reply::Deleted(thing(&passing, version + 2)),
        ] {
            rig.reply(event);
            assert_eq!(rig.changes(prompt).len(), 1);
        }
    }
    assert_eq!(rig.others.iter().filter(|output| **output == Output::Wake(stalled)).count(), 1);
    assert_eq!(rig.informer.status().backlog, 1);
    assert_eq!(rig.changes(stalled), [Change::modified(thing("a", 1), thing("a", 3997))]);
}

#[test]
fn a_lagging_subscriber_still_learns_the_old_state_and_the_deletion() {
    let mut rig = Rig::synced(&[thing("a", 1)]);
    let subscriber = rig.subscriber();
    rig.put(thing("a", 11));
    rig.reply(Reply::Deleted(thing("a", 12)));
    rig.put(thing("a", 13).with_uid(2));
    assert_eq!(
        rig.changes(subscriber),
        [
            Change::modified(thing("a", 1), thing("a", 11)),
            Change::deleted(thing("a", 12)),
            Change::Added(thing("a", 13).with_uid(2)),
        ]
    );
}

#[test]
fn resync_follows_each_subscribers_period_without_any_request() {
    let mut rig = Rig::new(Config::default().streaming(false).resync(Duration::from_secs(30)));
    rig.page(&[thing("a", 1)], 10, None);
    let [default, never, eager] =
        [None, Some(Duration::ZERO), Some(Duration::from_millis(1))].map(|period| {
            rig.informer
                .subscribe(
                    rig.now,
                    period.into_iter().fold(Subscribe::default(), Subscribe::resync),
                )
                .unwrap()
        });
    let take = |rig: &mut Rig| [default, never, eager].map(|id| rig.changes(id));
    take(&mut rig);

    let replay = || vec![Change::Resynced(thing("a", 1))];
    assert_eq!(rig.timeout(), Duration::from_secs(1));
    assert_eq!(take(&mut rig), [vec![], vec![], replay()]);
    (0..29).for_each(|_| rig.wait(1));
    assert_eq!(take(&mut rig), [replay(), vec![], replay()]);
    assert_eq!(rig.requests, ["list", "watch 10"]);
}

#[test]
fn a_subscriber_handed_to_another_informer_hears_only_the_difference() {
    let mut old = Rig::synced(&[thing("changed", 1), thing("gone", 2), thing("same", 3)]);
    let subscriber = old.subscriber();
    old.put(thing("changed", 11));
    let handover = old.informer.hand_over(subscriber).unwrap();
    assert_eq!(handover.undelivered.len(), 1);

    let mut new = Rig::paged();
    let subscriber =
        new.informer.subscribe_holding(new.now, Subscribe::default(), handover.held).unwrap();
    assert_eq!(new.changes(subscriber), []);
    new.page(&[thing("changed", 12), thing("new", 13), thing("same", 3)], 20, None);
    assert_eq!(
        new.changes(subscriber),
        [
            tombstone(thing("gone", 2)),
            Change::modified(thing("changed", 11), thing("changed", 12)),
            Change::Added(thing("new", 13)),
            Change::Synced,
        ]
    );
}

#[test]
fn a_subscriber_that_wants_every_state_gets_each_or_is_told_of_the_gap() {
    let mut rig = Rig::synced(&[]);
    let subscriber = rig.informer.subscribe(rig.now, Subscribe::default().every_state()).unwrap();
    rig.changes(subscriber);
    let mut come_and_go = |versions: std::ops::Range<u64>| {
        for version in versions {
            let passing = thing(&version.to_string(), version);
            rig.put(passing.clone());
            rig.reply(Reply::Deleted(passing));
        }
        let changes = rig.changes(subscriber);
        (changes.len(), changes.iter().filter(|change| **change == Change::Gap).count())
    };
    assert_eq!(come_and_go(20..30), (20, 0));
    assert_eq!(come_and_go(100..700), (1025, 1));

    rig.expire();
    rig.page(&[], 1000, None);
    assert_eq!(rig.changes(subscriber), [Change::Gap]);
}

#[test]
fn a_subscriber_is_woken_once_for_each_run_of_changes() {
    let mut rig = Rig::synced(&[]);
    let subscriber = rig.subscriber();
    rig.others.clear();
    rig.page(&[thing("a", 11), thing("b", 12)], 12, None);
    rig.informer.poll_change(subscriber);
    rig.put(thing("c", 13));
    assert_eq!(rig.others, [Output::Wake(subscriber)]);

    rig.changes(subscriber);
    rig.expire();
    rig.page(&rig.stored(), 20, None);
    assert_eq!(rig.others.len(), 1, "a relist without news wakes nobody");
    rig.put(thing("d", 21));
    assert_eq!(rig.others.len(), 2);
}

#[test]
fn a_resync_neither_hides_a_waiting_change_nor_piles_up() {
    let resyncing = Subscribe::default().resync(Duration::from_secs(1));
    for options in [resyncing.clone(), resyncing.every_state()] {
        let mut rig = Rig::synced(&[thing("a", 1), thing("b", 2)]);
        let subscriber = rig.informer.subscribe(rig.now, options).unwrap();
        rig.changes(subscriber);
        rig.wait(1);
        rig.put(thing("a", 11));
        rig.wait(1);
        let changed = Change::modified(thing("a", 1), thing("a", 11));
        assert_eq!(rig.changes(subscriber), [changed, Change::Resynced(thing("b", 2))]);
    }
}

#[test]
fn an_inherited_object_that_cannot_be_read_is_settled_once_it_can() {
    let mut rig = Rig::synced(&[thing("a", 1), thing("b", 2).with_uid(2)]);
    let garbled = keelwatch_core::Unreadable::new(Some(thing("a", 0).key), Some("11"), "cut");
    rig.reply(Reply::Unreadable(garbled));
    let held = vec![thing("a", 0), thing("b", 1)];
    let subscriber = rig.informer.subscribe_holding(rig.now, Subscribe::default(), held).unwrap();
    let successor = Change::Added(thing("b", 2).with_uid(2));
    assert_eq!(rig.changes(subscriber), [tombstone(thing("b", 1)), successor, Change::Synced]);
    rig.put(thing("a", 12));
    assert_eq!(rig.changes(subscriber), [Change::modified(thing("a", 0), thing("a", 12))]);
}

#[test]
fn a_converted_change_is_of_the_same_sort() {
    let all = |old, new| {
        let about_one = [Change::Added, Change::Resynced, Change::deleted, Change::tombstone];
        let others = [Change::modified(old, new), Change::Synced, Change::Gap];
        about_one.map(|change| change(new)).into_iter().chain(others)
    };
    assert!(all(1, 2).map(|change| change.map(|number| 10 * number)).eq(all(10, 20)));
}
