use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

use keelwatch_wire::Retention::{Bounded, Forever};
use keelwatch_wire::{Budget, Cache, Observer, Retention};

use serde::Deserialize;
use serde::de::DeserializeOwned;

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
    let (_, objects) = store(1);
    let whole = objects[0].read::<Value>(Bounded).unwrap();
    assert_eq!(objects[0].read::<OnlyKind>(Bounded).unwrap().kind, "Pod");
    assert!(Arc::ptr_eq(&whole, &objects[0].read(Bounded).unwrap()));
}

/// The size that a cache reports.
#[derive(Clone, Default)]
struct Size(Arc<Mutex<f64>>);

impl Observer for Size {
    fn resized(&self, growth: f64) {
        *self.0.lock().unwrap() += growth;
    }
}

impl Size {
    fn get(&self) -> usize {
        *self.0.lock().unwrap() as usize
    }
}

const MIB: usize = 1 << 20;

fn growing(config: &Config, budget: &Arc<Budget>) -> (Ingester, Size) {
    let size = Size::default();
    let cache = Cache::growing(config, budget, 1, size.clone());
    (Ingester::with_cache(&pods(), config, None, cache), size)
}

/// It takes a little over 100 KB when it is decoded whole.
fn large(name: usize, version: usize) -> String {
    pod(&name.to_string(), json!([version, "x".repeat(100_000)])).to_string()
}

fn large_store(ingester: &mut Ingester, count: usize) -> Vec<Object> {
    (0..count).map(|name| ingest(ingester, large(name, 0)).unwrap()).collect()
}

fn scan(objects: &[Object]) -> Vec<Weak<Value>> {
    objects.iter().map(|object| read(object, Bounded)).collect()
}

#[derive(Deserialize)]
struct OnlyKind {
    kind: String,
}

#[test]
fn only_the_type_that_is_read_again_is_kept_and_a_narrow_one_costs_little() {
    let (mut ingester, size) = growing(&Config::default(), &Budget::new(100 * MIB));
    let objects = large_store(&mut ingester, 100);
    for object in objects.iter().cycle().take(300) {
        object.read::<OnlyKind>(Bounded).unwrap();
    }
    assert_eq!(size.get(), 100 * (48 + 32 + 80));
    assert_eq!(alive(&scan(&objects)), 10);
    assert_eq!(alive(&scan(&objects)), 100);
    drop(objects);
    assert_eq!(size.get(), 0);
}

#[test]
fn the_watches_of_one_informer_divide_what_a_single_pass_may_take() {
    let (config, budget) = (Config::default(), Budget::new(100 * MIB));
    let cache = Cache::growing(&config, &budget, 4, ());
    let objects = large_store(&mut Ingester::with_cache(&pods(), &config, None, cache), 30);
    assert_eq!([(); 3].map(|()| alive(&scan(&objects))), [2, 30, 30]);
}

#[test]
fn caches_share_a_budget_and_the_largest_gives_way() {
    let budget = Budget::new(12 * MIB);
    let [(mut first, first_size), (mut second, second_size)] =
        [(); 2].map(|()| growing(&Config::default(), &budget));
    let (many, few) = (large_store(&mut first, 150), large_store(&mut second, 40));
    (0..3).for_each(|_| drop(scan(&many)));
    assert!(first_size.get() > 11 * MIB);
    (0..100).for_each(|_| drop(scan(&few)));
    assert_eq!(alive(&scan(&few)), 40);
    assert!(first_size.get() + second_size.get() <= 12 * MIB);

    budget.set_limit(0);
    assert_eq!((first_size.get(), second_size.get(), alive(&scan(&few))), (0, 0, 0));
}

#[test]
fn a_fixed_size_and_values_kept_forever_ignore_the_budget() {
    let fixed = Config::default().decoded_cache_bytes(1_050_000);
    let objects = large_store(&mut growing(&fixed, &Budget::new(0)).0, 30);
    assert_eq!([(); 3].map(|()| alive(&scan(&objects))), [10; 3]);

    let objects = large_store(&mut growing(&Config::default(), &Budget::new(0)).0, 30);
    assert_eq!(alive(&Vec::from_iter(objects.iter().map(|object| read(object, Forever)))), 30);
}

#[test]
fn a_new_version_is_kept_at_once_only_if_the_old_one_was_in_demand() {
    for (scans, kept) in [(1, 10), (3, 100)] {
        let (mut ingester, _) = growing(&Config::default(), &Budget::new(100 * MIB));
        let old = large_store(&mut ingester, 100);
        (0..scans).for_each(|_| drop(scan(&old)));
        let new = old.into_iter().enumerate().map(|(name, old)| {
            ingester.ingest(Raw::json(large(name, 1).as_bytes()), 0, |_| Some(old)).unwrap()
        });
        let new = Vec::from_iter(new);
        assert!(alive(&scan(&new)).abs_diff(kept) <= 10);
    }
}

/// What `spec` adds to the size of a cache, beside its place in the object.
fn charge<T>(spec: Value) -> usize
where
    T: DeserializeOwned + PartialEq + std::fmt::Debug + Send + Sync + 'static,
{
    #[derive(Deserialize)]
    struct OnlySpec<T> {
        spec: T,
    }
    let (mut ingester, size) = growing(&Config::default(), &Budget::new(100 * MIB));
    let object = ingest(&mut ingester, pod("a", spec.clone())).unwrap();
    let decoded = object.read::<OnlySpec<T>>(Forever).unwrap();
    assert_eq!(decoded.spec, serde_json::from_str(&spec.to_string()).unwrap());
    size.get() - 80 - (16 + size_of::<T>() + 8).next_multiple_of(16)
}

#[test]
fn a_value_is_charged_for_what_it_allocates() {
    #[derive(Debug, PartialEq, Deserialize)]
    enum Shape {
        Unit,
        Text(String),
        Pair(u8, String),
        Named { text: String },
    }
    #[derive(Debug, PartialEq, Deserialize)]
    struct Wide {
        numbers: [u64; 30],
    }
    let text = json!("x".repeat(1000));
    assert_eq!(charge::<String>(text.clone()), 1008);
    assert_eq!(charge::<Option<String>>(Value::Null), 0);
    assert_eq!(charge::<std::net::Ipv4Addr>(json!("10.0.0.1")), 0);
    assert_eq!(charge::<(i128, f32, char, bool)>(json!([-1, 0.5, "é", true])), 0);
    assert_eq!(charge::<Vec<u64>>(json!(vec![7; 100])), 100 * 8 + 16);
    assert_eq!(charge::<Vec<String>>(json!([])), 0);
    assert_eq!(charge::<BTreeMap<u64, String>>(json!({ "1": text })), 384 + 1008);
    let wide = json!({ "numbers": vec![0; 30], "skipped": text });
    assert_eq!(charge::<Wide>(wide.clone()), 0);
    assert_eq!(charge::<Option<Box<Wide>>>(wide), 256);
    assert_eq!(charge::<Shape>(json!("Unit")), 0);
    for shape in [
        json!({ "Text": text }),
        json!({ "Pair": [1, text] }),
        json!({ "Named": { "text": text } }),
    ] {
        assert_eq!(charge::<Shape>(shape), 1008);
    }
}

#[test]
fn a_list_gets_its_own_length_or_none() {
    #[derive(Deserialize)]
    struct Lists {
        plain: Vec<u64>,
        escaped: Vec<u64>,
        nested: Vec<Vec<u64>>,
    }
    let json = r#"{"metadata":{"name":"a"},"plain":[1,2,3,4,5],"skipped":[1,2,3,4,5,6,7],
        "escape\u0064":[1],"nested":[[1],[1,2]]}"#;
    let lists = ingest(&mut store(0).0, json).unwrap().read::<Lists>(Forever).unwrap();
    let lists = [&lists.plain, &lists.escaped, &lists.nested[0], &lists.nested[1]];
    assert_eq!(lists.map(|list| (list.len(), list.capacity())), [(5, 5), (1, 4), (1, 4), (2, 4)]);
}
