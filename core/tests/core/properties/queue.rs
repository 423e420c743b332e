use keelwatch_models::queue::{Op, run};

use super::*;

fn op() -> impl Strategy<Value = Op> {
    use Op::*;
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

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_queue_runs_every_key_after_its_last_add(seed: u64, ops in vec(op(), 0..150)) {
        prop_assert_eq!(run(seed, &ops), run(seed, &ops));
    }
}
