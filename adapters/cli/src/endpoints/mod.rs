//! `keelwatch endpoints`.

mod arguments;

use std::pin::pin;
use std::process::ExitCode;

use keelwatch_controllers::endpoints::Endpoints;
use keelwatch_kube::ops::Server;
use keelwatch_kube::{Discovery, Informers, LeaderElection};
use tracing::info;

use crate::{Error, signals};
pub(crate) use arguments::Arguments;

const LEASE: &str = "keelwatch-endpoints";

pub(crate) async fn run(arguments: Arguments) -> Result<ExitCode, Error> {
    let mut interruption = pin!(signals::interruption()?);
    let backend = arguments.haproxy.backend()?;
    let client = tokio::select! {
        client = arguments.cluster.connect() => client?,
        _ = &mut interruption => return Ok(ExitCode::SUCCESS),
    };
    let listener = arguments.listen.prepare()?;
    let (informers, discovery) = (Informers::new(client.clone()), Discovery::new(client.clone()));
    let mut builder = Endpoints::builder(client.clone(), &informers, &discovery)
        .config(arguments.config())
        .dry_run(arguments.dry_run);
    if let Some(id) = &arguments.cluster_id {
        builder = builder.cluster_id(id);
    }
    let mut server = Server::new().show("informers", informers.clone());
    let leadership = (!arguments.dry_run && !arguments.no_leader_election).then(|| {
        let namespace = arguments.lease_namespace.as_deref().unwrap_or(client.default_namespace());
        info!("contending for the Lease {namespace}/{LEASE}");
        LeaderElection::new(client.clone(), namespace, LEASE).start()
    });
    if let Some(leadership) = &leadership {
        (builder, server) = (builder.leader(leadership), server.show("lease", leadership.clone()));
    }
    let endpoints = builder.start(backend)?;

    let listening = listener.serve(server.require("endpoints", endpoints.clone())).await;
    if listening.is_ok() {
        informers.start();
        interruption.await;
    }
    endpoints.shutdown().await;
    if let Some(leadership) = leadership {
        leadership.release().await;
    }
    listening.map(|_| ExitCode::SUCCESS)
}
