//! Where tests put their own behaviour into the server.

use std::sync::Arc;

use bytes::Bytes;
use serde_json::Value;

use super::Cluster;
use super::refusal::Refusal;
use super::store::Place;

type Admit = dyn Fn(&mut Admission<'_>) -> Result<(), Refusal> + Send + Sync;
type Stub = dyn Fn(&http::Request<Bytes>) -> Option<http::Response<Bytes>> + Send + Sync;

#[derive(Default)]
pub(super) struct Hooks {
    admission: Vec<Arc<Admit>>,
    stubs: Vec<Arc<Stub>>,
}

/// What a write does to its object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Operation {
    /// Makes it, by any verb.
    Create,
    /// Replaces or patches it.
    Update,
    /// Asks for its deletion.
    Delete,
}

/// A write that is about to happen, as a hook given to [`Cluster::admit`] sees it.
#[derive(Debug)]
pub struct Admission<'a> {
    pub(super) place: &'a Place,
    pub(super) status: bool,
    pub(super) dry_run: bool,
    pub(super) old: Option<&'a Value>,
    pub(super) new: Option<&'a mut Value>,
}

// A hook sees only the names in `place`, and none of the resource's caches.
impl std::panic::RefUnwindSafe for Admission<'_> {}

impl Admission<'_> {
    /// What the write does.
    pub fn operation(&self) -> Operation {
        match (&self.old, &self.new) {
            (None, _) => Operation::Create,
            (_, None) => Operation::Delete,
            _ => Operation::Update,
        }
    }

    /// The API group, which is `""` for the core one.
    pub fn group(&self) -> &str {
        &self.place.resource.group
    }

    /// The kind, such as `ConfigMap`.
    pub fn kind(&self) -> &str {
        &self.place.resource.kind
    }

    /// The namespace, unless the kind is cluster-scoped.
    pub fn namespace(&self) -> Option<&str> {
        self.place.split().0
    }

    /// The name, already generated if the request used `generateName`.
    pub fn name(&self) -> &str {
        self.place.split().1
    }

    /// Whether the write goes to the `status` subresource.
    pub fn is_status(&self) -> bool {
        self.status
    }

    /// Whether the result will be thrown away.
    pub fn is_dry_run(&self) -> bool {
        self.dry_run
    }

    /// The stored object; `None` on creation.
    pub fn old_object(&self) -> Option<&Value> {
        self.old
    }

    /// The object as the request would leave it; `None` on deletion.
    pub fn object(&self) -> Option<&Value> {
        self.new.as_deref()
    }

    /// The same, to change. As with a webhook, no field manager owns such changes.
    pub fn object_mut(&mut self) -> Option<&mut Value> {
        self.new.as_deref_mut()
    }
}

impl Cluster {
    /// Lets `hook` change or refuse every later write request, in place of somebody else's webhook.
    /// Hooks run in the order added, after mutating webhooks and before any validation.
    ///
    /// A hook may read the cluster. It must not restart it, expire its history, or pause or resume
    /// its collector: those wait for the write to end.
    ///
    /// ```
    /// use keelwatch_sim::{Cluster, Refusal};
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() {
    /// let cluster = Cluster::new(0);
    /// cluster.admit(|write| {
    ///     if write.kind() == "Secret" {
    ///         return Err(Refusal::forbidden("no Secrets here"));
    ///     }
    ///     if let Some(object) = write.object_mut() {
    ///         object["metadata"]["labels"]["admitted"] = "yes".into();
    ///     }
    ///     Ok(())
    /// });
    /// # }
    /// ```
    pub fn admit(
        &self,
        hook: impl Fn(&mut Admission<'_>) -> Result<(), Refusal> + Send + Sync + 'static,
    ) {
        self.0.hooks.lock().admission.push(Arc::new(hook));
    }

    /// Offers every later request to `stub` first. It answers, or returns `None` to pass the request
    /// on. The stub added last is asked first.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() {
    /// let cluster = keelwatch_sim::Cluster::new(0);
    /// cluster.stub(|request| {
    ///     let wants_log = request.uri().path().ends_with("/pods/web/log");
    ///     wants_log.then(|| http::Response::new("listening\n".into()))
    /// });
    /// # }
    /// ```
    pub fn stub(
        &self,
        stub: impl Fn(&http::Request<Bytes>) -> Option<http::Response<Bytes>> + Send + Sync + 'static,
    ) {
        self.0.hooks.lock().stubs.push(Arc::new(stub));
    }

    pub(super) fn stubbed(&self, request: &http::Request<Bytes>) -> Option<http::Response<Bytes>> {
        // Copied, so that a stub may add another.
        let stubs = self.0.hooks.lock().stubs.clone();
        stubs.iter().rev().find_map(|stub| stub(request))
    }

    pub(super) fn has_admission_hooks(&self) -> bool {
        !self.0.hooks.lock().admission.is_empty()
    }

    /// Runs the hooks, and says whether they changed the object.
    pub(super) fn admitted(&self, mut write: Admission<'_>) -> Result<bool, Refusal> {
        let hooks = self.0.hooks.lock().admission.clone();
        if hooks.is_empty() {
            return Ok(false);
        }
        let before = write.object().cloned();
        hooks.iter().try_for_each(|hook| hook(&mut write))?;
        Ok(write.object() != before.as_ref())
    }
}
