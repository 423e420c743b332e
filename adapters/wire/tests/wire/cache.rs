use std::sync::{Arc, Weak};

use keelwatch_wire::Retention::{Bounded, Forever};
use keelwatch_wire::{Retention, Scan};

use super::*;

/// Objects of about 1,000 bytes, in a cache that holds ten.
fn store(count: usize) -> (Ingester, Vec<Object>) {
    let mut ingester = ingester(&Config::default().decoded_cache_bytes(10_500));
    let objects = (0..count).map(|n| object(&mut ingester, n)).collect();
    (ingester, objects)
}

fn object(ingester: &mut Ingester, n: usize) -> Object {
    ingest(ingester, pod(&n.to_string(), "x".repeat(900).into())).unwrap()
}

/// Alive for as long as the cache holds the value.
fn read(object: &Object, retention: Retention) -> Weak<Value> {
    Arc::downgrade(&object.read(retention).unwrap())
}

fn alive(values: &[Weak<Value>]) -> usize {
    values.iter().filter(|value| value.strong_count() > 0).count()
}

#[test]
fn a_scan_stays_within_the_budget_and_spares_a_hot_object() {
    let (_, objects) = store(100);
    let hot = read(&objects[0], Bounded);
    let scan = objects.iter().inspect(|_| drop(read(&objects[0], Bounded)));
    let values: Vec<_> = scan.map(|object| read(object, Bounded)).collect();
    assert_eq!((alive(&values), hot.strong_count()), (10, 1));
}

#[test]
fn values_kept_forever_are_outside_the_budget_and_die_with_their_objects() {
    let (_, objects) = store(100);
    let values: Vec<_> = objects.iter().map(|object| read(object, Forever)).collect();
    assert_eq!(alive(&values), 100);
    drop(objects);
    assert_eq!(alive(&values), 0);
}

#[test]
fn churn_does_not_evict_a_small_store() {
    let (mut ingester, objects) = store(9);
    let values: Vec<_> = objects.iter().map(|object| read(object, Bounded)).collect();
    (0..1000).for_each(|n| drop(read(&object(&mut ingester, n), Bounded)));
    assert_eq!(alive(&values), 9);
}

#[test]
fn each_type_gets_its_own_value() {
    #[derive(serde::Deserialize)]
    struct OnlyKind {
        kind: String,
    }
    let (_, objects) = store(1);
    let whole = objects[0].read::<Value>(Bounded).unwrap();
    assert_eq!(objects[0].read::<OnlyKind>(Bounded).unwrap().kind, "Pod");
    assert!(Arc::ptr_eq(&whole, &objects[0].read(Bounded).unwrap()));
}

#[test]
fn thrashing_is_reported_once_and_only_for_repeated_scans_of_a_large_store() {
    for (count, expected) in [(10, [0, 0, 0]), (30, [0, 1, 0])] {
        let (_, objects) = store(count);
        let reports = [(); 3].map(|()| {
            let mut scan = Scan::default();
            let step = |object| (scan.starts_thrashing(object), read(object, Bounded)).0;
            objects.iter().map(step).filter(|&reported| reported).count()
        });
        assert_eq!(reports, expected);
    }
}
