//! `keelwatch completions`.

use std::process::ExitCode;

use clap::CommandFactory;
use clap_complete::Shell;

use crate::{Error, exit_codes, output};

const EXAMPLES: &str = "\
Examples:
  source <(keelwatch completions bash)    # in ~/.bashrc
  source <(keelwatch completions zsh)     # in ~/.zshrc, after compinit
  keelwatch completions fish > ~/.config/fish/completions/keelwatch.fish";

/// Print the script that makes a shell complete keelwatch's commands and flags
#[derive(Debug, clap::Args)]
#[command(after_help = format!("{EXAMPLES}\n\n{}", exit_codes::PRINTING))]
pub(crate) struct Arguments {
    /// The shell to write it for
    shell: Shell,
}

pub(crate) fn run(arguments: &Arguments) -> Result<ExitCode, Error> {
    // The generator panics if it cannot write, as when the pipe is closed.
    let mut script = Vec::new();
    let mut command = crate::Arguments::command();
    clap_complete::generate(arguments.shell, &mut command, "keelwatch", &mut script);
    output::print(&String::from_utf8(script)?)?;
    Ok(ExitCode::SUCCESS)
}
