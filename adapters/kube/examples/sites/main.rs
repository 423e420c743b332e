//! A small, complete operator, with leader election, probes, metrics and graceful shutdown.
//!
//! ```sh
//! cargo run -p keelwatch-kube --example sites -- crd | kubectl apply -f -
//! cargo run -p keelwatch-kube --example sites -- 127.0.0.1:8080
//! ```
//!
//! With `sharded` after the address, all replicas share the work instead of electing a leader.

mod operator;
mod sweeper;

use std::time::Duration;

use keelwatch_kube::ops::Server;
use keelwatch_kube::{Connector, Informers, LeaderElection, Sharding};
use kube::CustomResourceExt;
use metrics_exporter_prometheus::PrometheusBuilder;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let address = std::env::args().nth(1).ok_or("pass `crd`, or an address to listen on")?;
    if address == "crd" {
        println!("{:#}", serde_json::to_value(operator::Site::crd())?);
        return Ok(());
    }

    tracing_subscriber::fmt().init();
    let metrics =
        PrometheusBuilder::new().set_buckets(&[0.001, 0.01, 0.1, 1.0, 10.0])?.install_recorder()?;
    let upkeep = metrics.clone();
    // The exporter buffers histogram samples until it is scraped or told to tidy up.
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(Duration::from_secs(5)).await;
            upkeep.run_upkeep();
        }
    });

    let client = Connector::new().connect().await?;
    let informers = Informers::new(client.clone());
    let (controller, context) = operator::controller(&informers)?;
    let (sweeper, for_sweeper) = sweeper::controller(&informers);
    informers.start();

    let namespace = client.default_namespace().to_owned();
    let server = Server::new().require("controller", controller.handle());
    let (controller, sweeper, server) =
        if std::env::args().nth(2).is_some_and(|mode| mode == "sharded") {
            let shards = Sharding::new(client, namespace, "sites").start();
            (controller.sharded(&shards), sweeper.sharded(&shards), server.show("shards", shards))
        } else {
            let leadership = LeaderElection::new(client, namespace, "sites").start();
            (
                controller.leader(&leadership),
                sweeper.leader(&leadership),
                server.show("lease", leadership),
            )
        };
    let server = server.show("informers", informers).metrics(move || metrics.render());
    let _listening = server.listen(address).await?;
    tokio::try_join!(
        controller.shutdown_on_signal().run(operator::reconcile, context),
        sweeper.shutdown_on_signal().run(sweeper::reconcile, for_sweeper),
    )?;
    Ok(())
}
