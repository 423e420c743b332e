//! Finding the cluster the way kubectl does.

use std::env;
use std::path::{Path, PathBuf};

use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};
use secrecy::{ExposeSecret, SecretString};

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
}

impl Arguments {
    pub(crate) async fn connect(&self) -> Result<Client, Error> {
        let mut config = self.config().await?;
        // The informers retry by themselves, and can only report the failures that reach them.
        config.default_retry = false;
        let authority = config.cluster_url.authority().map_or("", |authority| authority.as_str());
        let server = authority.rsplit('@').next().unwrap_or_default().to_owned();

        if config.default_namespace.is_empty() {
            config.default_namespace = "default".into();
        }
        config.auth_info.token = config.auth_info.token.as_ref().map(usable_token).transpose()?;

        // This runs the credential plugin, which may wait for a person.
        let client =
            tokio::task::spawn_blocking(|| Client::try_from(config).map_err(explain)).await??;
        tracing::info!("connecting to {server}");
        Ok(client)
    }

    async fn config(&self) -> Result<Config, Error> {
        let candidates = self.candidates();
        // Only a file that was named on the command line has to exist.
        let files = candidates.iter().filter(|path| self.kubeconfig.is_some() || path.exists());
        let mut merged: Option<Kubeconfig> = None;
        for path in files {
            let next = read(path)?;
            merged = Some(merged.unwrap_or_default().merge(next).map_err(|error| {
                format!("cannot merge the kubeconfig {}: {error}", path.display())
            })?);
        }
        match merged {
            Some(kubeconfig) => self.config_from(kubeconfig).await,
            None if self.context.is_none() && env::var_os("KUBERNETES_SERVICE_HOST").is_some() => {
                Config::incluster().map_err(|error| {
                    format!(
                        "there is no kubeconfig, and the Pod's service account is unusable: {error}"
                    )
                    .into()
                })
            }
            None => {
                let tried: Vec<_> =
                    candidates.iter().map(|path| path.display().to_string()).collect();
                Err(format!(
                    "no kubeconfig at {}: pass --kubeconfig FILE or set KUBECONFIG",
                    tried.join(" or ")
                )
                .into())
            }
        }
    }

    fn candidates(&self) -> Vec<PathBuf> {
        match (&self.kubeconfig, env::var_os("KUBECONFIG").filter(|list| !list.is_empty())) {
            (Some(path), _) => vec![path.clone()],
            (None, Some(list)) => env::split_paths(&list).collect(),
            (None, None) => vec![env::home_dir().unwrap_or_default().join(".kube").join("config")],
        }
    }

    async fn config_from(&self, kubeconfig: Kubeconfig) -> Result<Config, Error> {
        let names: Vec<_> =
            kubeconfig.contexts.iter().map(|context| context.name.clone()).collect();
        let choices = match &names[..] {
            [] => "it has no contexts, so pass another with --kubeconfig".into(),
            names => format!("pass --context with one of: {}", names.join(", ")),
        };
        let mut options = KubeConfigOptions::default();
        options.context.clone_from(&self.context);
        Config::from_custom_kubeconfig(kubeconfig, &options).await.map_err(|error| {
            Error::from(match error {
                KubeconfigError::CurrentContextNotSet => {
                    format!("the kubeconfig has no current context; {choices}")
                }
                KubeconfigError::LoadContext(name) => {
                    format!("the kubeconfig has no context {name:?}; {choices}")
                }
                error => format!("cannot use the kubeconfig: {error}"),
            })
        })
    }
}

/// kube panics on a token that cannot go in a header, such as one from YAML's `token: |`.
fn usable_token(token: &SecretString) -> Result<SecretString, &'static str> {
    match token.expose_secret().trim() {
        token if token.contains(char::is_control) => {
            Err("the kubeconfig's token has a line break or other control character in it")
        }
        token => Ok(token.into()),
    }
}

/// Some of kube's messages quote a plugin's output or a URL, and with them a token or password.
fn explain(error: kube::Error) -> String {
    match error {
        kube::Error::Auth(_) => {
            "cannot get credentials: check that the kubeconfig's token file or \
                                 credential plugin works, and log in again if need be"
                .into()
        }
        kube::Error::ProxyProtocolUnsupported { .. }
        | kube::Error::ProxyProtocolDisabled { .. } => {
            "the proxy in the kubeconfig or HTTPS_PROXY must be http, https or socks5".into()
        }
        error => format!("cannot use the kubeconfig: {error}"),
    }
}

fn read(path: &Path) -> Result<Kubeconfig, String> {
    Kubeconfig::read_from(path).map_err(|error| {
        let path = path.display();
        match error {
            KubeconfigError::ReadConfig(error, _) => {
                format!(
                    "cannot read the kubeconfig {path}: {error}; check --kubeconfig or KUBECONFIG"
                )
            }
            // The parser's own message quotes the lines around the mistake, tokens included.
            KubeconfigError::Parse(error) => match error.location() {
                Some(at) => format!("{path} is not a valid kubeconfig: fix line {}", at.line()),
                None => format!("{path} is not a valid kubeconfig"),
            },
            error => format!("cannot read the kubeconfig {path}: {error}"),
        }
    })
}

/// A server answers an impossible namespace with an empty list, which would hide the mistake.
pub(crate) fn namespace(name: &str) -> Result<String, &'static str> {
    label(name).ok_or("a namespace has up to 63 lower-case letters, digits and '-'")
}

pub(crate) fn label(text: &str) -> Option<String> {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    ((1..=63).contains(&text.len()) && text.chars().all(allowed)).then(|| text.into())
}
