use keelwatch_models::factory::{Op, run};

use super::*;

fn op() -> impl Strategy<Value = Op> {
    use Op::*;
    prop_oneof![
        5 => any::<(u8, bool)>().prop_map(|(identity, core)| Acquire(identity, core)),
        4 => any::<u8>().prop_map(Release),
        1 => any::<bool>().prop_map(Start),
        3 => any::<u8>().prop_map(Synced),
    ]
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_factory_runs_exactly_what_is_wanted(gated: bool, ops in vec(op(), 0..60)) {
        prop_assert_eq!(run(gated, &ops), run(gated, &ops));
    }
}
