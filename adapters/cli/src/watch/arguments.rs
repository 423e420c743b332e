use std::time::Duration;

use keelwatch_kube::KindName;

use super::output::Format;
use crate::{cluster, listen};

const AFTER_HELP: &str = "\
Examples:
  keelwatch watch pods,svc deployments.apps -A
  keelwatch watch widgets.v1.example.io -n shop -l app=cart -o json
  keelwatch watch pods -A --once --timeout 30s -o none

Exit codes:
  0  synced with --once, or ended by Ctrl-C or a closed pipe
  1  timed out, or could not watch
  2  bad arguments";

/// Print the objects of several kinds, then every change to them, through outages
#[derive(Debug, clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(crate) struct Arguments {
    /// Kinds as kubectl spells them: pods, po, Pod, deployments.apps, widgets.v1.example.io, all
    #[arg(value_name = "KIND", required = true, value_delimiter = ',')]
    pub(super) kinds: Vec<KindName>,

    /// One namespace, or several with commas [default: the context's]
    #[arg(short = 'n', long = "namespace", value_name = "NAME", value_delimiter = ',', value_parser = namespace)]
    pub(super) namespaces: Vec<String>,

    /// All namespaces, whatever --namespace says
    #[arg(short = 'A', long)]
    pub(super) all_namespaces: bool,

    /// Only objects with these labels, such as app=cart,tier!=test
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    pub(super) selector: Option<String>,

    /// Only objects with these fields, such as status.phase=Running
    #[arg(long, value_name = "SELECTOR")]
    pub(super) field_selector: Option<String>,

    /// What to print for each change
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    pub(super) output: Format,

    /// Exit once every kind has synced
    #[arg(long)]
    pub(super) once: bool,

    /// Fail if a kind has not synced within this time, such as 30s or 2m [default: 0, no limit]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    pub(super) timeout: Option<Duration>,

    #[command(flatten)]
    pub(super) listen: listen::Arguments,

    #[command(flatten)]
    pub(super) cluster: cluster::Arguments,
}

/// A server answers an impossible namespace with an empty list, which would hide the mistake.
fn namespace(name: &str) -> Result<String, &'static str> {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    if (1..=63).contains(&name.len()) && name.chars().all(allowed) {
        Ok(name.into())
    } else {
        Err("a namespace has up to 63 lower-case letters, digits and '-'")
    }
}
