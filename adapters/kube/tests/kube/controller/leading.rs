use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use keelwatch_kube::{LeaderElection, Leadership};
use tokio::time::Instant;

use super::*;

fn candidate(client: kube::Client, identity: &str) -> Leadership {
    LeaderElection::new(client, "default", "lease").identity(identity).seed(1).start()
}

/// A client whose requests hang once the flag is set.
pub(super) fn severable(client: kube::Client) -> (kube::Client, Arc<AtomicBool>) {
    let severed = Arc::new(AtomicBool::new(false));
    let flag = severed.clone();
    let service = tower::service_fn(move |request| {
        let (client, severed) = (client.clone(), flag.load(Relaxed));
        async move { if severed { std::future::pending().await } else { client.send(request).await } }
    });
    (kube::Client::new(service, "default"), severed)
}

#[tokio::test(start_paused = true)]
async fn a_standby_is_warm_and_takes_over_once_both_of_the_leaders_controllers_have_shut_down() {
    let first = Stage::new().await;
    let leader = candidate(first.cluster.client(), "first");
    for seconds in [20, 40] {
        let controller = Controller::new(&first.maps).leader(&leader);
        first.run(controller.graceful_shutdown_on(sleep(SECOND * seconds)));
    }
    assert_eq!(first.log.take().await.len(), 4);

    let second = Stage::on(first.cluster.clone());
    let standby = candidate(first.cluster.client(), "second");
    let controller = Controller::new(&second.maps).leader(&standby);
    let handle = controller.handle();
    second.run(controller);
    sleep(SECOND * 36).await;
    assert_eq!((second.log.take().await.len(), standby.holder()), (0, Some("first".into())));
    assert!(
        second.maps.is_synced()
            && handle.status().waiting_for.is_empty()
            && !handle.status().working
    );

    // Sooner than the 15 s that an unreleased lease would take.
    sleep(SECOND * 6).await;
    assert_eq!(second.log.take().await, ["a", "b"]);
    assert!(!leader.is_leader());
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_is_cut_off_cancels_its_work_before_another_begins() {
    let stage = Stage::new().await;
    let (client, severed) = severable(stage.cluster.client());
    let (leader, ends) = (candidate(client, "first"), Arc::new(Mutex::new(Vec::new())));
    let mut running = Controller::new(&stage.maps).leader(&leader).run(endless, ends.clone());
    // From here on nobody polls the controller, and its work must stop all the same.
    assert!(tokio::time::timeout(SECOND * 5, running.next()).await.is_err());

    let standby = candidate(stage.cluster.client(), "second");
    severed.store(true, Relaxed);
    let took_over = standby.while_leading(async { Instant::now() }).await.unwrap();
    assert!(matches!(ends.lock()[..], [first, last] if first.max(last) + SECOND * 5 <= took_over));

    severed.store(false, Relaxed);
    standby.release().await;
    _ = tokio::time::timeout(SECOND * 20, running.by_ref().count()).await;
    drop(running);
    sleep(SECOND).await;
    assert_eq!(ends.lock().len(), 4, "it went back to work on both objects");
}

#[tokio::test(start_paused = true)]
async fn a_controller_that_dies_frees_the_lease_and_none_can_join_it_afterwards() {
    let stage = Stage::new().await;
    let leader = candidate(stage.cluster.client(), "first");
    let running = stage.run(Controller::new(&stage.maps).leader(&leader));
    assert_eq!(stage.log.take().await, ["a", "b"]);
    running.abort();
    sleep(SECOND).await;
    assert_eq!((leader.is_leader(), leader.holder()), (false, None));
    assert!(stage.run(Controller::new(&stage.maps).leader(&leader)).await.unwrap().is_err());
}

#[tokio::test(start_paused = true)]
async fn work_does_not_resume_after_a_freeze_that_outlasted_the_lease() {
    let stage = Stage::new().await;
    let leader = candidate(stage.cluster.client(), "first");
    // Time jumps before any other task runs, and the work is the first to be polled again.
    let work = leader.while_leading(tokio::time::advance(SECOND * 60));
    assert_eq!(work.await, None);
}
