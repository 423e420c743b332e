//! A client that finds its cluster as kubectl does, and keeps its credentials current.
//!
//! kube makes the connections. It is given credentials that are ready to use, because it would read
//! files only once, and run a plugin with no time limit.

mod address;
mod error;
mod files;
mod kubeconfig;
mod loader;
mod plugin;
mod profile;
mod proxy;
mod renewing;
mod tls;

use std::path::PathBuf;

use kube::Client;

pub use error::ConnectError;
use error::unusable;
use loader::Loader;

/// Makes a [`kube::Client`] that finds its cluster as kubectl does, and renews its credentials.
///
/// ```no_run
/// use keelwatch_kube::{Connector, Informers};
///
/// # async fn example() -> Result<(), keelwatch_kube::ConnectError> {
/// let informers = Informers::new(Connector::new().connect().await?);
/// let east = Connector::new().kubeconfig("fleet.yaml").context("east").connect().await?;
/// # Ok(()) }
/// ```
///
/// The client follows changes to its token, certificate and authority, in the kubeconfig or in the
/// files that it names. It runs a credential plugin again when its credentials expire or are
/// refused. Open watches go on meanwhile. A plugin gets stdin only on a terminal.
///
/// A request that got a 401 is sent once more if there are new credentials. Nothing else is
/// retried, so informers and controllers see each failure at once.
///
/// # Servers that bypass the proxy
///
/// | Entry in `NO_PROXY` | Covers |
/// |---|---|
/// | `example.com` | That name and the names below it |
/// | `.example.com`, `*.example.com` | Only the names below it |
/// | `10.0.0.1`, `10.0.0.0/8` | A server that is given by such an address |
/// | `example.com:6443`, `10.0.0.1:6443` | The same, on that port only |
/// | `*` | Everything |
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Connector {
    kubeconfig: Option<PathBuf>,
    context: Option<String>,
}

impl Connector {
    /// Uses the files in `KUBECONFIG`, else `~/.kube/config`, else the Pod's service account.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads only this kubeconfig, which must exist.
    pub fn kubeconfig(mut self, path: impl Into<PathBuf>) -> Self {
        self.kubeconfig = Some(path.into());
        self
    }

    /// Uses this context instead of the current one.
    pub fn context(mut self, name: impl Into<String>) -> Self {
        self.context = Some(name.into()).filter(|name| !name.is_empty());
        self
    }

    /// Reads the configuration and runs the credential plugin, if there is one. The server is not
    /// contacted until the client's first request.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime that has I/O and time enabled.
    pub async fn connect(self) -> Result<Client, ConnectError> {
        let profile = blocking(move || profile::find(&self)).await?;
        let (loader, client) = Loader::start(profile).await?;
        Ok(renewing::client(loader, client))
    }
}

/// Keeps a slow disk from stalling the runtime.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, ConnectError> + Send + 'static,
) -> Result<T, ConnectError> {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.map_err(|error| unusable(format!("cannot make a client: {error}")))?
}
