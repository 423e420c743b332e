//! Replicas that share buckets, on a network without delay.

mod alone;

use std::collections::BTreeMap;
use std::time::Duration;

use keelwatch_core::shards::{Config, Name, Output};
use keelwatch_models::shards::World;

const SECOND: Duration = Duration::from_secs(1);

fn settled(replicas: usize, buckets: u32) -> World {
    let mut world = World::new(7);
    (0..replicas).for_each(|_| _ = world.start(Config::default().buckets(buckets)));
    world.run_for(10 * SECOND, &[]);
    world.assert_settled(buckets);
    world
}

fn held_by(holders: &BTreeMap<u32, usize>, id: usize) -> Vec<u32> {
    holders.iter().filter(|(_, holder)| **holder == id).map(|(bucket, _)| *bucket).collect()
}

/// The buckets that anyone has acquired since the trace had this length.
fn moves(world: &World, since: usize) -> Vec<u32> {
    let outputs = world.trace[since..].iter();
    let mut moved = Vec::from_iter(outputs.filter_map(|(_, output)| match output {
        Output::Acquired(bucket) => Some(*bucket),
        _ => None,
    }));
    moved.sort();
    moved
}

/// These are stored data: replicas of different releases must agree on them.
#[test]
fn the_hash_and_the_names_are_those_of_version_1() {
    let config = Config::default().buckets(1000);
    assert_eq!(
        ["", "shop/cart", "node-1", "é"].map(|key| config.bucket_of(key)),
        [203, 228, 909, 990]
    );
    assert_eq!(Config::default().layout(), "shards v1: 16 buckets by namespace/name, for 15s");

    let member = settled(1, 1).trace.into_iter().find_map(|(_, output)| match output {
        Output::Write(_, name @ Name::Member(_), _) => Some(name),
        _ => None,
    });
    for (name, text) in
        [(member.unwrap(), "a-b-member-4687cd939adeafdf"), (Name::Bucket(7), "a-b-bucket-7")]
    {
        assert_eq!((name.within("a-b"), Name::parse(text, "a-b")), (text.into(), Some(name)));
        assert_eq!(Name::parse(text, "a"), None);
    }
    assert_eq!(["a", "a-bucket-07", "a-member-7"].map(|text| Name::parse(text, "a")), [None; 3]);
}

#[test]
fn similar_names_spread_evenly() {
    let mut counts = [0; 16];
    (0..16_000).for_each(|n| counts[Config::default().bucket_of(&format!("ns-{n}")) as usize] += 1);
    assert!(counts.iter().all(|count| (900..1100).contains(count)), "{counts:?}");
}

#[test]
fn a_join_or_a_leave_moves_only_its_share_and_waits_for_no_expiry() {
    for (replicas, buckets) in [(1, 16), (2, 16), (3, 16), (4, 16), (6, 16), (7, 64), (4, 3)] {
        let mut world = settled(replicas, buckets);
        let before = world.trace.len();
        let newcomer = world.start(Config::default().buckets(buckets));
        world.run_for(Duration::ZERO, &[]);
        let holders = world.assert_settled(buckets);
        assert_eq!(moves(&world, before), held_by(&holders, newcomer));
        assert_eq!(held_by(&holders, newcomer).len(), buckets as usize / (replicas + 1));

        let before = world.trace.len();
        world.leave(1);
        world.run_for(Duration::ZERO, &[]);
        assert!(world.replica(1).is_none());
        world.assert_settled(buckets);
        assert_eq!(moves(&world, before), held_by(&holders, 1));
    }
}

#[test]
fn a_handover_waits_for_running_work_and_other_buckets_do_not() {
    let mut world = settled(2, 16);
    let bucket = held_by(&world.holders(), 1)[0];
    assert!(world.begin_work(1, bucket));
    world.leave(1);
    world.run_for(60 * SECOND, &[]);
    assert_eq!((world.holders().len(), world.permitted_work()), (15, 1));
    assert!(!world.begin_work(1, bucket) && !world.begin_work(2, bucket));

    world.end_work(0);
    world.run_for(Duration::ZERO, &[]);
    world.assert_settled(16);
}

#[test]
fn slow_work_holds_up_the_move_of_its_bucket_but_not_the_other_keys_in_it() {
    let mut world = settled(1, 2);
    assert!(world.begin_work(1, 0) && world.begin_work(1, 1));
    world.start(Config::default().buckets(2));
    world.run_for(SECOND, &[]);
    let moving = (0..2).find(|bucket| !world.holders().contains_key(bucket)).unwrap();
    world.run_for(SECOND, &[]);
    assert!(world.begin_work(1, moving));

    // The next attempt waits twice as long.
    (0..2).for_each(|_| world.end_work(0));
    world.run_for(3 * SECOND, &[]);
    assert_eq!((world.holders().get(&moving), world.permitted_work()), (None, 1));
    world.run_for(600 * SECOND, &[]);
    assert_eq!(world.holders()[&moving], 1);
    world.end_work(0);
    world.run_for(Duration::ZERO, &[]);
    assert_eq!(world.assert_settled(2)[&moving], 2);
}

#[test]
fn the_buckets_of_a_crashed_replica_move_after_the_duration_even_to_one_that_has_just_started() {
    let mut world = settled(3, 16);
    let (orphans, before) = (held_by(&world.holders(), 1), world.trace.len());
    world.crash(1);
    world.run_for(12 * SECOND, &[]);
    assert_eq!((world.holders().len(), moves(&world, before)), (16 - orphans.len(), vec![]));

    world.start(Config::default());
    world.run_for(4 * SECOND, &[]);
    world.assert_settled(16);
}

#[test]
fn a_replica_that_is_cut_off_stops_well_before_another_begins_and_comes_back() {
    let mut world = settled(2, 16);
    let own = held_by(&world.holders(), 1);
    assert!(world.begin_work(1, own[0]));
    world.run_for(10 * SECOND, &[1]);
    assert_eq!((world.permitted_work(), world.holders().len()), (0, 8));
    world.run_for(2 * SECOND, &[1]);
    assert_eq!(world.holders().len(), 8);
    world.run_for(4 * SECOND, &[1]);
    assert_eq!(held_by(&world.holders(), 2).len(), 16);
    assert!(world.replica(1).unwrap().status(world.now).failure.is_some());

    world.end_work(0);
    world.run_for(10 * SECOND, &[]);
    world.assert_settled(16);
    assert_eq!(world.replica(1).unwrap().status(world.now).failure, None);
}

#[test]
fn a_replica_with_other_settings_says_so_and_does_nothing_until_the_others_are_gone() {
    for (other, buckets) in
        [(Config::default().buckets(4), 4), (Config::default().key("tenant"), 16)]
    {
        let mut world = settled(2, 16);
        let odd = world.start(other);
        world.run_for(100 * SECOND, &[]);
        let own = Vec::from_iter(world.trace.iter().filter(|(id, _)| *id == odd).map(|(_, it)| it));
        assert!(!own.iter().any(|output| matches!(output, Output::Write(..) | Output::Delete(..))));
        let refusals = own.iter().filter(|output| matches!(output, Output::Refused(_)));
        assert!(refusals.eq([&&Output::Refused(Some(Config::default().layout()))]));

        (1..=2).for_each(|id| world.leave(id));
        world.run_for(40 * SECOND, &[]);
        world.assert_settled(buckets);
        assert_eq!(world.replica(odd).unwrap().status(world.now).refused_by, None);
    }
}

#[test]
fn a_leader_and_shards_take_turns() {
    let mut world = World::new(7);
    let old_leader = world.start_leader();
    world.run_for(SECOND, &[]);
    let replicas = [(); 2].map(|()| world.start(Config::default()));
    world.run_for(100 * SECOND, &[]);
    assert!(world.leads(old_leader) && world.holders().is_empty());
    world.leave(old_leader);
    world.run_for(5 * SECOND, &[]);
    world.assert_settled(16);

    let new_leader = world.start_leader();
    world.leave(replicas[0]);
    world.run_for(100 * SECOND, &[]);
    assert!(!world.leads(new_leader) && world.holders().len() == 16);
    world.crash(replicas[1]);
    world.run_for(35 * SECOND, &[]);
    assert!(world.leads(new_leader));
}

#[test]
fn replicas_share_the_renewals_of_the_sets_own_lease() {
    let mut world = settled(10, 16);
    let before = world.trace.len();
    world.run_for(60 * SECOND, &[]);
    let is_renewal = |(_, output): &&(_, Output)| matches!(output, Output::Write(_, Name::Set, _));
    assert!((15..=60).contains(&world.trace[before..].iter().filter(is_renewal).count()));
    assert_eq!(moves(&world, before), [0; 0]);
}
