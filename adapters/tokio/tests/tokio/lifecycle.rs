use keelwatch_core::factory::Phase;
use keelwatch_core::{Failure, FailureKind};
use keelwatch_wire::{Object, Transform};
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep};

use super::*;

fn refused() -> Failure {
    Failure::new(FailureKind::Connection, "refused")
}

#[tokio::test(start_paused = true)]
async fn an_overridden_core_informer_syncs_while_the_api_server_is_left_alone() {
    let (api_server, etcd) = (Memory::with(&[]), Memory::with(&[("", "admin")]));
    *etcd.trouble.lock() = Some(refused);
    let builder = Factory::builder(api_server.clone()).source_for("", "roles", etcd.clone());
    let factory = builder.gated(true).build();
    let roles = factory.informer(request("roles").phase(Phase::Core));
    let _pods = factory.informer(request("pods"));
    factory.start();

    assert_eq!(
        factory.wait_for_sync(A_WHILE).await.unwrap_err().to_string(),
        "not synced: roles: connection failed: refused (failing for 100s); \
         pods: waiting for the core informers to sync"
    );
    assert!(api_server.requests.lock().is_empty());

    *etcd.trouble.lock() = None;
    factory.wait_for_sync(A_WHILE).await.unwrap();
    assert!(roles.get(None, "admin").unwrap().is_some());
}

#[tokio::test(start_paused = true)]
async fn forgetting_to_start_is_named_as_the_cause() {
    let factory = Factory::builder(Memory::with(&[])).build();
    let error = factory.informer(request("pods")).wait_for_sync(A_WHILE).await.unwrap_err();
    assert_eq!(error.to_string(), "not synced: pods: the ordinary phase has not been started");
}

#[tokio::test(start_paused = true)]
async fn the_work_stops_with_the_last_handle_of_any_sort() {
    let source = Memory::with(&[("", "a")]);
    let informer = synced(&started(&source), request("pods")).await;
    let index = informer.index("none", |_: &Object| Ok(None::<String>)).unwrap();
    let changes = informer.subscribe(Subscribe::default()).unwrap();
    let handles: [Box<dyn Send>; 3] = [Box::new(informer), Box::new(index), Box::new(changes)];

    let mut tasks = Vec::new();
    for handle in handles {
        drop(handle);
        sleep(A_WHILE).await;
        tasks.push(Handle::current().metrics().num_alive_tasks());
    }
    assert_eq!(tasks, [1, 1, 0]);
    assert_eq!(Arc::strong_count(&source), 1);
}

#[tokio::test(start_paused = true)]
async fn only_the_same_transform_shares_an_informer() {
    let factory = started(&Memory::with(&[]));
    let (first, second) = (Transform::new(|_| {}), Transform::new(|_| {}));
    let ready_made = Transform::drop_managed_fields;
    let _informers = [first.clone(), first, second, ready_made(), ready_made()]
        .map(|transform| factory.informer(request("pods").transform(transform)));
    assert_eq!(factory.status().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn shutdown_drains_subscriptions_keeps_contents_and_refuses_newcomers() {
    let factory = started(&Memory::with(&[("", "a")]));
    let informer = synced(&factory, request("pods")).await;
    let reader = tokio::spawn(informer.subscribe(Subscribe::default()).unwrap().count());
    sleep(A_WHILE).await;
    let unread = informer.subscribe(Subscribe::default()).unwrap();
    factory.stop();

    assert_eq!((reader.await.unwrap(), unread.count().await), (2, 2));
    assert!(
        informer.get(None, "a").unwrap().is_some()
            && informer.subscribe(Subscribe::default()).is_err()
    );
    let late = factory.informer(request("nodes")).wait_for_sync(Duration::MAX).await;
    assert_eq!(late.unwrap_err().to_string(), "not synced: nodes: stopped");
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_a_source_or_an_index_is_contained() {
    let source = Memory::with(&[("", "bad"), ("", "good")]);
    *source.trouble.lock() = Some(|| panic!("a bug in the source"));
    let informer = started(&source).informer(request("pods"));
    let picky = |object: &Object| match object.metadata().name() {
        "good" => Ok(["all"]),
        _ => panic!("a bug in the index"),
    };
    let index = informer.index("picky", picky).unwrap();
    let error = informer.wait_for_sync(Duration::from_secs(1)).await.unwrap_err();
    assert!(error.to_string().contains("the source panicked"));

    *source.trouble.lock() = None;
    index.ready().await.unwrap();
    let found = Vec::from_iter(index.get("all").unwrap());
    assert!(matches!(&found[..], [Ok(_), Err(bad)] if bad.reason().contains("panicked")));
}

#[tokio::test(start_paused = true)]
async fn equal_seeds_give_equal_schedules() {
    let schedule = async |seed| {
        let (source, began) = (Memory::with(&[]), Instant::now());
        *source.trouble.lock() = Some(refused);
        let factory = Factory::builder(source.clone()).seed(seed).build();
        let _informers = ["pods", "nodes"].map(|plural| factory.informer(request(plural)));
        factory.start();
        sleep(A_WHILE).await;
        source.requests.lock().iter().map(|at| *at - began).collect::<Vec<_>>()
    };
    let first = schedule(1).await;
    assert_eq!(first, schedule(1).await);
    assert_ne!(first, schedule(2).await);
}
