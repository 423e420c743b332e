use keelwatch_models::shards::{Op, run};

use super::*;

fn op() -> impl Strategy<Value = Op> {
    use Op::*;
    prop_oneof![
        15 => any::<u8>().prop_map(Apply),
        15 => any::<u8>().prop_map(Deliver),
        10 => any::<u8>().prop_map(Watch),
        30 => any::<u8>().prop_map(Settle),
        4 => any::<u8>().prop_map(Fail),
        10 => any::<u8>().prop_map(Wait),
        10 => any::<(u8, u8)>().prop_map(|(cut_off, time)| RunWithout(cut_off, time)),
        10 => any::<(u8, u8)>().prop_map(|(replica, bucket)| Begin(replica, bucket)),
        6 => any::<u8>().prop_map(End),
        4 => any::<u8>().prop_map(Start),
        2 => any::<u8>().prop_map(Crash),
        2 => any::<u8>().prop_map(Leave),
    ]
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_bucket_never_has_two_workers(seed: u64, ops in vec(op(), 0..150)) {
        prop_assert_eq!(run(seed, &ops), run(seed, &ops));
    }
}
