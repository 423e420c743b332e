//! The kinds in etcd: the built-in ones from a table, and the others from their definitions.

use futures_util::{StreamExt, TryStreamExt, stream};
use keelwatch_etcd::{Config, Etcd, Event, Identity, Layout, built_ins};
use keelwatch_kube::{Kind, KindName, ResourceType, Unresolved};
use serde::Deserialize;

use super::custom::Custom;
use crate::Error;
use crate::watch::origin::{Answers, Directory};

#[derive(Clone)]
pub(super) struct Stored {
    pub(super) etcd: Etcd,
    pub(super) layout: Layout,
}

/// No wait would make a name that is not in the table appear there.
pub(super) fn check(name: &KindName) -> Result<(), String> {
    match built_ins().resolve(name) {
        Err(Unresolved::Unknown { nearest, .. }) if Custom::of(name).is_none() => {
            let hint = nearest.map(|it| format!(" (did you mean {it}?)")).unwrap_or_default();
            Err(format!(
                "{name} is no built-in kind{hint}; write any other as PLURAL.GROUP, such as \
                 widgets.example.io"
            ))
        }
        _ => Ok(()),
    }
}

impl Directory for Stored {
    fn follow(&self, name: KindName) -> Answers {
        let stored = self.clone();
        let answer = async move {
            match (built_ins().resolve(&name), Custom::of(&name)) {
                (Err(Unresolved::Unknown { .. }), Some(custom)) => Ok(stored.kind(custom).await),
                (answer, _) => answer,
            }
        };
        stream::once(answer).chain(stream::pending()).boxed()
    }
}

impl Stored {
    /// The keys can be watched without the definition, which only tells their kind and scope.
    async fn kind(&self, Custom { plural, version, group }: Custom) -> Kind {
        match self.definition(&format!("{plural}.{group}")).await {
            Ok(Spec { names, scope, versions }) => {
                let stored = versions.into_iter().find(|it| it.storage);
                let version = stored.map_or(version, |it| it.name);
                Kind::new(ResourceType::new(group, version, names.kind, plural), scope != "Cluster")
            }
            Err(why) => {
                tracing::warn!("{plural}.{group}: {why}; watching its keys all the same");
                Kind::new(ResourceType::new(group, version, plural.clone(), plural), true)
            }
        }
    }

    async fn definition(&self, name: &str) -> Result<Spec, Error> {
        let definitions = built_ins().resolve(&"customresourcedefinitions".parse()?)?;
        let identity = Identity::new(definitions.resource().clone());
        let selection =
            self.layout.select(&identity.with_fields(&format!("metadata.name={name}")))?;
        let config = Config::default().initial_events(true).bookmarks(true);
        match self.etcd.watch(selection, config).await.try_next().await {
            Ok(Some(Event::Added(definition))) => Ok(definition.decode::<Definition>()?.spec),
            Ok(_) => Err("etcd has no such CRD".into()),
            Err(failure) => Err(format!("cannot read its CRD: {failure}").into()),
        }
    }
}

#[derive(Deserialize)]
struct Definition {
    spec: Spec,
}

#[derive(Deserialize)]
struct Spec {
    names: Names,
    scope: String,
    versions: Vec<Version>,
}

#[derive(Deserialize)]
struct Names {
    kind: String,
}

#[derive(Deserialize)]
struct Version {
    name: String,
    storage: bool,
}
