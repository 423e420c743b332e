//! Finding etcd and its credentials the way etcdctl does.

use std::path::PathBuf;
use std::{env, fs};

use keelwatch_etcd::{Etcd, EtcdBuilder, Layout};
use keelwatch_kube::{Informers, KindName};
use secrecy::{ExposeSecret, SecretString};

use super::Arguments;
use super::directory::{Stored, check};
use crate::Error;
use crate::watch::origin::Origin;

impl Arguments {
    pub(in crate::watch) fn origin(&self, kinds: &[KindName]) -> Result<Origin, Error> {
        kinds.iter().try_for_each(check)?;
        let layout = Layout::new(&self.etcd_prefix).any_version(true);
        let builder = Etcd::builder(&self.endpoints).layout(layout.clone());
        let etcd = self.with_user(self.with_certificates(builder)?)?.build()?;
        tracing::info!("connecting to etcd at {}", self.endpoints.join(", "));
        Ok(Origin {
            informers: Informers::builder_from(etcd.clone()).build(),
            directory: Box::new(Stored { etcd, layout }),
            default_namespace: None,
        })
    }

    fn with_certificates(&self, mut builder: EtcdBuilder) -> Result<EtcdBuilder, Error> {
        if let Some(authority) = file("cacert", &self.cacert)? {
            builder = builder.authority(authority);
        }
        match (file("cert", &self.cert)?, file("key", &self.key)?) {
            (Some(certificate), Some(key)) => Ok(builder.identity(certificate, key)),
            (None, None) => Ok(builder),
            _ => Err("--cert and --key go together".into()),
        }
    }

    fn with_user(&self, builder: EtcdBuilder) -> Result<EtcdBuilder, Error> {
        let (user, password) = (secret("user", &self.user), secret("password", &self.password));
        let user = user.as_ref().map(ExposeSecret::expose_secret);
        let password = password.as_ref().map(ExposeSecret::expose_secret);
        // A password must never go out as part of a name, which etcd logs.
        match (user.and_then(|it| it.split_once(':')), user, password) {
            (Some((name, password)), ..) | (_, Some(name), Some(password)) => {
                Ok(builder.user(name, password))
            }
            (_, Some(_), None) => Err("--etcd-user needs a password: set ETCDCTL_PASSWORD".into()),
            (_, None, Some(_)) => Err("a password needs an --etcd-user".into()),
            (_, None, None) => Ok(builder),
        }
    }
}

fn file(flag: &str, given: &Option<PathBuf>) -> Result<Option<Vec<u8>>, String> {
    let Some(path) = given.clone().or_else(|| variable(flag).map(Into::into)) else {
        return Ok(None);
    };
    let unreadable = |error| format!("cannot read --{flag} {}: {error}", path.display());
    fs::read(&path).map(Some).map_err(unreadable)
}

fn secret(flag: &str, given: &Option<SecretString>) -> Option<SecretString> {
    given.clone().or_else(|| variable(flag).map(Into::into))
}

/// clap's own fallback would count as the flag, and so demand `--etcd` of every watch.
fn variable(flag: &str) -> Option<String> {
    env::var(format!("ETCDCTL_{}", flag.to_uppercase())).ok().filter(|value| !value.is_empty())
}
