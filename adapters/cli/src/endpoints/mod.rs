//! `keelwatch endpoints`.

mod arguments;

use std::process::ExitCode;

use clap::error::ErrorKind;
use keelwatch_controllers::endpoints::Endpoints;
use keelwatch_haproxy::BuildError;

use crate::Error;
pub(crate) use arguments::Arguments;

pub(crate) async fn run(arguments: Arguments) -> Result<ExitCode, Error> {
    let backend = match arguments.haproxy.backend() {
        // Only the adapter can judge these, but they are arguments like any other.
        Err(error @ BuildError::Options { .. }) => {
            clap::Error::raw(ErrorKind::InvalidValue, format!("{error}\n")).exit()
        }
        backend => backend?,
    };
    let Some(process) = arguments.leading.begin("endpoints", &arguments.cluster).await? else {
        return Ok(ExitCode::SUCCESS);
    };
    let builder =
        Endpoints::builder(process.client.clone(), &process.informers, &process.discovery)
            .config(arguments.config())
            .dry_run(arguments.leading.dry_run);
    let builder = arguments.cluster_id.iter().fold(builder, |builder, id| builder.cluster_id(id));
    let endpoints =
        process.leadership.iter().fold(builder, |builder, it| builder.leader(it)).start(backend)?;
    process.run(endpoints.clone(), endpoints.shutdown()).await
}
