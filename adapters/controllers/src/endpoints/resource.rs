//! The `EndpointGroup` resource, in which records are stored.
//!
//! The doc comments here become the descriptions in the CRD.

use std::collections::BTreeSet;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{OwnerReference, Time};
use keelwatch_core::Key;
use keelwatch_core::endpoints::{Problem, Standing};
use keelwatch_core::syncer::{Claim, Record};
use kube::{CustomResource, CustomResourceExt, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(super) const FINALIZER: &str = "keelwatch.dev/endpoint-group";
pub(super) const SYNCED: &str = "Synced";

/// Whom the group is for. It cannot be changed.
#[derive(Clone, Debug, PartialEq, CustomResource, Deserialize, Serialize, JsonSchema)]
#[kube(group = "keelwatch.dev", version = "v1", kind = "EndpointGroup", shortname = "epg")]
#[kube(namespaced, status = "EndpointGroupStatus")]
#[kube(
    doc = "The record of a load balancer's group of the same name, kept by a controller so that the group is always cleaned up."
)]
#[kube(printcolumn = r#"{"name":"Service","type":"string","jsonPath":".spec.service"}"#)]
#[kube(printcolumn = r#"{"name":"Port","type":"integer","jsonPath":".spec.port"}"#)]
#[kube(
    printcolumn = r#"{"name":"Synced","type":"string","jsonPath":".status.conditions[?(@.type==\"Synced\")].status"}"#
)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[schemars(extend("x-kubernetes-validations" = [{ "rule": "self == oldSelf", "message": "it cannot be changed" }]))]
#[serde(rename_all = "camelCase")]
pub(super) struct EndpointGroupSpec {
    /// The name of the controller that keeps it. All others leave it alone.
    #[schemars(length(max = 63))]
    pub(super) managed_by: String,
    /// The Service, in the same namespace.
    #[schemars(length(max = 63), pattern(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    pub(super) service: String,
    /// The Service's port, or 0 for a group of nodes.
    #[schemars(with = "i32", range(min = 0, max = 65535))]
    pub(super) port: u16,
}

/// How the group stands.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub(super) struct EndpointGroupStatus {
    /// The zones in which it exists.
    #[schemars(with = "Vec<String>")]
    pub(super) zones: BTreeSet<String>,
    /// Initialized says that it exists, and Synced that nothing is failing.
    pub(super) conditions: Vec<Condition>,
}

/// One aspect of how the group stands.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Condition {
    /// Initialized or Synced.
    pub(super) r#type: String,
    /// True or False.
    pub(super) status: String,
    /// The cause, as one word.
    pub(super) reason: String,
    /// The cause, for a person.
    pub(super) message: String,
    /// When the status last changed.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub(super) last_transition_time: Time,
}

/// The definition of `EndpointGroup`.
///
/// ```
/// let names = keelwatch_controllers::endpoints::crds().into_iter().filter_map(|crd| crd.metadata.name);
/// assert!(names.eq(["endpointgroups.keelwatch.dev"]));
/// ```
pub fn crds() -> Vec<CustomResourceDefinition> {
    vec![EndpointGroup::crd()]
}

impl EndpointGroupSpec {
    pub(super) fn of(controller: &str, claim: &Claim) -> Self {
        Self {
            managed_by: controller.into(),
            service: claim.service().name().into(),
            port: claim.port(),
        }
    }

    /// They repeat the spec, so that records can be selected.
    pub(super) fn labels(&self) -> [(String, String); 3] {
        [
            ("keelwatch.dev/managed-by".into(), self.managed_by.clone()),
            ("keelwatch.dev/service-name".into(), self.service.clone()),
            ("keelwatch.dev/service-port".into(), self.port.to_string()),
        ]
    }
}

impl EndpointGroup {
    /// Whether it has been given up, and only waits for someone else's finalizer.
    pub(super) fn is_released(&self) -> bool {
        self.metadata.deletion_timestamp.is_some() && !self.has_finalizer()
    }

    pub(super) fn has_finalizer(&self) -> bool {
        self.finalizers().iter().any(|it| it == FINALIZER)
    }

    pub(super) fn is_its_service(&self, owner: &OwnerReference) -> bool {
        owner.api_version == "v1" && owner.kind == "Service" && owner.name == self.spec.service
    }

    /// The record, if it is one of `controller`'s.
    pub(super) fn record(&self, controller: &str) -> Option<Record> {
        // The name goes into a selector, and the CRD that is installed may not have checked it.
        let is_name = |c: u8| matches!(c, b'a'..=b'z' | b'0'..=b'9' | b'-');
        if self.spec.managed_by != controller
            || self.is_released()
            || !self.spec.service.bytes().all(is_name)
        {
            return None;
        }
        let service = Key::namespaced(self.namespace()?, &*self.spec.service);
        let claim = Claim::new(service, self.spec.port, self.name_any().parse().ok()?);
        let has_labels =
            self.spec.labels().iter().all(|(name, it)| self.labels().get(name) == Some(it));
        let owners =
            Vec::from_iter(self.owner_references().iter().filter(|it| self.is_its_service(it)));
        Some(match owners[..] {
            [owner] if has_labels && self.has_finalizer() => Record::new(claim, &*owner.uid),
            _ => Record::damaged(claim),
        })
    }

    pub(super) fn standing(&self) -> Option<Standing> {
        let (status, mut standing) = (self.status.as_ref()?, Standing::default());
        let synced = status.conditions.iter().find(|it| it.r#type == SYNCED)?;
        standing.zones.clone_from(&status.zones);
        standing.problem =
            (synced.status != "True").then(|| Problem::new(&synced.reason, &synced.message));
        Some(standing)
    }
}
