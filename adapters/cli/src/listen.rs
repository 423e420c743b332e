//! `--listen`, which every long-running command takes.

use std::time::Duration;

use keelwatch_kube::ops::{Listening, Server};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};

use crate::Error;

#[derive(Debug, clap::Args)]
#[group(id = "listening")]
pub(crate) struct Arguments {
    /// Serve /metrics, /healthz, /readyz and /status here, such as 127.0.0.1:8080 or :8080
    #[arg(long, value_name = "[HOST]:PORT", value_parser = address)]
    listen: Option<String>,
}

/// Where to listen and what to render, if asked to listen.
pub(crate) struct Listener(Option<(String, PrometheusHandle)>);

impl Arguments {
    /// Metrics find their recorder when they are made, so this must come before all that has any.
    pub(crate) fn prepare(&self) -> Result<Listener, Error> {
        let Some(address) = self.listen.clone() else { return Ok(Listener(None)) };
        let recorder = PrometheusBuilder::new().install_recorder()?;
        tokio::spawn(keep_up(recorder.clone()));
        Ok(Listener(Some((address, recorder))))
    }
}

impl Listener {
    pub(crate) async fn serve(self, server: Server) -> Result<Option<Listening>, Error> {
        let Some((address, recorder)) = self.0 else { return Ok(None) };
        let server = server.metrics(move || recorder.render());
        let listening = (server.listen(address.as_str()).await)
            .map_err(|error| format!("cannot listen on {address}: {error}; change --listen"))?;
        tracing::info!("listening on http://{}", listening.address());
        Ok(Some(listening))
    }
}

fn address(text: &str) -> Result<String, &'static str> {
    match text.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()) {
        Some(("", port)) => Ok(format!("0.0.0.0:{port}")),
        Some((host, _)) if !host.contains('/') => Ok(text.into()),
        _ => Err("give a host and a port, as in 127.0.0.1:8080, [::]:8080 or :8080"),
    }
}

/// The samples of histograms would pile up for as long as nobody scrapes them.
async fn keep_up(recorder: PrometheusHandle) {
    loop {
        tokio::time::sleep(Duration::from_secs(5)).await;
        recorder.run_upkeep();
    }
}
