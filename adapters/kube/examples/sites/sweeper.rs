//! Strikes from each directory the sites that do not exist.
//!
//! A finalizer is not enough. A replica that has lost its Lease cannot call back a write that it has
//! sent, and that write may enter a site again after another replica has cleaned it up.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use keelwatch_kube::{Action, Controller, Informer, Informers};
use kube::api::Patch;
use kube::runtime::reflector::ObjectRef;
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use super::operator::{DIRECTORY, Error, MANAGED, Site, sites};

pub(crate) struct Context {
    client: Client,
    sites: Informer<Site>,
}

pub(crate) fn controller(informers: &Informers) -> (Controller<ConfigMap>, Arc<Context>) {
    let named = format!("metadata.name={DIRECTORY}");
    let directories = informers.select::<ConfigMap>().labels(MANAGED).fields(&named).informer();
    let directory_of =
        |site: Site| site.namespace().map(|home| ObjectRef::new(DIRECTORY).within(&home));
    let sites = sites(informers);
    let controller = Controller::new(directories).watches(&sites, directory_of).reads(&sites);
    (controller, Arc::new(Context { client: informers.client(), sites }))
}

pub(crate) async fn reconcile(
    directory: Arc<ConfigMap>,
    context: Arc<Context>,
) -> Result<Action, Error> {
    let (home, client) = (directory.namespace().unwrap_or_default(), || context.client.clone());
    for (name, _) in directory.data.iter().flatten() {
        // The cache may not have a new site yet, so only the server can say that one is gone.
        if context.sites.get((home.as_str(), name.as_str()))?.is_none()
            && Api::<Site>::namespaced(client(), &home).get_opt(name).await?.is_none()
        {
            let unchanged = json!({ "resourceVersion": directory.resource_version() });
            let patch = Patch::Merge(json!({ "metadata": unchanged, "data": { name: null } }));
            let maps = Api::<ConfigMap>::namespaced(client(), &home);
            // That change brings us back for any others.
            maps.patch(DIRECTORY, &Default::default(), &patch).await?;
            break;
        }
    }
    Ok(Action::await_change())
}
