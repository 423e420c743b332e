//! Each `run` checks safety, convergence and quiet. Running it twice checks determinism.

use keelwatch_models::{
    discovery, endpoints, factory, fanout, informer, lease, queue, registrar, storage_watch,
    syncer, watch_set,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::FileFailurePersistence;

fn config() -> ProptestConfig {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/../proptest-regressions/core.txt");
    ProptestConfig::with_failure_persistence(FileFailurePersistence::Direct(file))
}

/// Restores excuse going backwards, so half of the runs have none.
fn informer_ops(restores: bool) -> impl Strategy<Value = Vec<informer::Op>> {
    use informer::Op::*;
    let n = any::<u8>;
    let op = prop_oneof![
        30 => n().prop_map(Put),
        3 => n().prop_map(Garble),
        12 => n().prop_map(Delete),
        2 => Just(Compact),
        4 => n().prop_map(move |back| if restores { Restore(back) } else { Compact }),
        40 => n().prop_map(Serve),
        3 => Just(Bookmark),
        6 => n().prop_map(Fail),
        3 => Just(Close),
        3 => Just(Repeat),
        3 => n().prop_map(Late),
        3 => n().prop_map(Wait),
        8 => Just(Timeout),
        2 => Just(RetryNow),
        2 => (0..3u8).prop_map(Subscribe),
        2 => n().prop_map(SubscribeHolding),
        25 => n().prop_map(Poll),
        1 => n().prop_map(Unsubscribe),
        2 => Just(AddIndex),
        1 => n().prop_map(RemoveIndex),
        4 => n().prop_map(AnswerIndex),
    ];
    vec(op, 0..200)
}

fn factory_op() -> impl Strategy<Value = factory::Op> {
    use factory::Op::*;
    prop_oneof![
        5 => any::<(u8, bool)>().prop_map(|(identity, core)| Acquire(identity, core)),
        4 => any::<u8>().prop_map(Release),
        1 => any::<bool>().prop_map(Start),
        3 => any::<u8>().prop_map(Synced),
    ]
}

fn discovery_op() -> impl Strategy<Value = discovery::Op> {
    use discovery::Op::*;
    prop_oneof![
        any::<(u8, u8)>().prop_map(|(kind, version)| Define(kind, version)),
        any::<u8>().prop_map(Want),
        any::<u8>().prop_map(Forget),
        Just(Refresh),
        Just(Answer),
        Just(Fail),
        any::<u8>().prop_map(Wait),
    ]
}

fn queue_op() -> impl Strategy<Value = queue::Op> {
    use queue::Op::*;
    prop_oneof![
        40 => any::<(u8, bool)>().prop_map(|(key, live)| Add(key, live)),
        30 => any::<(u8, u8)>().prop_map(|(run, how)| Finish(run, how)),
        30 => Just(Poll),
        15 => any::<u8>().prop_map(Wait),
        5 => any::<u8>().prop_map(Hold),
        5 => any::<u8>().prop_map(Release),
        5 => any::<bool>().prop_map(Pause),
    ]
}

fn lease_op() -> impl Strategy<Value = lease::Op> {
    use lease::Op::*;
    prop_oneof![
        30 => any::<u8>().prop_map(Apply),
        30 => any::<u8>().prop_map(Deliver),
        20 => any::<u8>().prop_map(Settle),
        4 => any::<u8>().prop_map(Fail),
        25 => any::<u8>().prop_map(Wait),
        2 => any::<u8>().prop_map(Crash),
        2 => any::<u8>().prop_map(Release),
    ]
}

fn watch_set_op() -> impl Strategy<Value = watch_set::Op> {
    use watch_set::Op::*;
    let (n, pair) = (any::<u8>, any::<(u8, u8)>);
    prop_oneof![
        20 => pair().prop_map(|(source, kinds)| SetSource(source, kinds)),
        3 => any::<(u8, bool)>().prop_map(|(source, awaited)| Doubt(source, awaited)),
        5 => Just(Start),
        40 => Just(Poll),
        25 => pair().prop_map(|(which, how)| Replace(which, how)),
        10 => any::<(u8, bool)>().prop_map(|(which, succeeds)| Purge(which, succeeds)),
        3 => n().prop_map(Repeat),
        15 => pair().prop_map(|(which, what)| Report(which, what)),
        10 => n().prop_map(Wait),
    ]
}

fn registrar_op() -> impl Strategy<Value = registrar::Op> {
    use registrar::Op::*;
    let (n, pair) = (any::<u8>, any::<(u8, u8)>);
    prop_oneof![
        10 => pair().prop_map(|(source, kinds)| SetSource(source, kinds)),
        4 => n().prop_map(Exclude),
        25 => pair().prop_map(|(which, how)| Put(which, how)),
        10 => n().prop_map(Delete),
        2 => n().prop_map(ToggleServed),
        40 => Just(Poll),
        20 => pair().prop_map(|(which, how)| Replace(which, how)),
        40 => pair().prop_map(|(which, count)| Deliver(which, count)),
        2 => n().prop_map(End),
        30 => n().prop_map(Answer),
        2 => n().prop_map(Repeat),
        8 => n().prop_map(Wait),
        1 => Just(Crash),
    ]
}

fn syncer_op() -> impl Strategy<Value = syncer::Op> {
    use syncer::Op::*;
    let (n, pair) = (any::<u8>, any::<(u8, u8)>);
    prop_oneof![
        14 => pair().prop_map(|(service, ports)| Ensure(service, ports)),
        3 => n().prop_map(Stop),
        2 => n().prop_map(Doubt),
        4 => prop::bool::weighted(0.8).prop_map(Complete),
        60 => Just(Poll),
        50 => pair().prop_map(|(which, how)| Answer(which, how)),
        15 => Just(See),
        2 => n().prop_map(Tamper),
        2 => n().prop_map(End),
        2 => n().prop_map(Repeat),
        8 => n().prop_map(Wait),
        1 => Just(Crash),
    ]
}

fn endpoints_op() -> impl Strategy<Value = endpoints::Op> {
    use endpoints::Op::*;
    let (n, pair) = (any::<u8>, any::<(u8, u8)>);
    prop_oneof![
        8 => pair().prop_map(|(which, how)| Service(which, how)),
        2 => pair().prop_map(|(which, how)| Ingress(which, how)),
        10 => pair().prop_map(|(which, pods)| Slice(which, pods)),
        10 => pair().prop_map(|(which, how)| Pod(which, how)),
        3 => pair().prop_map(|(which, how)| Node(which, how)),
        30 => n().prop_map(Deliver),
        30 => Just(Poll),
        30 => pair().prop_map(|(which, how)| Perform(which, how)),
        30 => n().prop_map(Answer),
        10 => Just(Settle),
        8 => pair().prop_map(|(which, how)| Check(which, how)),
        3 => pair().prop_map(|(which, how)| Tamper(which, how)),
        2 => n().prop_map(Repeat),
        10 => n().prop_map(Wait),
        1 => Just(Crash),
    ]
}

fn fanout_op() -> impl Strategy<Value = fanout::Op> {
    use fanout::Op::*;
    let (n, pair) = (any::<u8>, any::<(u8, u8)>);
    prop_oneof![
        14 => pair().prop_map(|(which, how)| Ask(which, how)),
        4 => n().prop_map(Delete),
        1 => n().prop_map(Rob),
        8 => pair().prop_map(|(which, how)| Tamper(which, how)),
        2 => (n(), prop::bool::weighted(0.7)).prop_map(|(which, joins)| Join(which, joins)),
        50 => n().prop_map(Deliver),
        40 => Just(Poll),
        25 => pair().prop_map(|(which, how)| Perform(which, how)),
        35 => n().prop_map(Answer),
        4 => Just(Settle),
        2 => n().prop_map(Repeat),
        5 => n().prop_map(Wait),
        1 => Just(Crash),
    ]
}

fn storage_watch_op() -> impl Strategy<Value = storage_watch::Op> {
    use storage_watch::Op::*;
    let (n, pair) = (any::<u8>, any::<(u8, u8)>);
    prop_oneof![
        100 => pair().prop_map(|(keys, how)| Write(keys, how)),
        100 => (0..8u8, n()).prop_map(|(key, how)| Write(1 << key, how)),
        12 => n().prop_map(Garble),
        1 => any::<(u8, bool)>().prop_map(|(more, compacts)| Burst(more, compacts)),
        40 => n().prop_map(Compact),
        300 => n().prop_map(Serve),
        40 => n().prop_map(Progress),
        350 => Just(Deliver),
        40 => n().prop_map(Fail),
        10 => pair().prop_map(|(some, others)| Isolate(some & others)),
        40 => n().prop_map(Late),
        300 => n().prop_map(Decode),
        250 => Just(Poll),
        300 => Just(Flow),
        50 => (0..30u8).prop_map(Wait),
        10 => n().prop_map(Wait),
        4 => any::<bool>().prop_map(Stop),
    ]
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn an_informer_converges_and_never_goes_backwards(seed: u64, ops in informer_ops(false)) {
        prop_assert_eq!(informer::run(seed, &ops), informer::run(seed, &ops));
    }

    #[test]
    fn an_informer_converges_on_a_server_restored_from_backup(seed: u64, ops in informer_ops(true)) {
        prop_assert_eq!(informer::run(seed, &ops), informer::run(seed, &ops));
    }

    #[test]
    fn a_factory_runs_exactly_what_is_wanted(gated: bool, ops in vec(factory_op(), 0..60)) {
        prop_assert_eq!(factory::run(gated, &ops), factory::run(gated, &ops));
    }

    #[test]
    fn a_queue_runs_every_key_after_its_last_add(seed: u64, ops in vec(queue_op(), 0..150)) {
        prop_assert_eq!(queue::run(seed, &ops), queue::run(seed, &ops));
    }

    #[test]
    fn a_lease_never_has_two_leaders(seed: u64, ops in vec(lease_op(), 0..300)) {
        prop_assert_eq!(lease::run(seed, &ops), lease::run(seed, &ops));
    }

    #[test]
    fn a_watch_set_runs_one_watch_for_each_wanted_kind(seed: u64, ops in vec(watch_set_op(), 0..200)) {
        prop_assert_eq!(watch_set::run(seed, &ops), watch_set::run(seed, &ops));
    }

    #[test]
    fn a_registrar_keeps_its_sink_equal_to_the_cluster(seed: u64, ops in vec(registrar_op(), 0..400)) {
        prop_assert_eq!(registrar::run(seed, &ops), registrar::run(seed, &ops));
    }

    #[test]
    fn a_manager_runs_one_worker_per_wanted_port_and_leaks_nothing(seed: u64, ops in vec(syncer_op(), 0..400)) {
        prop_assert_eq!(syncer::run(seed, &ops), syncer::run(seed, &ops));
    }

    #[test]
    fn groups_come_to_equal_the_calculation(seed: u64, ops in vec(endpoints_op(), 0..400)) {
        prop_assert_eq!(endpoints::run(seed, &ops), endpoints::run(seed, &ops));
    }

    #[test]
    fn copies_come_to_equal_requests(seed: u64, ops in vec(fanout_op(), 0..400)) {
        prop_assert_eq!(fanout::run(seed, &ops), fanout::run(seed, &ops));
    }

    #[test]
    fn a_storage_watch_delivers_each_change_once_or_expires(seed: u64, ops in vec(storage_watch_op(), 0..400)) {
        prop_assert_eq!(storage_watch::run(seed, &ops), storage_watch::run(seed, &ops));
    }

    #[test]
    fn discovery_converges(seed: u64, ops in vec(discovery_op(), 0..60)) {
        prop_assert_eq!(discovery::run(seed, &ops), discovery::run(seed, &ops));
    }
}
