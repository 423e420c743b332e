//! One contender doing one job, against the cluster of `KUBECONFIG`.
//!
//! All contenders are this one program, so that they share the allocator, the runtime, the client
//! and the size of the executable.

mod floor;
mod keelwatch;
mod kube_rs;
mod meter;
mod operation;
mod work;

use keelwatch_bench::{Contender, Job};

use meter::Meter;

fn main() {
    let order = std::env::args().nth(1).expect("`bench` gives the contender and its job");
    let (contender, job): (Contender, Job) = serde_json::from_str(&order).unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let client = kube::Client::try_default().await.unwrap();
        let mut meter = Meter::new();
        match contender {
            Contender::Floor | Contender::ProtobufFloor => {
                floor::run(client, contender, &mut meter).await;
            }
            Contender::KubeRs | Contender::KubeRsLean => {
                kube_rs::run(client, contender, job, &mut meter).await;
            }
            _ => keelwatch::run(client, contender, job, &mut meter).await,
        }
        println!("{}", serde_json::to_string(&meter.report).unwrap());
        // Freeing a gigabyte piece by piece would only keep the next contender waiting.
        std::process::exit(0);
    })
}
