//! An operator that copies each app's settings to a public namespace. An owner reference cannot
//! reach there, so a finalizer removes the copy.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ObjectMeta, Patch};
use kube::runtime::finalizer::{Error, Event};
use kube::runtime::reflector::ObjectRef;
use kube::{Api, ResourceExt};
use serde_json::json;

use super::app::{App, Context, tolerate};
use super::{Bug, Runtime};

pub(super) const PUBLIC: &str = "public";
const FINALIZER: &str = "bugs.keelwatch.dev/copy";

pub(super) async fn reconcile(app: Arc<App>, context: &Context) -> Result<(), Error<kube::Error>> {
    let apps = context.api_beside::<App>(&*app);
    if context.has(Bug::CleanupWithoutFinalizer) {
        // The runtime calls `withdraw` when it hears of a deletion.
        return context.apply(&copy_of(&app)).await.map_err(Error::ApplyFailed);
    }
    let is_new = !app.is_being_deleted() && !app.finalizers().contains(&FINALIZER.into());
    if context.has(Bug::FinalizersFromCache) && is_new {
        let finalizers = [app.finalizers(), &[FINALIZER.into()]].concat();
        let patch = Patch::Merge(json!({ "metadata": { "finalizers": finalizers } }));
        let patched = apps.patch(&app.name_any(), &Default::default(), &patch).await;
        return patched.map(drop).map_err(Error::AddFinalizer);
    }
    if context.has(Bug::ClearsAllFinalizers) && app.is_being_deleted() {
        withdraw(&app, context).await.map_err(Error::CleanupFailed)?;
        let metadata = json!({ "resourceVersion": app.resource_version(), "finalizers": null });
        let patch = Patch::Merge(json!({ "metadata": metadata }));
        let patched = apps.patch(&app.name_any(), &Default::default(), &patch).await;
        return patched.map(drop).map_err(Error::RemoveFinalizer);
    }

    let cleans_up_last = context.has(Bug::FinalizerRemovedFirst);
    let handle = async |event| match event {
        Event::Apply(app) => context.apply(&copy_of(&app)).await,
        Event::Cleanup(_) if cleans_up_last => Ok(()),
        Event::Cleanup(app) => withdraw(&app, context).await,
    };
    if context.variant.runtime == Runtime::Keelwatch {
        let done = |()| keelwatch_kube::Action::await_change();
        let handle = async |event| handle(event).await.map(done);
        _ = keelwatch_kube::finalizer(&apps, FINALIZER, app.clone(), handle).await?;
    } else {
        let done = |()| kube::runtime::controller::Action::await_change();
        let handle = async |event| handle(event).await.map(done);
        _ = kube::runtime::finalizer(&apps, FINALIZER, app.clone(), handle).await?;
    }
    if cleans_up_last && app.is_being_deleted() {
        withdraw(&app, context).await.map_err(Error::CleanupFailed)?;
    }
    Ok(())
}

pub(super) async fn withdraw(app: &App, context: &Context) -> kube::Result<()> {
    let copies = Api::<ConfigMap>::namespaced(context.client.clone(), PUBLIC);
    let deleted = copies.delete(&copy_of(app).name_any(), &Default::default()).await;
    if context.has(Bug::CleanupFailsIfGone) { deleted.map(drop) } else { tolerate(404, deleted) }
}

fn copy_of(app: &App) -> ConfigMap {
    let name = app.namespace().map(|namespace| format!("{namespace}.{}", app.name_any()));
    let metadata = ObjectMeta { name, namespace: Some(PUBLIC.into()), ..ObjectMeta::default() };
    ConfigMap { metadata, ..app.settings() }
}

pub(super) fn app_of(copy: ConfigMap) -> Option<ObjectRef<App>> {
    let (namespace, name) = copy.metadata.name.as_ref()?.split_once('.')?;
    Some(ObjectRef::new(name).within(namespace))
}
