//! The `keelwatch` command.

mod cluster;
mod completions;
mod crds;
#[cfg(feature = "demo")]
mod demo;
mod duration;
mod ending;
#[cfg(unix)]
mod endpoints;
mod exit_codes;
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
use tracing::level_filters::LevelFilter;

/// A failure, worded for the person who ran the command.
type Error = Box<dyn std::error::Error + Send + Sync>;

#[cfg(feature = "demo")]
const FIRST_STEPS: &str = "\
Examples:
  keelwatch demo                 # needs no cluster
  keelwatch watch pods,svc -A    # reads the cluster that kubectl would
  keelwatch help mirror          # a command's flags, examples and exit codes";

#[derive(Debug, Parser)]
#[command(name = "keelwatch", version, about, max_term_width = 100)]
#[cfg_attr(feature = "demo", command(after_help = FIRST_STEPS))]
struct Arguments {
    #[command(subcommand)]
    command: Command,

    /// Also report every failed attempt and other details
    #[arg(short, long, global = true, display_order = 100)]
    verbose: bool,
}

#[derive(Debug, Subcommand)]
enum Command {
    #[cfg(feature = "demo")]
    Demo(demo::Arguments),
    Watch(watch::Arguments),
    Mirror(mirror::Arguments),
    #[cfg(unix)]
    Endpoints(endpoints::Arguments),
    FleetHub(fleet_hub::Arguments),
    Crds(crds::Arguments),
    Completions(completions::Arguments),
}

fn main() -> ExitCode {
    let Arguments { command, verbose } = Arguments::parse();
    log::to_stderr(match command {
        // The failures of a simulated cluster are no trouble of the user's.
        #[cfg(feature = "demo")]
        Command::Demo(_) => LevelFilter::OFF,
        _ if verbose => LevelFilter::DEBUG,
        _ => LevelFilter::INFO,
    });
    run(command, verbose).unwrap_or_else(|error| {
        tracing::error!("{error}");
        ExitCode::FAILURE
    })
}

#[cfg_attr(not(feature = "demo"), expect(unused_variables))]
fn run(command: Command, verbose: bool) -> Result<ExitCode, Error> {
    match command {
        #[cfg(feature = "demo")]
        Command::Demo(arguments) => run_demo(&arguments, verbose),
        Command::Watch(arguments) => block_on(watch::run(arguments)),
        Command::Mirror(arguments) => block_on(mirror::run(arguments)),
        #[cfg(unix)]
        Command::Endpoints(arguments) => block_on(endpoints::run(arguments)),
        Command::FleetHub(arguments) => block_on(fleet_hub::run(arguments)),
        Command::Crds(arguments) => crds::run(&arguments),
        Command::Completions(arguments) => completions::run(&arguments),
    }
}

#[cfg(feature = "demo")]
fn run_demo(arguments: &demo::Arguments, verbose: bool) -> Result<ExitCode, Error> {
    let (screen, verdict) = demo::run(arguments, &demo::ACTS, verbose);
    let printed = output::print(&screen);
    verdict?;
    printed?;
    if arguments.seeds.is_none() {
        output::print(&demo::hunt::run(arguments.seed, verbose)?)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn block_on(command: impl Future<Output = Result<ExitCode, Error>>) -> Result<ExitCode, Error> {
    // On one thread the printer runs between events, so it sees every state of an object.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(command);
    // Without this, a name lookup that hangs would delay the exit.
    runtime.shutdown_background();
    outcome
}
