use keelwatch_controllers::endpoints::fuzzing::{parse_request, parse_status, status_text};
use keelwatch_controllers::fanout::fuzzing::{mark_of, source_in};
use keelwatch_core::Key;
use keelwatch_core::endpoints::{Ask, PortAsk};
use keelwatch_fuzz::json::optional_text;
use keelwatch_fuzz::parts;
use serde_json::Value;

/// A Service's request and its status.
pub(crate) fn service(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let expected = serde_json::from_str(&text).ok().and_then(|json| request(&json));
    assert_eq!(parse_request(&text).ok(), expected);

    let advert = parse_status(&text);
    assert_eq!(parse_status(&status_text(&advert)), advert);
}

/// The mark on a copy names its source, but only in the namespace that it was written for.
pub(crate) fn mark(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    if let Some(source) = source_in(&text, "there") {
        assert_eq!(mark_of(&source, "there"), text);
    }
    // The names of some kinds can have any character, and those of namespaces only a few.
    let [namespace, name] = parts(&text, '/');
    if !namespace.is_empty() && namespace.bytes().all(|it| it.is_ascii_lowercase()) {
        let source = Key::namespaced(namespace, name);
        let mark = mark_of(&source, "there");
        assert_eq!((source_in(&mark, "there"), source_in(&mark, "here")), (Some(source), None));
    }
}

fn request(json: &Value) -> Option<Ask> {
    let mut ask = Ask::default();
    for (field, value) in json.as_object()? {
        match field.as_str() {
            "ingress" | "zones" | "exposed_ports" if value.is_null() => {}
            "ingress" => ask.ingress = value.as_bool()?,
            "zones" => {
                for zone in value.as_array()? {
                    ask.zones.push(zone.as_str()?.into());
                }
            }
            "exposed_ports" => {
                for (port, attributes) in value.as_object()? {
                    let is_plain = port == "0" || !port.starts_with(['0', '+']);
                    ask.ports
                        .insert(port.parse().ok().filter(|_| is_plain)?, port_ask(attributes)?);
                }
            }
            _ => return None,
        }
    }
    Some(ask)
}

fn port_ask(attributes: &Value) -> Option<PortAsk> {
    let is_known = attributes.is_null() || attributes.as_object()?.keys().all(|it| it == "name");
    let name = optional_text(&attributes["name"]).filter(|_| is_known)?;
    Some(PortAsk::new(name.filter(|it| !it.is_empty()).map(Into::into)))
}
