//! Our framing against `serde_json`, for any contents and any chunking.

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::FileFailurePersistence;

use super::*;

pub(super) fn config() -> ProptestConfig {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/../../proptest-regressions/wire.txt");
    ProptestConfig::with_failure_persistence(FileFailurePersistence::Direct(file))
}

fn text() -> impl Strategy<Value = String> {
    prop_oneof![r#"[\\"{}\[\],:\n aé]{0,8}"#, "items|metadata|name|object"]
}

fn any_pods() -> impl Strategy<Value = Vec<Value>> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        text().prop_map(Value::from),
    ];
    let value = leaf.prop_recursive(4, 24, 4, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::from),
            btree_map(text(), inner, 0..4).prop_map(Value::from_iter),
        ]
    });
    vec((text(), value).prop_map(|(name, spec)| pod(&format!("p{name}"), spec)), 0..5)
}

fn list_body(pods: &[Value], pretty: bool) -> String {
    let list = json!({ "items": pods, "metadata": { "resourceVersion": "9" } });
    if pretty { format!("{list:#}") } else { list.to_string() }
}

fn watch_body(pods: &[Value]) -> String {
    pods.iter().map(|pod| format!("{}\n", json!({ "type": "ADDED", "object": pod }))).collect()
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn every_object_comes_out_as_it_went_in(pods in any_pods(), pretty: bool, chunk in 1..200usize) {
        let config = Config::default();
        let (listed, end) = read_list(list_body(&pods, pretty).as_bytes(), chunk, &config)?;
        let (watched, closed) = read_watch(watch_body(&pods).as_bytes(), chunk, &config);
        let expected: Vec<_> = pods.into_iter().map(Seen::Object).collect();
        prop_assert_eq!((&listed, end.version()), (&expected, "9"));
        prop_assert_eq!((&watched, closed), (&expected, Ok(())));
    }

    #[test]
    fn skimming_finds_the_name_that_parsing_would(pods in any_pods(), pretty: bool) {
        let config = Config::default().max_object_bytes(0);
        let (seen, _) = read_list(list_body(&pods, pretty).as_bytes(), 50, &config)?;
        prop_assert_eq!(seen.len(), pods.len());
        for (seen, pod) in seen.iter().zip(&pods) {
            let Seen::Unreadable(skimmed) = seen else { panic!("{seen:?}") };
            prop_assert_eq!(skimmed.key().map(|key| key.name()), pod["metadata"]["name"].as_str());
        }
    }

    #[test]
    fn no_part_of_a_list_passes_for_the_whole(pods in any_pods(), cut: prop::sample::Index) {
        let body = list_body(&pods, false);
        let part = &body.as_bytes()[..cut.index(body.len())];
        prop_assert!(read_list(part, 50, &Config::default()).is_err());
    }

    #[test]
    fn damage_has_the_same_outcome_however_it_is_chunked(
        pods in any_pods(),
        damage in vec((any::<prop::sample::Index>(), prop::sample::select(&b"\"\\{}[],:\n\xff"[..])), 1..4),
        chunk in 1..50usize,
    ) {
        let config = Config::default();
        let [list, watch] = [list_body(&pods, false), watch_body(&pods) + "\n"].map(|body| {
            let mut body = body.into_bytes();
            damage.iter().for_each(|(at, byte)| *at.get_mut(&mut body) = *byte);
            body
        });
        prop_assert_eq!(read_list(&list, chunk, &config), read_list(&list, list.len(), &config));
        prop_assert_eq!(read_watch(&watch, chunk, &config), read_watch(&watch, watch.len(), &config));
    }
}
