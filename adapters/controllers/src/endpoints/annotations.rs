//! The JSON of a Service's two annotations.

use std::collections::{BTreeMap, BTreeSet};

use keelwatch_core::endpoints::{Advert, Ask, PortAsk};
use serde::{Deserialize, Serialize};
use serde_json::Value;

const MAX_BYTES: usize = 64 << 10;

/// A field that is misspelt must not pass for a request for nothing, which would remove the groups.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Request {
    ingress: Option<bool>,
    exposed_ports: Option<BTreeMap<String, Option<Attributes>>>,
    zones: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Attributes {
    name: Option<String>,
}

#[derive(Deserialize, Serialize)]
struct Status {
    network_endpoint_groups: BTreeMap<u16, String>,
    zones: BTreeSet<String>,
}

pub(super) fn parse_request(text: &str) -> Result<Ask, String> {
    if text.len() > MAX_BYTES {
        return Err(format!("it is longer than {MAX_BYTES} bytes"));
    }
    let json: Value =
        serde_json::from_str(text).map_err(|error| format!("it is not JSON: {error}"))?;
    // serde would also take an array for a struct.
    let mut ports = json.get("exposed_ports").and_then(Value::as_object).into_iter().flatten();
    if !json.is_object() || ports.any(|(_, attributes)| attributes.is_array()) {
        return Err(r#"it must be an object such as {"exposed_ports":{"80":{}}}"#.into());
    }
    let request: Request =
        serde_path_to_error::deserialize(json).map_err(|error| error.to_string())?;
    let mut ask = Ask::default();
    (ask.ingress, ask.zones) =
        (request.ingress.unwrap_or_default(), request.zones.unwrap_or_default());
    for (port, attributes) in request.exposed_ports.unwrap_or_default() {
        let number = port.parse().ok().filter(|number: &u16| number.to_string() == port);
        let number =
            number.ok_or_else(|| format!("exposed_ports: \"{port}\" is not a port number"))?;
        let name = attributes.and_then(|it| it.name).filter(|name| !name.is_empty());
        ask.ports.insert(number, PortAsk::new(name));
    }
    Ok(ask)
}

pub(super) fn parse_status(text: &str) -> Advert {
    let mut advert = Advert::default();
    if let Ok(Status { network_endpoint_groups, zones }) = serde_json::from_str(text) {
        (advert.groups, advert.zones) = (network_endpoint_groups, zones);
    }
    advert
}

pub(super) fn status_text(advert: &Advert) -> String {
    let status =
        Status { network_endpoint_groups: advert.groups.clone(), zones: advert.zones.clone() };
    serde_json::to_string(&status).expect("numbers can be keys")
}
