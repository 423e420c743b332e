//! An HTTP server to put behind a load balancer.

use std::convert::Infallible;
use std::net::SocketAddr;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};

use crate::Gate;

/// Answers every request with its name, and keeps connections alive. A request for `/hold` waits at
/// its [gate](Self::gate) first. It stops on drop, with all its connections.
#[derive(Debug)]
pub struct Origin {
    address: SocketAddr,
    gate: Gate,
    task: JoinHandle<()>,
}

impl Origin {
    /// Starts one at `address`, such as `127.0.0.1:0` for any port.
    pub async fn start(name: &str, address: impl ToString) -> Self {
        let listener = TcpListener::bind(address.to_string()).await.unwrap();
        let (address, gate) = (listener.local_addr().unwrap(), Gate::default());
        let task = tokio::spawn(accept(listener, name.to_owned().into(), gate.clone()));
        Self { address, gate, task }
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Where requests for `/hold` wait.
    pub fn gate(&self) -> &Gate {
        &self.gate
    }
}

impl Drop for Origin {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn accept(listener: TcpListener, name: Bytes, gate: Gate) {
    let service = service_fn(move |request: Request<Incoming>| {
        let (name, gate) = (name.clone(), gate.clone());
        async move {
            if request.uri().path() == "/hold" {
                gate.pass().await;
            }
            Ok::<_, Infallible>(Response::new(Full::new(name)))
        }
    });
    let mut connections = JoinSet::new();
    loop {
        // A health check may reset its connection before it is accepted.
        let Ok((stream, _)) = listener.accept().await else { continue };
        connections
            .spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service.clone()));
        while connections.try_join_next().is_some() {}
    }
}
