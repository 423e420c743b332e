use keelwatch_core::Object as _;

use super::*;

/// Text that does not repeat, from a xorshift generator.
fn noise(mut state: u64, length: usize) -> String {
    let mut next = || {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        char::from(b'#' + (state >> 32) as u8 % 88)
    };
    (0..length).map(|_| next()).collect()
}

#[test]
fn only_large_stores_of_bodies_that_shrink_are_packed() {
    let weight_of = |count: u64, spec: &dyn Fn(u64) -> String| {
        let mut ingester = ingester(&Config::default());
        (1..=count).fold(0, |weight, n| {
            let json = pod(&n.to_string(), spec(n).into()).to_string();
            let object = ingester.ingest(Raw::json(json.as_bytes()), weight, |_| None).unwrap();
            assert_eq!(object.json(), json);
            weight + object.weight()
        })
    };
    let alike = |n| noise(1, 4000) + &noise(n, 40);
    assert!(weight_of(50, &alike) > 50 * 4000);
    assert!(weight_of(1000, &alike) < 1000 * 800);
    assert!(weight_of(1000, &|n| noise(n, 4000)) > 990 * 4000);
}

/// Bytes that all apps of one platform have, that one app has, and that one replica has.
const PARTS: [usize; 3] = [4000, 1200, 100];

fn replica(platform: u64, app: u64, number: u64, is_owned: bool) -> Value {
    let seeds = [platform, 1000 + app, 1_000_000 + number];
    let spec =
        Value::from_iter(seeds.into_iter().zip(PARTS).map(|(seed, bytes)| noise(seed, bytes)));
    let mut pod = pod(&format!("app{app}-{number}"), spec);
    if is_owned {
        pod["metadata"]["name"] = number.to_string().into();
        pod["metadata"]["ownerReferences"] =
            json!([{ "uid": app.to_string(), "controller": true }]);
    }
    pod
}

/// What packing leaves of each body on average.
fn packed_bytes(ingester: &mut Ingester, pods: impl Iterator<Item = Value>) -> usize {
    let mut plain = super::ingester(&Config::default());
    let sizes = pods.map(|pod| {
        let json = pod.to_string();
        let whole = plain.ingest(Raw::json(json.as_bytes()), 0, |_| None).unwrap().weight();
        let object = ingest(ingester, &json).unwrap();
        (object.weight() + json.len() - whole, object, json)
    });
    let all = Vec::from_iter(sizes);
    all.iter().for_each(|(_, object, json)| assert_eq!(object.json(), **json));
    all.iter().map(|(bytes, ..)| bytes).sum::<usize>() / all.len()
}

#[test]
fn an_app_costs_its_bytes_once_in_any_order_and_with_or_without_owners() {
    for (apps, is_listed, is_owned) in [
        (10, true, true),
        (500, true, true),
        (500, false, true),
        (500, true, false),
        (500, false, false),
    ] {
        let app = |number| if is_listed { number * apps / 2000 } else { number % apps };
        let pods = (0..2000).map(|number| replica(1, app(number), number, is_owned));
        let bytes = packed_bytes(&mut ingester(&Config::default()), pods);
        let unique = PARTS[1] * apps as usize / 2000 + PARTS[2];
        assert!(bytes < unique + 100, "{bytes} for {apps} {is_listed} {is_owned}");
    }
}

#[test]
fn neighbours_in_a_list_share_even_if_nothing_says_that_they_are_alike() {
    let pods = (0..2000).map(|number| {
        let mut pod = replica(1, number / 20, number, false);
        pod["metadata"]["labels"] = json!({ "number": number.to_string() });
        pod
    });
    assert!(packed_bytes(&mut ingester(&Config::default()), pods) < 300);
}

#[test]
fn it_packs_as_well_after_every_app_has_given_way_to_another_sort() {
    let mut ingester = ingester(&Config::default());
    let [first, _, last] = [(1, 0), (2, 1000), (2, 2000)].map(|(platform, start)| {
        let pods = (start..start + 1000).map(|number| replica(platform, number / 2, number, true));
        packed_bytes(&mut ingester, pods)
    });
    assert!(last <= first, "{first} became {last}");
}

#[test]
fn a_secret_shares_nothing_with_another() {
    let secrets = ResourceType::new("", "v1", "Secret", "secrets");
    let twins = (0..100).map(|number| pod(&number.to_string(), noise(1, 1000).repeat(4).into()));
    let bytes = packed_bytes(&mut Ingester::new(&secrets, &Config::default(), None), twins);
    assert!((800..1500).contains(&bytes), "{bytes}");
}

#[test]
fn a_new_version_costs_only_what_has_changed() {
    let mut ingester = ingester(&Config::default());
    let old = Vec::from_iter((0..100).map(|app| ingest(&mut ingester, replica(1, app, 0, false))));
    for (app, old) in (0..).zip(old.into_iter().flatten()).skip(20) {
        let mut pod = replica(1, app, 0, false);
        pod["metadata"]["labels"] = json!({ "tier": "web" });
        let (json, before) = (pod.to_string(), old.weight());
        let new = ingester.ingest(Raw::json(json.as_bytes()), LARGE_STORE, |_| Some(old)).unwrap();
        assert!(new.json() == json && new.weight() < before - PARTS[1] / 2);
    }
}
