//! Finding the cluster the way kubectl does.

use std::path::PathBuf;

use keelwatch_kube::{ConnectError, Connector, InformerConfig, Informers};
use kube::Client;

use crate::Error;

#[derive(Debug, clap::Args)]
#[group(id = "cluster")]
#[command(next_help_heading = "Cluster")]
pub(crate) struct Arguments {
    /// The kubeconfig file [default: $KUBECONFIG, then ~/.kube/config, then the Pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig context [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,

    /// Read all kinds as JSON, even those that the server has in protobuf
    #[arg(long)]
    no_protobuf: bool,
}

impl Arguments {
    pub(crate) fn informers(&self, client: Client) -> Informers {
        let config = InformerConfig::default().protobuf(!self.no_protobuf);
        Informers::builder(client).informer_config(config).build()
    }

    pub(crate) async fn connect(&self) -> Result<Client, Error> {
        let mut connector = Connector::new();
        if let Some(path) = &self.kubeconfig {
            connector = connector.kubeconfig(path);
        }
        if let Some(name) = &self.context {
            connector = connector.context(name);
        }
        connector.connect().await.map_err(|error| advised(&error).into())
    }
}

/// The library does not know our flags.
fn advised(error: &ConnectError) -> String {
    match error {
        ConnectError::NoKubeconfig { .. } => {
            format!("{error}: pass --kubeconfig FILE or set KUBECONFIG")
        }
        ConnectError::NoContext { choices, .. } if choices.is_empty() => {
            format!("{error}; it has no contexts, so pass another with --kubeconfig")
        }
        ConnectError::NoContext { choices, .. } => {
            format!("{error}; pass --context with one of: {}", choices.join(", "))
        }
        _ => error.to_string(),
    }
}

/// A server answers an impossible namespace with an empty list, which would hide the mistake.
pub(crate) fn namespace(name: &str) -> Result<String, &'static str> {
    label(name).ok_or("a namespace has up to 63 lower-case letters, digits and '-'")
}

pub(crate) fn label(text: &str) -> Option<String> {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    ((1..=63).contains(&text.len()) && text.chars().all(allowed)).then(|| text.into())
}
