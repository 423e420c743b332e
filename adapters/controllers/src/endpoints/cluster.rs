//! Reading Services afresh, and writing to Services, Pods and Events.

use k8s_openapi::api::core::v1::{Pod, Service};
use k8s_openapi::api::networking::v1::Ingress;
use keelwatch_core::endpoints::{Advert, Opening, Services, Warning};
use keelwatch_core::{Failure, FailureKind, Reference};
use keelwatch_kube::failure_of;
use keelwatch_tokio::endpoints::{Cluster, async_trait};
use kube::Resource;
use kube::api::{ListParams, Patch};
use kube::core::{ListMeta, Request};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::server::Server;
use super::{annotations, views};
use crate::events;
use crate::found::unless_gone;

const PAGE_SIZE: u32 = 500;
const MAX_PAGES: usize = 200;

#[derive(Deserialize)]
struct Page<T> {
    metadata: ListMeta,
    items: Option<Vec<T>>,
}

impl Server {
    async fn list<K, View>(&self, namespace: &str, name: Option<&str>) -> Result<Vec<View>, Failure>
    where
        K: Resource<DynamicType = ()>,
        View: DeserializeOwned,
    {
        let (collection, mut items) = (Request::new(K::url_path(&(), Some(namespace))), Vec::new());
        let mut parameters = ListParams::default().limit(PAGE_SIZE);
        parameters.field_selector = name.map(|name| format!("metadata.name={name}"));
        for _ in 0..MAX_PAGES {
            let request = collection
                .list(&parameters)
                .map_err(kube::Error::BuildRequest)
                .map_err(failure_of)?;
            let page: Page<View> = self.client.request(request).await.map_err(failure_of)?;
            items.extend(page.items.into_iter().flatten());
            parameters.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if parameters.continue_token.is_none() {
                return Ok(items);
            }
        }
        Err(Failure::new(FailureKind::OverLimit, format!("a list has more than {MAX_PAGES} pages")))
    }
}

#[async_trait]
impl Cluster for Server {
    async fn read_services(
        &self,
        namespace: &str,
        name: Option<&str>,
    ) -> Result<Services, Failure> {
        let services = self.list::<Service, views::Service>(namespace, name).await?;
        let services = Vec::from_iter(services.into_iter().map(|it| it.read(&self.names)));
        let needs_ingresses =
            services.iter().any(|it| matches!(&it.ask, Some(Ok(ask)) if ask.ingress));
        let ingresses = match needs_ingresses {
            true => self.list::<Ingress, views::Ingress>(namespace, None).await?,
            false => Vec::new(),
        };
        Ok(Services::new(services, ingresses.into_iter().map(views::Ingress::read).collect()))
    }

    async fn advertise(&self, service: &Reference, advert: Option<&Advert>) -> Result<(), Failure> {
        let annotations = json!({ &self.names.status: advert.map(annotations::status_text) });
        let patch = Patch::Merge(
            json!({ "metadata": { "uid": service.uid(), "annotations": annotations } }),
        );
        let services = self.near::<Service>(service.key());
        unless_gone(services.patch_metadata(service.key().name(), &self.as_manager(), &patch).await)
    }

    async fn open_gate(&self, pod: &Reference, opening: &Opening) -> Result<(), Failure> {
        let condition = json!({
            "type": self.names.gate,
            "status": "True",
            "reason": opening.reason(),
            "message": opening.to_string(),
            "lastTransitionTime": self.now(),
        });
        let patch = Patch::Apply(json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": { "name": pod.key().name(), "uid": pod.uid() },
            "status": { "conditions": [condition] },
        }));
        let pods = self.near::<Pod>(pod.key());
        unless_gone(pods.patch_status(pod.key().name(), &self.as_manager().force(), &patch).await)
    }

    async fn warn(&self, service: &Reference, warning: &Warning) -> Result<(), Failure> {
        let warning = events::Warning {
            component: &self.component(),
            kind: ("v1", "Service"),
            object: service,
            reason: warning.reason().as_str(),
            topic: warning.topic(),
            message: warning.to_string(),
        };
        warning.record(self.client.clone(), self.now()).await
    }
}
