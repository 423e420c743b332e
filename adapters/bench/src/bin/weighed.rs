//! The one job that needs to count the heap. That would slow the other contenders unevenly.

use std::alloc::System;
use std::time::Duration;

use cap::Cap;
use k8s_openapi::api::core::v1::Pod;
use keelwatch_bench::{Contender, Figure, Job, Report, release_events};
use keelwatch_kube::Informers;

#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, usize::MAX);

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let order = std::env::args().nth(1).expect("`bench` gives the contender and its job");
    let Ok((Contender::Keelwatch, Job::RestAfterScans(seconds))) = serde_json::from_str(&order)
    else {
        panic!("{order} is for `contender`");
    };
    let informers = Informers::new(kube::Client::try_default().await.unwrap());
    let (pods, mut report) = (informers.typed::<Pod>(), Report::default());
    informers.start();
    release_events(&informers.client()).await;
    pods.wait_for_sync(Duration::from_secs(600)).await.unwrap();

    report.figures.insert(Figure::HeapBefore, HEAP.allocated() as f64);
    let scan = || pods.state().unwrap().map(Result::unwrap);
    (0..3).for_each(|_| scan().for_each(drop));
    tokio::time::sleep(Duration::from_secs(seconds)).await;
    report.figures.insert(Figure::HeapAfter, HEAP.allocated() as f64);
    report.contents.add::<Pod>(scan());
    println!("{}", serde_json::to_string(&report).unwrap());
}
