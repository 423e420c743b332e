use keelwatch_models::syncer::{Op, run};

use super::*;

fn op() -> impl Strategy<Value = Op> {
    use Op::*;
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

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_manager_runs_one_worker_per_wanted_port_and_leaks_nothing(seed: u64, ops in vec(op(), 0..400)) {
        prop_assert_eq!(run(seed, &ops), run(seed, &ops));
    }
}
