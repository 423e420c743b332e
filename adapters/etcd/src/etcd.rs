use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use secrecy::SecretString;
use tonic::transport::Endpoint;

use crate::driver::Driver;
use crate::{Codec, Config, EtcdBuilder, Layout, Selection, Watch};

/// The way to one etcd cluster. Clones are cheap. The [crate](crate) has an example.
///
/// Each watch has a connection of its own, so that one that is stalled holds up no other.
///
/// When an informer verifies its cache, it reads only keys and revisions, unless it has a selector.
#[derive(Clone)]
pub struct Etcd(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) members: Vec<Endpoint>,
    /// The member that a watch last turned to, where the next one begins.
    pub(crate) preferred: AtomicUsize,
    pub(crate) user: Option<(String, SecretString)>,
    pub(crate) layout: Layout,
    pub(crate) codec: Codec,
}

impl Etcd {
    /// Begins with the members' client URLs. One without a scheme uses TLS if there are
    /// certificates.
    pub fn builder(endpoints: impl IntoIterator<Item: Into<String>>) -> EtcdBuilder {
        EtcdBuilder::new(endpoints.into_iter().map(Into::into).collect())
    }

    /// Watches `selection`. It returns once etcd has answered and the starting revision is fixed,
    /// so a change made after that is never missed. Until then it tries each member in turn.
    ///
    /// [`Config::members`] and [`Config::filtered`] are set for you.
    ///
    /// ```no_run
    /// use futures_util::TryStreamExt;
    /// use keelwatch_etcd::{Config, Etcd, Event, Range, Selection};
    ///
    /// # async fn example(etcd: Etcd) -> Result<(), Box<dyn std::error::Error>> {
    /// let pods = Selection::new(Range::prefix("/registry/pods/")?).labels("app=cart")?;
    /// let mut events = etcd.watch(pods, Config::default()).await;
    /// while let Some(event) = events.try_next().await? {
    ///     if let Event::Deleted(pod) = event {
    ///         println!("{} is gone", pod.metadata().key());
    ///     }
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn watch(&self, selection: Selection, config: Config) -> Watch {
        let mut driver = Driver::watch(self, selection, config);
        driver.await_start().await;
        Watch::spawn(driver)
    }
}

impl fmt::Debug for Etcd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let members = Vec::from_iter(self.0.members.iter().map(Endpoint::uri));
        f.debug_struct("Etcd").field("members", &members).finish_non_exhaustive()
    }
}
