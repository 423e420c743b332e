//! What is left after a kind has been added and removed a thousand times, on a real API server.
//!
//! ```sh
//! scripts/control-plane && cargo bench -p keelwatch-controllers --bench cycles
//! ```

use std::alloc::System;
use std::time::Duration;

use cap::Cap;
use keelwatch_kube::registrar::{InformerWatches, Registrar, Sink, State, Write, async_trait};
use keelwatch_kube::{Discovery, Errors, Gvk, Informers};
use keelwatch_testbed::{ControlPlane, User, patiently};
use serde_json::json;
use tokio::runtime::Handle;
use tokio::time::sleep;

#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, usize::MAX);

const GROUP: &str = "cycles.example.io";
const OBJECTS: usize = 100;

struct Discard;

#[async_trait]
impl Sink for Discard {
    async fn write(&self, _: &[Write]) -> Result<(), Errors<usize>> {
        Ok(())
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let plane = ControlPlane::start(&[]).await;
    plane.admin().define_widgets(GROUP).await;
    for number in 0..OBJECTS {
        plane
            .admin()
            .create_widget(GROUP, &format!("w{number}"), json!({ "text": "x".repeat(1000) }))
            .await;
    }
    let client = plane.client(&User::admin());
    let (informers, discovery) = (Informers::new(client.clone()), Discovery::new(client));
    let registrar =
        Registrar::builder(InformerWatches::new(&informers, &discovery), Discard).build();
    registrar.set_source("steady", [Gvk::new("", "v1", "Namespace")]);
    registrar.start();
    informers.start();

    let report = async |when: &str| {
        sleep(Duration::from_secs(2)).await;
        let (heap, tasks) = (HEAP.allocated() >> 10, Handle::current().metrics().num_alive_tasks());
        let watches = plane.admin().open_watches(GROUP).await;
        println!(
            "{when:>20}: {heap} KiB of heap, {tasks} tasks, {watches} watches of the kind on the server"
        );
    };
    report("before").await;
    for cycle in 1..=1000 {
        registrar.set_source("passing", [Gvk::new(GROUP, "v1", "Widget")]);
        settled(&registrar, 2).await;
        if cycle == 1 {
            report("while wanted").await;
        }
        registrar.remove_source("passing");
        settled(&registrar, 1).await;
        if [1, 10, 100, 1000].contains(&cycle) {
            report(&format!("after cycle {cycle}")).await;
        }
    }
}

async fn settled(registrar: &Registrar, count: usize) {
    let is_settled = || {
        let kinds = registrar.status().watch_set.kinds;
        kinds.len() == count && kinds.iter().all(|kind| kind.state == State::Synced)
    };
    let polling = async {
        while !is_settled() {
            sleep(Duration::from_millis(1)).await;
        }
    };
    patiently("the registrar to settle", polling).await;
}
