use std::fmt;
use std::sync::Arc;

use futures_util::stream::BoxStream;
use keelwatch_core::fanout::{Existing, News};
use keelwatch_kube::{Failure, Key, Object, failure_of};
use keelwatch_tokio::fanout::{Cluster, async_trait};
use kube::api::{DeleteParams, PostParams, Preconditions};
use kube::core::DynamicObject;
use serde_json::{Value, json};

use super::collection::is_namespace;
use super::update::{DRY_RUN, STAMP, Update};
use super::{Collection, Content, mark, refusal};
use crate::found::if_found;

/// The source that an object seems to come from, and the proof of it.
type Origin = dyn Fn(&Value) -> Option<(Key, String)> + Send + Sync;

/// A [`Cluster`] whose copies are Kubernetes objects. The [module](super) has an example.
///
/// It needs `get`, `list`, `watch`, `create`, `patch` and `delete` on their kind.
///
/// # Fields that cannot change
///
/// When the server rejects an update for an immutable field, the new copy is created as a dry run. If that
/// passes, the old copy is deleted and the new one created.
///
/// | Case | What happens |
/// |---|---|
/// | Validation, admission or a quota refuses the dry run | The old copy stays, with a `CopyFailed` Event, and the fan-out keeps trying. A quota needs room for one more, as the old copy still counts |
/// | An admission policy forbids the update | The same. A replacement is never used to get around it |
/// | The server only refuses to remove what others have added, such as a claim's `volumeName` or a Job's `selector` | The copy is updated, and keeps those fields |
/// | The copy is a `PersistentVolumeClaim`, whose data would be lost, or a Service with a `clusterIP` that a dry run cannot show to be free | It stays, with a `CopyFailed` Event |
/// | The old copy has someone's finalizer | The new one is created when they have let it go |
/// | The old copy has other labels or annotations | They go with it, as when a deleted copy is repaired |
/// | The new copy needs replacing in turn, and its original has not changed | It stays, with a `CopyFailed` Event, until the original changes or the process restarts |
///
/// A ConfigMap or a Secret is only data, and is replaced whatever has made it differ. A copy of any other kind
/// is replaced only if its original has changed, so that no Pod is deleted for what admission has added to it.
/// The annotation `keelwatch.dev/content` tells that. A copy without it stays, with a `CopyFailed` Event.
#[derive(Clone)]
#[must_use]
pub struct Copies {
    pub(super) collection: Collection,
    pub(super) mark: String,
    pub(super) fields: Vec<String>,
    origin: Arc<Origin>,
    /// Nothing runs or is allocated for such a copy, so a new one is as good as the old.
    pub(crate) is_plain_data: bool,
}

impl Copies {
    /// Copies whose top-level `fields` come from their sources, and whose annotation `mark` says
    /// `v1 NAMESPACE/NAME to NAMESPACE`. No other fan-out into this cluster may use that annotation.
    pub fn new(
        collection: Collection,
        mark: impl Into<String>,
        fields: &[impl AsRef<str>],
    ) -> Self {
        let fields = fields.iter().map(|name| name.as_ref().into()).collect();
        let is_plain_data = matches!(&*collection.resource.kind, "ConfigMap" | "Secret");
        Self { collection, mark: mark.into(), fields, origin: Arc::new(|_| None), is_plain_data }
    }

    /// Takes over an unmarked object for which `source_of` gives a source, once that source is seen to
    /// exist. Until then the object is reported and left alone. By default none is taken over.
    pub fn adopt(self, source_of: impl Fn(&Value) -> Option<Key> + Send + Sync + 'static) -> Self {
        self.attribute(move |object| Some((source_of(object)?, String::new())))
    }

    /// The same, with the proof that the source must have.
    pub(crate) fn attribute(
        self,
        origin: impl Fn(&Value) -> Option<(Key, String)> + Send + Sync + 'static,
    ) -> Self {
        Self { origin: Arc::new(origin), ..self }
    }

    fn existing(&self, object: &Value) -> Existing<Content> {
        let metadata = &object["metadata"];
        let text = |field| metadata[field].as_str().unwrap_or_default();
        let content = || Content::of(object, &self.fields).only_to_compare();
        let mut existing = Existing::new(text("uid"), text("resourceVersion"))
            .with_terminating(!text("deletionTimestamp").is_empty());
        if let Some(mark) = metadata["annotations"][&self.mark].as_str() {
            let source = mark::source(mark, text("namespace"));
            match source.filter(|source| source.namespace().is_some_and(is_namespace)) {
                Some(source) => existing = existing.copied_from(source, content()),
                None => return existing,
            }
        }
        match (self.origin)(object).filter(|(source, _)| Some(source) != existing.source()) {
            Some((source, proof)) => existing.attributed_to(source, proof, content()),
            None => existing,
        }
    }

    fn stored(&self, object: DynamicObject) -> Existing<Content> {
        self.existing(&json!(object))
    }

    /// One that cannot be decoded is nobody's to write to.
    fn seen(&self, object: &Object) -> Existing<Content> {
        let metadata = object.metadata();
        object.to_value().map_or_else(
            |_| Existing::new(metadata.uid(), metadata.version()),
            |it| self.existing(&it),
        )
    }
}

#[async_trait]
impl Cluster<Content> for Copies {
    fn watch(&self) -> BoxStream<'static, News<Existing<Content>>> {
        let copies = self.clone();
        self.collection.watch(move |object| copies.seen(object))
    }

    async fn read(&self, key: &Key) -> Result<Option<Existing<Content>>, Failure> {
        Ok(if_found(self.collection.near(key)?.get(key.name()).await)?.map(|it| self.stored(it)))
    }

    async fn create(
        &self,
        key: &Key,
        source: &Key,
        content: &Content,
    ) -> Result<Existing<Content>, Failure> {
        let copy = self.new_copy(key, source, content);
        let created = self.collection.near(key)?.create(&PostParams::default(), &copy).await;
        created.map(|copy| self.stored(copy)).map_err(|error| self.refusal(error))
    }

    async fn update(
        &self,
        key: &Key,
        old: &Existing<Content>,
        content: &Content,
    ) -> Result<Existing<Content>, Failure> {
        let updated = self.update_of(key, old)?.write(content).await;
        updated.map(|copy| self.stored(copy)).map_err(|error| self.refusal(error))
    }

    async fn should_replace(
        &self,
        key: &Key,
        old: &Existing<Content>,
        content: &Content,
    ) -> Result<bool, Failure> {
        let (update, Some(source)) = (self.update_of(key, old)?, old.source()) else {
            return Ok(false);
        };
        if !update.calls_for_replacement(content).await.map_err(failure_of)? {
            return Ok(false);
        }
        match update.api.create(&DRY_RUN, &self.new_copy(key, source, content)).await {
            Err(error) if !refusal::is_only_the_name(&error) => {
                let failure = self.refusal(error);
                let why = failure.message();
                Err(failure.with_message(format!("a new copy in its place would fail too: {why}")))
            }
            _ => Ok(true),
        }
    }

    async fn withdraw(
        &self,
        key: &Key,
        old: &Existing<Content>,
    ) -> Result<Option<Existing<Content>>, Failure> {
        let same = Preconditions {
            uid: Some(old.uid().into()),
            resource_version: Some(old.version().into()),
        };
        // As kubectl does. By default, the Pods of a Job would outlive it.
        let params = DeleteParams::background().preconditions(same);
        let deleted = self.collection.near(key)?.delete(key.name(), &params).await;
        let left = deleted.map_err(failure_of)?.left().map(|it| self.stored(it));
        Ok(left.filter(Existing::is_terminating))
    }
}

impl Copies {
    /// Plain data needs none, and that of a Secret would let its contents be guessed.
    pub(super) fn stamp(&self, content: &Content) -> Option<String> {
        (!self.is_plain_data).then(|| content.stamp())
    }

    fn new_copy(&self, key: &Key, source: &Key, content: &Content) -> DynamicObject {
        let mut copy = DynamicObject::new(key.name(), &self.collection.resource);
        let source = mark::of(source, key.namespace().unwrap_or_default());
        let stamp = self.stamp(content).map(|stamp| (STAMP.into(), stamp));
        copy.metadata.annotations =
            Some(stamp.into_iter().chain([(self.mark.clone(), source)]).collect());
        let fields = self.fields.iter();
        let fields = fields.filter_map(|name| Some((name.clone(), content.field(name)?.clone())));
        copy.data(Value::Object(fields.collect()))
    }

    fn update_of<'a>(
        &'a self,
        key: &'a Key,
        old: &'a Existing<Content>,
    ) -> Result<Update<'a>, Failure> {
        Ok(Update { copies: self, api: self.collection.near(key)?, key, old })
    }

    fn refusal(&self, error: kube::Error) -> Failure {
        refusal::failure(&self.collection.resource.kind, error)
    }
}

impl fmt::Debug for Copies {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Copies").field(&self.collection).field(&self.mark).finish()
    }
}
