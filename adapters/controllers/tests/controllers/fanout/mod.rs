//! The fleet's hub and the example that copies ConfigMaps.

mod beside;
mod config_maps;
#[path = "../../../examples/config_maps/copier.rs"]
mod copier;
mod members;
mod original;
mod ports;
mod real_hub;
mod replacement;
mod scene;
mod simulated_hub;

use std::time::Duration;

use keelwatch_controllers::fleet::{Builder, Hub, crds};
use keelwatch_sim::{Cluster, Env, Fault, Faults, RequestClass, Simulation};
use keelwatch_testbed::{Admin, Fleet, Shop};
use kube::Client;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::Process;

const EXPORT: &str = "EndpointSliceExport";
const IMPORT: &str = "EndpointSliceImport";

fn hub(client: Client, seed: u64) -> Builder {
    let process = Process::new(client.clone(), seed);
    Hub::builder(client, &process.informers, &process.discovery).seed(seed)
}

async fn define_fleet(admin: &Admin) {
    for crd in crds() {
        admin.create(crate::CRDS, json!(crd)).await;
    }
}

fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

/// Crashes the controller at each of its requests in turn, before it is sent and before its reply.
fn assert_survives_each_crash(simulation: impl Fn() -> Simulation) {
    for crash in
        [Fault::crash, Fault::crash_before_reply].map(|crash| crash(Duration::from_secs(3)))
    {
        let strikes = |nth: &u32| {
            let faults = Faults::script([crash.on(RequestClass::Any, *nth)]);
            let run = crate::fakes::briefly(simulation(), faults).run(1);
            run.unwrap_or_else(|failure| panic!("request {nth}: {failure}")).faults() == 1
        };
        let requests = (1..200).take_while(strikes).count();
        assert!((10..199).contains(&requests), "{requests}");
    }
}
