//! Responses in, objects out.

mod cache;
mod messages;
mod objects;
mod odd_data;
mod packing;
mod properties;
mod protobuf;
mod responses;
#[cfg(feature = "storage")]
mod storage;

use keelwatch_core::{Failure, ResourceType, Unreadable};
use keelwatch_wire::{Config, Frame, Ingester, ListReader, Object, PageEnd, Raw, WatchReader};
use serde_json::{Value, json};

/// A store weight at which bodies are packed.
const LARGE_STORE: usize = 1 << 20;

fn pods() -> ResourceType {
    ResourceType::new("", "v1", "Pod", "pods")
}

fn ingester(config: &Config) -> Ingester {
    Ingester::new(&pods(), config, None)
}

fn pod(name: &str, spec: Value) -> Value {
    let metadata = json!({ "name": name, "namespace": "ns", "uid": "u", "resourceVersion": "5" });
    json!({ "apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec })
}

fn ingest(ingester: &mut Ingester, json: impl ToString) -> Result<Object, Unreadable> {
    ingester.ingest(Raw::json(json.to_string().as_bytes()), LARGE_STORE, |_| None)
}

/// A frame with its object ingested.
#[derive(Debug, PartialEq)]
enum Seen {
    Object(Value),
    Deleted(Value),
    Unreadable(Unreadable),
    Other(String),
}

fn see(ingester: &mut Ingester, frame: Frame<'_>) -> Seen {
    let (raw, wrap): (_, fn(Value) -> Seen) = match frame {
        Frame::Object(raw) => (raw, Seen::Object),
        Frame::Deleted(raw) => (raw, Seen::Deleted),
        other => return Seen::Other(format!("{other:?}")),
    };
    let object = ingester.ingest(raw, LARGE_STORE, |_| None);
    object.and_then(|object| object.decode()).map_or_else(Seen::Unreadable, wrap)
}

fn read_list(body: &[u8], chunk: usize, config: &Config) -> Result<(Vec<Seen>, PageEnd), Failure> {
    read_list_with(ListReader::new(config), body, chunk, config)
}

fn read_list_with(
    mut reader: ListReader,
    body: &[u8],
    chunk: usize,
    config: &Config,
) -> Result<(Vec<Seen>, PageEnd), Failure> {
    let (mut ingester, mut seen) = (ingester(config), vec![]);
    for mut chunk in body.chunks(chunk) {
        while let Some(frame) = reader.next(&mut chunk)? {
            seen.push(see(&mut ingester, frame));
        }
    }
    Ok((seen, reader.finish()?))
}

fn read_watch(body: &[u8], chunk: usize, config: &Config) -> (Vec<Seen>, Result<(), Failure>) {
    read_watch_with(WatchReader::new(config), body, chunk, config)
}

fn read_watch_with(
    mut reader: WatchReader,
    body: &[u8],
    chunk: usize,
    config: &Config,
) -> (Vec<Seen>, Result<(), Failure>) {
    let (mut ingester, mut seen) = (ingester(config), vec![]);
    let end = body.chunks(chunk).try_for_each(|mut chunk| {
        while let Some(frame) = reader.next(&mut chunk)? {
            seen.push(see(&mut ingester, frame));
        }
        Ok(())
    });
    (seen, end.and_then(|()| reader.finish()))
}
