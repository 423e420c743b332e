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
use keelwatch_bench::GO;
use serde_json::json;
use tempfile::NamedTempFile;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::script::{FIRST_VERSION, Script};

type Chunks = BoxStream<'static, String>;

/// It stops on drop.
pub(crate) struct Replay {
    pub(crate) kubeconfig: NamedTempFile,
    _task: JoinSet<()>,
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
            let (code, chunks) = session.clone().answer(&request);
            let frames = chunks.map(|it| Ok::<_, Infallible>(Frame::data(Bytes::from(it))));
            std::future::ready(Response::builder().status(code).body(StreamBody::new(frames)))
        });
        connection.set_nodelay(true).unwrap();
        connections
            .spawn(http1::Builder::new().serve_connection(TokioIo::new(connection), service));
    }
}

impl Session {
    fn answer(self: Arc<Self>, request: &Request<Incoming>) -> (u16, Chunks) {
        let query = request.uri().query().unwrap_or_default();
        let query = BTreeMap::from_iter(form_urlencoded::parse(query.as_bytes()));
        let number = |name| query.get(name).and_then(|it| it.parse::<usize>().ok());
        let owners = self.script.owners.as_ref().filter(|_| request.uri().path().ends_with("maps"));
        let script = owners.unwrap_or(&self.script).clone();
        if request.uri().path() == GO {
            self.batches.send_modify(|batches| *batches += 1);
            (200, stream::empty().boxed())
        } else if query.contains_key("sendInitialEvents") {
            // The real server pages too, as its etcd is too old for streaming lists.
            (422, stream::iter([status(422, "sendInitialEvents is not supported")]).boxed())
        } else if query.contains_key("watch") {
            (
                200,
                stream::once(self.watch(script, number("resourceVersion").unwrap()))
                    .flatten()
                    .boxed(),
            )
        } else {
            (200, self.page(script, number("continue").unwrap_or(0), number("limit").unwrap()))
        }
    }

    fn page(&self, script: Arc<Script>, start: usize, limit: usize) -> Chunks {
        let Script { kind, list, second_list, .. } = &*script;
        let list = second_list.as_ref().filter(|_| self.has_expired.load(Relaxed)).unwrap_or(list);
        let (end, version) = (list.len().min(start + limit), FIRST_VERSION.to_string());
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
        stream::iter([head].into_iter().chain(items).chain(["]}\n".into()])).boxed()
    }

    /// Each event is a chunk of its own, as it is from the real server.
    async fn watch(self: Arc<Self>, script: Arc<Script>, after: usize) -> Chunks {
        self.await_batch(0).await;
        if script.second_list.is_some() && !self.has_expired.swap(true, Relaxed) {
            let error = format!("{{\"type\":\"ERROR\",\"object\":{}}}\n", status(410, "too old"));
            return stream::iter([error]).boxed();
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
            let members = &script.json(state)[1..];
            format!("{{\"type\":\"{verb}\",\"object\":{{\"kind\":\"{kind}\",\"apiVersion\":\"v1\",{members}}}\n")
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
