use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use http::header::CONTENT_TYPE;
use http::{Method, Response, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::net::{TcpListener, ToSocketAddrs};
use tokio::task::{AbortHandle, JoinSet};

use super::Report;

const MAX_CONNECTIONS: usize = 64;
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REQUEST_BYTES: usize = 16 << 10;
/// Lets a shortage of file descriptors pass.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// What to serve. The [module](super) has an example.
#[derive(Default)]
#[must_use = "call `listen` to serve"]
pub struct Server {
    reports: Vec<Entry>,
    metrics: Option<Box<dyn Fn() -> String + Send + Sync>>,
}

struct Entry {
    name: String,
    report: Box<dyn Report>,
    required: bool,
}

/// A running server, which stops when this is dropped.
#[derive(Debug)]
#[must_use = "the server stops when this is dropped"]
pub struct Listening {
    address: SocketAddr,
    task: AbortHandle,
}

impl Server {
    /// A server that is ready at once and has nothing to show.
    pub fn new() -> Self {
        Self::default()
    }

    /// Shows `report` in `/status`.
    pub fn show(self, name: impl Into<String>, report: impl Report) -> Self {
        self.with(Entry { name: name.into(), report: Box::new(report), required: false })
    }

    /// Shows `report` in `/status`, and makes `/readyz` wait for it.
    pub fn require(self, name: impl Into<String>, report: impl Report) -> Self {
        self.with(Entry { name: name.into(), report: Box::new(report), required: true })
    }

    /// Answers `/metrics` with what `render` returns, in Prometheus's text format.
    pub fn metrics(self, render: impl Fn() -> String + Send + Sync + 'static) -> Self {
        Self { metrics: Some(Box::new(render)), ..self }
    }

    /// Starts serving in the background.
    pub async fn listen(self, address: impl ToSocketAddrs) -> io::Result<Listening> {
        let listener = TcpListener::bind(address).await?;
        let address = listener.local_addr()?;
        Ok(Listening {
            address,
            task: tokio::spawn(Arc::new(self).accept(listener)).abort_handle(),
        })
    }

    fn with(mut self, entry: Entry) -> Self {
        self.reports.push(entry);
        self
    }

    async fn accept(self: Arc<Self>, listener: TcpListener) {
        let (mut connections, mut oldest_first) = (JoinSet::new(), Vec::<AbortHandle>::new());
        loop {
            let Ok((socket, _)) = listener.accept().await else {
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            };
            while connections.try_join_next().is_some() {}
            oldest_first.retain(|connection| !connection.is_finished());
            // The oldest makes way, so that idle connections cannot lock out a probe.
            if oldest_first.len() >= MAX_CONNECTIONS {
                oldest_first.remove(0).abort();
            }
            let server = self.clone();
            let service = service_fn(move |request: http::Request<_>| {
                std::future::ready(Ok::<_, Infallible>(
                    server.answer(request.method(), request.uri().path()),
                ))
            });
            let serving = (http1::Builder::new().keep_alive(false).max_buf_size(MAX_REQUEST_BYTES))
                .serve_connection(TokioIo::new(socket), service);
            oldest_first.push(connections.spawn(tokio::time::timeout(CONNECTION_TIMEOUT, serving)));
        }
    }

    fn answer(&self, method: &Method, path: &str) -> Response<String> {
        const TEXT: &str = "text/plain; charset=utf-8";
        let (status, media, body) = match (path, &self.metrics) {
            _ if ![Method::GET, Method::HEAD].contains(method) => {
                (StatusCode::METHOD_NOT_ALLOWED, TEXT, "only GET is served\n".into())
            }
            ("/healthz", _) => (StatusCode::OK, TEXT, "ok\n".into()),
            ("/readyz", _) => match self.waiting_for() {
                lines if lines.is_empty() => (StatusCode::OK, TEXT, "ok\n".into()),
                lines => (StatusCode::SERVICE_UNAVAILABLE, TEXT, lines),
            },
            ("/status", _) => {
                let reports = self.reports.iter().map(|it| (it.name.clone(), it.report.report()));
                (StatusCode::OK, "application/json", format!("{:#}\n", Value::from_iter(reports)))
            }
            ("/metrics", Some(render)) => (StatusCode::OK, "text/plain; version=0.0.4", render()),
            _ => (StatusCode::NOT_FOUND, TEXT, "not found; try /status\n".into()),
        };
        let response = Response::builder().status(status).header(CONTENT_TYPE, media);
        response.body(body).expect("the headers are constant")
    }

    fn waiting_for(&self) -> String {
        let lines = self.reports.iter().filter(|it| it.required).flat_map(|it| {
            it.report.waiting_for().into_iter().map(|line| format!("{}: {line}\n", it.name))
        });
        lines.collect()
    }
}

impl Listening {
    /// Where it listens, which tells the port if port 0 was asked for.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.reports.iter().map(|entry| &entry.name)).finish()
    }
}
