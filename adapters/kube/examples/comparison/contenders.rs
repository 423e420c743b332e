//! One reconciler, on kube-rs's runtime and on keelwatch's.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use keelwatch_kube::Informers;
use keelwatch_sim::Env;
use kube::api::{Patch, PatchParams};
use kube::runtime::{controller, watcher};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::operator::Site;

const RETRY: Duration = Duration::from_secs(1);

/// It asks for no periodic requeue, which would paper over a lost change.
async fn acknowledge(site: &Site, sites: &Api<Site>) -> kube::Result<()> {
    if site.status.as_ref().map(|status| status.observed_generation) != site.metadata.generation {
        let status = json!({ "observedGeneration": site.metadata.generation });
        let unchanged = json!({ "resourceVersion": site.resource_version() });
        let patch = Patch::Merge(json!({ "metadata": unchanged, "status": status }));
        sites.patch_status(&site.name_any(), &PatchParams::default(), &patch).await?;
    }
    Ok(())
}

pub(crate) async fn on_kube_rs(env: Env) {
    use controller::{Action, Controller};

    let sites = Api::default_namespaced(env.client());
    let reconcile = async |site: Arc<Site>, sites: Arc<Api<Site>>| {
        acknowledge(&site, &sites).await.map(|()| Action::await_change())
    };
    Controller::new(sites.clone(), watcher::Config::default())
        .run(reconcile, |_, _, _| Action::requeue(RETRY), Arc::new(sites))
        .for_each(async |_| {})
        .await;
}

/// With paged lists, as kube-rs uses by default, so that both meet the same faults.
pub(crate) async fn on_keelwatch(env: Env) {
    use keelwatch_kube::controller::{Action, Controller};

    let paged = keelwatch_kube::InformerConfig::default().streaming(false);
    let informers = Informers::builder(env.client()).informer_config(paged).build();
    informers.start();
    let reconcile = async |site: Arc<Site>, sites: Arc<Api<Site>>| {
        acknowledge(&site, &sites).await.map(|()| Action::await_change())
    };
    Controller::new(informers.select::<Site>().namespace("default").informer())
        .run(reconcile, Arc::new(Api::default_namespaced(env.client())))
        .error_policy(|_, _, _| Action::requeue(RETRY))
        .for_each(async |_| {})
        .await;
}
