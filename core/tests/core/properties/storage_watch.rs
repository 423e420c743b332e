use keelwatch_models::storage_watch::{Op, run};

use super::*;

fn op() -> impl Strategy<Value = Op> {
    use Op::*;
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
    fn a_storage_watch_delivers_each_change_once_or_expires(seed: u64, ops in vec(op(), 0..400)) {
        prop_assert_eq!(run(seed, &ops), run(seed, &ops));
    }
}
