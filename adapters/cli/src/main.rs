//! The `keelwatch` command.

mod cluster;
mod crds;
mod ending;
#[cfg(unix)]
mod endpoints;
mod fleet_hub;
mod leading;
mod listen;
mod log;
mod mirror;
mod output;
mod signals;
mod watch;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// A failure, worded for the person who ran the command.
type Error = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, Parser)]
#[command(name = "keelwatch", version, about, max_term_width = 100)]
struct Arguments {
    #[command(subcommand)]
    command: Command,

    /// Also report every failed attempt and other details
    #[arg(short, long, global = true)]
    verbose: bool,
}

#[derive(Debug, Subcommand)]
enum Command {
    Watch(watch::Arguments),
    Mirror(mirror::Arguments),
    #[cfg(unix)]
    Endpoints(endpoints::Arguments),
    FleetHub(fleet_hub::Arguments),
    Crds(crds::Arguments),
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    log::to_stderr(arguments.verbose);
    run(arguments.command).unwrap_or_else(|error| {
        tracing::error!("{error}");
        ExitCode::FAILURE
    })
}

fn run(command: Command) -> Result<ExitCode, Error> {
    // On one thread the printer runs between events, so it sees every state of an object.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = match command {
        Command::Watch(arguments) => runtime.block_on(watch::run(arguments)),
        Command::Mirror(arguments) => runtime.block_on(mirror::run(arguments)),
        #[cfg(unix)]
        Command::Endpoints(arguments) => runtime.block_on(endpoints::run(arguments)),
        Command::FleetHub(arguments) => runtime.block_on(fleet_hub::run(arguments)),
        Command::Crds(arguments) => crds::run(&arguments),
    };
    // Without this, a name lookup that hangs would delay the exit.
    runtime.shutdown_background();
    outcome
}
