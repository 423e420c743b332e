//! `keelwatch endpoints`.

mod arguments;

use std::process::ExitCode;

use keelwatch_controllers::endpoints::Endpoints;

use crate::Error;
pub(crate) use arguments::Arguments;

pub(crate) async fn run(arguments: Arguments) -> Result<ExitCode, Error> {
    let backend = arguments.haproxy.backend()?;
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
