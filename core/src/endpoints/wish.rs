//! From what a Service asks for to its port map.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::format;
use alloc::string::{String, ToString};

use super::{Ask, Ingress, PortName, Service, ServicePort, Zone, names};
use crate::Printable;
use crate::syncer::{GroupName, Port, PortMap};

const MAX_PORTS: usize = 256;
const MAX_ZONES: usize = 64;

/// What a Service whose request makes sense wants.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Wish {
    pub(super) ports: PortMap,
    pub(super) zones: BTreeSet<Zone>,
    /// An Ingress names a port that the Service lacks, and may have meant one that it has.
    pub(super) doubt: Option<String>,
}

impl Wish {
    /// `ingresses` must include those of the Service's namespace that refer to it.
    pub(super) fn of<'a>(
        cluster: &str,
        service: &Service,
        ingresses: impl Iterator<Item = &'a Ingress>,
    ) -> Result<Self, String> {
        let (mut wish, nothing) = (Self::default(), Ask::default());
        let ask = service.ask.as_ref().map_or(Ok(&nothing), Result::as_ref)?;
        let mut names = chosen_names(ask)?;
        if ask.zones.len() > MAX_ZONES {
            return Err(format!("it names more than {MAX_ZONES} zones"));
        }
        for zone in ask.zones.iter().filter(|zone| *zone != "*") {
            wish.zones.insert(zone.parse::<Zone>().map_err(|error| error.to_string())?);
        }
        for ingress in ingresses.filter(|_| ask.ingress) {
            let ours =
                ingress.backends.iter().filter(|it| it.service == service.reference.key.name());
            for name in ours.map(|it| &it.port) {
                match find(service, name) {
                    Some(port) => _ = names.entry(port.number).or_default(),
                    None => wish.doubt = Some(unknown_to(ingress, name)),
                }
            }
        }
        if names.len() > MAX_PORTS {
            return Err(format!("it asks for more than {MAX_PORTS} groups"));
        }
        if let Some(number) =
            names.keys().find(|it| find(service, &PortName::Number(**it)).is_none())
        {
            return Err(format!("the Service has no port {number}"));
        }
        names.extend(service.l4.map(|_| (0, None)));
        for (number, name) in names {
            let generated = || names::generated(cluster, &service.reference.key, number);
            let name = name.map_or_else(generated, Ok).map_err(|error| error.to_string())?;
            port(service, number, name)
                .into_iter()
                .for_each(|port| wish.ports.insert(number, port));
        }
        Ok(wish)
    }
}

/// The entry for one port, if the Service has it.
pub(super) fn port(service: &Service, number: u16, group: GroupName) -> Option<Port> {
    if number == 0 {
        return Some(Port::new(group).with_mode(service.l4?));
    }
    let ServicePort { name, target, .. } = find(service, &PortName::Number(number))?;
    Some(Port::new(group).with_name(&**name).with_target(&**target).with_gated(true))
}

fn chosen_names(ask: &Ask) -> Result<BTreeMap<u16, Option<GroupName>>, String> {
    let (mut names, mut taken) = (BTreeMap::new(), BTreeSet::new());
    for (number, port) in ask.ports.iter().take(MAX_PORTS + 1) {
        let name = port.name.as_deref().map(str::parse::<GroupName>).transpose();
        let name = name.map_err(|error| format!("port {number}: {error}"))?;
        let refusal = match &name {
            None => None,
            Some(_) if ask.ingress => Some("cannot be chosen together with \"ingress\""),
            Some(name) if name.as_str().starts_with(names::PREFIX) => {
                Some("is kept for generated names")
            }
            Some(name) if !taken.insert(name.clone()) => Some("is given to two ports"),
            Some(_) => None,
        };
        if let Some((name, refusal)) = name.as_ref().zip(refusal) {
            return Err(format!("port {number}: the name \"{name}\" {refusal}"));
        }
        names.insert(*number, name);
    }
    Ok(names)
}

fn find<'a>(service: &'a Service, name: &PortName) -> Option<&'a ServicePort> {
    let matching = service.ports.iter().filter(|port| match name {
        PortName::Number(number) => port.number == *number,
        PortName::Name(name) => port.name == *name,
    });
    matching.filter(|port| port.number != 0).min_by_key(|port| (!port.is_tcp, &port.name))
}

fn unknown_to(ingress: &Ingress, name: &PortName) -> String {
    let port = match name {
        PortName::Number(number) => number.to_string(),
        PortName::Name(name) => format!("\"{}\"", Printable::new(name)),
    };
    format!("Ingress {} refers to port {port}, which the Service does not have", ingress.key)
}
