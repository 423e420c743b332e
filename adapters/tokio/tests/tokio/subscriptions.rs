use std::collections::BTreeMap;

use keelwatch_wire::Object;

use super::*;

#[tokio::test(start_paused = true)]
async fn a_prompt_subscriber_sees_every_state_of_a_burst_and_a_stalled_one_the_last() {
    let source = Memory::with(&[("", "a")]);
    let informer = synced(&started(&source), request("pods")).await;
    let [mut prompt, mut stalled] =
        [(); 2].map(|()| informer.subscribe(Subscribe::default()).unwrap());
    drain(&mut prompt).await;
    drain(&mut stalled).await;

    (0..500).for_each(|_| source.put("", "a"));
    assert_eq!(drain(&mut prompt).await.len(), 500);
    assert_eq!(drain(&mut stalled).await, ["modified a@501"]);
}

#[tokio::test(start_paused = true)]
async fn a_resync_period_added_to_a_running_informer_takes_effect() {
    let informer = synced(&started(&Memory::with(&[("", "a")])), request("pods")).await;
    let mut changes =
        informer.subscribe(Subscribe::default().resync(Duration::from_secs(10))).unwrap();
    assert_eq!(drain(&mut changes).await, ["added a@1", "synced"]);
    tokio::time::sleep(Duration::from_secs(9)).await;
    assert_eq!(drain(&mut changes).await, ["resynced a@1"]);
}

#[tokio::test(start_paused = true)]
async fn moving_to_other_namespaces_reports_only_the_difference() {
    let source = Memory::with(&[("east", "a"), ("north", "a"), ("west", "a")]);
    let factory = started(&source);
    let within =
        |namespaces: &[&str]| factory.informer(request("pods").namespaces(namespaces.to_vec()));
    let mut changes = within(&["east", "north"]).subscribe(Subscribe::default()).unwrap();
    assert_eq!(drain(&mut changes).await, ["added east/a@1", "added north/a@2", "synced"]);

    changes.move_to(&within(&["north", "west"])).unwrap();
    assert_eq!(drain(&mut changes).await, ["deleted east/a@1", "added west/a@3", "synced"]);
    changes.move_to(&within(&[])).unwrap();
    assert_eq!(drain(&mut changes).await, ["deleted north/a@2", "deleted west/a@3", "synced"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn subscribers_and_indexes_that_join_from_other_threads_miss_nothing() {
    let source = Memory::with(&[]);
    let informer = synced(&started(&source), request("pods")).await;
    let join = async |informer: Informer| {
        let index = informer.index("all", |_: &Object| Ok(["all"])).unwrap();
        let (mut changes, mut view) =
            (informer.subscribe(Subscribe::default()).unwrap(), BTreeMap::new());
        index.ready().await.unwrap();
        while !view.contains_key("last") {
            if let Some(object) = changes.next().await.unwrap().object() {
                let version: usize = object.metadata().version().parse().unwrap();
                assert!(view.insert(object.metadata().name().to_owned(), version) < Some(version));
            }
            assert!(index.get("all").unwrap().len() >= view.len());
        }
        view
    };

    let mut joiners = Vec::new();
    for write in 0..2000 {
        source.put("", &(write % 50).to_string());
        joiners.extend((write % 100 == 0).then(|| tokio::spawn(join(informer.clone()))));
    }
    source.put("", "last");
    let latest = (1950..2000).map(|write| ((write % 50).to_string(), write + 1));
    let expected: BTreeMap<_, _> = latest.chain([("last".into(), 2001)]).collect();
    for joiner in joiners {
        assert_eq!(tokio::time::timeout(A_WHILE, joiner).await.unwrap().unwrap(), expected);
    }
}
