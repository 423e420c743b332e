use std::fmt;
use std::sync::Arc;

use futures_util::stream::BoxStream;
use keelwatch_core::fanout::{Existing, News};
use keelwatch_kube::{Failure, Key, Object, failure_of};
use keelwatch_tokio::fanout::{Cluster, async_trait};
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::core::DynamicObject;
use serde_json::{Value, json};

use super::collection::is_namespace;
use super::{Collection, Content, mark};
use crate::found::if_found;

type Adopt = dyn Fn(&Value) -> Option<Key> + Send + Sync;

/// A [`Cluster`] whose copies are Kubernetes objects. The [module](super) has an example.
///
/// It needs `get`, `list`, `watch`, `create`, `patch` and `delete` on their kind.
#[derive(Clone)]
#[must_use]
pub struct Copies {
    collection: Collection,
    mark: String,
    fields: Vec<String>,
    adopt: Arc<Adopt>,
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
        Self { collection, mark: mark.into(), fields, adopt: Arc::new(|_| None) }
    }

    /// Takes over unmarked objects for which `source_of` gives a source. By default there are none.
    pub fn adopt(self, source_of: impl Fn(&Value) -> Option<Key> + Send + Sync + 'static) -> Self {
        Self { adopt: Arc::new(source_of), ..self }
    }

    fn existing(&self, object: &Value) -> Existing<Content> {
        let metadata = &object["metadata"];
        let text = |field| metadata[field].as_str().unwrap_or_default();
        let existing = Existing::new(text("uid"), text("resourceVersion"))
            .with_terminating(!text("deletionTimestamp").is_empty());
        let source = match metadata["annotations"][&self.mark].as_str() {
            Some(mark) => mark::source(mark, text("namespace")),
            None => (self.adopt)(object),
        };
        match source.filter(|it| it.namespace().is_some_and(is_namespace)) {
            Some(source) => {
                existing.copied_from(source, Content::of(object, &self.fields).only_to_compare())
            }
            None => existing,
        }
    }

    fn stored(&self, object: DynamicObject) -> Existing<Content> {
        self.existing(&json!(object))
    }

    /// One that cannot be decoded is nobody's to write to.
    fn seen(&self, object: &Object) -> Existing<Content> {
        let metadata = object.metadata();
        object.decode().map_or_else(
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
        let mut copy = DynamicObject::new(key.name(), &self.collection.resource);
        let source = mark::of(source, key.namespace().unwrap_or_default());
        copy.metadata.annotations = Some([(self.mark.clone(), source)].into());
        copy.data = Value::Object(
            self.fields
                .iter()
                .filter_map(|it| Some((it.clone(), content.field(it)?.clone())))
                .collect(),
        );
        let created = self.collection.near(key)?.create(&PostParams::default(), &copy).await;
        created.map(|it| self.stored(it)).map_err(|error| self.refusal(error))
    }

    async fn update(
        &self,
        key: &Key,
        old: &Existing<Content>,
        content: &Content,
    ) -> Result<Existing<Content>, Failure> {
        let precondition =
            json!({ "op": "replace", "path": "/metadata/resourceVersion", "value": old.version() });
        let fields = self.fields.iter().map(|name| {
            let path = format!("/{}", name.replace('~', "~0").replace('/', "~1"));
            json!({ "op": "add", "path": path, "value": content.field(name) })
        });
        let steps = serde_json::from_value([precondition].into_iter().chain(fields).collect());
        let patch =
            Patch::<()>::Json(steps.map_err(|error| failure_of(kube::Error::SerdeError(error)))?);
        let patched =
            self.collection.near(key)?.patch(key.name(), &PatchParams::default(), &patch).await;
        patched.map(|it| self.stored(it)).map_err(|error| self.refusal(error))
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
        let deleted = self
            .collection
            .near(key)?
            .delete(key.name(), &DeleteParams::default().preconditions(same))
            .await;
        let left = deleted.map_err(failure_of)?.left().map(|it| self.stored(it));
        Ok(left.filter(Existing::is_terminating))
    }
}

impl Copies {
    /// A server or a webhook that refuses a Secret may quote it.
    fn refusal(&self, error: kube::Error) -> Failure {
        let may_quote =
            matches!(error, kube::Error::Api(_)) && self.collection.resource.kind == "Secret";
        let failure = failure_of(error);
        if may_quote {
            Failure::new(
                failure.kind(),
                "the server's message is left out, as it may quote the Secret",
            )
        } else {
            failure
        }
    }
}

impl fmt::Debug for Copies {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Copies").field(&self.collection).field(&self.mark).finish()
    }
}
