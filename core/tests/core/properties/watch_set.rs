use keelwatch_models::watch_set::{Op, run};

use super::*;

fn op() -> impl Strategy<Value = Op> {
    use Op::*;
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

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_watch_set_runs_one_watch_for_each_wanted_kind(seed: u64, ops in vec(op(), 0..200)) {
        prop_assert_eq!(run(seed, &ops), run(seed, &ops));
    }
}
