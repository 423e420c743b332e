//! `keelwatch watch --etcd`. Every build has the flags, so that it can say what it lacks.

#[cfg(feature = "etcd")]
mod connect;
#[cfg(feature = "etcd")]
mod custom;
#[cfg(feature = "etcd")]
mod directory;

use std::path::PathBuf;

use secrecy::SecretString;

#[derive(Debug, clap::Args)]
#[group(id = "storage", requires = "endpoints", conflicts_with = "cluster")]
#[command(next_help_heading = "Reading etcd instead")]
pub(super) struct Arguments {
    /// Read these etcd members, with no API server. KIND is then a built-in or PLURAL.GROUP, and
    /// the default is all namespaces
    #[arg(long = "etcd", value_name = "URL", value_delimiter = ',')]
    endpoints: Vec<String>,

    /// The API server's --etcd-prefix
    #[arg(long, value_name = "PATH", default_value = "/registry")]
    etcd_prefix: String,

    /// The authority of etcd's certificate [default: $ETCDCTL_CACERT, then the system's]
    #[arg(long, value_name = "FILE")]
    cacert: Option<PathBuf>,

    /// The client certificate [default: $ETCDCTL_CERT]
    #[arg(long, value_name = "FILE")]
    cert: Option<PathBuf>,

    /// Its key [default: $ETCDCTL_KEY]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,

    /// The etcd user [default: $ETCDCTL_USER]
    #[arg(long = "etcd-user", value_name = "NAME[:PASSWORD]")]
    user: Option<SecretString>,

    /// Its password [default: $ETCDCTL_PASSWORD, which other local users cannot see]
    #[arg(long = "etcd-password")]
    password: Option<SecretString>,
}

impl Arguments {
    pub(super) fn is_chosen(&self) -> bool {
        !self.endpoints.is_empty()
    }

    #[cfg(not(feature = "etcd"))]
    pub(super) fn origin(
        &self,
        _: &[keelwatch_kube::KindName],
    ) -> Result<super::origin::Origin, crate::Error> {
        Err("this build cannot read etcd: install protoc, and build with `--features etcd`".into())
    }
}
