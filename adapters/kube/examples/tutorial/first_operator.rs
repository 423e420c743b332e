use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use keelwatch_kube::{Action, Controller, Informers};
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::json;

use super::page::Page;

pub(crate) async fn run(client: Client) {
    let informers = Informers::new(client);
    informers.start();
    Controller::new(informers.typed::<Page>())
        .owns(informers.metadata::<ConfigMap>())
        .run(reconcile, Arc::new(informers.client()))
        .await
        .expect("nothing stops the informers");
}

async fn reconcile(page: Arc<Page>, client: Arc<Client>) -> kube::Result<Action> {
    let namespace = page.namespace().unwrap_or_default();
    let maps = Api::<ConfigMap>::namespaced(Client::clone(&client), &namespace);
    let pages = Api::<Page>::namespaced(Client::clone(&client), &namespace);

    let mut map = ConfigMap::default();
    map.owner_references_mut().extend(page.controller_owner_ref(&()));
    map.data = Some([("index.html".into(), page.spec.text.clone())].into());
    let name = write(&maps, &page, map).await?;

    if page.status.is_none() {
        // The resourceVersion stops this from patching a Page that was recreated meanwhile.
        let metadata = json!({ "resourceVersion": page.resource_version() });
        let patch = Patch::Merge(json!({ "metadata": metadata, "status": { "configMap": name } }));
        pages.patch_status(&page.name_any(), &PatchParams::default(), &patch).await?;
    }
    Ok(Action::await_change())
}

/// Creates or updates the ConfigMap of a Page, and returns its name.
async fn write(maps: &Api<ConfigMap>, page: &Page, mut map: ConfigMap) -> kube::Result<String> {
    let written = if let Some(status) = &page.status {
        let ours = PatchParams::apply("pages").force();
        maps.patch(&status.config_map, &ours, &Patch::Apply(map)).await?
    } else {
        map.metadata.generate_name = Some(format!("{}-", page.name_any()));
        maps.create(&Default::default(), &map).await?
    };
    Ok(written.name_any())
}
