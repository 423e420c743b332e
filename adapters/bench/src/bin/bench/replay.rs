//! A server on loopback that plays one script to one client, over plain HTTP.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt};
use http::{Request, Response};
use http_body_util::StreamBody;
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use keelwatch_bench::protobuf::{envelope, field};
use keelwatch_bench::{GO, PROTOBUF};
use serde_json::json;
use tempfile::NamedTempFile;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::script::{FIRST_VERSION, Script};

type Chunks = BoxStream<'static, Vec<u8>>;

/// It stops on drop.
pub(crate) struct Replay {
    pub(crate) kubeconfig: NamedTempFile,
    _task: JoinSet<()>,
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Json,
    Protobuf,
}

struct Session {
    script: Arc<Script>,
    /// How many batches have been asked for.
    batches: watch::Sender<usize>,
    has_expired: AtomicBool,
}

impl Replay {
    pub(crate) async fn start(script: Arc<Script>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = format!("http://{}", listener.local_addr().unwrap());
        let config = json!({
            "current-context": "replay",
            "contexts": [{ "name": "replay", "context": { "cluster": "replay" } }],
            "clusters": [{ "name": "replay", "cluster": { "server": server } }],
        });
        let (kubeconfig, mut task) = (NamedTempFile::new().unwrap(), JoinSet::new());
        std::fs::write(&kubeconfig, config.to_string()).unwrap();
        let session = Session { script, batches: watch::Sender::new(0), has_expired: false.into() };
        task.spawn(accept(listener, Arc::new(session)));
        Self { kubeconfig, _task: task }
    }
}

async fn accept(listener: TcpListener, session: Arc<Session>) {
    let mut connections = JoinSet::new();
    while let Ok((connection, _)) = listener.accept().await {
        let session = session.clone();
        let service = service_fn(move |request| {
            let (code, format, chunks) = session.clone().answer(&request);
            let frames = chunks.map(|it| Ok::<_, Infallible>(Frame::data(Bytes::from(it))));
            let content_type = if format == Format::Json { "application/json" } else { PROTOBUF };
            let response = Response::builder().status(code).header("content-type", content_type);
            std::future::ready(response.body(StreamBody::new(frames)))
        });
        connection.set_nodelay(true).unwrap();
        connections
            .spawn(http1::Builder::new().serve_connection(TokioIo::new(connection), service));
    }
}

impl Session {
    fn answer(self: Arc<Self>, request: &Request<Incoming>) -> (u16, Format, Chunks) {
        let query = request.uri().query().unwrap_or_default();
        let query = BTreeMap::from_iter(form_urlencoded::parse(query.as_bytes()));
        let number = |name| query.get(name).and_then(|it| it.parse::<usize>().ok());
        let owners = self.script.owners.as_ref().filter(|_| request.uri().path().ends_with("maps"));
        let script = owners.unwrap_or(&self.script).clone();
        let accept = request.headers().get("accept").map_or("", |value| value.to_str().unwrap());
        let has_protobuf = script.messages.is_some() && accept.starts_with(PROTOBUF);
        let format = if has_protobuf { Format::Protobuf } else { Format::Json };
        let json = |code, text: String| (code, Format::Json, stream::iter([text.into()]).boxed());
        if request.uri().path() == GO {
            self.batches.send_modify(|batches| *batches += 1);
            json(200, String::new())
        } else if request.uri().path() == "/version" {
            json(200, json!({ "gitVersion": "v1.34.3" }).to_string())
        } else if query.contains_key("sendInitialEvents") {
            // The real server pages too, as its etcd is too old for streaming lists.
            json(422, status(422, "sendInitialEvents is not supported"))
        } else if query.contains_key("watch") {
            let expires = script.second_list.is_some() && !self.has_expired.load(Relaxed);
            let format = if expires { Format::Json } else { format };
            let watch = self.watch(script, format, number("resourceVersion").unwrap());
            (200, format, stream::once(watch).flatten().boxed())
        } else {
            let (start, limit) = (number("continue").unwrap_or(0), number("limit").unwrap());
            (200, format, self.page(script, format, start, limit))
        }
    }

    fn page(&self, script: Arc<Script>, format: Format, start: usize, limit: usize) -> Chunks {
        let Script { kind, list, second_list, .. } = &*script;
        let list = second_list.as_ref().filter(|_| self.has_expired.load(Relaxed)).unwrap_or(list);
        let (end, version) = (list.len().min(start + limit), FIRST_VERSION.to_string());
        if format == Format::Protobuf {
            let token = if end < list.len() { end.to_string() } else { String::new() };
            let mut page = field(1, [field(2, version), field(3, token)].concat());
            page.extend(list[start..end].iter().flat_map(|state| field(2, script.message(*state))));
            return stream::iter([envelope(&format!("{kind}List"), &page)]).boxed();
        }
        let mut metadata = json!({ "resourceVersion": version });
        if end < list.len() {
            metadata["continue"] = end.to_string().into();
        }
        let head =
            format!(r#"{{"kind":"{kind}List","apiVersion":"v1","metadata":{metadata},"items":["#);
        let states = Vec::from(&list[start..end]);
        let items = states.into_iter().enumerate().map(move |(position, state)| {
            [if position == 0 { "" } else { "," }, &script.json(state)].concat()
        });
        stream::iter([head].into_iter().chain(items).chain(["]}\n".into()])).map(Into::into).boxed()
    }

    /// Each event is a chunk of its own, as it is from the real server.
    async fn watch(self: Arc<Self>, script: Arc<Script>, format: Format, after: usize) -> Chunks {
        self.await_batch(0).await;
        if script.second_list.is_some() && !self.has_expired.swap(true, Relaxed) {
            let error = format!("{{\"type\":\"ERROR\",\"object\":{}}}\n", status(410, "too old"));
            return stream::iter([error.into()]).boxed();
        }
        let (positions, batch) = (after - FIRST_VERSION..script.events.len(), script.batch);
        let due = stream::iter(positions).then(move |position| {
            let session = self.clone();
            async move {
                session.await_batch(position / batch).await;
                position
            }
        });
        let lines = due.map(move |position| {
            let ((verb, state), kind) = (script.events[position], script.kind);
            if format == Format::Protobuf {
                let object = field(1, envelope(kind, &script.message(state)));
                let event = [field(1, verb), field(2, object)].concat();
                return [&(event.len() as u32).to_be_bytes()[..], &event].concat();
            }
            let members = &script.json(state)[1..];
            format!("{{\"type\":\"{verb}\",\"object\":{{\"kind\":\"{kind}\",\"apiVersion\":\"v1\",{members}}}\n").into()
        });
        lines.chain(stream::pending()).boxed()
    }

    async fn await_batch(&self, number: usize) {
        self.batches.subscribe().wait_for(|batches| *batches > number).await.unwrap();
    }
}

fn status(code: u16, message: &str) -> String {
    json!({ "kind": "Status", "status": "Failure", "code": code, "message": message }).to_string()
}
