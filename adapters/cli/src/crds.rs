//! `keelwatch crds`.

use std::process::ExitCode;

use clap::ValueEnum;

use crate::{Error, exit_codes, output};

const EXAMPLES: &str = "\
Examples:
  keelwatch crds mirror | kubectl create -f -
  keelwatch crds endpoints | kubectl create -f -

Use `create`, not `apply`, to leave the definitions of Gatekeeper and fleet-networking alone.";

/// Print the CustomResourceDefinitions that a command needs, as YAML
#[derive(Debug, clap::Args)]
#[command(after_help = format!("{EXAMPLES}\n\n{}", exit_codes::PRINTING))]
pub(crate) struct Arguments {
    /// Only those of this command [default: all]
    #[arg(value_name = "COMMAND")]
    command: Option<Owner>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Owner {
    /// SyncSet and Config, for a cluster without Gatekeeper
    Mirror,
    /// EndpointGroup
    Endpoints,
    /// EndpointSliceExport, EndpointSliceImport and ServiceImport, for a cluster without fleet-networking
    FleetHub,
}

pub(crate) fn run(arguments: &Arguments) -> Result<ExitCode, Error> {
    let owners = Owner::value_variants()
        .iter()
        .filter(|&&it| arguments.command.is_none_or(|only| only == it));
    let definitions = owners.flat_map(|owner| match owner {
        Owner::Mirror => keelwatch_controllers::mirror::crds(),
        Owner::Endpoints => keelwatch_controllers::endpoints::crds(),
        Owner::FleetHub => keelwatch_controllers::fleet::crds(),
    });
    let mut yaml = String::new();
    for definition in definitions {
        yaml += &format!("---\n{}", serde_saphyr::to_string(&definition)?);
    }
    output::print(&yaml)?;
    Ok(ExitCode::SUCCESS)
}
