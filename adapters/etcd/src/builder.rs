use std::error::Error;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use secrecy::SecretString;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity, Uri};

use crate::etcd::Shared;
use crate::failure::root_cause;
use crate::{Codec, Etcd, Layout};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A silent watch is normal, so pings find dead connections. etcd allows one every 5 s.
const PING_PERIOD: Duration = Duration::from_secs(10);

/// The settings of an [`Etcd`].
///
/// ```no_run
/// use keelwatch_etcd::{Etcd, Layout};
/// use std::fs::read;
///
/// let etcd = Etcd::builder(["https://10.0.0.1:2379", "https://10.0.0.2:2379"])
///     .authority(read("ca.crt")?)
///     .identity(read("client.crt")?, read("client.key")?)
///     .layout(Layout::new("/kubernetes.io"))
///     .build()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use]
pub struct EtcdBuilder {
    endpoints: Vec<String>,
    authority: Option<Certificate>,
    identity: Option<Identity>,
    user: Option<(String, SecretString)>,
    layout: Layout,
    codec: Codec,
}

/// Settings with which no connection could be made.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BuildError(String);

impl EtcdBuilder {
    pub(crate) fn new(endpoints: Vec<String>) -> Self {
        let (layout, codec) = Default::default();
        Self { endpoints, authority: None, identity: None, user: None, layout, codec }
    }

    /// Trusts these certificates, in PEM, instead of the system's.
    pub fn authority(mut self, certificates: impl AsRef<[u8]>) -> Self {
        self.authority = Some(Certificate::from_pem(certificates));
        self
    }

    /// Presents this client certificate. It and its key are in PEM.
    pub fn identity(mut self, certificate: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> Self {
        self.identity = Some(Identity::from_pem(certificate, key));
        self
    }

    /// Logs in as this user, if etcd has authentication on. It needs to read the watched keys.
    pub fn user(mut self, name: impl Into<String>, password: impl Into<String>) -> Self {
        self.user = Some((name.into(), password.into().into()));
        self
    }

    /// Sets where informers find their kinds.
    pub fn layout(mut self, layout: Layout) -> Self {
        self.layout = layout;
        self
    }

    /// Sets how values are decrypted and decoded.
    pub fn codec(mut self, codec: Codec) -> Self {
        self.codec = codec;
        self
    }

    /// Checks the settings. Nothing connects until something is watched.
    pub fn build(self) -> Result<Etcd, BuildError> {
        if self.endpoints.is_empty() {
            return Err(BuildError("etcd needs at least one endpoint".into()));
        }
        let has_certificate = |pem: &Certificate| {
            String::from_utf8_lossy(pem.get_ref()).contains("-----BEGIN CERTIFICATE-----")
        };
        if !self.authority.iter().all(has_certificate) {
            return Err(BuildError("the authority has no certificate in PEM".into()));
        }
        let members = self.endpoints.iter().map(|url| self.member(url.trim()));
        let members = members.collect::<Result<_, _>>().map_err(BuildError)?;
        let Self { user, layout, codec, .. } = self;
        Ok(Etcd(Arc::new(Shared { members, preferred: AtomicUsize::new(0), user, layout, codec })))
    }

    fn member(&self, url: &str) -> Result<Endpoint, String> {
        if url.contains('@') {
            return Err("an endpoint cannot hold a user or password".into());
        }
        let has_certificates = self.authority.is_some() || self.identity.is_some();
        let implied = if has_certificates { "https" } else { "http" };
        let (scheme, address) = url.split_once("://").unwrap_or((implied, url));
        let uri = format!("{scheme}://{address}").parse::<Uri>().ok().filter(|uri| {
            let has_address = uri.host().is_some_and(|it| !it.is_empty()) && uri.port().is_some();
            ["http", "https"].contains(&scheme)
                && has_address
                && uri.path_and_query().is_none_or(|it| it == "/")
        });
        let uri =
            uri.ok_or_else(|| format!("{url:?} is no endpoint: write it as https://HOST:PORT"))?;
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let endpoint = Endpoint::from(uri)
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_keep_alive_interval(PING_PERIOD)
            .keep_alive_timeout(PING_PERIOD);
        match scheme {
            "https" => endpoint.tls_config(self.tls().domain_name(host)).map_err(unusable),
            _ if has_certificates => {
                Err(format!("{url} would not use the certificates: write https"))
            }
            _ => Ok(endpoint),
        }
    }

    fn tls(&self) -> ClientTlsConfig {
        let tls = match self.authority.clone() {
            Some(authority) => ClientTlsConfig::new().ca_certificate(authority),
            None => ClientTlsConfig::new().with_native_roots(),
        };
        self.identity.iter().cloned().fold(tls, ClientTlsConfig::identity)
    }
}

fn unusable(error: impl Error + 'static) -> String {
    format!("cannot use the certificates and key: {}", root_cause(&error))
}

impl fmt::Debug for EtcdBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EtcdBuilder").field("layout", &self.layout).finish_non_exhaustive()
    }
}
