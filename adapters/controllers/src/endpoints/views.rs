//! The few fields of each built-in kind that the controller reads, and what they mean to it.

use std::collections::BTreeMap;
use std::net::IpAddr;

use keelwatch_core::endpoints::{self as core, Family, PortName};
use keelwatch_core::syncer::{Mode, Reach};
use keelwatch_core::{Key, Reference};
use serde::Deserialize;
use serde_json::Value;

use super::{Names, annotations};

const SERVICE_LABEL: &str = "kubernetes.io/service-name";
const ZONE_LABEL: &str = "topology.kubernetes.io/zone";
const EXCLUDING_LABELS: [&str; 3] = [
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/master",
    "node.kubernetes.io/exclude-from-external-load-balancers",
];
const DRAINING_LABEL: (&str, &str) = ("operation.gke.io/type", "drain");
const AUTOSCALER_TAINT: &str = "ToBeDeletedByClusterAutoscaler";

/// Declares structs in which every field may be absent.
macro_rules! views {
    ($($visibility:vis struct $name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty),* $(,)? })*) => {$(
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        $visibility struct $name { $($(#[$attribute])* $field: $type),* }
    )*};
}

/// Go writes some empty lists as `null`.
type List<T> = Option<Vec<T>>;
type Labels = BTreeMap<String, String>;

views! {
    struct Meta {
        namespace: String,
        name: String,
        uid: String,
        labels: Labels,
        annotations: Labels,
        deletion_timestamp: Option<String>,
    }

    pub(super) struct Service { metadata: Meta, spec: ServiceSpec }
    struct ServiceSpec {
        ports: List<ServicePort>,
        selector: Labels,
        ip_families: List<String>,
        load_balancer_class: String,
        external_traffic_policy: String,
    }
    struct ServicePort { name: String, port: u16, protocol: Option<String>, target_port: Value }

    pub(super) struct Ingress { metadata: Meta, spec: IngressSpec }
    struct IngressSpec { default_backend: Backend, rules: List<Rule> }
    struct Rule { http: Http }
    struct Http { paths: List<Path> }
    struct Path { backend: Backend }
    struct Backend { service: Option<ServiceBackend> }
    struct ServiceBackend { name: String, port: BackendPort }
    struct BackendPort { name: String, number: u16 }

    pub(super) struct Slice { metadata: Meta, ports: List<SlicePort>, endpoints: List<Endpoint> }
    struct SlicePort { name: Option<String>, port: Option<i64> }
    struct Endpoint { addresses: List<String>, conditions: EndpointConditions, target_ref: Target }
    struct EndpointConditions { terminating: Option<bool> }
    struct Target { kind: String, namespace: Option<String>, name: String }

    pub(super) struct Pod { metadata: Meta, spec: PodSpec, status: PodStatus }
    struct PodSpec { node_name: String, host_network: bool, readiness_gates: List<Gate> }
    struct Gate { condition_type: String }
    struct PodStatus {
        phase: String,
        conditions: List<Condition>,
        #[serde(rename = "podIP")] pod_ip: String,
        #[serde(rename = "podIPs")] pod_ips: List<PodIp>,
    }
    struct Condition { r#type: String, status: String }
    struct PodIp { ip: String }

    pub(super) struct Node { metadata: Meta, spec: NodeSpec, status: NodeStatus }
    struct NodeSpec { taints: List<Taint>, #[serde(rename = "podCIDRs")] pod_cidrs: List<String> }
    struct Taint { key: String }
    struct NodeStatus { addresses: List<NodeAddress> }
    struct NodeAddress { r#type: String, address: String }
}

fn each<T>(list: List<T>) -> impl Iterator<Item = T> {
    list.into_iter().flatten()
}

impl Meta {
    fn key(&self) -> Key {
        Key::namespaced(&*self.namespace, &*self.name)
    }

    fn reference(&self) -> Reference {
        Reference::new(self.key(), &*self.uid)
    }
}

impl Service {
    pub(super) fn read(self, names: &Names) -> core::Service {
        let Self { metadata, spec } = self;
        let mut service = core::Service::new(metadata.reference());
        service.ask =
            metadata.annotations.get(&names.request).map(|it| annotations::parse_request(it));
        service.advert =
            metadata.annotations.get(&names.status).map(|it| annotations::parse_status(it));
        service.family = each(spec.ip_families)
            .next()
            .map(|it| if it == "IPv6" { Family::V6 } else { Family::V4 });
        let reach = match spec.load_balancer_class.strip_prefix(&names.class_domain) {
            Some("/internal") => Some(Reach::Internal),
            Some("/external") => Some(Reach::External),
            _ => None,
        };
        service.l4 = reach.map(if spec.external_traffic_policy == "Local" {
            Mode::L4Local
        } else {
            Mode::L4Cluster
        });
        service.selector = spec.selector;
        for ServicePort { name, port: number, protocol, target_port } in each(spec.ports) {
            let mut port = core::ServicePort::default();
            port.target = target_port.as_str().map_or_else(|| target_port.to_string(), Into::into);
            (port.name, port.number, port.is_tcp) =
                (name, number, protocol.is_none_or(|it| it == "TCP"));
            service.ports.push(port);
        }
        service
    }
}

impl Ingress {
    pub(super) fn read(self) -> core::Ingress {
        let mut ingress = core::Ingress::new(self.metadata.key());
        let paths = each(self.spec.rules).flat_map(|rule| each(rule.http.paths));
        let backends = paths.map(|path| path.backend).chain([self.spec.default_backend]);
        for ServiceBackend { name, port } in backends.filter_map(|backend| backend.service) {
            let port = if port.name.is_empty() {
                PortName::Number(port.number)
            } else {
                PortName::Name(port.name)
            };
            ingress.backends.push(core::IngressBackend::new(name, port));
        }
        ingress
    }
}

impl Slice {
    /// One that belongs to no Service is of no concern.
    pub(super) fn read(self) -> Option<core::Slice> {
        let Self { metadata, ports, endpoints } = self;
        let mut slice = core::Slice::new(metadata.key(), metadata.labels.get(SERVICE_LABEL)?);
        for SlicePort { name, port } in each(ports) {
            let number = port.and_then(|it| it.try_into().ok());
            slice.ports.push(core::SlicePort::new(name.unwrap_or_default(), number));
        }
        for Endpoint { addresses, conditions, target_ref: target } in each(endpoints) {
            let mut endpoint = core::SliceEndpoint::default();
            endpoint.address = each(addresses).next().unwrap_or_default();
            endpoint.terminating = conditions.terminating.unwrap_or_default();
            let namespace = target.namespace.as_deref().unwrap_or(&metadata.namespace);
            endpoint.pod = (target.kind == "Pod").then(|| Key::namespaced(namespace, target.name));
            slice.endpoints.push(endpoint);
        }
        Some(slice)
    }
}

impl Pod {
    pub(super) fn read(self, names: &Names) -> core::Pod {
        let Self { metadata, spec, status } = self;
        let mut pod = core::Pod::new(metadata.reference());
        let addresses = each(status.pod_ips).map(|it| it.ip).chain([status.pod_ip]);
        pod.addresses = addresses.filter_map(|it| core::parse_address(&it)).collect();
        pod.addresses.dedup();
        pod.gate_is_closed = each(spec.readiness_gates).any(|it| it.condition_type == names.gate)
            && !each(status.conditions).any(|it| it.r#type == names.gate && it.status == "True");
        pod.finished = matches!(&*status.phase, "Succeeded" | "Failed");
        (pod.labels, pod.terminating) = (metadata.labels, metadata.deletion_timestamp.is_some());
        (pod.node, pod.host_network) = (spec.node_name.into(), spec.host_network);
        pod
    }
}

impl Node {
    pub(super) fn read(self) -> core::Node {
        let (Self { metadata: Meta { name, labels, .. }, spec, status }, mut node) =
            (self, core::Node::default());
        node.name = name.into();
        node.zone = labels.get(ZONE_LABEL).and_then(|zone| zone.parse().ok()).unwrap_or_default();
        let internal = each(status.addresses).filter(|it| it.r#type == "InternalIP");
        node.addresses = internal.filter_map(|it| core::parse_address(&it.address)).collect();
        node.pod_ranges = each(spec.pod_cidrs).filter_map(|range| parse_range(&range)).collect();
        node.excluded = EXCLUDING_LABELS.iter().any(|label| labels.contains_key(*label))
            || labels.get(DRAINING_LABEL.0).is_some_and(|value| value == DRAINING_LABEL.1)
            || each(spec.taints).any(|taint| taint.key == AUTOSCALER_TAINT);
        node
    }
}

pub(super) fn parse_range(text: &str) -> Option<(IpAddr, u8)> {
    let (address, length) = text.split_once('/')?;
    Some((core::parse_address(address)?, length.parse().ok()?))
}
