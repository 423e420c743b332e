//! Where objects come from, and what the names of their kinds mean there.

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use keelwatch_kube::{Discovery, Informers, Kind, KindName, Unresolved};
use kube::Client;

use crate::cluster;

pub(super) struct Origin {
    pub(super) informers: Informers,
    pub(super) directory: Box<dyn Directory>,
    /// `None` stands for all.
    pub(super) default_namespace: Option<String>,
}

impl Origin {
    pub(super) fn api_server(client: Client, cluster: &cluster::Arguments) -> Self {
        Self {
            default_namespace: Some(client.default_namespace().into()),
            informers: cluster.informers(client.clone()),
            directory: Box::new(Discovery::new(client)),
        }
    }
}

/// Never ends.
pub(super) type Answers = BoxStream<'static, Result<Kind, Unresolved>>;

pub(super) trait Directory: Send + Sync {
    /// What `name` stands for, and again whenever that changes.
    fn follow(&self, name: KindName) -> Answers;

    /// What to ask again when a kind seems to be gone, if answers can change.
    fn discovery(&self) -> Option<Discovery> {
        None
    }
}

impl Directory for Discovery {
    fn follow(&self, name: KindName) -> Answers {
        self.follow(name).boxed()
    }

    fn discovery(&self) -> Option<Discovery> {
        Some(self.clone())
    }
}
