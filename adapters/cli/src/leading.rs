//! What the commands that write have in common: a dry run or a Lease, and running until interrupted.

use std::process::ExitCode;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use keelwatch_kube::ops::{Report, Server};
use keelwatch_kube::{Discovery, Informers, LeaderElection, Leadership};
use kube::Client;
use tracing::info;

use crate::cluster::{self, namespace};
use crate::listen::{self, Listener};
use crate::{Error, signals};

#[derive(Debug, clap::Args)]
#[group(id = "leading")]
pub(crate) struct Arguments {
    /// Log what would be changed, and change nothing. This takes no Lease
    #[arg(long)]
    pub(crate) dry_run: bool,

    /// The namespace of the Lease that replicas contend for [default: the context's]
    #[arg(long, value_name = "NAMESPACE", value_parser = namespace)]
    lease_namespace: Option<String>,

    /// Work without a Lease. No second replica may run then
    #[arg(long, conflicts_with = "lease_namespace")]
    no_leader_election: bool,

    #[command(flatten)]
    listen: listen::Arguments,
}

/// All that a controller is built from.
pub(crate) struct Process {
    pub(crate) client: Client,
    pub(crate) informers: Informers,
    pub(crate) discovery: Discovery,
    pub(crate) leadership: Option<Leadership>,
    command: &'static str,
    listener: Listener,
    interruption: LocalBoxFuture<'static, u8>,
}

impl Arguments {
    /// Connects and contends for the Lease of `command`, unless it is interrupted first.
    pub(crate) async fn begin(
        &self,
        command: &'static str,
        cluster: &cluster::Arguments,
    ) -> Result<Option<Process>, Error> {
        let mut interruption = signals::interruption()?.boxed_local();
        let client = tokio::select! {
            client = cluster.connect() => client?,
            _ = &mut interruption => return Ok(None),
        };
        let listener = self.listen.prepare()?;
        let (informers, discovery) =
            (cluster.informers(client.clone()), Discovery::new(client.clone()));
        let leadership = (!self.dry_run && !self.no_leader_election).then(|| {
            let namespace = self.lease_namespace.as_deref().unwrap_or(client.default_namespace());
            info!("contending for the Lease {namespace}/keelwatch-{command}");
            LeaderElection::new(client.clone(), namespace, format!("keelwatch-{command}")).start()
        });
        Ok(Some(Process {
            client,
            informers,
            discovery,
            leadership,
            command,
            listener,
            interruption,
        }))
    }
}

impl Process {
    /// Runs until it is interrupted. The Lease is freed only after the controller's `shutdown`.
    pub(crate) async fn run(
        self,
        controller: impl Report,
        shutdown: impl Future<Output = ()>,
    ) -> Result<ExitCode, Error> {
        let server = Server::new()
            .require(self.command, controller)
            .show("informers", self.informers.clone());
        let server =
            self.leadership.iter().fold(server, |server, it| server.show("lease", it.clone()));
        let listening = self.listener.serve(server).await;
        if listening.is_ok() {
            self.informers.start();
            self.interruption.await;
        }
        shutdown.await;
        if let Some(leadership) = self.leadership {
            leadership.release().await;
        }
        listening.map(|_| ExitCode::SUCCESS)
    }
}
