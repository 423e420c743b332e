//! Clean-up that must happen before an object goes.

use std::fmt::Debug;
use std::sync::Arc;

use futures_util::{TryFuture, TryFutureExt};
use kube::api::{Patch, PatchParams};
pub use kube::runtime::finalizer::{Error, Event};
use kube::{Api, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::Action;

/// Runs `reconcile` under the finalizer `name`, as kube's function of this name does.
///
/// | The object | What happens |
/// |---|---|
/// | lacks the finalizer | It is added. That change causes the next reconciliation |
/// | has it | [`Event::Apply`] |
/// | has it, and is being deleted | [`Event::Cleanup`], and on success the finalizer is removed |
/// | lacks it, and is being deleted | Nothing |
///
/// `Cleanup` can come more than once, and without any `Apply` before it. The finalizer is changed
/// only on the object that was reconciled, never on a successor of the same name.
///
/// ```no_run
/// # use k8s_openapi::api::core::v1::ConfigMap;
/// use keelwatch_kube::Action;
/// use keelwatch_kube::finalizer::{Error, Event, finalizer};
/// # use std::sync::Arc;
///
/// async fn reconcile(map: Arc<ConfigMap>, api: Arc<kube::Api<ConfigMap>>) -> Result<Action, Error<kube::Error>> {
///     finalizer(&api, "example.io/cleanup", map, async |event| match event {
///         Event::Apply(map) => Ok(Action::await_change()),
///         Event::Cleanup(map) => Ok(Action::await_change()),
///     })
///     .await
/// }
/// ```
pub async fn finalizer<K, F>(
    api: &Api<K>,
    name: &str,
    object: Arc<K>,
    reconcile: impl FnOnce(Event<K>) -> F,
) -> Result<Action, Error<F::Error>>
where
    K: Resource + Clone + DeserializeOwned + Serialize + Debug,
    F: TryFuture<Ok = Action, Error: std::error::Error + 'static>,
{
    let object_name = object.meta().name.as_deref().ok_or(Error::UnnamedObject)?;
    if name.is_empty() {
        return Err(Error::InvalidFinalizer);
    }
    let run = |event| TryFutureExt::into_future(reconcile(event));
    let position = object.finalizers().iter().position(|finalizer| finalizer == name);
    match (position, object.meta().deletion_timestamp.is_some()) {
        (Some(_), false) => run(Event::Apply(object.clone())).await.map_err(Error::ApplyFailed),
        (Some(position), true) => {
            let action = run(Event::Cleanup(object.clone())).await.map_err(Error::CleanupFailed)?;
            let path = format!("/metadata/finalizers/{position}");
            let steps = [test(&path, name), json!({ "op": "remove", "path": path })];
            match patch(api, object_name, &*object, steps).await {
                // An earlier attempt got through, though the cache has yet to show it.
                Err(kube::Error::Api(status)) if status.code == 404 => Ok(action),
                removed => removed.map(|()| action).map_err(Error::RemoveFinalizer),
            }
        }
        (None, false) => {
            let (path, known) = ("/metadata/finalizers", object.finalizers());
            let all: Vec<_> = known.iter().map(String::as_str).chain([name]).collect();
            let unchanged = test(path, Some(known).filter(|known| !known.is_empty()));
            let steps = [unchanged, json!({ "op": "add", "path": path, "value": all })];
            patch(api, object_name, &*object, steps).await.map_err(Error::AddFinalizer)?;
            Ok(Action::await_change())
        }
        (None, true) => Ok(Action::await_change()),
    }
}

fn test(path: &str, value: impl Serialize) -> Value {
    json!({ "op": "test", "path": path, "value": value })
}

async fn patch<K>(api: &Api<K>, name: &str, object: &K, steps: [Value; 2]) -> kube::Result<()>
where
    K: Resource + Clone + DeserializeOwned + Debug,
{
    let same_object = object.meta().uid.as_ref().map(|uid| test("/metadata/uid", uid));
    let steps = serde_json::from_value(same_object.into_iter().chain(steps).collect());
    let patch = Patch::<()>::Json(steps.map_err(kube::Error::SerdeError)?);
    api.patch(name, &PatchParams::default(), &patch).await.map(drop)
}
