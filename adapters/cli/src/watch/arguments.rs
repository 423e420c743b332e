use keelwatch_kube::KindName;

use crate::cluster::{self, namespace};
use crate::output::Format;
use crate::{ending, exit_codes, listen};

const EXAMPLES: &str = "\
Examples:
  keelwatch watch pods,svc deployments.apps -A
  keelwatch watch widgets.v1.example.io -n shop -l app=cart -o json
  keelwatch watch pods -A --once --timeout 30s -o none
  keelwatch watch leases,nodes --etcd 127.0.0.1:2379 --cacert ca.crt";

/// Print the objects of several kinds, then every change to them, through outages
#[derive(Debug, clap::Args)]
#[command(after_help = format!("{EXAMPLES}\n\n{}", exit_codes::FOLLOWING))]
pub(crate) struct Arguments {
    /// Kinds as kubectl spells them: pods, po, Pod, deployments.apps, widgets.v1.example.io, all
    #[arg(value_name = "KIND", required = true, value_delimiter = ',')]
    pub(super) kinds: Vec<KindName>,

    /// One namespace, or several with commas [default: the context's]
    #[arg(short = 'n', long = "namespace", value_name = "NAMESPACE", value_delimiter = ',', value_parser = namespace)]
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

    #[command(flatten)]
    pub(super) ending: ending::Arguments,

    #[command(flatten)]
    pub(super) listen: listen::Arguments,

    #[command(flatten)]
    pub(super) cluster: cluster::Arguments,

    #[command(flatten)]
    pub(super) etcd: super::etcd::Arguments,
}
