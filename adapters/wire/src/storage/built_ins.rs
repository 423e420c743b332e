//! The kinds that Kubernetes 1.34 stores by default.

use keelwatch_core::ResourceType;
use keelwatch_core::discovery::{Catalog, Kind};

pub(super) struct BuiltIn {
    pub(super) kind: &'static str,
    plural: &'static str,
    short_names: &'static [&'static str],
    is_in_all: bool,
    pub(super) is_namespaced: bool,
    /// Where its keys are, if that is not its plural.
    pub(super) folder: Option<&'static str>,
}

/// Each group, with the version that the API server prefers to serve.
#[rustfmt::skip]
const GROUPS: &[(&str, &str, &[BuiltIn])] = &[
    ("", "v1", &[
        namespaced("ConfigMap", "configmaps").short(&["cm"]),
        namespaced("Endpoints", "endpoints").short(&["ep"]).at("services/endpoints"),
        namespaced("Event", "events").short(&["ev"]),
        namespaced("LimitRange", "limitranges").short(&["limits"]),
        global("Namespace", "namespaces").short(&["ns"]),
        global("Node", "nodes").short(&["no"]).at("minions"),
        namespaced("PersistentVolumeClaim", "persistentvolumeclaims").short(&["pvc"]),
        global("PersistentVolume", "persistentvolumes").short(&["pv"]),
        namespaced("Pod", "pods").short(&["po"]).in_all(),
        namespaced("PodTemplate", "podtemplates"),
        namespaced("ReplicationController", "replicationcontrollers").short(&["rc"]).in_all().at("controllers"),
        namespaced("ResourceQuota", "resourcequotas").short(&["quota"]),
        namespaced("Secret", "secrets"),
        namespaced("ServiceAccount", "serviceaccounts").short(&["sa"]),
        namespaced("Service", "services").short(&["svc"]).in_all().at("services/specs"),
    ]),
    ("apps", "v1", &[
        namespaced("ControllerRevision", "controllerrevisions"),
        namespaced("DaemonSet", "daemonsets").short(&["ds"]).in_all(),
        namespaced("Deployment", "deployments").short(&["deploy"]).in_all(),
        namespaced("ReplicaSet", "replicasets").short(&["rs"]).in_all(),
        namespaced("StatefulSet", "statefulsets").short(&["sts"]).in_all(),
    ]),
    ("autoscaling", "v2", &[
        namespaced("HorizontalPodAutoscaler", "horizontalpodautoscalers").short(&["hpa"]).in_all(),
    ]),
    ("batch", "v1", &[
        namespaced("CronJob", "cronjobs").short(&["cj"]).in_all(),
        namespaced("Job", "jobs").in_all(),
    ]),
    ("policy", "v1", &[
        namespaced("PodDisruptionBudget", "poddisruptionbudgets").short(&["pdb"]),
    ]),
    ("admissionregistration.k8s.io", "v1", &[
        global("MutatingWebhookConfiguration", "mutatingwebhookconfigurations"),
        global("ValidatingAdmissionPolicy", "validatingadmissionpolicies"),
        global("ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings"),
        global("ValidatingWebhookConfiguration", "validatingwebhookconfigurations"),
    ]),
    ("apiextensions.k8s.io", "v1", &[
        global("CustomResourceDefinition", "customresourcedefinitions").short(&["crd", "crds"]).at("apiextensions.k8s.io/customresourcedefinitions"),
    ]),
    ("apiregistration.k8s.io", "v1", &[
        global("APIService", "apiservices").at("apiregistration.k8s.io/apiservices"),
    ]),
    ("certificates.k8s.io", "v1", &[
        global("CertificateSigningRequest", "certificatesigningrequests").short(&["csr"]),
    ]),
    ("coordination.k8s.io", "v1", &[
        namespaced("Lease", "leases"),
    ]),
    ("discovery.k8s.io", "v1", &[
        namespaced("EndpointSlice", "endpointslices"),
    ]),
    ("events.k8s.io", "v1", &[
        namespaced("Event", "events").short(&["ev"]),
    ]),
    ("flowcontrol.apiserver.k8s.io", "v1", &[
        global("FlowSchema", "flowschemas"),
        global("PriorityLevelConfiguration", "prioritylevelconfigurations"),
    ]),
    ("networking.k8s.io", "v1", &[
        global("IngressClass", "ingressclasses"),
        namespaced("Ingress", "ingresses").short(&["ing"]).at("ingress"),
        global("IPAddress", "ipaddresses").short(&["ip"]),
        namespaced("NetworkPolicy", "networkpolicies").short(&["netpol"]),
        global("ServiceCIDR", "servicecidrs"),
    ]),
    ("node.k8s.io", "v1", &[
        global("RuntimeClass", "runtimeclasses"),
    ]),
    ("rbac.authorization.k8s.io", "v1", &[
        global("ClusterRoleBinding", "clusterrolebindings"),
        global("ClusterRole", "clusterroles"),
        namespaced("RoleBinding", "rolebindings"),
        namespaced("Role", "roles"),
    ]),
    ("resource.k8s.io", "v1", &[
        global("DeviceClass", "deviceclasses"),
        namespaced("ResourceClaim", "resourceclaims"),
        namespaced("ResourceClaimTemplate", "resourceclaimtemplates"),
        global("ResourceSlice", "resourceslices"),
    ]),
    ("scheduling.k8s.io", "v1", &[
        global("PriorityClass", "priorityclasses").short(&["pc"]),
    ]),
    ("storage.k8s.io", "v1", &[
        global("CSIDriver", "csidrivers"),
        global("CSINode", "csinodes"),
        namespaced("CSIStorageCapacity", "csistoragecapacities"),
        global("StorageClass", "storageclasses").short(&["sc"]),
        global("VolumeAttachment", "volumeattachments"),
        global("VolumeAttributesClass", "volumeattributesclasses").short(&["vac"]),
    ]),
    ("internal.apiserver.k8s.io", "v1alpha1", &[]),
    ("storagemigration.k8s.io", "v1alpha1", &[]),
];

const fn global(kind: &'static str, plural: &'static str) -> BuiltIn {
    BuiltIn { kind, plural, short_names: &[], is_in_all: false, is_namespaced: false, folder: None }
}

const fn namespaced(kind: &'static str, plural: &'static str) -> BuiltIn {
    BuiltIn { is_namespaced: true, ..global(kind, plural) }
}

impl BuiltIn {
    const fn short(self, short_names: &'static [&'static str]) -> Self {
        Self { short_names, ..self }
    }

    const fn in_all(self) -> Self {
        Self { is_in_all: true, ..self }
    }

    const fn at(self, folder: &'static str) -> Self {
        Self { folder: Some(folder), ..self }
    }
}

/// The kinds that an API server stores by itself, for finding them by name without asking one.
///
/// Each is in the version that it is served in. A few are stored in another, and so need
/// [`any_version`](super::Layout::any_version) for more than their metadata: CRDs,
/// VolumeAttributesClasses, and the kinds of `events.k8s.io` and `resource.k8s.io`.
///
/// ```
/// let kind = keelwatch_wire::storage::built_ins().resolve(&"deploy".parse()?)?;
/// assert_eq!(kind.resource().to_string(), "deployments.v1.apps");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn built_ins() -> Catalog {
    let mut catalog = Catalog::default();
    for &(group, version, kinds) in GROUPS {
        for it in kinds {
            let kind =
                Kind::new(ResourceType::new(group, version, it.kind, it.plural), it.is_namespaced)
                    .with_short_names(it.short_names.iter().copied())
                    .with_categories(it.is_in_all.then_some("all"));
            catalog.add(kind);
        }
    }
    catalog
}

pub(super) fn is_built_in_group(group: &str) -> bool {
    GROUPS.iter().any(|(name, ..)| *name == group)
}

pub(super) fn find(resource: &ResourceType) -> Option<&'static BuiltIn> {
    let (.., kinds) = GROUPS.iter().find(|(group, ..)| *group == resource.group())?;
    kinds.iter().find(|kind| kind.plural == resource.plural())
}
