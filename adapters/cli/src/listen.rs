//! `--listen`, which every long-running command takes.

use keelwatch_kube::ops::{Listening, Server};
use metrics_exporter_prometheus::PrometheusBuilder;

use crate::Error;

#[derive(Debug, clap::Args)]
#[group(id = "listening")]
pub(crate) struct Arguments {
    /// Serve /metrics, /healthz, /readyz and /status here, such as 127.0.0.1:8080 or :8080
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
}

impl Arguments {
    /// If asked to listen, starts recording metrics now, and serves once awaited.
    pub(crate) fn prepare(
        &self,
        server: Server,
    ) -> Result<impl Future<Output = Result<Option<Listening>, Error>>, Error> {
        let recorder = self
            .listen
            .as_ref()
            .map(|_| PrometheusBuilder::new().install_recorder())
            .transpose()?;
        Ok(async move {
            let Some((address, recorder)) = self.listen.as_deref().zip(recorder) else {
                return Ok(None);
            };
            let everywhere = if address.starts_with(':') { "0.0.0.0" } else { "" };
            let server = server.metrics(move || recorder.render());
            let listening = (server.listen(format!("{everywhere}{address}")).await)
                .map_err(|error| format!("cannot listen on {address}: {error}; change --listen"))?;
            tracing::info!("listening on http://{}", listening.address());
            Ok(Some(listening))
        })
    }
}
