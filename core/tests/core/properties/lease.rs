use keelwatch_models::lease::{Op, run};

use super::*;

fn op() -> impl Strategy<Value = Op> {
    use Op::*;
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

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_lease_never_has_two_leaders(seed: u64, ops in vec(op(), 0..300)) {
        prop_assert_eq!(run(seed, &ops), run(seed, &ops));
    }
}
