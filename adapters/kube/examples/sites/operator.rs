//! Each `Site` gets a ConfigMap per page, and an entry in its namespace's shared directory.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use keelwatch_kube::finalizer::{self, Event, finalizer};
use keelwatch_kube::{
    Action, Controller, Index, Informer, Informers, NotReady, ReadError, Stopped, Transform,
};
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::runtime::events::{self, EventType, Recorder};
use kube::runtime::reflector::ObjectRef;
use kube::{Api, Client, CustomResource, Resource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

pub(crate) const FINALIZER: &str = "example.keelwatch.dev/directory";
pub(crate) const DIRECTORY: &str = "directory";
/// Marks the ConfigMaps that this operator cares about, so that it caches no others.
pub(crate) const MANAGED: &str = "example.keelwatch.dev/managed";

#[derive(Clone, Debug, CustomResource, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "example.keelwatch.dev",
    version = "v1",
    kind = "Site",
    namespaced,
    status = "SiteStatus"
)]
pub(crate) struct SiteSpec {
    /// The text of each page, by name.
    #[serde(default)]
    pub(crate) pages: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SiteStatus {
    pub(crate) observed_generation: i64,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Request(#[from] kube::Error),
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    NotReady(#[from] NotReady),
}

pub(crate) struct Context {
    pub(crate) client: Client,
    pub(crate) maps: Informer<ConfigMap>,
    pub(crate) maps_by_owner: Index<ConfigMap>,
    recorder: Recorder,
}

/// Nothing here reads `managedFields`, which is most of what there would be to decode.
pub(crate) fn sites(informers: &Informers) -> Informer<Site> {
    informers.select::<Site>().transform(Transform::drop_managed_fields()).informer()
}

pub(crate) fn controller(
    informers: &Informers,
) -> Result<(Controller<Site>, Arc<Context>), Stopped> {
    let (sites, lean) = (sites(informers), Transform::drop_managed_fields());
    let maps = informers.select::<ConfigMap>().labels(MANAGED).transform(lean).informer();
    let maps_by_owner =
        maps.index_metadata("owner", |map| map.owners().first().map(|it| it.uid().to_owned()))?;

    let controller = Controller::new(&sites).owns(&maps).watches(&maps, sites_listed_in);
    // With this client, a site is not reconciled again until the caches show what it wrote.
    let client = informers.client();
    let recorder = Recorder::new(client.clone(), "sites".into());
    Ok((controller, Arc::new(Context { client, maps, maps_by_owner, recorder })))
}

/// Mappers see the old state too, so a site that was struck from the directory is named as well.
fn sites_listed_in(map: ConfigMap) -> Vec<ObjectRef<Site>> {
    let entries = map.data.iter().flatten().filter(|_| map.name_any() == DIRECTORY);
    entries
        .map(|(site, _)| ObjectRef::new(site).within(&map.namespace().unwrap_or_default()))
        .collect()
}

pub(crate) async fn reconcile(
    site: Arc<Site>,
    context: Arc<Context>,
) -> Result<Action, finalizer::Error<Error>> {
    finalizer(&context.api(&site), FINALIZER, site, async |event| match event {
        Event::Apply(site) => {
            context.write_pages(&site).await?;
            context.remove_old_pages(&site).await?;
            context.enter_in_directory(&site).await?;
            context.report(&site).await?;
            Ok(Action::requeue(Duration::from_secs(3600)))
        }
        // The pages go with their owner, but the directory belongs to no one site.
        Event::Cleanup(site) => {
            context.leave_directory(&site).await.map(|()| Action::await_change())
        }
    })
    .await
}

impl Context {
    pub(crate) fn api<K>(&self, site: &Site) -> Api<K>
    where
        K: Resource<Scope = kube::core::NamespaceResourceScope, DynamicType = ()>,
    {
        Api::namespaced(self.client.clone(), &site.namespace().unwrap_or_default())
    }

    pub(crate) async fn write_pages(&self, site: &Site) -> Result<(), Error> {
        for (page, text) in &site.spec.pages {
            let wanted = page_of(site, page, text);
            let stored = self.maps.get(ObjectRef::from_obj(&wanted))?;
            if stored.is_none_or(|it| {
                it.data != wanted.data || it.owner_references() != wanted.owner_references()
            }) {
                self.apply(site, "sites", &wanted).await?;
            }
        }
        Ok(())
    }

    pub(crate) async fn remove_old_pages(&self, site: &Site) -> Result<(), Error> {
        for map in self.maps_by_owner.get(&site.uid().unwrap_or_default())? {
            let map = map.map_err(ReadError::from)?;
            if map.data.iter().flatten().any(|(page, _)| site.spec.pages.contains_key(page)) {
                continue;
            }
            let preconditions =
                Some(Preconditions { uid: map.uid(), resource_version: map.resource_version() });
            let parameters = DeleteParams { preconditions, ..DeleteParams::default() };
            match self.api::<ConfigMap>(site).delete(&map.name_any(), &parameters).await {
                // It has changed or gone since, and the cache will bring us back when it hears.
                Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => {}
                deleted => drop(deleted?),
            }
        }
        Ok(())
    }

    pub(crate) async fn enter_in_directory(&self, site: &Site) -> Result<(), Error> {
        let directory = self.maps.get((site.namespace().unwrap_or_default(), DIRECTORY))?;
        let stored = directory.as_ref().and_then(|map| map.data.as_ref()?.get(&site.name_any()));
        let wanted = entry_of(site);
        if stored == Some(&wanted) {
            return Ok(());
        }
        // Each site is its own field manager, so applying its entry leaves the others alone.
        let directory = managed_map(site, DIRECTORY.into(), [(site.name_any(), wanted)].into());
        self.apply(site, &site.uid().unwrap_or_default(), &directory).await
    }

    /// Not an apply, which would have to create a missing directory, even in a dying namespace.
    pub(crate) async fn leave_directory(&self, site: &Site) -> Result<(), Error> {
        let patch = Patch::Merge(json!({ "data": { site.name_any(): null } }));
        match self.api::<ConfigMap>(site).patch(DIRECTORY, &PatchParams::default(), &patch).await {
            Err(kube::Error::Api(status)) if status.code == 404 => {}
            written => _ = written?,
        }
        Ok(())
    }

    pub(crate) async fn report(&self, site: &Site) -> Result<(), Error> {
        let status =
            SiteStatus { observed_generation: site.metadata.generation.unwrap_or_default() };
        if site.status.as_ref() == Some(&status) {
            return Ok(());
        }
        let unchanged = json!({ "resourceVersion": site.resource_version() });
        let patch = Patch::Merge(json!({ "metadata": unchanged, "status": status }));
        self.api::<Site>(site)
            .patch_status(&site.name_any(), &PatchParams::default(), &patch)
            .await?;

        let (reason, action) = ("Published".into(), "Publish".into());
        let event =
            events::Event { type_: EventType::Normal, reason, action, note: None, secondary: None };
        if let Err(error) = self.recorder.publish(&event, &site.object_ref(&())).await {
            tracing::debug!("an Event was lost: {error}");
        }
        Ok(())
    }

    async fn apply(&self, site: &Site, manager: &str, map: &ConfigMap) -> Result<(), Error> {
        let parameters = PatchParams::apply(manager).force();
        self.api::<ConfigMap>(site).patch(&map.name_any(), &parameters, &Patch::Apply(map)).await?;
        Ok(())
    }
}

pub(crate) fn page_of(site: &Site, page: &str, text: &str) -> ConfigMap {
    // Without the UID, page `b.c` of site `a` and page `c` of site `a.b` would fight over a name.
    let name = format!("{}.{page}.{}", site.name_any(), site.uid().unwrap_or_default());
    let mut map = managed_map(site, name, [(page.into(), text.into())].into());
    map.owner_references_mut().extend(site.controller_owner_ref(&()));
    map
}

pub(crate) fn entry_of(site: &Site) -> String {
    site.spec.pages.keys().cloned().collect::<Vec<_>>().join(" ")
}

fn managed_map(site: &Site, name: String, data: BTreeMap<String, String>) -> ConfigMap {
    let mut map = ConfigMap { data: Some(data), ..ConfigMap::default() };
    (map.metadata.name, map.metadata.namespace) = (Some(name), site.namespace());
    map.labels_mut().insert(MANAGED.into(), "true".into());
    map
}
