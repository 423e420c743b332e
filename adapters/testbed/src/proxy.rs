use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io, iter};

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use http::header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE};
use http::{Request, Response};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use kube::Client;
use kube::client::Body;
use parking_lot::Mutex;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::{Notify, watch};
use tokio::task::{JoinHandle, JoinSet};

use crate::control_plane::{client_of, write_kubeconfig};
use crate::{ControlPlane, User, eventually};

/// An "endless" body ends here, so that a client that fails to refuse it cannot run away.
const ENDLESS_BYTES: usize = 512 << 20;

type Chunks = BoxStream<'static, io::Result<Bytes>>;
type Rule = Box<dyn FnMut(&str) -> Option<Fault> + Send>;

/// What to do to a request instead of simply passing it on.
#[derive(Clone, Debug)]
pub enum Fault {
    /// Answer for the server, with this status and body.
    Answer(u16, String),
    /// Answer 200 with the first text, and then the second again and again.
    Endless(String, String),
    /// Pass on the response, but break the connection after this many bytes of it.
    Truncate(usize),
    /// Pass it on after this long.
    Delay(Duration),
    /// Pass it on once the gate is open.
    Hold(Gate),
    /// Pass on this URI in its place.
    Rewrite(String),
    /// Pass it on as a request for JSON, and change the response.
    Edit(fn(&mut serde_json::Value)),
    /// Pass it on, and make text of the response, as a careless gateway does.
    Garble,
}

/// Holds requests until a test lets them go.
#[derive(Clone, Debug, Default)]
pub struct Gate(watch::Sender<bool>);

impl Gate {
    /// Lets held and later requests through.
    pub fn open(&self) {
        self.0.send_replace(true);
    }

    /// Holds later requests again.
    pub fn close(&self) {
        self.0.send_replace(false);
    }

    pub(crate) async fn pass(&self) {
        _ = self.0.subscribe().wait_for(|&is_open| is_open).await;
    }

    /// Waits until a request is being held.
    pub async fn reached(&self) {
        eventually("a request to reach the gate", async || self.0.receiver_count() > 0).await;
    }
}

/// A request that the proxy has answered.
#[derive(Clone, Debug)]
pub struct Exchange {
    /// Its method.
    pub method: http::Method,
    /// Its path and query.
    pub uri: String,
    /// The status of the answer.
    pub status: u16,
    /// Whether the answer was protobuf.
    pub is_protobuf: bool,
}

/// Plain HTTP on loopback in front of an API server, with faults. It forwards as one user.
pub struct Proxy {
    shared: Arc<Shared>,
    kubeconfig: PathBuf,
    task: JoinHandle<()>,
}

struct Shared {
    upstream: Client,
    rules: Mutex<Vec<Rule>>,
    log: Mutex<Vec<Exchange>>,
    cut: Notify,
    /// Bodies that began before the latest stall deliver nothing more.
    stalls: Mutex<usize>,
}

impl Proxy {
    /// Starts a proxy that passes everything on.
    pub async fn start(plane: &ControlPlane, user: &User) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = format!("http://{}", listener.local_addr().unwrap());
        let kubeconfig = write_kubeconfig(plane.sandbox(), json!({ "server": server }), user);
        let (rules, log, cut, stalls) = Default::default();
        let shared = Arc::new(Shared { upstream: plane.client(user), rules, log, cut, stalls });
        Self { task: tokio::spawn(accept(listener, shared.clone())), shared, kubeconfig }
    }

    /// A client that goes through the proxy and does not retry by itself.
    pub fn client(&self) -> Client {
        client_of(&self.kubeconfig)
    }

    /// The path of a kubeconfig that goes through the proxy.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Asks `rule` about the URI of each request. The first rule to name a fault decides.
    pub fn intercept(&self, rule: impl FnMut(&str) -> Option<Fault> + Send + 'static) {
        self.shared.rules.lock().push(Box::new(rule));
    }

    /// Applies `fault` to the next request whose URI contains `pattern`.
    pub fn once(&self, pattern: &'static str, fault: Fault) {
        let mut fault = Some(fault);
        self.intercept(move |uri| fault.take_if(|_| uri.contains(pattern)));
    }

    /// Applies `fault` to every request whose URI contains `pattern`.
    pub fn always(&self, pattern: &'static str, fault: Fault) {
        self.intercept(move |uri| uri.contains(pattern).then(|| fault.clone()));
    }

    /// Forgets all rules.
    pub fn heal(&self) {
        self.shared.rules.lock().clear();
    }

    /// Breaks every open connection.
    pub fn cut(&self) {
        self.shared.cut.notify_one();
    }

    /// Makes every open response go silent for good, as if its packets were being dropped.
    pub fn stall(&self) {
        *self.shared.stalls.lock() += 1;
    }

    /// Breaks every connection and holds new requests until the gate is opened.
    pub async fn disconnect(&self) -> Gate {
        let gate = Gate::default();
        self.always("", Fault::Hold(gate.clone()));
        self.cut();
        gate.reached().await;
        gate
    }

    /// The requests answered so far.
    pub fn log(&self) -> Vec<Exchange> {
        self.shared.log.lock().clone()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.log()).finish()
    }
}

async fn accept(listener: TcpListener, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            biased;
            () = shared.cut.notified() => connections.shutdown().await,
            accepted = listener.accept() => {
                let (socket, shared) = (TokioIo::new(accepted.unwrap().0), shared.clone());
                let service = service_fn(move |request| shared.clone().serve(request));
                connections.spawn(http1::Builder::new().serve_connection(socket, service));
            }
        }
    }
}

impl Shared {
    async fn serve(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> io::Result<Response<StreamBody<BoxStream<'static, io::Result<Frame<Bytes>>>>>> {
        let (method, uri) = (request.method().clone(), request.uri().to_string());
        let fault = self.rules.lock().iter_mut().find_map(|rule| rule(&uri));
        let response = self.respond(request, fault).await?;
        let (status, content_type) =
            (response.status().as_u16(), response.headers().get(CONTENT_TYPE));
        let is_protobuf = content_type.is_some_and(|value| names_protobuf(value.to_str().unwrap()));
        self.log.lock().push(Exchange { method, uri, status, is_protobuf });

        let stalls = *self.stalls.lock();
        let unless_stalled = move |chunk: io::Result<Bytes>| {
            let stalled = *self.stalls.lock() > stalls;
            async move { if stalled { std::future::pending().await } else { chunk.map(Frame::data) } }
        };
        Ok(response.map(|chunks| StreamBody::new(chunks.then(unless_stalled).boxed())))
    }

    async fn respond(
        &self,
        mut request: Request<Incoming>,
        fault: Option<Fault>,
    ) -> io::Result<Response<Chunks>> {
        match fault {
            None => {}
            Some(Fault::Answer(status, body)) => {
                return Ok(answer(status, iter::once(body.into())));
            }
            Some(Fault::Endless(start, again)) => {
                let filler = Bytes::from(again.repeat((64 << 10) / again.len() + 1));
                let rest = iter::repeat_n(filler.clone(), ENDLESS_BYTES / filler.len());
                return Ok(answer(200, iter::once(start.into()).chain(rest)));
            }
            Some(Fault::Truncate(bytes)) => {
                return Ok(self.forward(request).await?.map(|chunks| truncate(chunks, bytes)));
            }
            Some(Fault::Garble) => {
                let as_text = |chunk: Bytes| String::from_utf8_lossy(&chunk).into_owned().into();
                let mut response = self.forward(request).await?;
                response.headers_mut().remove(CONTENT_LENGTH);
                return Ok(response.map(|chunks| chunks.map_ok(as_text).boxed()));
            }
            Some(Fault::Edit(edit)) => {
                if let Some(accept) = request.headers_mut().get_mut(ACCEPT) {
                    let json = accept.to_str().unwrap().split(',').filter(|it| !names_protobuf(it));
                    *accept = Vec::from_iter(json).join(",").parse().unwrap();
                }
                let (head, chunks) = self.forward(request).await?.into_parts();
                let chunks: Vec<Bytes> = chunks.try_collect().await?;
                let mut json = serde_json::from_slice(&chunks.concat())?;
                edit(&mut json);
                return Ok(answer(head.status.as_u16(), iter::once(json.to_string().into())));
            }
            Some(Fault::Delay(delay)) => tokio::time::sleep(delay).await,
            Some(Fault::Hold(gate)) => gate.pass().await,
            Some(Fault::Rewrite(uri)) => *request.uri_mut() = uri.parse().unwrap(),
        }
        self.forward(request).await
    }

    async fn forward(&self, request: Request<Incoming>) -> io::Result<Response<Chunks>> {
        let (mut head, body) = request.into_parts();
        head.headers.remove(http::header::HOST);
        let body = Body::from(body.collect().await.map_err(io::Error::other)?.to_bytes());
        let response = self.upstream.send(Request::from_parts(head, body)).await;
        let response = response.map_err(io::Error::other)?;
        Ok(response.map(|body| body.into_data_stream().map_err(io::Error::other).boxed()))
    }
}

fn names_protobuf(media_type: &str) -> bool {
    media_type.starts_with("application/vnd.kubernetes.protobuf")
}

fn answer(status: u16, body: impl Iterator<Item = Bytes> + Send + 'static) -> Response<Chunks> {
    Response::builder().status(status).body(stream::iter(body.map(Ok)).boxed()).unwrap()
}

fn truncate(chunks: Chunks, bytes: usize) -> Chunks {
    let cut_short = stream::unfold((chunks, bytes), async |(mut chunks, left)| {
        if left == 0 {
            // Lets the server write out what came before the error.
            tokio::time::sleep(Duration::from_millis(50)).await;
            return Some((Err(io::Error::other("cut")), (chunks, 0)));
        }
        let chunk = chunks.next().await?.map(|chunk| chunk.slice(..chunk.len().min(left)));
        let left = left - chunk.as_ref().map_or(0, Bytes::len);
        Some((chunk, (chunks, left)))
    });
    cut_short.boxed()
}
